"""What each button does, in words for its notice, and how to take it back."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mailfilter.addresses import domain_of
from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.journal.entry import Entry
from mailfilter.label import Label
from mailfilter.operations import ruling, teaching
from mailfilter.operations.releasing import release
from mailfilter.senders.rules import Kind, Rule
from mailfilter.training.receipt import Input
from mailfilter.web.aside import run_aside
from mailfilter.web.tasks import Result, Task, Work

# The last label wins, so teaching is done in the order in which it was asked for.
TEACHING_QUEUE = ThreadPoolExecutor(1, "teaching")
_NAMED = 3


def _named(entries: list[Entry]) -> str:
    if len(entries) > 1:
        return f"{len(entries)} messages"
    return f"“{entries[0].subject[:60]}”" if entries[0].subject else "a message without a subject"


def teach(settings: Settings, entries: list[Entry], label: Label, by: str, task: Task) -> Result:
    kept = [entry for entry in entries if entry.copy_size is not None]
    lacking = [entry for entry in entries if entry.copy_size is None]
    failures = [f"no copy was kept of {_named(lacking)} to learn from"] if lacking else []
    if not kept:
        return Result([], tuple(failures))
    inputs = [Input(Path(entry.id), label) for entry in kept]
    receipts = run_aside(
        teaching.teach_singly, settings, inputs, by, in_haste=True, progress=task.report
    )
    failures += (receipt.failure for receipt in receipts if receipt.failure)
    learned = [entry for entry, receipt in zip(kept, receipts, strict=True) if receipt.batch]
    if not learned:
        return Result([], tuple(failures))
    lines = [f"learned {_named(learned)} as {label}"]
    if label == "ham" and any(entry.awaits_release for entry in learned):
        lines.append("that does not deliver rejected mail; Release does")
    batches = [receipt.batch for receipt in receipts if receipt.batch]
    return Result(lines, tuple(failures), undoing(settings, batches, _named(learned)))


def relabel(settings: Settings, identity: bytes, label: Label, by: str, task: Task) -> Result:
    batch = run_aside(teaching.relabel, settings, identity, label, by, progress=task.report)
    undo = undoing(settings, [batch], "that example") if batch else None
    return Result([f"that example is now taught as {label}"], undo=undo)


def undoing(settings: Settings, batches: list[int], what: str) -> Work:
    def work(task: Task) -> Result:
        run_aside(teaching.undo_each, settings, batches, progress=task.report)
        return Result([f"took back the teaching of {what}"])

    return work


def deliver(settings: Settings, entries: list[Entry], by: str, task: Task) -> Result:
    delivered, lines, failures, undo = [], [], [], None
    for done, entry in enumerate(entries):
        task.report("Delivering", done, len(entries))
        name = _named([entry])
        try:
            if obstacle := _obstacle_to_release(entry):
                raise UserError(obstacle)
            result = release(settings, entry.id)
        except UserError as error:
            failures.append(f"{name} was not released: {error}")
            continue
        failures += (f"the MTA refused {name} for {to}: {r}" for to, r in result.refusals.items())
        if result.delivered:
            delivered.append(entry)
            lines.append(f"delivered {name} to {', '.join(result.delivered)}")
            if entry.reason == "blocked":
                lines.append(f"rule {entry.rule} blocked it; if that is wrong, remove the rule")
    if delivered and settings.training:
        try:
            taught = TEACHING_QUEUE.submit(teach, settings, delivered, "ham", by, task).result()
            lines, failures = lines + taught.lines[:1], failures + list(taught.failures)
            undo = taught.undo
        except UserError as error:
            failures.append(f"nothing was learned: {error}")
    return Result(lines, tuple(failures), undo, undo_name="Undo teaching")


def take_back(deed: Task, task: Task) -> Result:
    """It may still be running."""
    deed.wait(None)
    if not (deed.result and deed.result.undo):
        return Result([], ("the last action left nothing to take back",))
    return TEACHING_QUEUE.submit(deed.result.undo, task).result()


def _obstacle_to_release(entry: Entry) -> str | None:
    if not entry.was_rejected:
        return "it was not rejected"
    if entry.copy_size is None:
        return "no copy of it was kept"
    return None if entry.awaits_release else "it has been released"


def senders_of(entries: list[Entry], whole_domain: bool) -> list[str]:
    addresses = [entry.author or entry.sender for entry in entries]
    names = (f"@{domain_of(each)}" if whole_domain else each for each in addresses if "@" in each)
    return list(dict.fromkeys(names))


def make_rules(
    settings: Settings, kind: Kind, senders: list[str], recipient: str | None, by: str
) -> Result:
    made, failures = [], [] if senders else ["there is no sender's address to make a rule for"]
    for who in senders:
        try:
            made.append(ruling.make(settings, kind, who, recipient, by))
        except UserError as error:
            failures.append(str(error))
    new = [each for each in made if each.earlier != each.rule]
    lines = [f"{_in_words(rule)} already" for rule, earlier in made if earlier == rule]
    lines += (f"from now on, {_in_words(rule)}" for rule, _ in new[:_NAMED])
    if new[_NAMED:]:
        lines.append(f"so is the mail of {len(new[_NAMED:])} more senders")

    def undo(task: Task) -> Result:
        for rule, earlier in new:
            ruling.remove(settings, rule.number)
            if earlier:
                _restore(settings, earlier)
        return Result(["took back that rule" if len(new) == 1 else "took back those rules"])

    return Result(lines, tuple(failures), undo if new else None)


def remove_rule(settings: Settings, number: int) -> Result:
    rule = ruling.remove(settings, number)

    def undo(task: Task) -> Result:
        _restore(settings, rule)
        return Result([f"once more, {_in_words(rule)}"])

    return Result([f"removed the rule to {rule.kind} {rule.who}"], undo=undo)


def _restore(settings: Settings, rule: Rule) -> None:
    ruling.make(settings, rule.kind, rule.who, rule.recipient, rule.by)


def _in_words(rule: Rule) -> str:
    to = f" to {rule.recipient}" if rule.recipient else ""
    return f"mail from {rule.who}{to} is {rule.kind}ed"
