"""The forms. Each starts a task, and leads back to the screen that it was on."""

import re
from concurrent.futures import Executor
from functools import partial

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from mailfilter.errors import UserError
from mailfilter.label import LABELS, Label
from mailfilter.operations import recalling
from mailfilter.senders.rules import Kind
from mailfilter.web import deeds
from mailfilter.web.mail_screens import read_identity
from mailfilter.web.sessions import Session
from mailfilter.web.tasks import Result, Task, Work

_PATIENCE_SECONDS = 0.1  # quick work is done before the screen comes back
_MOST_CHOSEN, _MOST_UNDONE = 200, 50
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_KINDS: tuple[Kind, ...] = ("allow", "block")


def on_mail(request: Request) -> Response:
    """A row's own button names its message; the others go by the selection."""
    settings, by = request.state.site.settings, request.state.session.person
    verb, _, own = _value(request, "do").partition(" ")
    ids = [own] if own else list(dict.fromkeys(request.state.form.get("id", [])))[:_MOST_CHOSEN]
    if not ids:
        return _refuse(request, "select some mail first")
    entries = [recalling.entry(settings, each) for each in ids]
    if verb == "release":
        return start(request, "Releasing", partial(deeds.deliver, settings, entries, by))
    if verb in LABELS:
        work = partial(deeds.teach, settings, entries, _label(verb), by)
        return start(request, f"Learning as {verb}", work, deeds.TEACHING_QUEUE)
    senders = deeds.senders_of(entries, whole_domain=_value(request, "whom") == "domain")
    return _start_rules(request, verb, senders)


def on_example(request: Request) -> Response:
    verb, _, identity = _value(request, "do").partition(" ")
    settings, by = request.state.site.settings, request.state.session.person
    work = partial(deeds.relabel, settings, read_identity(identity), _label(verb), by)
    return start(request, f"Learning as {verb}", work, deeds.TEACHING_QUEUE)


def undo_batch(request: Request) -> Response:
    number = _number(request, "undo")
    work = deeds.undoing(request.state.site.settings, [number], f"batch {number}")
    return start(request, f"Taking back batch {number}", work, deeds.TEACHING_QUEUE)


def on_rules(request: Request) -> Response:
    if not _value(request, "remove"):
        return _start_rules(request, _value(request, "do"), [_value(request, "who")])
    settings, number = request.state.site.settings, _number(request, "remove")
    return start(request, "Removing the rule", lambda _: deeds.remove_rule(settings, number))


def on_notice(request: Request) -> Response:
    session: Session = request.state.session
    wanted = _value(request, "undo")
    session.tasks.pop(_value(request, "dismiss"), None)
    if not wanted:
        return _back(request)
    deed = next((each for each in session.deeds[::-1] if wanted in (each.id, "last")), None)
    if not deed:
        return _refuse(request, "there is nothing more to undo here; see Teaching and Rules")
    session.deeds.remove(deed)
    session.tasks.pop(deed.id, None)
    return _show(request, Task("Taking it back", partial(deeds.take_back, deed)))


def start(request: Request, title: str, work: Work, queue: Executor | None = None) -> Response:
    session: Session = request.state.session
    task = Task(title, work, queue)
    session.deeds = [*session.deeds[-_MOST_UNDONE:], task]
    return _show(request, task)


def _refuse(request: Request, cause: str) -> Response:
    return _show(request, Task("", lambda _: Result([], (cause,))))


def _show(request: Request, task: Task) -> Response:
    """Its notice takes the place of those that have been read."""
    session: Session = request.state.session
    session.tasks = {key: each for key, each in session.tasks.items() if not each.first_shown}
    session.tasks[task.id] = task
    task.wait(_PATIENCE_SECONDS)
    return _back(request)


def _start_rules(request: Request, verb: str, senders: list[str]) -> Response:
    settings, by = request.state.site.settings, request.state.session.person
    kind, recipient = next((k for k in _KINDS if k == verb), None), _value(request, "for") or None
    if not kind:
        raise UserError("there is no such action")
    work = partial(deeds.make_rules, settings, kind, senders, recipient, by)
    return start(request, "Making the rule", lambda _: work())


def _back(request: Request) -> Response:
    path = _value(request, "back") or request.query_params.get("back", "")
    return RedirectResponse(path if _OWN_PATH.fullmatch(path) else "/", 303)


def _value(request: Request, name: str) -> str:
    return str(request.state.form.get(name, [""])[0]).strip()


def _number(request: Request, name: str) -> int:
    if not re.fullmatch("[0-9]{1,15}", text := _value(request, name)):
        raise UserError("there is no such action")
    return int(text)


def _label(verb: str) -> Label:
    if not (label := next((each for each in LABELS if each == verb), None)):
        raise UserError("there is no such action")
    return label
