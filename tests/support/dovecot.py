"""Debian's Dovecot as a private instance on loopback. Every user's password is `secret`."""

import imaplib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import HOST, free_port, is_listening, wait_for

MAIL_USER = 65534
_SETTINGS = """
base_dir = FOLDER/run
state_dir = FOLDER/run
log_path = FOLDER/log
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
disable_plaintext_auth = no
default_internal_user = daemon
default_internal_group = daemon
default_login_user = nobody
mail_location = maildir:~/Maildir
passdb {
  driver = static
  args = password=secret
}
userdb {
  driver = static
  args = uid=65534 gid=65534 home=FOLDER/home/%n
}
"""


class Dovecot:
    def __init__(self, own_settings="", last_settings=""):
        self.folder = Path(tempfile.mkdtemp(prefix="mailfilter-dovecot-"))
        self.folder.chmod(0o755)
        for name in ("home", "bin", "etc", "etc/conf.d"):
            (self.folder / name).mkdir()
        os.chown(self.folder / "home", MAIL_USER, MAIL_USER)
        (self.folder / "own.sieve").write_text("keep;\n")
        self.imap_port, self.lmtp_port, self.auth_port = free_port(), free_port(), free_port()
        ports = {"imap-login": self.imap_port, "lmtp": self.lmtp_port, "auth": self.auth_port}
        listeners = "".join(
            f"service {name} {{\n inet_listener {name[:4]} {{\n port = {port}\n}}\n}}\n"
            for name, port in ports.items()
        )
        self.config = self.folder / "etc/dovecot.conf"
        text = f"{_SETTINGS}{listeners}{own_settings}\n!include_try conf.d/*.conf\n{last_settings}"
        self.config.write_text(text.replace("FOLDER", str(self.folder)))
        self._process = subprocess.Popen(["/usr/sbin/dovecot", "-F", "-c", self.config])
        wait_for(lambda: all(map(is_listening, ports.values())))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def settings(self):
        return subprocess.check_output(["doveconf", "-c", self.config, "-n"], text=True)

    def login(self, user="user"):
        imap = imaplib.IMAP4(HOST, self.imap_port)
        imap.login(user, "secret")
        return imap
