"""Work out what `connect` or `disconnect` would change. Nothing is changed here."""

import grp
import os
import pwd
import shlex
import socket
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

from mailfilter.config import Address, Settings, editing, loading
from mailfilter.config.settings import Limits
from mailfilter.errors import UserError, cause_of
from mailfilter.mta import milters, placements, port_25, queue, services, wiring
from mailfilter.mta.dovecot import Dovecot
from mailfilter.mta.losses import losses, remedy, size_limit, unlistable
from mailfilter.mta.placements import Placement
from mailfilter.mta.postfix import Postfix
from mailfilter.mta.record import Record, path_beside
from mailfilter.mta.services import Service
from mailfilter.service.control import ask_daemon
from mailfilter.state import State

_TLS_KEYS = {"tls.certificate", "tls.key"}
_UNIT = Path("/etc/systemd/system/mailfilter.service")


@dataclass
class Plan:
    settings_file: Path
    settings: Settings  # as they will be
    postfix: Postfix  # as it is
    wanted: list[Service]
    placement: Placement | None  # None to disconnect
    main_cf: dict[str, str] = field(default_factory=dict)  # all that it is to set
    changed_settings: dict[str, str] = field(default_factory=dict)
    files: dict[Path, str | None] = field(default_factory=dict)  # None deletes one
    dovecot: Dovecot | None = None  # set if its files change
    groups: list[list[str]] = field(default_factory=list)  # arguments of gpasswd
    restart: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def postconf_calls(self) -> list[list[str]]:
        present = self.postfix.main_cf
        changed = [f"{k}={v}" for k, v in self.main_cf.items() if present.get(k) != v]
        removed = [name for name in present if name not in self.main_cf]
        return [
            *(["-e", setting] for setting in changed),
            *services.edits(self.postfix.services, self.wanted),
            *(["-X", name] for name in removed),
        ]

    @property
    def strands_queued_mail(self) -> bool:
        def has_transport(among: list[Service]) -> bool:
            return any(service.name == wiring.TRANSPORT for service in among)

        return has_transport(self.postfix.services) and not has_transport(self.wanted)

    def description(self) -> list[str]:
        """Empty if there is nothing to do."""
        lines = []
        if calls := self.postconf_calls:
            lines.append(f"In {self.postfix.master_cf} and main.cf, then reload Postfix:")
            for call in calls:
                first, *options = shlex.join(["postconf", *call]).split(" -o ")
                lines += [f"  {first}", *(f"      -o {option}" for option in options)]
        if self.strands_queued_mail:
            lines.append("  Mail that waits for the filter is requeued, and delivered unfiltered.")
        if self.changed_settings:
            lines.append(f"In {self.settings_file}:")
            lines += (f"  {key}: {value}" for key, value in self.changed_settings.items())
        lines += (f"Run: gpasswd {shlex.join(words)}" for words in self.groups)
        if self.restart:
            lines.append("Restart mailfilter.")
        if self.dovecot:
            lines.append("For Dovecot, then reload it:")
            for path, text in self.files.items():
                if path not in (self.settings_file, path_beside(self.settings_file)):
                    lines.append(f"  {'delete' if text is None else 'write'} {path}")
                if path == self.dovecot.conf and text:
                    lines += (f"    {line}" for line in text.splitlines() if line)
        return lines


def plan_to_connect(
    settings_file: Path, placement: Placement | None, dovecot: Dovecot | None
) -> Plan:
    settings, postfix, record = loading.load(settings_file), _postfix(), Record.read(settings_file)
    placement = placement or placements.meant_placement(
        settings, wiring.wired_as(postfix, settings)
    )
    if not postfix.master():
        raise UserError("Postfix is not running, so the result could not be tried; start it first")
    if not placements.loopback(settings.upstream):
        raise UserError("`upstream` is another host; `mailfilter init --print` shows its lines")
    bare = wiring.without_filter(postfix, settings, record.displaced)
    if lost := losses(bare, placement, settings):
        raise UserError(f"{placement} would not keep {', '.join(lost)}; {remedy(bare, settings)}")
    changes, group = placements.changes_for(placement, settings), None
    if placement == "port-25" and wiring.wired_as(postfix, settings) != "port-25":
        if (changes.get("listen") or settings.listen) == placements.everywhere(25):
            changes["listen"] = port_25.address(bare, settings)
        certificate, group = port_25.certificate_settings(bare, settings)
        changes |= certificate
    if not settings.milter:  # for outgoing mail, whatever the placement
        changes["milter"] = placements.free_milter(settings)
    if settings.limits.message_size == Limits.message_size < size_limit(bare, settings):
        changes["limits.message_size"] = size_limit(bare, settings)
    plan = Plan(settings_file, settings, postfix, [], placement)
    values = {key: editing.spelled(value) for key, value in changes.items()}
    own_listen = record.earlier_settings.get("listen", ":25")
    if (
        "listen" in values
        and placement != "port-25"
        and not own_listen.rstrip("\"'").endswith(":25")
    ):
        values["listen"] = own_listen
    earlier = _change_settings(plan, values) | record.earlier_settings
    plan.wanted, displaced = wiring.with_filter(bare, placement, plan.settings)
    plan.main_cf = milters.wanted_main_cf(postfix, plan.settings, placement == "milter")
    if wiring.wired_as(postfix, settings) == placement:
        plan.wanted = wiring.keeping_additions(plan.wanted, postfix, settings, record.displaced)
    if unknown := unlistable(bare, placement, settings):
        plan.notes.append(f"{unknown[0].upper()}{unknown[1:]}.")
    if not wiring.behind(postfix, settings):
        _require_free(settings.upstream)
    if group:
        plan.groups, plan.restart = [["--add", _service_user(settings), group]], True
    record = Record(
        displaced, earlier, record.our_settings | plan.changed_settings, record.group or group
    )
    plan.files[path_beside(settings_file)] = record.text()
    if dovecot:
        _join_dovecot(plan, dovecot, bare)
    if placement != "after-queue" and plan.settings.thresholds.reject is None:
        plan.notes.append("thresholds.reject is null in the settings, so nothing is rejected.")
    plan.restart |= not _is_serving(settings)
    return _checked(plan)


