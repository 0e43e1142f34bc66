"""What a receipt can say only once the examples are stored and the model is rebuilt."""

from collections import Counter

from mailfilter.config import Settings
from mailfilter.examples import Database, labels, texts
from mailfilter.label import LABELS, Label
from mailfilter.message.tags import subject_tag, untagged
from mailfilter.model import held_out, store
from mailfilter.state import State
from mailfilter.training.receipt import Receipt

_FEWEST = 5  # messages; of fewer, a majority says nothing
_NEARLY_ALL = 0.8
_SAMPLE = 1000  # the latest examples of each label


def add_remarks(db: Database, receipts: list[Receipt], settings: Settings) -> None:
    learned = [receipt for receipt in receipts if receipt.batch and receipt.input.kind == "learn"]
    folders = [f for r in learned for f in r.tally.folders.values() if len(f.examples) >= _FEWEST]
    if folders and (scores := _held_out_scores(db, settings)):
        for folder in folders:
            sign = 1 if folder.label == "ham" else -1
            known = [scores[example] for example in folder.examples if example in scores]
            against = sum(sign * log_odds > 0 for log_odds in known)
            folder.taken_for_other = against if 2 * against > len(folder.examples) else 0
    suspected: Counter[tuple[Label, str]] = Counter()
    for receipt in learned:
        suspected.update(receipt.tags)
    for (label, tag), count in suspected.most_common(len(LABELS)):
        if count >= _FEWEST and _gives_label_away(db, label, tag):
            first = next(receipt for receipt in learned if receipt.tags[label, tag])
            first.remarks.append(_about_tag(label, tag))


def _held_out_scores(db: Database, settings: Settings) -> dict[int, float]:
    """By example. Empty unless the live model is that of the stored examples."""
    try:
        live = store.read_current(State(settings.state_dir).models)
        scores = held_out.unpack(live.content(store.HELD_OUT))
    except store.BadModel:
        return {}
    if live.version.examples["spam"] < _FEWEST:  # then it cannot tell what it takes mail for
        return {}
    return {e.id: score.log_odds for e, score in zip(labels.labelled(db), scores, strict=False)}


def _gives_label_away(db: Database, label: Label, tag: str) -> bool:
    def tagged(of_label: Label) -> list[bool]:
        return [subject_tag(raw) == tag for raw in texts.latest(db, of_label, _SAMPLE)]

    own, other = tagged(label), tagged("ham" if label == "spam" else "spam")
    return sum(own) >= _NEARLY_ALL * len(own) and not any(other)


def _about_tag(label: Label, tag: str) -> str:
    start = f"Nearly all {label}, and nothing else, has the subject tag {tag}"
    if not untagged(tag.replace("N", "1")):
        return f"{start}. Such tags count for nothing."
    return (
        f"{start}. It counts as evidence; if other software added it, new mail without it will "
        "be misjudged, so take this batch back and learn mail without the tag."
    )
