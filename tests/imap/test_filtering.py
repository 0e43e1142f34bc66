"""Accounts on a real Dovecot: what is moved, and what teaches."""

import json
import subprocess
from collections import Counter

import pytest

from tests.support import wait_for
from tests.support.mail import HAM, SPAM, made_up, message, spam_from
from tests.support.provider import WITHOUT_MOVE_AND_IDLE
from tests.support.wire import crlf

JUNK = "Unwanted"  # only its special use says so


def spam(number):
    return b"Received: by mx.example.net id %d\n" % number + made_up("spam", 5000 + number)


def ham(number):
    return made_up("ham", 5000 + number)


def once(site):
    return site.run("imap", "--once").stdout


@pytest.fixture
def ann(trained, provider):
    """Her mailbox has had its first run."""
    box = provider.mailbox()
    box.make(JUNK)
    once(trained.configure(accounts=[provider.account()]))
    return box


def test_the_first_run_learns_and_moves_no_old_mail(site, provider):
    box = provider.mailbox()
    box.fill([*map(ham, range(60)), spam(0)])
    box.fill(map(spam, range(1, 41)), to=JUNK)
    box.fill([spam(99)], to="Trash")
    sent = b"Message-ID: <1@example.net>\n" + message("ann@example.net", "A question", "Well?")
    box.add(sent.replace(b"To: ", b"To: friend@far.example, "), to="Sent")
    site.configure(accounts=[provider.account()])
    assert "first run will learn" in site.run("imap", "--dry-run").stdout
    assert site.examples() == (0, 0)

    assert "learned its Inbox and Junk: 101 new" in once(site)
    assert site.examples() == (61, 40) and box.has(spam(0)) and len(box.held()) == 61
    assert not [path for path in (site.state / "drop").rglob("*") if path.suffix == ".mbox"]

    reply = spam_from("friend@far.example", b"In-Reply-To: <1@example.net>\n")
    box.add(spam(50), ham(70), reply)
    listed = site.run("imap", "--dry-run").stdout
    assert listed.count("would move to Junk") == 1 and box.has(spam(50)) and not site.journal()
    assert once(site).count("moved to Junk") == 1
    assert box.has(spam(50), JUNK) and not box.has(spam(50)) and box.has(ham(70)) and box.has(reply)
    assert {(entry["action"], entry["reason"]) for entry in site.journal()} == {
        ("flag", "model"),
        ("accept", "model"),
        ("accept", "reply"),
    }
    flags = [*box.held("INBOX", "FLAGS").values(), *box.held(JUNK, "FLAGS").values()]
    assert not any(b"\\Seen" in each for each in flags)
    assert not once(site) and site.examples() == (61, 40)


def test_moves_by_a_person_teach_and_no_others(trained, ann):
    ann.add(*map(spam, range(5)), *map(ham, range(3)))
    ann.add(spam(3), to="Backup")  # as a rule of the provider's would
    ann.add(spam(5), spam(6), to=JUNK)  # by the provider
    assert once(trained).count("moved to Junk") == 5
    ann.move(spam(3), JUNK, "Trash")
    ann.move(spam(3), "Backup", "Trash")
    ann.move(ham(2), "INBOX", "Trash")
    ann.move(spam(4), JUNK, "Old spam")
    ann.add(ham(0), to="Backup")
    assert not once(trained)
    ann.imap.rename_folder("Trash", "Old")
    ann.add(spam(7), flags=[b"\\Answered"])
    assert not once(trained) and trained.examples() == (230, 230)

    for number, way in enumerate(("move", "copy", "append")):
        ann.move(spam(number), JUNK, "INBOX", way)
    ann.move(spam(5), JUNK, "Rechnungen.Büro")
    ann.move(ham(0), "INBOX", JUNK, "copy")
    said = once(trained)
    assert (said.count("learned as ham"), said.count("learned as spam")) == (4, 1)
    assert trained.examples() == (234, 231) and "moved to Junk" not in said
    assert "imap:ann@example.net" in trained.run("history").stdout

    trained.run("undo", "--user", "ann@example.net")  # so the model would move them again
    ann.move(spam(0), "INBOX", "Archive")
    ann.move(spam(0), "Archive", "INBOX")
    assert not once(trained) and ann.has(spam(0)) and ann.has(spam(1))


