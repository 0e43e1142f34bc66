"""Say why a message got its verdict: in a sentence or two, and in clues."""

import re
from collections import defaultdict
from dataclasses import dataclass

from mailfilter.config import Settings
from mailfilter.message.canonical import canonical
from mailfilter.message.parse import parse
from mailfilter.model import store
from mailfilter.model.clues import Clue, find_clues
from mailfilter.model.scorer import Scorer
from mailfilter.operations.model import LiveModel
from mailfilter.policy import Decision, Envelope
from mailfilter.screening import screen

# What a person calls the place that a clue is from. Any other field is a header.
_PLACES = {
    "text": "text", "opening": "text", "subject": "subject", "from": "sender", "reply-to": "sender",
    "link": "links", "link text": "links", "image": "links", "message": "build",
}  # fmt: skip
_OTHER_PLACE = "other headers"
_IN_A_SENTENCE = {
    "text": "its wording", "subject": "its subject", "sender": "its sender", "links": "its links",
    "build": "how it is put together", _OTHER_PLACE: "its headers",
}  # fmt: skip
_ADJUSTMENTS = ("model", "doubt", "correction")  # not from the message, and always listed
# Words, perhaps with a price or a number: no stray punctuation, and no lone letter or digit.
_RECOGNISABLE = re.compile(
    r"(?=.*[^\W\d_]{3}|.*[^\x00-\u2e7f]{2})"  # three letters, or two of a script like Chinese
    r"[\w$€£%][\w'\u2019$€£%.@ -]*(?<=[\w%])"
)
_TECHNICAL_FACT = re.compile(
    r" (?:like|before) |consonants| of [\d-]+ characters|length|"
    r"^(?:has|parts?|percent|recipients|exclamation marks 0|time zone|dkim signatures)\b"
)
_DOUBTS = {
    "almost no text": "it has almost no text",
    "an unfamiliar language": "its language is unfamiliar",
    "like ordinary good mail": "it is more like ordinary good mail than like the spam that we know",
    "one correction alone": "much of that is owed to one correction",
    "unlike the examples": "much of it is unlike any example",
}
_OUTCOMES = {"accept": "accepted", "flag": "flagged as spam", "reject": "rejected as spam"}


@dataclass(frozen=True)
class Explanation:
    decision: Decision
    summary: str
    clues: list[Clue]  # strongest first; their shares add up to the log odds

    def in_short(self, top: int) -> list[Clue]:
        """The strongest that a person can recognise, and the rest summed by where they are from."""
        named = _merged([clue for clue in self.clues if clue.field not in _ADJUSTMENTS])
        shown = [clue for clue in named if _is_recognisable(clue)][:top]
        rest = defaultdict(list)
        for clue in named:
            if clue not in shown:
                rest[_place(clue)].append(clue.share)
        sums = [
            Clue(place, _count_of_small(len(shares)), None, None, sum(shares))
            for place, shares in rest.items()
        ]
        adjustments = [clue for clue in self.clues if clue.field in _ADJUSTMENTS]
        adjustments = [clue for clue in adjustments if round(clue.share, 2)]
        return [*shown, *_strongest_first(sums), *adjustments]


def explain(settings: Settings, model: LiveModel, raw: bytes) -> Explanation:
    scorer = Scorer(model.stored.version, model.stored.weights)
    decision = screen(raw, Envelope(), scorer, settings).decision
    opening = f"This message would be {_OUTCOMES[decision.action]}"
    if decision.reason in ("gtube", "error"):
        clue = Clue("message", decision.fault or "GTUBE", None, None, decision.log_odds)
        cause = "it could not be scored" if decision.fault else "it holds the test string"
        return Explanation(decision, f"{opening}, because {cause}.", [clue])
    mail = parse(canonical(raw))
    clues = find_clues(mail, scorer, model.stored.content(store.COUNTS))
    return Explanation(decision, f"{opening}. {_why(decision, clues, model)}", clues)


def _why(decision: Decision, clues: list[Clue], model: LiveModel) -> str:
    label = "spam" if decision.log_odds > 0 else "ham"
    if decision.reason == "correction":
        return f"It is, or is a near copy of, a message that was taught singly as {label}."
    sign = 1 if label == "spam" else -1
    by_place: dict[str, float] = defaultdict(float)
    for clue in clues:
        if clue.field not in _ADJUSTMENTS:
            by_place[_place(clue)] += sign * clue.share
    most = sorted(by_place, key=lambda place: -by_place[place])[:2]
    places = " and ".join(_IN_A_SENTENCE[place] for place in most if by_place[place] > 0)
    why = f"It {'leans toward' if decision.verdict == 'unsure' else 'looks like'} {label}"
    if places:
        why += f", mostly for {places}"
    elif label == "spam":  # with little spam, a model starts from there
        why += ", because too little in it is like your ham"
    if obstacle := _obstacle(decision, clues, model):
        why += f"; but {obstacle}"
    return f"{why}."


def _obstacle(decision: Decision, clues: list[Clue], model: LiveModel) -> str | None:
    """What kept the action milder than the weights alone would have it."""
    if decision.reason in ("stage", "held_back") or model.stage == "starter":
        return model.held_back
    if decision.reason == "after_queue":
        return "nothing is rejected after the queue"
    for clue in clues:
        if clue.field == "doubt" and clue.share < -0.5:
            return f"the model is less sure, because {_DOUBTS[clue.text]}"
    return None


def _place(clue: Clue) -> str:
    if clue.field == "message" and ("sender" in clue.text or "display name" in clue.text):
        return "sender"
    return _PLACES.get(clue.field, _OTHER_PLACE)


def _merged(clues: list[Clue]) -> list[Clue]:
    """A word counts in the text, again near its start, and again in the subject: list it once."""
    merged: dict[tuple[str, str], Clue] = {}
    in_subject = {clue.text for clue in clues if clue.field == "subject"}
    for clue in sorted(clues, key=lambda clue: clue.field != "text"):  # its counts are the widest
        field = clue.field
        if field in ("text", "opening"):
            field = "subject" if clue.text in in_subject else "text"
        first = merged.get((field, clue.text), Clue(field, clue.text, clue.ham, clue.spam, 0))
        merged[field, clue.text] = Clue(
            field, clue.text, first.ham, first.spam, first.share + clue.share
        )
    return _strongest_first(list(merged.values()))


def _count_of_small(count: int) -> str:
    return "1 small clue" if count == 1 else f"{count} small clues together"


def _is_recognisable(clue: Clue) -> bool:
    if clue.field == "message":
        return not _TECHNICAL_FACT.search(clue.text)
    return clue.field in _PLACES and bool(_RECOGNISABLE.fullmatch(clue.text))


def _strongest_first(clues: list[Clue]) -> list[Clue]:
    return sorted(clues, key=lambda clue: -abs(clue.share))
