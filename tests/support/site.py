"""A mailfilter installation in a temporary folder, driven only through its public interface."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import HOST, free_port, wait_for

COMMAND = [sys.executable, "-m", "mailfilter"]
# Name look-ups fail at once, without a packet leaving the machine.
ENVIRONMENT = os.environ | {"RES_OPTIONS": "attempts:0"}


class Site:
    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.state = self.folder / "state"
        self.config = self.folder / "mailfilter.yaml"
        self.port = free_port()
        self.process = None
        self.environment = dict(ENVIRONMENT)
        self._prefix = []
        self.settings = {
            "listen": f"{HOST}:{self.port}",
            "upstream": f"{HOST}:{free_port()}",
            "state_dir": str(self.state),
            "workers": 1,
        }
        self.configure(**settings)

    def configure(self, **settings):
        if isinstance(settings.get("upstream"), int):
            settings["upstream"] = f"{HOST}:{settings['upstream']}"
        self.settings |= settings
        self.config.write_text(yaml.safe_dump(self.settings))
        return self

    def reconfigure(self, **settings):
        before = self.log.count("event=settings_reloaded")
        self.configure(**settings)
        wait_for(lambda: self.log.count("event=settings_reloaded") > before)
        self.status()

    def resolve_by(self, name_server):
        """Its processes get a resolv.conf of their own."""
        settings = self.write("resolv.conf", f"nameserver {name_server.address}\n".encode())
        script = f'mount --bind {settings} /etc/resolv.conf && exec "$@"'
        self._prefix = ["unshare", "--mount", "sh", "-c", script, "sh"]
        return self

    def command(self, *words):
        return [*self._prefix, *COMMAND, "--config", str(self.config), *map(str, words)]

    def run(self, *words, input=None, status=0):
        done = subprocess.run(
            self.command(*words), input=input, capture_output=True, env=self.environment
        )
        done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
        assert "Traceback" not in done.stderr and "Warning" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def beside(self, mta, **settings):
        """Start the daemon, and let commands find that Postfix."""
        self.environment["MAIL_CONFIG"] = str(mta.config)
        return self.start(upstream=mta.port, **settings)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def journal(self, *search, at_least=0):
        """Entries are written beside the mail, so one may come a moment after the reply."""

        def found():
            lines = self.run("log", "--json", *search).stdout.splitlines()
            return len(lines) >= at_least and [list(map(json.loads, lines))]

        return wait_for(found, 20)[0]

    def examples(self):
        counts = self.status()["examples"]
        return counts["ham"], counts["spam"]

    def scores(self, path):
        return [json.loads(line) for line in self.run("score", "--json", path).stdout.splitlines()]

    def score(self, raw):
        return json.loads(self.run("score", "--json", "-", input=raw).stdout)

    def write(self, name, data):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        return path

    @property
    def log(self):
        path = self.folder / "daemon.log"
        return path.read_text() if path.exists() else ""

    def has_logged(self, text):
        """The log is written beside the mail, so a line may come a moment after the reply."""
        return wait_for(lambda: text in self.log, 10)

    def start(self, command="serve", **settings):
        self.configure(**settings)
        before = self.log.count("event=ready")
        with (self.folder / "daemon.log").open("ab") as log:
            self.process = subprocess.Popen(self.command(command), stderr=log, env=self.environment)
        wait_for(lambda: self.log.count("event=ready") > before or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def children(self, module):
        """The ids of the daemon's own `worker` or `job` processes."""
        found = []
        for pid in (
            Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children").read_text().split()
        ):
            try:
                found += [int(pid)] * (
                    f".{module}\0".encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
                )
            except OSError:
                continue
        return found

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.send_signal(signal.SIGTERM)
            assert self.process.wait(90) == 0, self.log
        assert "Traceback" not in self.log and "session_error" not in self.log, self.log[-3000:]

    def receipt(self, name, folder="done"):
        """Wait for a dropped input to be filed, and return its receipt."""
        wait_for(lambda: os.path.lexists(self.state / "drop" / folder / name))
        return (self.state / "drop" / folder / f"{name}.receipt.txt").read_text()