def plan_to_disconnect(settings_file: Path, dovecot: Dovecot | None) -> Plan:
    settings, postfix, record = loading.load(settings_file), _postfix(), Record.read(settings_file)
    bare = wiring.without_filter(postfix, settings, record.displaced)
    plan = Plan(
        settings_file, settings, postfix, bare.services, None, milters.wanted_main_cf(postfix, None)
    )
    text = editing.text_of(settings_file.read_bytes())
    untouched = {k for k, v in record.our_settings.items() if editing.written_value(text, k) == v}
    if not untouched >= _TLS_KEYS:  # they only make sense together
        untouched -= _TLS_KEYS
    _change_settings(plan, {k: v for k, v in record.earlier_settings.items() if k in untouched})
    if plan.settings.listen.port == 25 and plan.postconf_calls:  # Postfix needs it back
        changes = placements.changes_for("before-queue", plan.settings)
        _change_settings(plan, {key: editing.spelled(value) for key, value in changes.items()})
    plan.restart = plan.restart and (_runs_under_systemd(plan) or _is_serving(settings))
    is_needed = plan.settings.tls.certificate is not None
    if (
        record.group
        and not is_needed
        and _service_user(settings) in grp.getgrnam(record.group).gr_mem
    ):
        plan.groups = [["--delete", _service_user(settings), record.group]]
    plan.files[path_beside(settings_file)] = None
    if dovecot and (installed := dovecot.installed_files()):
        plan.dovecot = dovecot
        plan.files |= dict.fromkeys(installed)
    return _checked(plan)


def _postfix() -> Postfix:
    if os.geteuid():
        raise UserError("run this with sudo")
    postfix = Postfix.read()
    if postfix is None:
        raise UserError(
            "Postfix is not installed; for Exim, this shows the lines: "
            "mailfilter init --print --mta exim --placement port-25"
        )
    return postfix


def _change_settings(plan: Plan, values: dict[str, str]) -> dict[str, str]:
    """Return what those keys were before, as they were written."""
    path, before, earlier = plan.settings_file, plan.settings, {}
    text = plan.files.get(path) or editing.text_of(path.read_bytes())
    for key, value in values.items():
        if (written := editing.written_value(text, key) or _default(key)) != value:
            earlier[key] = written
            plan.changed_settings[key] = value
            plan.files[path] = text = editing.with_value(text, key, value)
    plan.settings = loading.parse(text.encode(), path)
    plan.restart |= bool(loading.needing_restart(before, plan.settings))
    return earlier


def _default(key: str) -> str:
    value = attrgetter(key)(Settings)
    return "null" if value is None else editing.spelled(value)


def _service_user(settings: Settings) -> str:
    return pwd.getpwuid(settings.state_dir.stat().st_uid).pw_name


def _require_free(address: Address) -> None:
    """Postfix stops if it cannot listen."""
    try:
        socket.create_server(("127.0.0.1", address.port)).close()
    except OSError as error:
        raise UserError(
            f"Postfix could not listen on {address}: {cause_of(error)}; change `upstream`"
        ) from None


def _join_dovecot(plan: Plan, dovecot: Dovecot, bare: Postfix) -> None:
    state = State(plan.settings.state_dir)
    obstacle = dovecot.obstacle(state) if plan.settings.training else "this host does not train"
    if obstacle:
        plan.notes.append(f"Dovecot is left as it is: {obstacle}.")
        return
    files = dovecot.files(state)
    if changed := {p: text for p, text in files.items() if not p.exists() or p.read_text() != text}:
        plan.dovecot = dovecot
        plan.files |= changed
    deliveries = ("mailbox_transport", "mailbox_command", "virtual_transport", "local_transport")
    if not any(way in bare.parameters[name] for name in deliveries for way in ("lmtp", "dovecot")):
        plan.notes.append(
            "Postfix does not deliver through Dovecot's LMTP or LDA, so moves will teach, but "
            "flagged mail will not be filed into Junk."
        )


def _is_serving(settings: Settings) -> bool:
    return ask_daemon(State(settings.state_dir)) is not None


def _runs_under_systemd(plan: Plan) -> bool:
    is_installed = plan.settings_file == loading.SYSTEM_FILE and _UNIT.exists()
    return is_installed and Path("/run/systemd/system").is_dir()


def _checked(plan: Plan) -> Plan:
    if plan.restart and not _runs_under_systemd(plan):
        if not _is_serving(plan.settings):
            raise UserError("the daemon is not running, so mail would be deferred; start it first")
        raise UserError(
            "the daemon would need a restart, and systemd does not run it; change these settings "
            f"and restart it first: {', '.join(map(': '.join, plan.changed_settings.items()))}"
        )
    if plan.strands_queued_mail and (held := queue.bound_for_filter(held=True)):
        raise UserError(
            f"{len(held)} messages on hold, such as {held[0]}, could never be delivered "
            "afterwards; first release them (postsuper -H) or delete them (postsuper -d)"
        )
    return plan
