"""A mail provider, as a user sees it: Dovecot behind TLS, and a mail client to look with."""

import os
import ssl
import tempfile
from pathlib import Path

import trustme
from imapclient import IMAPClient

from tests.support import HOST, free_port, is_listening, wait_for
from tests.support.dovecot import MAIL_USER, Dovecot
from tests.support.wire import crlf

WITHOUT_MOVE_AND_IDLE = "imap_capability = IMAP4rev1 UIDPLUS\n"
_SETTINGS = """
ssl = required
ssl_cert = <{pem}
ssl_key = <{pem}
mail_max_userip_connections = 100
mail_fsync = never
auth_failure_delay = 0
auth_username_format = %n
service imap-login {{
  inet_listener imaps {{
    port = {port}
    ssl = yes
  }}
}}
service anvil {{
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
namespace inbox {{
  inbox = yes
  mailbox Unwanted {{
    special_use = \\Junk
  }}
}}
"""


class Provider(Dovecot):
    def __init__(self, own_settings=""):
        authority, self.tls_port = trustme.CA(), free_port()
        with tempfile.NamedTemporaryFile() as pem:
            authority.issue_cert(HOST).private_key_and_cert_chain_pem.write_to_path(pem.name)
            super().__init__(_SETTINGS.format(pem=pem.name, port=self.tls_port) + own_settings)
            wait_for(lambda: is_listening(self.tls_port))
            self.ca_file, self.password_file = self.folder / "ca.pem", self.folder / "password"
            authority.cert_pem.write_to_path(self.ca_file)
            self.password_file.write_text("secret\n")
            self.password_file.chmod(0o600)
            kept = self.folder / "server.pem"
            kept.write_bytes(Path(pem.name).read_bytes())
            self.config.write_text(self.config.read_text().replace(pem.name, str(kept)))

    def account(self, user="ann", **keys):
        return {
            "host": HOST,
            "port": self.tls_port,
            "user": f"{user}@example.net",
            "ca_file": str(self.ca_file),
            "password_file": str(self.password_file),
        } | keys

    def mailbox(self, user="ann"):
        return Mailbox(self, user)


class Mailbox:
    def __init__(self, provider, user):
        self.maildir = provider.folder / "home" / user / "Maildir"
        context = ssl.create_default_context(cafile=provider.ca_file)
        self.imap = IMAPClient(HOST, provider.tls_port, ssl_context=context, timeout=120)
        self.imap.login(user, "secret")

    def make(self, folder):
        if not self.imap.folder_exists(folder):
            self.imap.create_folder(folder)

    def add(self, *messages, to="INBOX", flags=()):
        self.make(to)
        for raw in messages:
            self.imap.append(to, crlf(raw), flags)

    def fill(self, messages, to="INBOX"):
        """Straight into its Maildir, which is quicker."""
        self.make(to)
        self.imap.select_folder(to, readonly=True)
        folder = self.maildir / ("cur" if to == "INBOX" else f".{to}/cur")
        for raw in messages:
            path = folder / f"{os.urandom(8).hex()}.test:2,"
            path.write_bytes(raw)
            os.chown(path, MAIL_USER, MAIL_USER)

    def held(self, folder="INBOX", item="BODY.PEEK[]"):
        """By UID."""
        if not self.imap.folder_exists(folder):
            return {}
        self.imap.select_folder(folder, readonly=True)
        found = self.imap.fetch(self.imap.search(), [item])
        name = item.replace(".PEEK", "").encode()
        return {uid: told[name] for uid, told in found.items() if name in told}

    def has(self, raw, folder="INBOX"):
        return crlf(raw) in self.held(folder).values()

    def move(self, raw, source, target, way="move"):
        """Mail clients have three ways."""
        self.make(target)
        (uid,) = (uid for uid, each in self.held(source).items() if each == crlf(raw))
        self.imap.select_folder(source)
        if way == "move":
            self.imap.move([uid], target)
            return
        if way == "copy":
            self.imap.copy([uid], target)
        else:
            self.imap.append(target, b"X-TUID: abcdefghijkl\r\n" + crlf(raw))
        self.imap.delete_messages([uid])
