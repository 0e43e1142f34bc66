"""Carry out a plan to connect or disconnect: keep a backup, change, try, and go back on failure."""

import contextlib
import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from mailfilter import doctor
from mailfilter.config import loading
from mailfilter.errors import UserError
from mailfilter.mta import queue, run
from mailfilter.operations.planning import Plan
from mailfilter.service.control import ask_daemon
from mailfilter.state import State

# A failure under any other topic, such as a damaged model, is not the connection's.
_TOPICS = (
    "settings",
    "certificate",
    "MTA",
    "identity",
    "relaying",
    "Postfix",
    "mail path",
    "milter",
)
_RELOAD_SECONDS = 1.5  # the daemon takes up changed settings within this


@dataclass(frozen=True)
class Result:
    backup: Path
    findings: list[doctor.Finding]
    requeued: int
    failure: str | None  # if there is one, everything is as it was before


def carry_out(plan: Plan) -> Result:
    os.umask(0o022)  # the service and the mail users read what we write
    backup = _Backup(plan)
    findings, failure, requeued = [], None, 0
    try:
        _change(plan)
        if plan.placement:
            findings = list(doctor.examine(plan.settings_file))
            if any(each.outcome == "FAIL" and each.topic in _TOPICS for each in findings):
                raise UserError("the result does not work")
    except BaseException as error:  # Ctrl-C too
        _go_back(plan, backup)
        if not isinstance(error, UserError | OSError):
            raise
        failure = str(error)
    left_after_queue = plan.placement == "after-queue" if failure else plan.strands_queued_mail
    if left_after_queue and "\nmailfilter " not in "\n" + run("postconf", "-M"):
        requeued = queue.requeue()
    return Result(backup.folder, findings, requeued, failure)


def _change(plan: Plan) -> None:
    def postfix() -> None:
        for call in plan.postconf_calls:
            run("postconf", *call)
        _reload_postfix(plan)

    def filter_() -> None:
        for path, text in plan.files.items():
            _put(path, None if text is None else text.encode())
        for words in plan.groups:
            run("gpasswd", *words)
        _refresh_daemon(plan)

    # Whoever gives port 25 up goes first, and the milter stays while Postfix needs it.
    postfix_first = plan.placement == "port-25" or not (plan.placement or plan.restart)
    for step in (postfix, filter_) if postfix_first else (filter_, postfix):
        step()
    if plan.dovecot:
        plan.dovecot.reload()
        with contextlib.suppress(OSError):
            plan.dovecot.folder.rmdir()  # if nothing is left in it


def _go_back(plan: Plan, backup: "_Backup") -> None:
    """Each step is tried, whatever became of the others."""
    backup.restore()
    opposite = {"--add": "--delete", "--delete": "--add"}
    for flag, *words in plan.groups:
        with contextlib.suppress(UserError):
            run("gpasswd", opposite[flag], *words)
    steps = [_reload_postfix, _refresh_daemon]
    if loading.load(plan.settings_file).listen.port != 25 or plan.placement == "port-25":
        steps.reverse()
    for step in steps:
        with contextlib.suppress(UserError):
            step(plan)
    if backup.postfix_ran and not plan.postfix.master():
        run("postfix", "start")
    if plan.dovecot:
        with contextlib.suppress(UserError):
            plan.dovecot.reload()


def _reload_postfix(plan: Plan) -> None:
    if plan.postfix.master():
        present, wanted = plan.postfix.services, plan.wanted
        changed = [each for each in present + wanted if each not in present or each not in wanted]
        plan.postfix.reload({service.key for service in changed})


def _refresh_daemon(plan: Plan) -> None:
    if plan.restart:
        run("systemctl", "restart", "mailfilter")
    elif plan.changed_settings and ask_daemon(State(plan.settings.state_dir)):
        time.sleep(_RELOAD_SECONDS)


def _put(path: Path, content: bytes | None) -> None:
    """Whole or not at all. A file that is replaced keeps its owner and mode."""
    if content is None:
        path.unlink(missing_ok=True)
        return
    path = path.resolve()
    path.parent.mkdir(exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.write_bytes(content)
    if path.exists():
        shutil.copymode(path, draft)
        os.chown(draft, path.stat().st_uid, path.stat().st_gid)
    elif content.startswith(b"#!"):
        draft.chmod(0o755)
    draft.replace(path)


class _Backup:
    """Copies of the files that a plan touches, in a new folder beside the settings."""

    def __init__(self, plan: Plan) -> None:
        parent = plan.settings_file.with_name("backups")
        parent.mkdir(0o700, exist_ok=True)
        self.folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y-%m-%d-%H%M%S-"), dir=parent))
        self.postfix_ran = plan.postfix.master() is not None
        self._contents: dict[Path, bytes | None] = {}
        for path in (
            plan.postfix.master_cf,
            plan.postfix.master_cf.with_name("main.cf"),
            *plan.files,
        ):
            self._contents[path] = path.read_bytes() if path.exists() else None
            if path.exists():
                shutil.copy2(path, self.folder)

    def restore(self) -> None:
        for path, content in self._contents.items():
            _put(path, content)
