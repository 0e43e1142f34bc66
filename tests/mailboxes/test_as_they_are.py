"""Learning from mailboxes as people really have them."""

import json
import os
import re
import sqlite3
import zlib
from contextlib import closing

import pytest

from mailfilter.mailboxes.labels import role_of
from mailfilter.message.wrappers import unwrap
from tests.support.mail import HAM, SPAM, as_mbox, made_up, mailbox, multipart
from tests.support.wire import crlf

OUTSIDE = b"Received: from mail.evil.example (unknown [203.0.113.9])\n\tby mx with ESMTP\n"


def attached(raw, parameter=b""):
    return b"Content-Type: message/rfc822%b\nContent-Disposition: attachment\n\n%b" % (
        parameter,
        raw,
    )


def forward(*originals, header=b"From: ann@example.net\n"):
    return header + b"To: abuse@example.net\n" + multipart(b"\nSpam!", *map(attached, originals))


def report(original, header=b"Received: from localhost by mx with SpamAssassin\n"):
    return header + multipart(b"\nA report", attached(original, b"; x-spam-type=original"))


@pytest.mark.parametrize("junk", ["01-junk-report-safe", "02-junk-forwarded"])
def test_the_original_in_a_report_or_forward_is_learned(site, cases, junk):
    said = site.run("learn", cases / "base/ham.mbox", cases / junk / "Junk.mbox").stdout
    assert "40 came" in said and "the original in each was learned" in said
    assert "0 new, 40 duplicate" in site.run("learn", cases / "base/spam.mbox").stdout
    assert sum(s["action"] == "flag" for s in site.scores(cases / "base/new-spam.mbox")) >= 18
    assert {s["action"] for s in site.scores(cases / "02-junk-forwarded/good.mbox")} == {"accept"}
    assert "40 forgotten" in site.run("forget", cases / junk / "Junk.mbox").stdout


def test_only_what_our_own_side_wrapped_is_unwrapped():
    logged_in = OUTSIDE.replace(b"ESMTP", b"ESMTPSA") + b"From: ann@other.example\n"
    delivered = b"Received: from mx.example.net by mx.example.net with LMTP\nFrom: a@example.net\n"
    as_milter = OUTSIDE + b"From: winner@prize-desk.example\n"
    for raw in (
        forward(SPAM),
        forward(SPAM, header=logged_in),
        crlf(forward(SPAM, header=delivered)),
    ):
        assert unwrap(raw, is_spam=True).originals == [SPAM]
    assert unwrap(forward(SPAM, HAM), is_spam=True).originals == [SPAM, HAM]
    assert unwrap(report(HAM), is_spam=False).originals == [HAM]
    assert unwrap(report(OUTSIDE + SPAM, as_milter), is_spam=True)
    header, _, parts = forward(SPAM).partition(b"Content-Type: multipart/mixed")
    mixed, attached = b"Content-Type: multipart/mixed" + parts, b"Content-Type: message/rfc822\n"
    for body in (
        mixed.replace(attached, b"Content-Type: application/octet-stream; name=Offer.EML\n"),
        b"Content-Type: multipart/digest; boundary=d\n\n--d\n\n%b\n--d--\n" % SPAM,
        b"Content-Type: multipart/signed; boundary=s\n\n--s\n%b\n--s\n"
        b"Content-Type: application/pgp-signature\n\nAAAA\n--s--\n" % mixed,
    ):
        assert unwrap(header + body, is_spam=True) == ("forward", [SPAM])
    assert not unwrap(forward(HAM), is_spam=False)
    as_text = report(HAM).replace(b"message/rfc822", b"text/plain")
    assert unwrap(as_text, is_spam=False).originals == [HAM]
    of_report = forward(report(SPAM).replace(b"cut", b"inner"))
    assert unwrap(of_report, is_spam=True) == ("forward", [SPAM])
    assert not unwrap(of_report, is_spam=False)
    by_exim = b"Received: from [203.0.113.5] (port=1 helo=[127.0.0.1]) by mx with esmtp\n"
    for raw in (
        forward(HAM, header=b"From: crook@evil.example\n"),
        forward(HAM, header=OUTSIDE + b"From: ann@example.net\n"),
        forward(
            HAM,
            header=OUTSIDE.replace(b"mail.evil.example", b"[10.0.0.1]") + b"From: a@example.net\n",
        ),
        forward(HAM, header=by_exim + b"From: ann@example.net\n"),
        forward(HAM, header=b"From: MAILER-DAEMON@example.net\n"),
        forward(HAM).replace(b"multipart/mixed", b"multipart/report"),
        OUTSIDE + report(HAM),
    ):
        assert not unwrap(raw, is_spam=True)


