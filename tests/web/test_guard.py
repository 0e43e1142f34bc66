"""Who may see the page, and that it cannot stop mail."""

import http.client
import json
import os
import re
import signal
import socket
import time
from urllib.parse import urlsplit

import pytest

from mailfilter.journal import reading
from mailfilter.journal.entry import Entry
from mailfilter.journal.writing import Record, Writer
from mailfilter.state import State
from mailfilter.web import sessions
from tests.support import HOST, free_port, wait_for
from tests.support.mail import HAM
from tests.support.wire import send

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def ask(link, path=None, method="GET", body=None, **headers):
    parts = urlsplit(link)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=60)
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    connection.request(method, path or f"{parts.path}?{parts.query}", body, named | FORM)
    answer = connection.getresponse()
    answer.text = answer.read().decode()
    return answer


def cookie_from(answer):
    return answer.headers["Set-Cookie"].partition(";")[0]


def test_nothing_without_a_login_and_no_action_from_another_site(site, with_page):
    link = with_page(site)
    for path in (
        "/",
        "/mail",
        "/tasks",
        "/static/page.js",
        "/nowhere",
        "/login",
        "/login?token=%ff",
    ):
        refusal = ask(link, path, X_Real_IP=HOST, X_Forwarded_For=HOST, Cookie="a=b")
        assert refusal.status == 401 and "mailfilter web" in refusal.text
    assert (
        ask(link, Host="rebound.example").status == 421 and ask(link, method="HEAD").status == 401
    )
    welcome = ask(link)
    assert "HttpOnly" in welcome.headers["Set-Cookie"] and ask(link).status == 401
    cookie = cookie_from(welcome)
    screen = ask(link, "/rules", Cookie=cookie, Host="localhost:8080")
    assert "default-src 'none'" in screen.headers["Content-Security-Policy"]
    assert "unsafe" not in screen.headers["Content-Security-Policy"]
    assert screen.headers["Cache-Control"] == "no-store"

    rule = "do=block&who=a@example.org&back=//far.example"
    signed = rule + "&token=" + re.search('name="token" value="(.*?)"', screen.text)[1]
    assert ask(link, "/rules", "POST", signed).status == 401
    assert ask(link, f"/rules?{signed}", Cookie=cookie).status == 200
    for body, headers in (
        (rule, {}),
        (rule + "&token=%C3%A4", {}),
        (signed, {"Origin": f"http://{HOST}:1"}),
        (signed, {"Origin": "null"}),
        (signed, {"Sec-Fetch-Site": "same-site"}),
    ):
        assert ask(link, "/rules", "POST", body, Cookie=cookie, **headers).status == 403
    assert ask(link, "/upload?label=ham", "POST", HAM, Cookie=cookie).status == 403
    assert "no rules" in site.run("rules").stdout
    assert ask(link, "/rules", "POST", signed, Cookie=cookie).headers["Location"] == "/"
    wait_for(lambda: "block a@example.org" in site.run("rules").stdout)
    assert ask(link, "/logout", "POST", signed, Cookie=cookie).status == 200
    assert ask(link, "/", Cookie=cookie).status == 401

    for change in (lambda login: login | {"expires": time.time()}, lambda _: [], lambda _: {}):
        late = site.run("web").stdout.strip()
        (path,) = site.state.glob("web/*.login")
        assert late[-20:] not in path.name + path.read_text()
        path.write_text(json.dumps(change(json.loads(path.read_text()))))
        assert ask(late).status == 401
    assert "token" not in site.log

    site.reconfigure(web_url="https://Filter.example.org/")
    behind = site.run("web").stdout.strip()
    path = behind.removeprefix("https://filter.example.org")
    assert "Secure" in ask(link, path, Host="filter.example.org").headers["Set-Cookie"]


@pytest.mark.parametrize("age", ["used", "started"])
def test_a_session_ends(age):
    known = sessions.Sessions()
    session = known.find(cookie := known.begin("web:ann"))
    limit = sessions.IDLE_SECONDS if age == "used" else sessions.LONGEST_SECONDS
    setattr(session, age, time.time() - limit + 60)
    assert known.find(cookie) and not known.find(cookie[:-1])
    setattr(session, age, time.time() - limit)
    assert not known.find(cookie)


def test_mail_flows_whatever_becomes_of_the_page(site, recorder):
    assert "the page is off" in site.run("web", status=1).stderr
    with socket.create_server((HOST, port := free_port())):
        site.start(upstream=recorder.port, web=f"{HOST}:{port}")
        wait_for(lambda: site.status()["problems"])
        assert "cannot listen" in site.run("web", status=1).stderr
        assert send(site.port, HAM).startswith("250")
    (first,) = wait_for(lambda: site.children("main"))
    os.kill(first, signal.SIGSTOP)
    assert send(site.port, HAM).startswith("250")
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: site.children("main") not in ([], [first]))
    assert ask(site.run("web").stdout.strip()).status == 303
    site.reconfigure(web=None)
    wait_for(lambda: not site.children("main"))


@pytest.mark.parametrize("seconds", [0.0003, 10])
def test_pages_of_a_search_add_up_to_the_whole_of_it(tmp_path, seconds):
    state, search = State(tmp_path), reading.Search(subject="7", since=1100, until=2900)
    entries = [
        Entry(f"{n:012x}", 1000 + n, None, "", "", ("a@b",), 1, "accept", "model", subject=str(n))
        for n in range(2000)
    ]
    Writer(state).write(list(map(Record, entries)), 0)
    found, before, allowed = [], None, seconds
    while True:
        page = reading.page(state, search, before, 50, allowed)
        allowed = seconds if page.before != before else 2 * allowed
        found, before = found + page.entries, page.before
        if not before:
            break
    assert found == [each for each in entries[100:1900][::-1] if "7" in each.subject]
