"""Checks of what is on disk: permissions, the model and the certificate."""

import contextlib
import os
import shlex
import ssl
import time
from collections.abc import Iterator
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.doctor.finding import Finding
from mailfilter.errors import UserError
from mailfilter.journal import health
from mailfilter.model import store
from mailfilter.mta.placements import loopback
from mailfilter.policy import danger, held_back
from mailfilter.processes import may
from mailfilter.senders import rules
from mailfilter.service.control import ask_daemon
from mailfilter.service.tls import read_pem, server_context
from mailfilter.state import State
from mailfilter.training.trainer import damage_to_examples

_EXPIRY_WARNING_DAYS = 14


def permissions(settings: Settings, settings_file: Path | None) -> Iterator[Finding]:
    state = State(settings.state_dir)
    if not state.root.exists():
        parent = next(folder for folder in state.root.parents if folder.exists())
        if parent.is_dir() and os.access(parent, os.W_OK):
            yield Finding(
                "note", "permissions", f"{state.root} will be made when it is first needed"
            )
        else:
            yield Finding(
                "FAIL",
                "permissions",
                f"{state.root} cannot be made",
                "make it for the service's user, or change state_dir",
            )
        return
    owner = state.root.stat().st_uid
    if os.geteuid() not in (0, owner):
        yield Finding(
            "FAIL", "permissions", f"{state.root} belongs to another user", "run this with sudo"
        )
        return
    root, failures = shlex.quote(str(state.root)), []
    written = [state.root, state.database, state.sightings, state.journal, *state.folders]
    if closed := [path for path in written if path.exists() and not may(owner, "-w", path)]:
        failures.append(
            (
                f"the service cannot write to {closed[0]}",
                f"sudo chown -R {owner} {root} && sudo chmod -R u+rwX {root}",
            )
        )
    for path in filter(None, (settings_file, settings.tls.certificate, settings.tls.key)):
        if path.exists() and not may(owner, "-r", path):
            name = shlex.quote(str(path))
            failures.append(
                (
                    f"the service cannot read {path}",
                    f"sudo chgrp {state.root.stat().st_gid} {name} && sudo chmod g+r {name}, "
                    "in a folder that it can enter",
                )
            )
    for path in (state.database, state.drop):
        if path.exists() and path.stat().st_mode & 0o004 and state.root.stat().st_mode & 0o001:
            failures.append(
                (
                    f"every user can read the mail in {path}",
                    f"sudo chmod o= {shlex.quote(str(path))}",
                )
            )
    yield from (Finding("FAIL", "permissions", *failure) for failure in failures)
    if not failures:
        yield Finding(
            "ok", "permissions", f"the service can use {state.root}, and its mail is private"
        )


def model(settings: Settings) -> Iterator[Finding]:
    try:
        stored = store.read_current(State(settings.state_dir).models)
        stored.check_all_files()
    except store.BadModel as error:
        fix = (
            "start or reload the daemon, which rebuilds it"
            if settings.training
            else "copy models/ again from the host that trains"
        )
        yield Finding("FAIL", "model", str(error), fix)
        return
    version = stored.version
    stage = version.stage(settings.stages)
    if cause := danger(version, settings):
        review = command_line("evaluate", "--suspects", "suspects")
        yield Finding(
            "FAIL",
            "model",
            f"{version.id}: {cause}",
            f"look for wrong labels, and teach more mail: {review}",
        )
        return
    note = held_back(version, settings)
    yield Finding(
        "note" if note else "ok",
        "model",
        f"{version.id}, at stage {stage}{f': {note}' if note else ''}",
    )


def examples(settings: Settings) -> Iterator[Finding]:
    if damage := damage_to_examples(settings, thorough=True):
        cause, _, fix = damage.partition("; ")
        yield Finding("FAIL", "examples", cause, fix)
    elif State(settings.state_dir).database.exists():
        yield Finding("ok", "examples", "the database is whole")


def journal(settings: Settings) -> Iterator[Finding]:
    state = State(settings.state_dir)
    if problem := health.look_at(state, settings.journal, thorough=True).problem:
        cause, _, fix = problem.partition("; ")
        yield Finding("FAIL", "journal", cause, fix)
    elif not settings.journal.keeps_copies:
        yield Finding("note", "journal", "it keeps no copies, so rejected mail cannot be released")
    else:
        yield Finding("ok", "journal", f"it keeps {settings.journal.days} days of mail")
    try:
        rules.load(state, settings.training)
    except UserError as error:
        cause, _, fix = str(error).partition("; ")
        yield Finding("FAIL", "rules", cause, fix)
    if settings.only_observes:
        yield Finding("note", "mode", "observe, so nothing is flagged or rejected")


def daemon(settings: Settings) -> Iterator[Finding]:
    report = ask_daemon(State(settings.state_dir))
    if report is None:
        command = command_line("imap" if settings.accounts else "serve")
        yield Finding("note", "daemon", f"not running; start the service, or run: {command}")
    elif report["problems"]:
        yield from (
            Finding(
                "FAIL",
                "daemon",
                text,
                "mend that; if this stays: sudo systemctl restart mailfilter",
            )
            for text in report["problems"]
        )
    else:
        yield Finding("ok", "daemon", f"running on {report['listen'] or 'its accounts'}")


def page(settings: Settings) -> Iterator[Finding]:
    if settings.web and not loopback(settings.web):
        text = f"it is served without TLS on {settings.web}; use 127.0.0.1, and SSH or a proxy"
        yield Finding("note", "review page", text)


def certificate(settings: Settings) -> Iterator[Finding]:
    try:
        pem = read_pem(settings)
        if pem is None:
            if settings.listen.port == 25:
                yield Finding(
                    "note",
                    "certificate",
                    "none, so mail arrives unencrypted; set tls.certificate and tls.key",
                )
            return
        days = int((_expiry(pem) - time.time()) // 86400)
    except UserError as error:
        yield Finding("FAIL", "certificate", str(error), "correct tls.certificate and tls.key")
    except ssl.SSLError as error:
        yield Finding(
            "FAIL", "certificate", getattr(error, "verify_message", str(error)), "renew it"
        )
    else:
        yield Finding(
            "ok" if days > _EXPIRY_WARNING_DAYS else "note",
            "certificate",
            f"matches its key, and expires in {days} days",
        )


def _expiry(pem: bytes) -> float:
    """The `ssl` module shows a certificate's dates only to a peer, so we shake hands in memory."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname = False
    trusting.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    trusting.load_verify_locations(cadata=pem.decode("ascii", "ignore"))
    there, back = ssl.MemoryBIO(), ssl.MemoryBIO()
    client, server = trusting.wrap_bio(back, there), server_context(pem).wrap_bio(there, back, True)
    for side in (client, server) * 3:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    return ssl.cert_time_to_seconds(str((client.getpeercert() or {})["notAfter"]))
