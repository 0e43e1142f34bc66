"""The account of one input: what was learned, what was skipped and why, or why it failed."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mailfilter.config.loading import command_line
from mailfilter.errors import printable
from mailfilter.mailboxes.labels import LABELS, Label, is_trash, label_of

Intent = Label | Literal["forget"] | None  # None: the input has to say what it is
_NAMED = 10


@dataclass(frozen=True)
class Lesson:
    path: Path
    intent: Intent
    dropped: bool = False  # links in it are not followed
    resumes: int | None = None  # the batch that read it before its copy was complete
    stalled_at: int | None = None  # the last example of that reading, which may be cut short


@dataclass
class Receipt:
    lesson: Lesson
    counts: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    named: dict[str, list[str]] = field(default_factory=dict)  # the first few of each reason
    batch: int | None = None
    last_example: int | None = None
    failure: str | None = None
    remedy: Literal["sudo", "force", "label"] | None = None

    def skip(self, source: str, reason: str) -> None:
        self.skipped[reason] += 1
        if self.skipped[reason] <= _NAMED:
            self.named.setdefault(reason, []).append(source)

    def summary(self) -> str:
        names = (
            ("forgotten", "unknown")
            if self.lesson.intent == "forget"
            else ("new", "duplicate", "relabelled")
        )
        labels = ", ".join(
            f"{self.counts[label]} {label}" for label in ("ham", "spam") if self.counts[label]
        )
        text = (
            ", ".join(f"{self.counts[name]} {name}" for name in names)
            + f", {self.skipped.total()} skipped"
        )
        return f"{text} ({labels})" if labels else text

    def problem(self, path: Path) -> str | None:
        """The failure with its fix, for an input that is now at `path`."""
        return self.failure and printable(self.failure + self._fix(path))

    def _fix(self, path: Path) -> str:
        intent, dropped = self.lesson.intent, self.lesson.dropped
        if self.remedy == "label":
            return (
                "; put it in drop/ham or drop/spam"
                if dropped
                else "; use --ham or --spam before each path, or before their folder"
            )
        words = ["forget"] if intent == "forget" else ["learn", *[f"--{intent}"] * bool(intent)]
        if self.remedy == "force":
            words.insert(1, "--force")
        command = command_line(*words, str(path))
        if self.remedy == "force":
            return f"; if you are sure, run: {'sudo ' * dropped}{command}"
        return f"; run: sudo {command}" if self.remedy else ""

    def lines(self, path: Path) -> list[str]:
        if self.failure:
            return [f"{printable(path)}: failed, and changed nothing: {self.problem(path)}"]
        lines = [f"{path}: {self.summary()}"]
        intent, name = self.lesson.intent, self.lesson.path.name
        if intent in LABELS and (label_of(name) not in (None, intent) or is_trash(name)):
            lines.append(
                f"  Learned as {intent} despite its name; if that is wrong, run: "
                f"{command_line('undo', str(self.batch))}"
            )
        for label, other in (("spam", "ham"), ("ham", "spam")):
            if count := self.counts[f"overruled to {label}"]:
                lines.append(
                    f"  {count} learned as {label}, not {other}: their folder (such as "
                    "Junk), Gmail label or row says so"
                )
        for reason, count in self.skipped.items():
            lines.append(f"  {count} skipped: {reason}")
            lines += (f"    {source}" for source in self.named[reason])
            lines += [f"    and {count - _NAMED} more"] * (count > _NAMED)
        return [printable(line) for line in lines]
