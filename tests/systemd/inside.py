"""Runs as root inside the container of `run`, and follows the documentation."""

import json
import re
import socket
import subprocess
from pathlib import Path

from machine import (
    CORPUS,
    DROP,
    MASTER,
    SAMPLES,
    SETTINGS,
    configuration,
    documented,
    fetch,
    logged,
    login,
    move_teaches,
    send,
    sh,
    status,
    unit,
    until,
    works,
)
from other_ways import a_mailbox_user, the_page


def remove(original):
    print(sh("mailfilter disconnect --yes"))
    works("after disconnect", filtered=False)
    assert configuration() == original
    documented("operations.md", "sudo mailfilter disconnect")
    assert not Path("/opt/mailfilter").exists() and not Path("/etc/dovecot/mailfilter").exists()
    works("after removal", filtered=False)


def install_and_connect():
    assert sh("systemd/install").endswith("sudo mailfilter connect\n")
    assert (unit("UnitFileState"), unit("ActiveState")) == ("enabled", "active")
    assert sh("systemd-analyze verify mailfilter.service 2>&1") == ""
    print(sh("systemd-analyze security mailfilter.service").splitlines()[-1])
    subprocess.run(["/opt/mailfilter/venv/bin/python", "-c", SAMPLES], check=True)
    works("after the install", filtered=False)
    # A delivery that is under way must outlast it, although its service is called smtp too.
    with socket.create_server(("127.0.0.1", 2525)) as slow:
        sh("postconf -e transport_maps=inline:{slow.example=smtp:[127.0.0.1]:2525}; postfix reload")
        sh("echo hello | sendmail someone@slow.example")
        with slow.accept()[0] as delivery:
            print(sh("echo y | mailfilter connect"))
            delivery.sendall(b"220 slow.example\r\n")
            assert delivery.recv(99).startswith((b"EHLO", b"HELO"))
    sh("postconf -X transport_maps; postsuper -d ALL; postfix reload")
    works("after connect", filtered=True)
    assert "nothing to change" in sh("mailfilter connect")


def release_and_rule():
    entry = json.loads(sh("mailfilter log --json --action reject --limit 1"))
    print(sh(f"mailfilter release {entry['id']} && mailfilter undo"))
    until("a release arrives", lambda: b"reason=released" in (fetch("URGENT") or b""))
    sh("mailfilter allow winner@prize-desk.example")
    assert send("spam.eml") == 250 and not logged("proof_failed")  # no DNS answers in here
    sh("mailfilter rules --remove 1 && mailfilter block @blocked.example")
    assert send("spam.eml") == 550


def teach():
    sh(
        f"cp /root/Inbox {DROP}/ham/ && mkdir /root/folder && cp /root/Junk /root/folder && "
        f"cp -r /root/folder {DROP}/spam/"
    )
    until(
        "it learns from cp and cp -r",
        lambda: status()["model"]["stage"] == "trained" and not status()["waiting"],
    )
    assert send("spam.eml") == 550
    release_and_rule()
    sh(f"install -m 600 /root/secret {DROP}/ham/")
    until("a root-only file is reported", lambda: status()["failed"])
    command = status()["failed"][0]["cause"].partition("run: sudo ")[2]
    assert logged(command)
    sh(command)
    assert status()["examples"]["ham"] == 235 and not status()["failed"]
    move_teaches("trial-1-of")
    sh(f"mailfilter undo 1 && mailfilter undo 2 && mailfilter learn {CORPUS}/train")
    assert sh(f"find /var/lib/mailfilter ! -user mailfilter ! -path '{DROP}/*'") == ""
    print(sh("mailfilter status"))
    works("after teaching", filtered=True)


def filter_real_mail():
    replies = {
        label: [send(path.read_bytes()) for path in sorted(CORPUS.glob(f"test/{label}/*"))[:100]]
        for label in ("ham", "spam")
    }
    until("the queue is empty", lambda: not sh("postqueue -j"))
    with login() as imap:
        in_junk = int(imap.select("Junk")[1][0])
    rejected = replies["spam"].count(550)
    print(f"of 100 real spam, {rejected} were rejected and {in_junk} filed into Junk")
    assert set(replies["ham"]) == {250} and in_junk and rejected + in_junk >= 85


