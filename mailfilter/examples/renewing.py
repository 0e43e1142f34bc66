"""For migrations: bring stored examples up to how this release reads and names messages."""

from collections import defaultdict

from mailfilter.examples import Database, labels, texts
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.header import has_only_cr
from mailfilter.message.wrappers import unwrap


def renew_texts(db: Database) -> None:
    """Store what this release would have taken from the same mailboxes."""
    for example in texts.in_order_of_storing(db):
        stored = texts.text_of(db, example.id)
        raw = stored.replace(b"\r", b"\n") if has_only_cr(stored) else stored
        unwrapped = unwrap(raw, example.label == "spam")
        first, *others = unwrapped.originals if unwrapped else [raw]
        if first != stored:
            texts.replace_text(db, example.id, first)
        for number, other in enumerate(others):
            name = b"%d %d" % (example.id, number)  # until identities are renewed
            added = texts.add(db, name, other, example.label, example.is_mail)
            db.execute(
                "INSERT INTO teachings SELECT ?, batch, label, place FROM teachings "
                "WHERE example = ?",
                (added, example.id),
            )


def renew_identities(db: Database) -> None:
    """Name each example as this release would. Those that prove to be one message are merged."""
    stored = dict(db.execute("SELECT id, identity FROM examples ORDER BY id"))
    namesakes = defaultdict(list)
    for example in stored:
        namesakes[identity(canonical(texts.text_of(db, example)))].append(example)
    renamed = []
    for name, (kept, *others) in namesakes.items():
        for other in others:
            _merge(db, other, kept)
        if stored[kept] != name:
            renamed.append((name, kept))
    # In two passes, since one example's new name may be another's old one.
    db.executemany("UPDATE examples SET identity = id WHERE id = ?", [row[1:] for row in renamed])
    db.executemany("UPDATE examples SET identity = ? WHERE id = ?", renamed)


def _merge(db: Database, other: int, kept: int) -> None:
    """`other` was stored later, so within one batch its label is the last."""
    both = {"other": other, "kept": kept}
    db.execute("UPDATE OR REPLACE teachings SET example = :kept WHERE example = :other", both)
    db.execute("UPDATE drops SET last_example = :kept WHERE last_example = :other", both)
    db.execute(
        "UPDATE examples SET is_mail = (SELECT max(is_mail) FROM examples "
        "WHERE id IN (:kept, :other)) WHERE id = :kept",
        both,
    )
    db.execute("DELETE FROM examples WHERE id = ?", (other,))
    labels.settle(db, kept)
