"""What the steps in the container of `run` share."""

import imaplib
import itertools
import json
import re
import smtplib
import subprocess
import time
from pathlib import Path

DROP = "/var/lib/mailfilter/drop"
SETTINGS = Path("/etc/mailfilter/mailfilter.yaml")
MASTER = Path("/etc/postfix/master.cf")
JOURNAL = "journalctl --no-pager | grep -v 'Log\\(in\\|ged\\)\\|pam_unix' | tail -n 30"
CORPUS = Path("/spamassassin")
NUMBERS = itertools.count()
SAMPLES = """
from mailfilter.demo.samples import TRIALS, mailbox
from pathlib import Path
boxes = ("Inbox", "ham", range(230)), ("Junk", "spam", range(230)), ("secret", "ham", range(-5, 0))
for name, label, numbers in boxes:
    Path("/root", name).write_bytes(mailbox(label, numbers))
for name, raw in zip(("ham.eml", "spam.eml"), TRIALS.values()):
    Path("/root", name).write_bytes(raw)
"""


def sh(command, folder="/clone"):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, cwd=folder)
    if done.returncode:
        print(done.stdout, done.stderr, subprocess.getoutput(JOURNAL))
    assert not done.returncode, command
    return done.stdout


def documented(page, start, clone="/clone"):
    """Run the block of commands in that page which starts so."""
    blocks = re.findall(r"```sh\n(.*?)```", Path(clone, "docs", page).read_text(), re.DOTALL)
    (block,) = (block for block in blocks if block.startswith(start))
    sh("set -e\n" + block.replace("sudo ", "").replace("connect\n", "connect --yes\n"), clone)


def until(what, condition):
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline, f"{what}\n{sh(JOURNAL)}"
        time.sleep(0.2)
    print("ok:", what)


def status():
    return json.loads(sh("mailfilter status --json"))


def unit(name):
    return sh(f"systemctl show --value -p {name} mailfilter").strip()


def logged(text):
    return text in sh("journalctl -u mailfilter --no-pager")


def send(raw, tls=False):
    raw = raw if isinstance(raw, bytes) else Path("/root", raw).read_bytes()
    with smtplib.SMTP("127.0.0.1", 25, "client.example", source_address=("127.0.0.2", 0)) as client:
        if tls:
            client.starttls()
        try:
            client.sendmail("a@example.org", "ann@localhost", re.sub(rb"\r?\n", b"\r\n", raw))
        except smtplib.SMTPDataError as error:
            return error.smtp_code
    return 250


def login():
    imap = imaplib.IMAP4("127.0.0.1")
    imap.login("ann", "secret")
    return imap


def fetch(subject, folder="INBOX"):
    with login() as imap:
        if imap.select(folder)[0] == "OK":
            for number in imap.search(None, "SUBJECT", subject)[1][0].split():
                return imap.fetch(number, "(BODY.PEEK[])")[1][0][1]


def works(when, filtered, tls=False):
    """A message gets from port 25 to its reader."""
    subject = f"trial-{next(NUMBERS)}-of-many"
    ham = Path("/root/ham.eml").read_bytes().replace(b"Agenda", subject.encode())
    assert send(ham, tls) == 250
    until(f"mail and IMAP work {when}", lambda: fetch(subject))
    assert (b"X-Spam-Probability" in fetch(subject)) == filtered


def move_teaches(subject):
    def taught():
        return status()["examples"]["spam"]

    before = taught()
    with login() as imap:
        imap.create("Junk")
        imap.select("INBOX")
        number = imap.search(None, "SUBJECT", subject)[1][0].split()[-1]
        assert imap.xatom("MOVE", number, "Junk")[0] == "OK"
        until("a move into Junk teaches spam", lambda: taught() == before + 1)
        imap.select("Junk")
        number = imap.search(None, "SUBJECT", subject)[1][0].split()[-1]
        assert imap.xatom("MOVE", number, "INBOX")[0] == "OK"
        until("a move out of it teaches ham", lambda: taught() == before)


def configuration():
    return sorted(sh("postconf -M; postconf -n; doveconf -n | grep -v '^#'").splitlines())
