"""What became of the messages of one lesson, or of a whole batch."""

from collections import Counter
from dataclasses import dataclass, field

from mailfilter.examples import batches
from mailfilter.mailboxes import LABELS


@dataclass
class Tally:
    # By outcome (new, duplicate, relabelled; forgotten, unknown; skipped), and by label.
    counts: Counter[str] = field(default_factory=Counter)
    last_example: int | None = None

    def summary(self, kind: batches.Kind) -> str:
        outcomes = (
            ("new", "duplicate", "relabelled") if kind == "learn" else ("forgotten", "unknown")
        )
        text = ", ".join(f"{self.counts[name]} {name}" for name in (*outcomes, "skipped"))
        by_label = ", ".join(f"{self.counts[name]} {name}" for name in LABELS if self.counts[name])
        return f"{text} ({by_label})" if by_label else text
