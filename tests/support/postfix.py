"""Debian's Postfix as a private instance on loopback, set up with the snippets in config/."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from mailfilter.state import shipped
from tests.support import HOST, free_port, is_listening, wait_for

MASTER = Path("/usr/lib/postfix/sbin/master")
NOBODY = 65534
PLAIN = "127.0.0.1:10026 inet n - n - - smtpd\n"
_SERVICES = """
pickup unix n - n 60 1 pickup
cleanup unix n - n - 0 cleanup
qmgr unix n - n 300 1 qmgr
rewrite unix - - n - - trivial-rewrite
bounce unix - - n - 0 bounce
defer unix - - n - 0 bounce
trace unix - - n - 0 bounce
flush unix n - n 1000? 0 flush
proxymap unix - - n - - proxymap
error unix - - n - - error
retry unix - - n - - error
discard unix - - n - - discard
virtual unix - n n - - virtual
lmtp unix - - n - - lmtp
anvil unix - - n - 1 anvil
scache unix - - n - 1 scache
showq unix n - n - - showq
postlog unix-dgram n - n - 1 postlogd
"""


UNCONNECTED = "smtp inet n - n - - smtpd\n"
POSTSCREEN = """smtp inet n - n - 1 postscreen
smtpd pass - - n - - smtpd
dnsblog unix - - n - 0 dnsblog
"""


def snippet(name):
    return shipped(f"config/postfix/{name}.cf").read_text()


class Postfix:
    """`front` is its port 25, if it has one; `port` is the smtpd behind the filter."""

    def __init__(self, services=PLAIN, filter_port=0, **settings):
        self.folder = Path(tempfile.mkdtemp(prefix="mailfilter-postfix-"))
        self.folder.chmod(0o755)
        self.front, self.port, self.process = free_port(), free_port(), None
        self.config, self.maildir = self.folder / "etc", self.folder / "mail"
        for folder in (self.config, self.maildir, self.folder / "queue"):
            folder.mkdir()
        os.chown(self.maildir, NOBODY, NOBODY)
        services = re.sub(r"(?m)^smtp inet", f"{HOST}:{self.front} inet", services)
        services = services.replace(":10026", f":{self.port}").replace(":10025", f":{filter_port}")
        (self.config / "master.cf").write_text(services.replace(" y - ", " n - ") + _SERVICES)
        settings = {
            "compatibility_level": "3.6",
            "queue_directory": self.folder / "queue",
            "data_directory": self.folder / "data",
            "maillog_file": self.folder / "log",
            "maillog_file_prefixes": self.folder,
            "import_environment": "MAIL_CONFIG TZ LANG=C RES_OPTIONS=attempts:0",
            "myhostname": "mx.example.net",
            "mydestination": "",
            "alias_maps": "",
            "mynetworks": f"{HOST}/32",
            "inet_interfaces": "loopback-only",
            "inet_protocols": "ipv4",
            "default_transport": "discard",  # nothing ever leaves the machine
            "relay_transport": "discard",
            "smtp_dns_support_level": "disabled",
            "virtual_mailbox_domains": "example.net",
            "virtual_mailbox_base": self.maildir,
            "virtual_mailbox_maps": "regexp:{ {!/^nobody@/ box/} }",
            "virtual_uid_maps": f"static:{NOBODY}",
            "virtual_gid_maps": f"static:{NOBODY}",
            "virtual_mailbox_limit": 0,
            "message_size_limit": 50_000_000,
            "in_flow_delay": 0,
            "postscreen_greet_wait": "1s",
            "postscreen_cache_map": "",
            "smtpd_error_sleep_time": 0,
            "smtpd_client_connection_count_limit": 0,
        } | settings
        (self.config / "main.cf").write_text("".join(f"{k} = {v}\n" for k, v in settings.items()))
        for path in self.config.iterdir():
            os.utime(path, (0, time.time() - 60))  # Postfix waits for a fresh file to cool
        subprocess.run(["/usr/sbin/postfix", "-c", self.config, "check"], check=True)
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def start(self):
        self.process = subprocess.Popen([MASTER, "-c", self.config, "-d"], start_new_session=True)
        ports = (self.port, self.front)
        wait_for(lambda: any(map(is_listening, ports)) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log

    def stop(self):
        """With SIGKILL, for the master that we started and the group that it leads."""
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            wait_for(lambda: not is_listening(self.port) and not is_listening(self.front))

    def tool(self, name, *words):
        command = [f"/usr/sbin/{name}", "-c", self.config, *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def queued(self):
        """Messages that it has accepted and not yet delivered."""
        found = 0
        for name in ("incoming", "active", "deferred") * 2:
            for path in (self.folder / "queue" / name).rglob("*"):
                with contextlib.suppress(FileNotFoundError):
                    found += path.is_file() and bool(path.stat().st_mode & 0o100)
        return found

    def delivered(self, at_least=1):
        def files():
            return list(self.maildir.glob("box/new/*"))

        wait_for(lambda: len(files()) >= at_least and not self.queued(), 120)
        return [path.read_bytes() for path in sorted(files(), key=lambda p: p.stat().st_mtime_ns)]
