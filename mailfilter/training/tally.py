"""What became of the messages of one lesson, or of a whole batch."""

from collections import Counter
from dataclasses import dataclass, field

from mailfilter.examples import batches
from mailfilter.label import LABELS, Label


@dataclass
class Folder:
    """What one folder gave of one label."""

    label: Label
    examples: list[int] = field(default_factory=list)
    taken_for_other: int = 0  # by the model, if that is most of them


@dataclass
class Tally:
    # By outcome (new, duplicate, relabelled; forgotten, unknown; skipped), and by label.
    counts: Counter[str] = field(default_factory=Counter)
    folders: dict[tuple[str, Label], Folder] = field(default_factory=dict)
    last_example: int | None = None
    identities: set[bytes] = field(default_factory=set)  # of what was to be forgotten

    def note(self, folder: str, label: Label, example: int) -> None:
        self.folders.setdefault((folder, label), Folder(label)).examples.append(example)
        self.last_example = example

    def summary(self, kind: batches.Kind) -> str:
        outcomes = (
            ("new", "duplicate", "relabelled") if kind == "learn" else ("forgotten", "unknown")
        )
        text = ", ".join(f"{self.counts[name]} {name}" for name in (*outcomes, "skipped"))
        by_label = ", ".join(f"{self.counts[name]} {name}" for name in LABELS if self.counts[name])
        return f"{text} ({by_label})" if by_label else text
