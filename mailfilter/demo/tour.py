"""The steps of the tour. Every verdict shown is the daemon's own, got over SMTP."""

import contextlib
import email
import os
import signal
import smtplib
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import Envelope

from mailfilter.config import loading
from mailfilter.demo import samples, week
from mailfilter.errors import UserError, printable
from mailfilter.label import LABELS
from mailfilter.operations import ruling
from mailfilter.operations.logins import make_link
from mailfilter.processes import python_module
from mailfilter.service.control import ask_daemon
from mailfilter.state import State

_HOST = "127.0.0.1"
_PATIENCE_SECONDS = 60


class StandInMta:
    """Accepts everything, delivers nothing, and remembers the last message's verdict."""

    def __init__(self) -> None:
        self.last = ""
        self.aloud = False

    async def handle_DATA(self, server: object, session: object, envelope: Envelope) -> str:
        message = email.message_from_bytes(envelope.original_content or b"")
        verdict = message["X-Spam-Verdict"].partition(";")[0]
        flagged = ", flagged" if "X-Spam-Flag" in message else ""
        self.last = f"{message['X-Spam-Probability']}  {verdict}{flagged}"
        if self.aloud:
            print(printable(f"  delivered  {self.last}  {message['Subject']}"), flush=True)
        return "250 2.0.0 Ok"


class Tour:
    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        self._state, self._mta = State(folder / "state"), StandInMta()
        self._log = folder / "daemon.log"
        controller = Controller(
            self._mta, hostname=_HOST, port=_free_port(), server_hostname="stand-in"
        )
        controller.start()
        stack.callback(controller.stop)
        self._port, self._config = _free_port(), folder / "mailfilter.yaml"
        self._settings = (
            f"listen: {_HOST}:{self._port}\nupstream: {_HOST}:{controller.port}\n"
            "state_dir: state\nworkers: 1\n"
        )
        self._config.write_text(self._settings + "journal: {days: 0}\n")
        self._command = [*python_module("mailfilter"), "--config", str(self._config)]
        with self._log.open("wb") as log:
            self._daemon = stack.enter_context(
                subprocess.Popen([*self._command, "serve"], stderr=log)
            )
        stack.callback(self._daemon.terminate)
        self._await("starter")

    def show(self) -> None:
        print(f"The real daemon is running on {_HOST}:{self._port}, in front of a stand-in MTA.")
        print("\n1. It has learned nothing yet, so it only adds the shipped model's probability.")
        self._send_trials()
        print("\n2. Drop mailboxes with 30 ham and 30 spam into its folder. Now it may flag.")
        self._drop(range(30), "learning")
        print("\n3. Drop 200 more of each. Now it may also reject, inside the SMTP session.")
        self._drop(range(30, 230), "trained")
        print("\n4. `mailfilter explain` shows why the scam was judged so.\n", flush=True)
        subprocess.run(
            [*self._command, "explain", "--top", "8", "-"],
            input=samples.TRIALS["a prize scam"],
            check=True,
        )
        print(
            "\nEach new model went live without a restart. Mail unlike the "
            "examples is not rejected."
        )

    def _fill_page(self) -> str:
        """Return a link that logs in."""
        for_page = f"web: {_HOST}:{_free_port()}\njournal: {{copies: all}}\n"
        self._config.write_text(self._settings + for_page)
        settings = loading.load(self._config)
        (self._state.drop / "ham/inbox.mbox").write_bytes(week.wrongly_labelled())
        self._await("trained", (self._state.done / "inbox.mbox").exists)
        ruling.make(settings, "block", week.PEST, None, "demo")
        week.let_mail_pass(settings)
        return make_link(settings, "web:demo")

    def stay(self) -> None:
        self._mta.aloud = True
        link = self._fill_page()
        with self._log.open() as log, contextlib.suppress(KeyboardInterrupt):
            log.seek(0, os.SEEK_END)
            self._invite(link)
            while self._daemon.poll() is None:
                for line in log.readlines():
                    if "reply_by=mta" not in line:  # the stand-in MTA has announced those
                        print(line, end="", flush=True)
                time.sleep(0.2)

    def _invite(self, link: str) -> None:
        print(f"\nThe review page, with made-up mail of the last days:\n  {link}")
        print(f"\nIt stays up until Ctrl-C. Send mail to {_HOST}:{self._port}; none is delivered.")
        print(f"Drop mailboxes into {self._state.drop}/ham and .../spam, or run any command.")
        print("This one prints a new link:")
        print(f"  {_own_command()} --config {self._config} web\n", flush=True)

    def _drop(self, numbers: range, stage: str) -> None:
        names = {label: f"{label}-{numbers.stop}.mbox" for label in LABELS}
        for label, name in names.items():
            (self._state.drop / label / name).write_bytes(samples.mailbox(label, numbers))
        self._await(
            stage, lambda: all((self._state.done / name).exists() for name in names.values())
        )
        for name in names.values():
            print(
                "   "
                + (self._state.done / f"{name}.receipt.txt")
                .read_text()
                .replace(f"{self._state.root}/", ""),
                end="",
            )
        self._send_trials()

    def _send_trials(self) -> None:
        for name, raw in samples.TRIALS.items():
            with smtplib.SMTP(_HOST, self._port, "demo.example", _PATIENCE_SECONDS) as client:
                try:
                    client.sendmail(
                        "sender@example.org", "you@example.net", raw.replace(b"\n", b"\r\n")
                    )
                    outcome = f"delivered  {self._mta.last}"
                except smtplib.SMTPDataError as error:
                    outcome = (
                        f"REJECTED   {error.smtp_code} "
                        f"{os.fsdecode(error.smtp_error).partition(';')[0]}"
                    )
            print(f"     {name:26}{outcome}", flush=True)

    def _await(self, stage: str, also: Callable[[], bool] = lambda: True) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (also() and (report := ask_daemon(self._state)) and report["stage"] == stage):
            if self._daemon.poll() is not None or time.monotonic() > deadline:
                raise UserError(
                    f"the demo's daemon did not get to stage {stage}: "
                    f"{self._log.read_text()[-600:]}"
                )
            time.sleep(0.05)


def run_tour(stay: bool) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that we clean up
    with (
        tempfile.TemporaryDirectory(prefix="mailfilter-demo-") as folder,
        contextlib.ExitStack() as stack,
    ):
        tour = Tour(Path(folder), stack)
        tour.show()
        if stay:
            tour.stay()


def _own_command() -> str:
    return sys.argv[0] if sys.argv[0].endswith("mailfilter") else f"{sys.executable} -m mailfilter"


def _free_port() -> int:
    with socket.create_server((_HOST, 0)) as probe:
        return int(probe.getsockname()[1])