@pytest.mark.parametrize(("tag", "remark"), [(b"[SPAM]", "for nothing"), (b"[Q7]", "as evidence")])
def test_a_tag_on_all_of_one_label_is_pointed_out(site, tag, remark):
    spam = as_mbox(made_up("spam", n).replace(b"Subject:", b"Subject: " + tag) for n in range(30))
    inputs = site.write("ham", mailbox("ham", range(30))), site.write("spam", spam)
    assert re.search(
        f"Nearly all spam, and nothing else.*{remark}", site.run("learn", *inputs).stdout
    )


def test_junk_and_trash_in_other_languages_are_never_ham(new_site, cases):
    junk, trash = new_site("junk"), new_site("trash")
    said = junk.run("learn", "--ham", cases / "04-junk-folder-names/mail").stdout
    assert junk.examples()[0] == 1 and said.count("1 spam    .") == 10 and ".Önemsiz" in said
    said = trash.run("learn", "--ham", cases / "05-trash-folder-names/mail").stdout
    assert trash.examples() == (1, 0) and said.count("in Trash") == 9


def test_names_that_are_unclear_are_refused_or_left_out(site):
    for name in ("cur", ".Drafts/cur", ".Quarantine/cur", ".Spam reports/cur"):
        site.write(f"Maildir/{name}/1700000000.a", made_up("ham", len(name)))
    site.run("learn", "--ham", site.folder / "Maildir")
    assert site.examples() == (1, 0)
    for name in ("Junk (not spam)", "Spam (false positives)"):
        path = site.write(f"{name}/cur/1700000000.a", HAM).parents[1]
        assert "does not say clearly" in site.run("learn", path, status=1).stderr
        assert "does not say clearly" in site.run("learn", "--ham", site.folder, status=1).stderr
        site.run("learn", "--ham", path)
    assert [role_of(n) for n in (".Junk.Not spam", ".Trash.Work", "Spam (a@b.example)")] == [
        "ham",
        "trash",
        "junk",
    ]


def takeout(*labels):
    return as_mbox([b"X-GM-THRID: 1\n" + made_up("ham", n) for n in range(len(labels))]).replace(
        b"X-GM-THRID: 1", b"X-Gmail-Labels: %b"
    ) % tuple(label.encode() for label in labels)


def test_a_gmail_export_is_read_in_its_language_or_refused(site):
    site.run("learn", site.write("de.mbox", takeout("Posteingang,Geöffnet", "Spam", "Papierkorb")))
    assert site.examples() == (1, 1)
    unknown = site.write("sw.mbox", takeout("Kikasha", "Spam", "Tupio"))
    assert "a language that mailfilter does not know" in site.run("learn", unknown, status=1).stderr
    assert len(site.scores(unknown)) == 3


def test_an_owners_own_gmail_labels_do_not_make_spam(site):
    own = takeout("Inbox,Bulk", 'Inbox,"Eggs, Spam"', "Inbox,Templates", "Category Updates")
    site.run("learn", site.write("all.mbox", own))
    assert site.examples() == (4, 0)


def test_names_as_exports_and_sites_vary_them():
    for name in ("[Gmail]_Trash", "INBOX-Trash", "Trash.old", ".EXPUNGED.INBOX"):
        assert role_of(name) == "trash"
    assert [role_of(name) for name in ("caughtspam", "MySpamStuff")] == ["junk", "doubtful"]


