"""The review page inside the service's sandbox, and an ordinary user with `filter` and IMAP."""

import re
import shlex
from pathlib import Path
from urllib import request

from machine import SETTINGS, fetch, login, sh, status, until


def the_page():
    SETTINGS.write_text(SETTINGS.read_text().replace("web: null", "web: 127.0.0.1:9726"))
    until("the page starts", lambda: "mailfilter.web.main" in sh("ps -ww -u mailfilter -o args"))
    browser = request.build_opener(request.HTTPCookieProcessor())

    def screen(path, data=None, **headers):
        asked = request.Request(f"http://127.0.0.1:9726{path}", data, headers)
        return browser.open(asked).read().decode()

    first = browser.open(sh("mailfilter web").strip()).read().decode()
    token = re.search('name="token" value="(.*?)"', first)[1]
    entry = re.findall(r'value="release (\w+)"', screen("/mail?action=reject"))[0]
    assert "<mark" in screen(f"/mail/{entry}") and "alike" in screen(f"/mail/{entry}/similar")
    screen("/mail", f"token={token}&do=release+{entry}".encode())
    until("the page releases and teaches", lambda: "as ham" in screen("/rules"))
    headers = {"X-Form-Token": token, "Content-Type": "application/octet-stream"}
    screen("/upload?name=ham.eml&label=ham", Path("/root/ham.eml").read_bytes(), **headers)
    until("the page learns an upload", lambda: "Learned ham.eml" in screen("/rules"))
    until("the page evaluates", lambda: "Confusion matrix" in screen("/accuracy"))
    assert "All is well" in screen("/") and status()["batches"][0]["teacher"].startswith("web:")
    sh("mailfilter undo && mailfilter undo")


def as_ann(command):
    environment = "XDG_RUNTIME_DIR=/run/user/$(id -u) PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
    return sh(f"su - ann -c {shlex.quote(f'export {environment}; {command}')} </root/spam.eml")


def a_mailbox_user():
    assert "X-Spam-Probability" in as_ann("mailfilter filter")
    assert "prize" not in as_ann("mailfilter log 2>&1; true")
    sh("loginctl enable-linger ann; systemctl start user@$(id -u ann)")
    sh("cp -r /clone /home/ann/; chown -R ann /home/ann/clone")
    certificate = "/etc/ssl/certs/ssl-cert-snakeoil.pem"
    host = re.search(r"DNS:([^,\s]+)", sh(f"openssl x509 -noout -text -in {certificate}"))[1]
    sh(f"echo 127.0.0.1 {host} >>/etc/hosts")
    answers = f"printf 'ann\\n{host}\\nsecret\\n'"
    said = as_ann(f"{answers} | clone/systemd/install-user --ca-file {certificate}")
    print(said)
    assert "From now on" in said
    test_string = "XJS*C4JDBQADN1.NSBN3*2IDNEN*" + "GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
    with login() as imap:
        imap.append("INBOX", None, None, f"Subject: by-imap\r\n\r\n{test_string}\r\n".encode())
    until("a user's own unit moves spam", lambda: fetch("by-imap", "Junk"))
    print(as_ann(".local/bin/mailfilter doctor"))
    assert "upgraded and running" in as_ann("clone/systemd/install-user")
    page = Path("/clone/docs/imap.md").read_text()
    removal = re.search("(?s)```sh.(systemctl --user disable.*?)```", page)[1]
    as_ann(f"bash -ec {shlex.quote(removal)}")
    assert "mailfilter" not in sh("ps -ww -u ann -o args; true")
