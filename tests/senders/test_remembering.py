"""Rules and people, through the commands and the daemon. No test here needs the DNS."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from mailfilter.config import Settings
from mailfilter.senders import facts
from mailfilter.state import State
from mailfilter.training.inputs import teach_inputs
from mailfilter.training.receipt import Input
from mailfilter.training.trainer import rebuild, training
from tests.support import wait_for
from tests.support.mail import EAGER, HAM, as_mbox, ham_from, made_up, message, spam_from
from tests.support.wire import send

ANN = "ann@firm.example"
SENT = b"X-Gmail-Labels: Sent,Opened\n"


def rules_of(site):
    return [json.loads(line) for line in site.run("rules", "--json").stdout.splitlines()]


def test_rules_apply_at_once_and_are_kept_with_what_was_taught(site, new_site, recorder):
    site.start(upstream=recorder.port)
    site.run("block", "Ann <ANN@firm.example>", "--for", "bob@example.net")
    assert send(site.port, ham_from(ANN), to=["bob@example.net"]).startswith("550")
    assert send(site.port, ham_from(ANN)).startswith("250")
    site.run("block", "*@example.org")
    send(site.port, b"List-Id: <all.example.org>\n" + HAM)
    send(site.port, HAM, to=["postmaster@example.net"])
    assert all(b"reason=blocked\r\nX-Spam-Flag: YES" in each for each in recorder.messages[1:])
    assert wait_for(lambda: all(rule["applied"] for rule in rules_of(site)))
    assert "replaces rule 2" in site.run("allow", "@example.org").stdout
    assert "@example.org" in site.run("allow", "example.org", status=1).stderr

    follower = new_site("follower", training=False).start(upstream=recorder.port)
    shutil.copytree(site.state / "models", follower.state / "models", dirs_exist_ok=True)
    follower.status()
    assert send(follower.port, ham_from(ANN), to=["bob@example.net"]).startswith("550")
    assert "the one that trains" in follower.run("block", ANN, status=1).stderr
    assert "1 removed" in follower.run("forget", follower.journal()[0]["id"]).stdout

    site.write("state/rules.json", b"{")
    assert "damaged" in site.status()["problems"][0]
    assert send(site.port, ham_from(ANN), to=["bob@example.net"]).startswith("550")
    (site.state / "rules.json").unlink()
    site.run("backup", site.folder / "backup.db")
    site.run("rules", "--remove", 1)
    assert send(site.port, ham_from(ANN), to=["bob@example.net"]).startswith("250")
    site.stop()
    shutil.copy(site.folder / "backup.db", site.state / "examples.db")
    assert send(site.start().port, ham_from(ANN), to=["bob@example.net"]).startswith("550")
    site.run("rules", "--remove", 3)
    assert [rule["number"] for rule in rules_of(site)] == [1]
    with closing(sqlite3.connect(site.state / "examples.db")) as importing:
        importing.execute("BEGIN IMMEDIATE")
        assert "Rule 4" in site.run("allow", ANN).stdout


def test_mail_that_passes_makes_a_frequent_sender(trained, recorder, name_server):
    site = trained.resolve_by(name_server).start(upstream=recorder.port, thresholds=EAGER)
    for _ in range(5):
        send(site.port, ham_from(ANN))
    site.journal(at_least=5)
    assert send(site.port, spam_from(ANN)).startswith("550") and not name_server.asked
    with closing(sqlite3.connect(State(site.state).sightings, isolation_level=None)) as db:
        db.execute("UPDATE sightings SET first = first - 15 * 86400")
    assert send(site.port, spam_from(ANN)).startswith("250")
    assert b"reason=known_sender" in recorder.messages[-1]
    assert send(site.port, spam_from(ANN), to=["carol@example.net"]).startswith("550")


def to_ann(extra=b""):
    return extra + message("bob@example.net", "Hello", "Hi.").replace(
        b"you@example.net", b"ann@x.y"
    )


@pytest.mark.parametrize(
    ("name", "content", "counts"),
    [
        ("in/Maildir/.INBOX.Gesendete Elemente/cur/1700000000.x:2,S", to_ann(), True),
        ("in/sent-mail-2026", as_mbox([to_ann()]), True),
        ("in/All mail.mbox", b"From 1@x Sat Jan  2 10:00:00 2027\n" + to_ann(SENT), True),
        ("in/Inbox/Sent.eml", to_ann(), False),
        ("in/Junk/Sent/1.eml", to_ann(), False),
        ("in/Sent/1.eml", to_ann(b"Auto-Submitted: auto-replied\n"), False),
        ("in/Sent/1.eml", to_ann(b"Return-Path: <>\n"), False),
        ("in/Sent/1.eml", to_ann().replace(b"bob@example.net", b"ann@x.y"), False),
    ],
    ids=range(8),
)
def test_whom_we_write_to_is_known_from_sent_mail(site, name, content, counts):
    site.write(name, content)
    settings = Settings(state_dir=site.state)

    def is_known_after(intent):
        with training(settings, print) as db:
            teach_inputs(db, [Input(site.folder / "in", intent)], "test", settings, print)
            rebuild(db, settings, print)
        known = facts.TaughtFacts(facts.read_published(State(site.state)))
        return bool(known.times(facts.key("written to", "ann@x.y")))

    assert is_known_after("ham") == counts and not is_known_after("forget")


def test_a_move_of_very_many_is_guarded_however_it_is_cut_up(trained):
    def move(numbers):
        for number in numbers:
            name = f"state/moves/{time.time_ns()}-{number}-carol.spam.eml"
            trained.write(name, made_up("ham", number))
        wait_for(lambda: not list((trained.state / "moves").iterdir()))

    trained.start()
    move(range(1000, 1040))
    move(range(1040, 1080))
    (failure,) = trained.status()["failed"]
    assert "refused" in failure["cause"] and "learn --force --spam" in failure["cause"]
    assert len(list((trained.state / "drop/failed/moves-of-carol").iterdir())) == 40
    assert "imap:carol" in trained.run("undo", "--user", "karol", status=1).stderr
    trained.run("undo", "--user", "Carol")
    assert trained.examples() == (230, 230)