def test_mboxes_whose_names_start_with_a_dot(site):
    site.write("mail/.Archive", mailbox("ham", range(2)))
    site.write("mail/.subscriptions", b"Archive\n")
    assert "0 skipped" in site.run("learn", "--ham", site.folder / "mail").stdout
    assert site.examples() == (2, 0)


def test_a_pattern_passes_over_what_its_folder_would(site):
    for number, name in enumerate(("cur/1700000000.a:2,S", "cur/1700000001.a:2,ST")):
        site.write(f"Maildir/{name}", made_up("ham", number))
    site.write("Maildir/dovecot-uidlist", b"3")
    site.write("Maildir/subscriptions", b"Sent")
    site.write("saved/a.eml", made_up("ham", 2))
    site.write("saved/spam.eml", made_up("ham", 3))
    for pattern in ("Maildir/*", "Maildir/cur/*", "saved/*"):
        site.run("learn", "--ham", *sorted(site.folder.glob(pattern)))
    assert site.examples() == (3, 0)


def test_special_use_goes_before_the_name(site):
    flags = {r"C:\Profile\Mail\Local\Grot.msf": {"flags": 0x40000004}}
    site.write("profile/folderCache.json", json.dumps(flags).encode())
    site.write("profile/Mail/Local/Grot", mailbox("spam", range(2)))
    site.write("profile/Mail/Local/Work", mailbox("ham", range(1)))
    site.run("learn", "--ham", site.folder / "profile/Mail")
    assert site.examples() == (1, 2)


def test_special_use_in_dovecots_settings(site, dovecot):
    store = dovecot(
        "namespace inbox {\n inbox = yes\n mailbox Grot {\n special_use = \\Junk\n }\n}\n"
    )
    site.write(
        "bin/doveconf", f'#!/bin/sh\n/usr/bin/doveconf -c {store.config} "$@"'.encode()
    ).chmod(0o755)
    site.environment["PATH"] = f"{site.folder}/bin:{os.environ['PATH']}"
    for name, raw in (
        ("dovecot-uidlist", b"3"),
        ("cur/1700000000.a", HAM),
        (".Grot/cur/1700000001.a", SPAM),
    ):
        site.write(f"Maildir/{name}", raw)
    site.run("learn", "--ham", site.folder / "Maildir")
    assert site.examples() == (1, 1)


def test_a_folder_that_the_model_takes_for_the_other_label_is_pointed_out(site):
    for name, label, numbers in (
        ("Inbox", "ham", range(60)),
        ("Junk", "spam", range(60)),
        ("Grot", "spam", range(60, 68)),
    ):
        site.write(f"mail/{name}", mailbox(label, numbers))
    lines = site.run("learn", "--ham", site.folder / "mail").stdout.splitlines()
    assert "      60 ham     Inbox" in lines and "      60 spam    Junk" in lines
    assert any(
        re.match(r" +8 ham +Grot +<- the model takes \d of these for spam", line) for line in lines
    )


@pytest.mark.parametrize(
    "store", ["maildir-level6-bz2", "maildir-lz4", "maildir-zstd", "partly-zstd"]
)
def test_compressed_maildirs_are_read(site, cases, store):
    folder = cases / "18-compressed-maildir" / store
    said = site.run("learn", "--ham", folder).stdout
    assert "0 skipped" in said and sum(site.examples()) == len(list(folder.rglob("17*"))) >= 3


@pytest.mark.parametrize(
    ("store", "named"),
    [
        ("07-proton-export/mail", "Proton Mail export"),
        ("19-dbox/store-mdbox", "dbox store; convert it with: doveadm backup"),
        ("19-dbox/store-sdbox", "dbox store; convert it with: doveadm backup"),
        ("20-encrypted-maildir-olm/maildir-crypt", "mail_crypt; decrypt a copy with: doveadm"),
        ("20-encrypted-maildir-olm/export.olm", "Outlook for Mac"),
    ],
)
def test_a_store_that_we_do_not_read_is_refused_by_name(site, cases, store, named):
    assert named in site.run("learn", "--ham", cases / store, status=1).stderr
    assert site.examples() == (0, 0)