def live_with_it():
    sh("systemctl reload mailfilter")
    until("it reloads", lambda: logged("settings_reloaded"))
    pid = unit("MainPID")
    sh(f"kill -KILL {pid}")
    until(
        "it comes back after SIGKILL",
        lambda: unit("MainPID") not in (pid, "0") and unit("ActiveState") == "active",
    )
    examples = status()["examples"]
    documented("operations.md", "sudo mailfilter backup")
    sh("mailfilter forget /root/secret && mailfilter rules --remove 2")
    documented("operations.md", "sudo systemctl stop mailfilter")
    until("a backup is restored", lambda: status()["examples"] == examples)
    assert "@blocked.example" in sh("mailfilter rules")

    good = SETTINGS.read_text() + "# mine\n"
    SETTINGS.write_text("treshold: 1\n")
    sh("systemctl restart mailfilter || sleep 5")
    until(
        "bad settings cause no restart loop",
        lambda: (unit("ActiveState"), unit("NRestarts")) == ("failed", "0"),
    )
    SETTINGS.write_text(good)
    sh("systemd/install")
    assert SETTINGS.read_text() == good
    works("after installing again", filtered=True)


def change_the_placement():
    for placement in ("port-25", "after-queue", "milter", "port-25", "before-queue", "port-25"):
        output = sh(f"mailfilter connect --yes --placement {placement}")
        works(f"as {placement}", filtered=True, tls=True)
    print(output)
    assert sh(f"ps -o user:20= -p {unit('MainPID')}").strip() == "mailfilter"
    assert "# mine" in SETTINGS.read_text()


def upgrade_from_the_release():
    sh("systemd/install", "/released")
    lines = sh("mailfilter init --print")
    MASTER.write_text(re.sub(r"(?m)^smtp +inet.*", lambda _: lines, MASTER.read_text()))
    sh("postfix reload")
    documented("learning.md", "sudo cp -r config/dovecot", "/released")
    sh("mailfilter learn --ham /root/Inbox --spam /root/Junk")
    works("with the release", filtered=True)
    before = status()

    print(sh("systemd/install"))
    works("after the upgrade", filtered=True)
    assert send("spam.eml") == 550
    until("the model is rebuilt", lambda: status()["model"]["id"] != before["model"]["id"])
    after = status()
    assert after["examples"] == before["examples"] and not after["problems"]
    assert after["batches"][0]["summary"] == before["batches"][0]["summary"]
    assert "earlier release" in sh("mailfilter doctor")
    print(sh("mailfilter connect --yes"))
    works("with the new lines", filtered=True)
    move_teaches("trial-")


def main():
    sh("useradd -m ann && echo ann:secret | chpasswd")
    sh(
        "postconf -e inet_protocols=ipv4 inet_interfaces=loopback-only mydestination=localhost "
        "default_transport=discard smtpd_peername_lookup=no mynetworks=127.0.0.1 "
        "mailbox_command=/usr/lib/dovecot/dovecot-lda && postfix stop; "
        "systemctl restart postfix@- || systemctl restart postfix"
    )
    is_old = sh("dovecot --version").startswith("2.3")
    Path("/etc/dovecot/local.conf").write_text(
        "mail_location = maildir:~/Maildir\n"
        if is_old
        else "mail_driver = maildir\nmail_path = ~/Maildir\nmail_inbox_path =\n"
    )
    sh("systemctl restart dovecot")
    original = configuration()
    print(sh("cat /etc/debian_version; dovecot --version; postconf mail_version; python3 -V"))
    install_and_connect()
    teach()
    filter_real_mail()
    the_page()
    a_mailbox_user()
    live_with_it()
    change_the_placement()
    remove(original)
    if is_old:  # the release had no lines for 2.4
        upgrade_from_the_release()
        remove(original)
    print("all passed")


if __name__ == "__main__":
    main()
