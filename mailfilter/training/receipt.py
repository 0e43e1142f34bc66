"""The account of one input: what was learned, what was skipped and why, or why it failed."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mailfilter.config.loading import command_line
from mailfilter.errors import printable
from mailfilter.examples.batches import Kind
from mailfilter.label import LABELS, Label
from mailfilter.mailboxes.labels import LABEL_OF_ROLE, decoded, role_of
from mailfilter.training.tally import Tally

Intent = Label | Literal["forget"] | None  # None: the input has to say what it is
_NAMED = 10
_WRAPPERS = {"report": "in SpamAssassin's report", "forward": "as forwards from your own users"}


@dataclass(frozen=True)
class Input:
    path: Path
    intent: Intent
    dropped: bool = False  # links in it are not followed
    from_pattern: bool = False  # one of several after --ham or --spam: its own name comes first
    mover: str | None = None  # the login of the user who moved it into or out of Junk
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
    left_out: Counter[tuple[str, str]] = field(default_factory=Counter)  # by folder and reason
    unwrapped: Counter[str] = field(default_factory=Counter)  # by kind of wrapper
    tags: Counter[tuple[Label, str]] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    batch: int | None = None
    failure: str | None = None
    remedy: Literal["sudo", "force", "label"] | None = None

    def skip(self, source: str, reason: str) -> None:
        self.tally.counts["skipped"] += 1
        self.skipped[reason] += 1
        if self.skipped[reason] <= _NAMED:
            self.named.setdefault(reason, []).append(source)

    def leave_out(self, folder: str, reason: str) -> None:
        self.tally.counts["skipped"] += 1
        self.left_out[folder, reason] += 1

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
        intent, role = self.input.intent, role_of(self.input.path.name)
        against_name = (
            role not in (None, "doubtful", "unclear") and LABEL_OF_ROLE.get(role) != intent
        )
        if intent in LABELS and against_name and not self.input.from_pattern:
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
        lines += self._folders()
        for wrapper, count in self.unwrapped.items():
            lines.append(f"  {count} came {_WRAPPERS[wrapper]}; the original in each was learned")
        if count := self.tally.counts["sent"]:
            lines.append(f"  {count} are sent mail: their recipients now count as people we know")
        if count := self.tally.counts["journal"]:
            lines.append(f"  {count} removed from the journal")
        lines += (f"  {remark}" for remark in self.remarks)
        if count := self.tally.counts["forgotten since"]:
            lines.append(f"  {count} skipped: forgotten since this was dropped")
        for reason, count in self.skipped.items():
            lines.append(f"  {count} skipped: {reason}")
            lines += (f"    {source}" for source in self.named[reason])
            if count > _NAMED:
                lines.append(f"    and {count - _NAMED} more")
        return [printable(line) for line in lines]

    def _folders(self) -> list[str]:
        """Each with its count and label, unless there is only one and nothing to say of it."""
        lines, folders = [], self.tally.folders
        for (name, label), folder in folders.items():
            line = f"  {len(folder.examples):6} {label:7} {self._short(name)}"
            if folder.taken_for_other:
                other = "spam" if label == "ham" else "ham"
                line += (
                    f"  <- the model takes {folder.taken_for_other} of these for {other}; check it"
                )
            if folder.taken_for_other or len(folders) + len(self.left_out) > 1:
                lines.append(line)
        for (name, reason), count in self.left_out.items():
            lines.append(f"  {count:6} skipped {self._short(name)}: {reason}")
        return lines

    def _short(self, folder: str) -> str:
        inside = folder.removeprefix(decoded(str(self.input.path))).lstrip("/, ")
        return inside or self.input.path.name
