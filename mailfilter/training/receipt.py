"""The account of one input: what was learned, what was skipped and why, or why it failed."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mailfilter.config.loading import command_line
from mailfilter.errors import printable
from mailfilter.examples.batches import Kind
from mailfilter.mailboxes.labels import LABELS, Label, is_trash, label_of
from mailfilter.training.tally import Tally

Intent = Label | Literal["forget"] | None  # None: the input has to say what it is
_NAMED = 10


@dataclass(frozen=True)
class Input:
    path: Path
    intent: Intent
    dropped: bool = False  # links in it are not followed
    place: int | None = None  # these two as in a Lesson
    stalled_at: int | None = None

    @property
    def kind(self) -> Kind:
        return "forget" if self.intent == "forget" else "learn"


@dataclass
class Receipt:
    input: Input
    tally: Tally = field(default_factory=Tally)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    named: dict[str, list[str]] = field(default_factory=dict)  # the first few of each reason
    batch: int | None = None
    failure: str | None = None
    remedy: Literal["sudo", "force", "label"] | None = None

    def skip(self, source: str, reason: str) -> None:
        self.tally.counts["skipped"] += 1
        self.skipped[reason] += 1
        if self.skipped[reason] <= _NAMED:
            self.named.setdefault(reason, []).append(source)

    def summary(self) -> str:
        return self.tally.summary(self.input.kind)

    def problem(self, path: Path) -> str | None:
        """The failure with its fix, for an input that is now at `path`."""
        return self.failure and printable(self.failure + self._fix(path))

    def _fix(self, path: Path) -> str:
        intent, dropped = self.input.intent, self.input.dropped
        if self.remedy == "label" and dropped:
            return "; put it in drop/ham or drop/spam"
        if self.remedy == "label":
            return "; use --ham or --spam before each path, or before their folder"
        words: list[str] = [self.input.kind]
        if self.remedy == "force":
            words.append("--force")
        if intent in LABELS:
            words.append(f"--{intent}")
        command = command_line(*words, str(path))
        if self.remedy == "force":
            return f"; if you are sure, run: {'sudo ' if dropped else ''}{command}"
        return f"; run: sudo {command}" if self.remedy else ""

    def lines(self, path: Path) -> list[str]:
        if self.failure:
            return [f"{printable(path)}: failed, and changed nothing: {self.problem(path)}"]
        lines = [f"{path}: {self.summary()}"]
        intent, name = self.input.intent, self.input.path.name
        if intent in LABELS and (label_of(name) not in (None, intent) or is_trash(name)):
            lines.append(
                f"  Learned as {intent} despite its name; if that is wrong, run: "
                f"{command_line('undo', str(self.batch))}"
            )
        for label in LABELS:
            if intent in LABELS and label != intent and (count := self.tally.counts[label]):
                lines.append(
                    f"  {count} learned as {label}, not {intent}: their folder (such as "
                    "Junk), Gmail label or row says so"
                )
        if count := self.tally.counts["forgotten since"]:
            lines.append(f"  {count} skipped: forgotten since this was dropped")
        for reason, count in self.skipped.items():
            lines.append(f"  {count} skipped: {reason}")
            lines += (f"    {source}" for source in self.named[reason])
            if count > _NAMED:
                lines.append(f"    and {count - _NAMED} more")
        return [printable(line) for line in lines]
