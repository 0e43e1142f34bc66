"""Made-up mail. Mailboxes are mixed from stock sentences; the trial messages are not in them."""

import random
import time
from email.utils import formatdate

from mailfilter.label import Label
from mailfilter.mailboxes import mbox

_SENDERS: dict[Label, str] = {
    "ham": "office|treasurer|workshop|library|allotments|rota|support|choir|archive|build",
    "spam": "winner|claims|offers|deals|security|rewards|promo|billing|pharmacy|invest",
}
_DOMAINS: dict[Label, str] = {
    "ham": "example.org|club.example|school.example|works.example",
    "spam": "prize-desk.example|best-deals.example|secure-login.example|quick-cash.example",
}
_SUBJECTS: dict[Label, str] = {
    "ham": "Minutes of the {thing} meeting|Re: {thing} on {day}|Notes about the {thing}|"
    "Can we move the {thing} to {day}?|Draft agenda for {day}|Re: question about the {thing}",
    "spam": "You have won {prize}!|URGENT: verify your account now|Claim {prize} today|"
    "{percent}% off, last chance!!!|Final notice: payment of ${sum} is waiting|"
    "Earn ${sum} a week from home",
}
_SENTENCES: dict[Label, str] = {
    "ham": "Thanks for sending the notes on the {thing}.|Shall we meet on {day} at {hour}?|"
    "I have updated the draft and marked what is still open.|The room is booked until {hour}.|"
    "Could you look over the {thing} before {day}?|We agreed to leave the "
    "{thing} as it is for now.|"
    "Sorry for the slow reply, I was away last week.|The invoice for the {thing} has been paid.|"
    "I will bring printed copies of the agenda.|Let me know if {day} suits you better.|"
    "The tests pass again after the change to the {thing}.|There are {hour} of us so far.|"
    "If anything is missing from the minutes, tell me and I will add it.|See you on {day}.|"
    "The figures for the {thing} look right to me.|We still need somebody to take the keys.",
    "spam": "Congratulations, you have been selected to receive {prize}!|Click here "
    "now to claim your reward.|"
    "This exclusive offer expires in {hour} hours!|Your account will be suspended "
    "unless you verify your password.|"
    "Send your bank details and a small fee to release ${sum}.|No risk, 100% guaranteed!|"
    "Save {percent}% on cheap pills with no prescription.|Act now, only {hour} left!|"
    "Dear lucky winner, this is your final notice.|Visit http://{site}/claim today.|"
    "Earn ${sum} a week with our secret crypto system.|Do not miss this limited time deal!|"
    "Confirm your credit card to get {prize} for free.|You are receiving "
    "this as a valued customer.|"
    "Unusual activity was detected, log in immediately.|Reply at once to get your money.",
}
_BLANKS = {
    "thing": "budget|rota|newsletter|release|roof repair|spring concert|backup plan|reading list",
    "day": "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday",
    "prize": "a free phone|a luxury cruise|a cash prize|a gift card|the jackpot",
    "site": _DOMAINS["spam"],
    "hour": "2|3|4|5|9|10|11",
    "percent": "70|80|85|90",
    "sum": "5,000|12,500|48,000|950,000",
}


def message(sender: str, subject: str, body: str, sent: float | None = None) -> bytes:
    header = f"From: {sender}\nTo: you@example.net\nSubject: {subject}\nDate: {formatdate(sent)}\n"
    return f"{header}\n{body}\n".encode()


def made_up(label: Label, number: int, sent: float | None = None) -> bytes:
    chance = random.Random(f"{label} {number}")

    def some(choices: str, count: int = 1) -> str:
        texts = chance.sample(choices.split("|"), count)
        return "\n".join(
            t.format(**{k: chance.choice(v.split("|")) for k, v in _BLANKS.items()}) for t in texts
        )

    sender = f"{some(_SENDERS[label])}@{some(_DOMAINS[label])}"
    return message(
        sender,
        some(_SUBJECTS[label]),
        some(_SENTENCES[label], chance.randint(3, 6)),
        sent or 1.7e9 + 3600 * number,
    )


def mailbox(label: Label, numbers: range) -> bytes:
    return b"".join(mbox.entry(made_up(label, number), time.gmtime(0)) for number in numbers)


TRIALS = {
    "a note from a colleague": message(
        "office@example.org",
        "Agenda for Thursday",
        "Thanks for the draft. Could we meet on Thursday at 3 to look over the budget?\n"
        "I will bring the minutes and the figures. Let me know if that suits you.",
    ),
    "a prize scam": message(
        "winner@prize-desk.example",
        "URGENT: claim your cash prize now!",
        "Dear lucky winner, you have been selected to receive $48,000!\nSend your bank "
        "details and a small fee today.\n"
        "Click here now: http://prize-desk.example/claim\nThis exclusive offer expires in 2 "
        "hours! No risk, 100% guaranteed!",
    ),
    "a language it never saw": message(
        "kirjasto@kunta.example",
        "Varaamasi kirja on saapunut",
        "Hyvä asiakas, varaamasi kirja odottaa noutoa pääkirjastossa ensi viikon loppuun asti.\n"
        "Ystävällisin terveisin, kirjaston väki",
    ),
}