def test_what_a_person_took_out_of_junk_while_we_were_away_stays(trained, ann):
    ann.add(spam(0), to=JUNK)
    ann.move(spam(0), JUNK, "INBOX")
    assert "1 new in the Inbox were not judged" in once(trained) and ann.has(spam(0))
    ann.add(spam(1), spam(1))
    assert once(trained).count("moved to Junk") == 2
    assert list(ann.held(JUNK).values()) == [crlf(spam(1))] * 2
    ann.imap.select_folder(JUNK)
    ann.imap.delete_messages(ann.imap.search())
    ann.imap.expunge()
    ann.add(again := spam(1).replace(b"id 1", b"id 2"))  # a second delivery is no rescue
    assert "moved to Junk" in once(trained) and ann.has(again, JUNK)
    assert trained.examples() == (230, 230)


def test_a_folder_that_is_renamed_or_numbered_anew_teaches_and_moves_nothing(
    trained, ann, provider
):
    ann.add(spam(0), spam(1), ham(0))
    once(trained)
    ann.move(spam(0), JUNK, "INBOX")
    once(trained), trained.run("undo")
    ann.imap.rename_folder(JUNK, "Looked through")
    renumber = ["mailbox", "update", "-u", "ann", "--uid-validity", "7", "INBOX"]
    subprocess.run(["doveadm", "-c", provider.config, *renumber], check=True)
    ann = provider.mailbox()
    assert ann.imap.select_folder("INBOX")[b"UIDVALIDITY"] == 7
    ann.add(spam(2))
    assert once(trained).count("\n") == 1 and trained.examples() == (230, 230)
    assert ann.has(spam(0)) and list(ann.held("Junk").values()) == [crlf(spam(2))]
    ann.move(spam(2), "Junk", "INBOX")
    assert "learned as ham" in once(trained)


def test_without_move_only_that_message_is_expunged(trained, new_provider):
    provider = new_provider(WITHOUT_MOVE_AND_IDLE)
    box = provider.mailbox()
    once(trained.configure(accounts=[provider.account()], mode="observe"))
    box.add(spam(0))
    assert not once(trained) and trained.journal()[0]["action"] == "flag"
    box.add(HAM, flags=[b"\\Deleted"])
    box.add(SPAM, flags=[b"\\Flagged"])
    once(trained.configure(mode="enforce"))
    assert list(box.held().values()) == [crlf(spam(0)), crlf(HAM)] and box.has(SPAM, "Junk")
    assert {b"\\Flagged"} == set(*box.held("Junk", "FLAGS").values()) - {b"\\Recent"}


def test_a_message_that_cannot_be_moved_stays_and_holds_up_no_other(trained, new_provider):
    rules = "quota = maildir\nquota_rule = *:storage=300K\nquota_grace = 0"
    quota = f"mail_plugins = quota\nplugin {{\n{rules}\n}}\n"
    provider = new_provider(WITHOUT_MOVE_AND_IDLE + quota)
    box = provider.mailbox()
    once(trained.configure(accounts=[provider.account()]))
    box.add(large := spam(0) + b" \n" * 90_000, spam(1))
    assert "is left as it is: its server said" in once(trained)
    assert list(box.held().values()) == [crlf(large)] and box.has(spam(1), "Junk")


def test_the_daemon_follows_an_account_and_outlives_lost_connections(trained, provider, recorder):
    box = provider.mailbox()
    box.fill([HAM])
    wrong = provider.account("bob", password_file=str(trained.write("wrong", b"hunter2-wrong\n")))
    trained.start(accounts=[wrong, provider.account()], upstream=recorder.port)
    wait_for(lambda: "event=account_ready" in trained.log)
    assert trained.examples() == (231, 230)
    assert "another mailfilter" in trained.run("imap", "--once", status=1).stderr
    box.add(spam(0))
    wait_for(lambda: box.has(spam(0), "Junk"))
    box.move(spam(0), "Junk", "INBOX")
    wait_for(lambda: trained.examples() == (232, 230))

    subprocess.run(["doveadm", "-c", provider.config, "kick", "ann"], capture_output=True)
    box = provider.mailbox()
    box.add(spam(1))
    wait_for(lambda: box.has(spam(1), "Junk"))
    stamped = trained.run("filter", input=HAM).stdout
    assert box.has(spam(0)) and stamped.startswith("X-Spam-Probability")
    (problem,) = wait_for(lambda: [p for p in trained.status()["problems"] if "ann@" not in p])
    assert "bob@example.net" in problem and "login was refused" in problem
    assert "hunter2" not in trained.log + json.dumps(trained.status())
    assert Counter(entry["action"] for entry in trained.journal())["flag"] == 2
