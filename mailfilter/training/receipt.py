"""The account of one input: what was learned, what was skipped and why, or why it failed."""

import shlex
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mailfilter.errors import printable
from mailfilter.mailboxes.labels import Label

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
    remedy: Literal["sudo", "force"] | None = None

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
        if not self.failure or not self.remedy:
            return self.failure and printable(self.failure)
        intent = self.lesson.intent
        words = (
            ["forget"]
            if intent == "forget"
            else ["learn", *["--force"] * (self.remedy == "force"), *[f"--{intent}"] * bool(intent)]
        )
        command = shlex.join(
            [
                *["sudo"] * (self.lesson.dropped or self.remedy == "sudo"),
                "mailfilter",
                *words,
                str(path),
            ]
        )
        return printable(
            f"{self.failure}; {'if you are sure, ' * (self.remedy == 'force')}run: {command}"
        )

    def lines(self, path: Path) -> list[str]:
        if self.failure:
            return [f"{printable(path)}: failed, and changed nothing: {self.problem(path)}"]
        lines = [f"{path}: {self.summary()}"]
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
