"""Runs as root inside the container of `run`, and follows the documentation."""

import imaplib
import json
import re
import smtplib
import subprocess
import time
from pathlib import Path

DROP = "/var/lib/mailfilter/drop"
SETTINGS = Path("/etc/mailfilter/mailfilter.yaml")
MASTER = Path("/etc/postfix/master.cf")
SAMPLES = """
from mailfilter.demo.samples import TRIALS, mailbox
from pathlib import Path
boxes = ("Inbox", "ham", range(230)), ("Junk", "spam", range(230)), ("secret", "ham", range(-5, 0))
for name, label, numbers in boxes:
    Path("/root", name).write_bytes(mailbox(label, numbers))
for name, raw in zip(("ham.eml", "spam.eml"), TRIALS.values()):
    Path("/root", name).write_bytes(raw)
"""


def sh(command):
    done = subprocess.run(command, shell=True, capture_output=True, text=True, cwd="/clone")
    if done.returncode:
        print(done.stdout, done.stderr, subprocess.getoutput("journalctl -n 40 --no-pager"))
    assert not done.returncode, command
    return done.stdout


def documented(page, start):
    """Run the block of commands in that page which starts so."""
    blocks = re.findall(r"```sh\n(.*?)```", Path("/clone/docs", page).read_text(), re.DOTALL)
    (block,) = (block for block in blocks if block.startswith(start))
    sh("set -e\n" + block.replace("sudo ", ""))


def until(what, condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, (what, sh("journalctl -n 40 --no-pager"))
        time.sleep(0.2)
    print("ok:", what)


def status():
    return json.loads(sh("mailfilter status --json"))


def unit(name):
    return sh(f"systemctl show --value -p {name} mailfilter").strip()


def logged(text):
    return text in sh("journalctl -u mailfilter --no-pager")


def send(name, tls=False):
    with smtplib.SMTP("127.0.0.1", 25, "client.example", source_address=("127.0.0.2", 0)) as client:
        if tls:
            client.starttls()
        try:
            client.sendmail("a@example.org", "ann@localhost", Path("/root", name).read_text())
        except smtplib.SMTPDataError as error:
            return error.smtp_code
    return 250


def place(placement, original):
    lines = sh(f"mailfilter init --print --placement {placement}")
    MASTER.write_text(re.sub(r"(?m)^smtp +inet.*", lambda _: lines, original))
    sh("systemctl restart postfix@-")


def main():
    master = MASTER.read_text()
    sh("useradd -m ann && echo ann:secret | chpasswd")
    sh(
        "postconf -e inet_protocols=ipv4 inet_interfaces=loopback-only "
        "mydestination=localhost default_transport=discard smtpd_peername_lookup=no"
    )
    sh("systemd/install")
    until(
        "the install leaves it enabled and ready",
        lambda: (unit("UnitFileState"), unit("ActiveState")) == ("enabled", "active"),
    )
    assert sh("systemd-analyze verify mailfilter.service 2>&1") == ""
    print(
        sh(
            "systemd-analyze security --offline=true /etc/systemd/system/mailfilter.service"
        ).splitlines()[-1]
    )
    subprocess.run(["/opt/mailfilter/venv/bin/python", "-c", SAMPLES], check=True)
    place("before-queue", master)
    print(sh("mailfilter doctor"))
    assert send("ham.eml") == 250
    until(
        "mail is filtered through Postfix",
        lambda: "X-Spam-Probability" in sh("cat /var/mail/ann || true"),
    )

    sh(
        f"cp /root/Inbox {DROP}/ham/ && mkdir /root/folder && cp /root/Junk /root/folder && "
        f"cp -r /root/folder {DROP}/spam/"
    )
    until(
        "it learns from cp and cp -r",
        lambda: status()["model"]["stage"] == "trained" and not status()["waiting"],
    )
    assert send("spam.eml") == 550
    sh(f"install -m 600 /root/secret {DROP}/ham/")
    until("a root-only file is reported", lambda: status()["failed"])
    command = status()["failed"][0]["cause"].partition("run: sudo ")[2]
    assert logged(command)
    sh(command)
    assert status()["examples"]["ham"] == 235 and not status()["failed"]
    assert sh(f"find /var/lib/mailfilter ! -user mailfilter ! -path '{DROP}/*'") == ""
    print(sh("mailfilter status"))

    sh("systemctl reload mailfilter")
    until("it reloads", lambda: logged("settings_reloaded"))
    pid = unit("MainPID")
    sh(f"kill -KILL {pid}")
    until(
        "it comes back after SIGKILL",
        lambda: unit("MainPID") not in (pid, "0") and unit("ActiveState") == "active",
    )
    assert send("spam.eml") == 550

    documented("learning.md", "sudo cp -r config/dovecot")
    with imaplib.IMAP4("127.0.0.1") as imap:
        imap.login("ann", "secret")
        imap.create("Junk")
        imap.select("INBOX")
        assert imap.xatom("MOVE", "1", "Junk")[0] == "OK"
    until("it learns from a move in Dovecot", lambda: status()["examples"]["spam"] == 231)
    sh("mailfilter undo")

    documented("operations.md", "sudo mailfilter backup")
    sh("mailfilter forget /root/secret")
    documented("operations.md", "sudo systemctl stop mailfilter")
    until("a backup is restored", lambda: status()["examples"] == {"ham": 235, "spam": 230})

    before = SETTINGS.read_text() + "# mine\n"
    SETTINGS.write_text(before)
    sh("systemd/install")
    until(
        "an upgrade keeps settings and state",
        lambda: SETTINGS.read_text() == before and send("spam.eml") == 550,
    )

    SETTINGS.write_text("treshold: 1\n")
    sh("systemctl restart mailfilter || sleep 5")
    until(
        "bad settings cause no restart loop",
        lambda: (unit("ActiveState"), unit("NRestarts")) == ("failed", "0"),
    )

    sh(f"rm {SETTINGS} && mailfilter init --placement port-25 && adduser mailfilter ssl-cert")
    tls = SETTINGS.read_text().replace(
        "certificate: null", "certificate: /etc/ssl/certs/ssl-cert-snakeoil.pem"
    )
    SETTINGS.write_text(tls.replace("key: null", "key: /etc/ssl/private/ssl-cert-snakeoil.key"))
    place("port-25", master)
    sh("systemctl restart mailfilter")
    until(
        "it binds port 25 and reads its key without root", lambda: send("ham.eml", tls=True) == 250
    )
    assert sh(f"ps -o user:20= -p {unit('MainPID')}").strip() == "mailfilter"
    print(sh("mailfilter doctor"))

    documented("operations.md", "sudo systemctl disable --now mailfilter")
    until("it is removed", lambda: not Path("/opt/mailfilter").exists())
    print("all passed")


if __name__ == "__main__":
    main()