def test_a_mailbox_that_is_mostly_unreadable_fails_but_attachments_beside_mail_do_not(site):
    site.write("box/cur/1700000000.a", HAM)
    for name in ("a.pdf", "b.jpg"):
        site.write(f"box/{name}", bytes(range(256)))
    site.run("learn", "--ham", site.folder / "box")
    for number in (1, 2):
        site.write(f"box/cur/170000000{number}.a", bytes(range(256)))
    assert (
        "most of it cannot be read"
        in site.run("learn", "--ham", site.folder / "box", status=1).stderr
    )


def test_line_ends_of_cr_alone(site, cases):
    odd, control = (site.scores(cases / f"23-cr-line-ends/{n}.eml")[0] for n in ("cr", "control"))
    assert odd["log_odds"] == control["log_odds"]
    assert len(site.scores(site.write("old", mailbox("ham", range(3)).replace(b"\n", b"\r")))) == 3


def test_what_a_shell_pattern_expands_to(new_site):
    site, other = new_site("site"), new_site("other")
    for number, user in enumerate(("ann", "bob", "new")):
        site.write(f"{user}/Maildir/dovecot-uidlist", b"3")
        if user != "new":
            site.write(f"{user}/Maildir/cur/1700000000.a", made_up("ham", number))
    site.run("learn", "--ham", *sorted(site.folder.glob("*/Maildir")))
    assert site.examples() == (2, 0)
    for name, label in (("Junk", "spam"), ("Trash", "spam"), ("Work", "ham")):
        site.write(f"Mail/{name}", mailbox(label, range(len(name), 9)))
    site.run("learn", "--ham", *sorted(site.folder.glob("Mail/*")))
    assert site.examples() == (7, 5)
    rows = other.write("rows.csv", b"Label,Text\nspam,buy now\n")
    other.run(
        "learn",
        "--ham",
        other.write("Junk", as_mbox([HAM])),
        other.write("spam.mbox", as_mbox([SPAM])),
        rows,
    )
    assert other.examples() == (1, 2)


def test_examples_of_the_release_are_found_again(released):
    """They are put into its database as it stored them: whole, or cut at 1.25 MB."""
    large = multipart(b"Content-Type: image/png\n\n" + b"QUJD\n" * 400_000, b"\nthe text")
    tagged = made_up("spam", 90).replace(b"Subject:", b"Subject: [SPAM]")
    junk = [
        report(made_up("spam", 91)),
        forward(made_up("spam", 92), made_up("spam", 93)),
        tagged,
        large,
    ]
    old_mac = made_up("spam", 94).replace(b"\n", b"\r")
    with closing(sqlite3.connect(released.state / "examples.db")) as db, db:
        batch = db.execute("INSERT INTO batches (time, kind) VALUES (1, 'learn')").lastrowid
        for raw in (*junk, old_mac):
            row = db.execute(
                "INSERT INTO examples VALUES (NULL, ?, 'spam', 1, 0)", (os.urandom(16),)
            )
            db.execute(
                "INSERT INTO texts VALUES (?, ?)",
                (row.lastrowid, zlib.compress(raw[: 1280 * 1024])),
            )
            db.execute("INSERT INTO teachings VALUES (?, ?, 'spam')", (row.lastrowid, batch))
    again = released.write("Junk", as_mbox(junk)), released.write("a.eml", old_mac)
    said = released.run("learn", "--spam", *again).stdout
    assert "0 new, 5 duplicate" in said and "0 new, 1 duplicate" in said
    released.run("export", released.folder / "out")
    assert b"\nthe text" in (released.folder / "out/spam.mbox").read_bytes()
    released.run("undo"), released.run("undo", batch)
    assert released.examples() == (33, 32)
