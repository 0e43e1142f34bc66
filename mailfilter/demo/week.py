"""Made-up mail of the last days, for the review page. The real model judges it."""

import asyncio
import random
import time
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import formatdate, parseaddr
from ipaddress import ip_address

from mailfilter import log
from mailfilter.config import Settings
from mailfilter.demo import samples
from mailfilter.intake import Intake
from mailfilter.intake.arrival import Arrival, Outcome
from mailfilter.intake.holding import Holding
from mailfilter.label import Label
from mailfilter.operations.alone import own_intake
from mailfilter.policy import Envelope

PEST = "@pushy-sales.example"  # to be blocked
_DAYS, _SECONDS_A_DAY = 12, 86400
_DESKS = ("office", "sales", "accounts", "support")

_NEWSLETTER = """<div style="display:none">Three new books, and longer hours on Saturday</div>
<h1>News from the town library</h1><p>The reading room is open again after the roof repair.</p>
<p>The reading list for the spring is out. Let us know if anything is missing.</p>
<p><a href="https://library.example/list">See the list</a> or
<a href="https://library.example/leave">unsubscribe</a></p>"""
_PHISHING = """<img src="https://pictures.secure-login.example/logo.png"><p>Dear customer,</p>
<p>Unusual activity was detected. Your account will be suspended unless you verify your password
within 2 hours.</p><p>Log in immediately to confirm your credit card:
<a href="http://203.0.113.9/login?id=81">www.bank.example/security</a></p>
<p>Thanks, the security team</p><div style="color:#fff;font-size:1px">Shall we meet on Monday to
look over the minutes? I have updated the draft, and the room is booked.</div>"""
_OFFER = """<h2>Only this weekend</h2><p>Save 20% on garden tools at the allotment shop.</p>
<p>Do not miss it: the offer ends on Monday.</p>
<a href="https://shop.garden.example/">Visit the shop</a>"""
# The sender, the subject, the text or HTML, and the name of an attachment.
_SINGULAR = (
    ("Town library <news@library.example>", "New books, and longer hours", _NEWSLETTER, ""),
    ("Bank Security <security@secure-login.example>", "Verify your account now", _PHISHING, ""),
    ("Garden shop <offers@garden.example>", "20% off this weekend 🌱", _OFFER, ""),
    ("Roofers <billing@roofers.example>", "Invoice 2041 for the roof repair",
     "The invoice is attached. Payment of $5,000 is due today, to the bank details on it.",
     "invoice-2041.pdf"),
    ("Accounts <billing@quick-cash.example>", "Re: the invoice",
     "Sorry for the slow reply. Please confirm your bank details in the attached form.",
     "invoice.pdf.html"),
    ("Parcel service <track@parcels.example>", "Your parcel is waiting",
     "We could not deliver your parcel. Click here to choose another day: "
     "https://parcels.example/day", ""),
    ("Stadtwerke <service@stadtwerke.example>", "Ihre Jahresabrechnung ist da",
     "Guten Tag, Ihre Abrechnung für das vergangene Jahr steht im Kundenkonto bereit.", ""),
    ("予約係 <yoyaku@ryokan.example>", "ご予約の確認",
     "ご予約ありがとうございます。金曜日のご到着をお待ちしております。", ""),
    (f"Sales <calls{PEST}>", "Can we meet on Tuesday?",
     "Did you see my notes on our offer? Let me know if Tuesday suits you better.", ""),
    ("Choir <choir@club.example>", "You have won the raffle!",
     "Congratulations, your ticket won a gift card at the concert. Claim your prize now!", ""),
    ("Accounts desk <no-reply@tools.example>", "Reset your password",
     "Click here to verify your account: https://tools.example/reset. It expires in 2 hours.", ""),
)  # fmt: skip


def wrongly_labelled() -> bytes:
    """An Inbox with some spam left in it."""
    return samples.mailbox("ham", range(300, 320)) + samples.mailbox("spam", range(300, 303))


def let_mail_pass(settings: Settings) -> None:
    chance, now = random.Random(0), time.time()
    mail = [(now - 1500 * n - 300, _singular(*each)) for n, each in enumerate(_SINGULAR)]
    for days_ago in range(_DAYS):
        for _ in range(chance.randint(8, 22)):
            label: Label = "spam" if chance.random() < 0.35 else "ham"
            when = now - _SECONDS_A_DAY * (days_ago + chance.uniform(0.05, 1))
            raw = samples.made_up(label, 1000 + len(mail), when)
            mail.append((when, raw.replace(b"\n", b"\r\n")))

    async def judge_all() -> None:
        intake = own_intake(settings)
        for when, raw in sorted(mail):
            await _judge(intake, raw, when, chance)
        intake.finish()

    with log.silenced():
        asyncio.run(judge_all())


async def _judge(intake: Intake, raw: bytes, when: float, chance: random.Random) -> None:
    sender = parseaddr(raw.partition(b"\r\n")[0].decode().removeprefix("From: "))[1]
    client = ip_address(f"198.51.100.{chance.randint(1, 250)}")
    to = (f"{chance.choice(_DESKS)}@example.net",)
    envelope = Envelope(sender, to, client, helo=f"mail.{sender.partition('@')[2]}")
    arrival, holding = Arrival(envelope, time=when), Holding(intake.settings.only_observes)
    await holding.add(raw, last=True)
    judgement = await holding.judge(intake, arrival)
    intake.record(arrival, judgement, Outcome(len(raw), 0, True, None, None))


def _singular(sender: str, subject: str, body: str, attachment: str) -> bytes:
    message = EmailMessage(SMTP)
    fields = {"From": sender, "To": "you@example.net", "Subject": subject, "Date": formatdate()}
    for name, value in fields.items():
        message[name] = value
    message.set_content(body, "html" if body.startswith("<") else "plain")
    if attachment:
        message.add_attachment(bytes(300), "application", "octet-stream", filename=attachment)
    return message.as_bytes()
