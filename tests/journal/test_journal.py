"""The journal, through the daemon and the commands."""

import json
import shutil
import sqlite3
import time
import urllib.request
from contextlib import closing

import pytest

from mailfilter import shared_database
from mailfilter.config import Journal
from mailfilter.journal import deleting, reading
from mailfilter.journal.entry import Entry
from mailfilter.journal.writing import Record, Writer
from mailfilter.state import State
from tests.support import HOST, free_port, wait_for
from tests.support.mail import HAM, SPAM, TEST_STRING, TRIALS, message
from tests.support.wire import crlf, send, unstamped

UNSURE = TRIALS["a language it never saw"]
DAY = 86400


def id_of(reply):
    assert reply.startswith("550"), reply
    return reply.split()[-1]


def all_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_each_message_has_an_entry_and_doubtful_mail_a_copy(trained, recorder):
    site = trained.start(upstream=recorder.port, limits={"message_size": "20 KB"})
    odd = message("Bücher <Ann@Bücher.example>", "=?utf-8?q?=1B[2J=0Aforged_line?=", "x")
    send(site.port, HAM, to=["Bob+lists@example.net", "carol@example.net"])
    send(site.port, UNSURE, sender="prvs=123abc=desk@shop.example")
    send(site.port, SPAM, to=["postmaster@example.net"])
    rejected = id_of(send(site.port, SPAM, sender=""))
    assert send(site.port, HAM + b"x\n" * 20_000).startswith("552")
    recorder.replies["."] = "554 5.7.0 Not today"
    send(site.port, odd)
    entries = site.journal(at_least=6)[::-1]
    assert [(each["action"], each["reason"], each["kept"]) for each in entries[:5]] == [
        ("accept", "model", False),
        ("accept", "model", True),
        ("flag", "never_reject", True),
        ("reject", "model", True),
        ("none", "unfinished", False),
    ]
    assert entries[5]["failure"] == "554 5.7.0 Not today" and not entries[5]["kept"]
    assert f"id={entries[2]['id']}; reason=never_reject".encode() in recorder.messages[2]
    assert site.has_logged("to=Bob+lists@example.net,carol@example.net")

    for search, numbers in {
        ("--to", "BOB@example.net"): [0],
        ("--from", "desk@shop.example"): [1],
        ("--from", "@bücher.example", "--to", "example.net"): [5],
        ("--action", "reject", "--subject", "urgent", "--since", "2d"): [3],
        ("--since", "2099-01-01"): [],
    }.items():
        assert site.journal(*search) == [entries[number] for number in numbers]
    shown = site.run("log").stdout
    assert len(shown.splitlines()) == 6 and "\x1b" not in shown
    assert site.run("log", rejected, "--message").stdout.encode() == crlf(SPAM)
    assert "2d" in site.run("log", "--since", "1 month", status=1).stderr

    assert "No copy" in site.run("explain", entries[0]["id"]).stdout
    assert "no copy" in site.run("learn", "--spam", entries[0]["id"], status=1).stderr
    assert "no such message" in site.run("explain", "0" * 12, status=1).stderr
    explained = json.loads(site.run("explain", "--json", rejected).stdout)
    assert explained["probability"] == entries[3]["probability"] and explained["clues"]
    assert "1 new" in site.run("learn", "--ham", entries[1]["id"]).stdout
    assert site.score(UNSURE)["reason"] == "correction"

    receipt = site.run("forget", site.write("a.eml", SPAM), entries[0]["id"], entries[1]["id"])
    assert "2 removed from the journal" in receipt.stdout and site.examples() == (230, 230)
    assert site.journal() == [entries[5], entries[4]]
    stored = all_bytes(site.state / "journal")
    assert not any(text in stored for text in (b"cash prize", b"Agenda", b"Varaamasi"))

    site.reconfigure(journal={"days": 0})
    assert send(site.port, TEST_STRING).startswith("550")
    wait_for(lambda: not site.journal())


def test_what_the_mta_refuses_can_be_released_again_and_nothing_else(site, recorder):
    site.start(upstream=recorder.port)
    both = ["bob@example.net", '"carol c"@example.net']
    entry_id = id_of(send(site.port, TEST_STRING, to=both))
    recorder.replies["."] = "452 4.3.1 Out of room"
    assert "Out of room" in site.run("release", entry_id, status=1).stderr
    assert site.examples() == (0, 0)
    recorder.replies = {'RCPT TO:<"carol': "450 4.2.0 Later"}
    assert "Later" in site.run("release", entry_id, status=1).stderr
    recorder.replies, recorder.commands = {}, []
    site.run("release", entry_id)
    assert [c for c in recorder.commands if "RCPT" in c] == [f"RCPT TO:<{both[1]}>"]
    site.run("release", entry_id, status=1)
    recorder.replies["."] = None
    assert "may have arrived" in site.run("release", "--force", entry_id, status=1).stderr
    assert {unstamped(copy) for copy in recorder.messages} == {crlf(TEST_STRING)}
    assert len(recorder.messages) == 4 and site.examples() == (1, 0)

    recorder.replies = {}
    ours = id_of(send(site.port, TEST_STRING.replace(b"example.org", b"example.net")))
    assert "might sign it" in site.run("release", ours, status=1).stderr
    send(site.port, TEST_STRING, to=["abuse@example.net"])
    flagged = site.journal("--action", "flag", at_least=1)[0]["id"]
    assert "was not rejected" in site.run("release", flagged, status=1).stderr


@pytest.mark.parametrize("trouble", ["slow", "full", "broken"])
def test_a_journal_in_trouble_holds_up_nothing_and_rejects_nothing(site, recorder, trouble):
    metrics, size = free_port(), {"size": "1 KB" if trouble == "full" else "1 GB"}
    database, large = site.state / "journal/journal.db", TEST_STRING + b"x" * 700
    if trouble == "broken":
        site.write(database, b"no database " * 999)
    site.start(upstream=recorder.port, metrics=f"{HOST}:{metrics}", journal=size)
    if trouble != "broken":
        id_of(send(site.port, large))
    with closing(sqlite3.connect(database, isolation_level=None)) as other:
        if trouble == "slow":
            other.execute("BEGIN IMMEDIATE")
        assert send(site.port, HAM).startswith("250") and send(site.port, large).startswith("250")
        assert b"reason=no_copy\r\nX-Spam-Flag: YES" in recorder.messages[-1]
        assert "journal" in site.status()["problems"][0]
        assert "journal" in site.run("doctor", status=1).stdout.partition("FAIL")[2][:40]
        page = urllib.request.urlopen(f"http://{HOST}:{metrics}/metrics").read().decode()
        assert 'problem{what="journal"} 1.0' in page and "journal_errors_total 0.0" not in page
    if trouble == "broken":
        shutil.rmtree(database.parent)
    site.reconfigure(journal={"size": "2 GB"})
    id_of(send(site.port, large))
    wait_for(lambda: not site.status()["problems"])
    assert [entry["action"] for entry in site.journal()][:3] == ["reject", "flag", "accept"]


class Text(bytes):
    size = property(len)

    def pieces(self):
        yield self


def test_the_oldest_copies_go_first_but_no_rejected_one_under_a_week(tmp_path):
    state = State(tmp_path)
    writer = Writer(state)

    def keep(number, days_ago, action):
        when = time.time() - days_ago * DAY
        entry = Entry(f"{number:012}", when, None, "", "a@b", ("c@d",), 1000, action, "model")
        return bool(writer.write([Record(entry, Text(bytes(1000)))], size=4000))

    def copies():
        on_disk = sorted(int(path.stem) for path in (state.journal / "copies").iterdir())
        entries = reading.newest_first(state, reading.Search())
        assert on_disk == sorted(int(entry.id) for entry in entries if entry.copy_size)
        return on_disk

    for number, (days_ago, action) in enumerate([(40, "flag"), (8, "reject"), (6, "reject")]):
        assert keep(number, days_ago, action)
    assert keep(3, 2, "flag") and keep(4, 1, "reject") and copies() == [1, 2, 3, 4]
    assert keep(5, 0, "reject") and copies() == [2, 3, 4, 5]
    assert keep(6, 0, "reject") and not keep(7, 0, "reject") and copies() == [2, 4, 5, 6]
    while deleting.prune_some(state, Journal(days=5, size=1024)):
        pass
    assert copies() == [4, 5, 6] and not reading.find(state, f"{0:012}")
    assert len(list(reading.newest_first(state, reading.Search(to="@d")))) == 5
    writer.database.close()


def test_observing_changes_and_refuses_nothing(trained, recorder):
    limits = {"message_size": "1 KB"}
    site = trained.start(upstream=recorder.port, mode="observe", subject_tag="[X]", limits=limits)
    site.run("block", "@kunta.example")
    flag = b"X-Spam-Flag: YES\n"
    mail = [SPAM, flag + SPAM, flag + HAM + b"notes " * 900 + b"\n", HAM, UNSURE]
    assert all(send(site.port, raw).startswith("250") for raw in mail)
    headers, rest = zip(*(copy.split(b"\r\n", 1) for copy in recorder.messages), strict=True)
    assert list(rest) == list(map(crlf, mail))
    assert headers[0].startswith(b"X-Mailfilter-Observed: reject; probability=0.99")
    entries = site.journal(at_least=5)[::-1]
    assert site.journal("--disagree") == [entries[4], entries[2], entries[0]]
    assert site.status()["observed"] == {
        "actions": {"accept": 2, "flag": 0, "reject": 3},
        "other_flagged": 2,
        "only_we": 2,
        "only_other": 1,
    }
    assert "we disagree on 3" in site.run("status").stdout
    assert "would have been rejected" in site.run("log", entries[0]["id"]).stdout
    assert "was not rejected" in site.run("release", entries[0]["id"], status=1).stderr


def test_only_flagged_mail_for_those_who_want_it_is_tagged(trained, recorder):
    rules = [{"match": "imap@*", "subject_tag": None}, {"match": "pop@*", "flag": 0.8}]
    site = trained.start(
        upstream=recorder.port, thresholds={"reject": None}, subject_tag="Müll:", recipients=rules
    )
    for raw, to in ((SPAM, ["pop@x"]), (SPAM, ["a@x", "imap@x"]), (HAM, ["pop@x"])):
        send(site.port, raw, to=to)
    send(site.port, recorder.messages[0])
    assert [copy.count(b"=?UTF-8?B?") for copy in recorder.messages] == [1, 0, 0, 1]
    assert site.score(recorder.messages[0]) == site.score(SPAM)


def test_a_reader_sees_a_file_that_was_made_while_it_looked(tmp_path, monkeypatch):
    schema, look = ("CREATE TABLE t (x)",), shared_database._inode_of
    reader, writer = (shared_database.SharedDatabase(tmp_path / "a.db", schema, 1) for _ in "ab")

    def look_just_too_early(path):
        monkeypatch.undo()
        inode = look(path)
        with writer.writing() as db:
            db.execute("INSERT INTO t VALUES (1)")
        return inode

    monkeypatch.setattr(shared_database, "_inode_of", look_just_too_early)
    for rows in ([], [(1,)]):
        with reader.reading() as db:
            assert db.execute("SELECT * FROM t").fetchall() == rows
