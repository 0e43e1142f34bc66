import gzip
import io
import json
import os
import tarfile
import tracemalloc
import zipfile

import pytest

from mailfilter.mailboxes import Found, read_path
from mailfilter.mailboxes.labels import label_of
from tests.support.mail import as_mbox, message

ONE = message(
    "a@example.org",
    "one",
    "first\n\nFrom Russia with love\nYear: 1963\n\nFrom 9:00 to 17:00\nPlace: here\n>From quoted",
)
TWO = message("b@example.org", "two", "second")
LINE = b"From a@example.org Sat Jan  2 10:00:00 2027\n"


def read(path, limit=2**30, **options):
    items = list(read_path(path, limit, **options))
    return [i for i in items if isinstance(i, Found)], [
        i for i in items if not isinstance(i, Found)
    ]


def tree(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


def zipped(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def tarred(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def words(messages):
    return [m.raw.partition(b"From:")[2].replace(b">", b"").split() for m in messages]


EXPECTED = words([Found("", ONE), Found("", TWO)])
MBOXES = {
    "mboxrd": as_mbox([ONE, TWO]),
    "unquoted": LINE + ONE + b"\n" + LINE + TWO,
    "crlf": as_mbox([ONE, TWO]).replace(b"\n", b"\r\n"),
    "byte order mark": b"\xef\xbb\xbf\n" + as_mbox([ONE, TWO]),
    "thunderbird": b"From \nX-Mozilla-Status: 0001\n"
    + ONE
    + b"From \r\nX-Mozilla-Status: 0009\nSubject: gone\n\nx\nFrom - \n"
    + TWO,
}
STORES = {
    "maildir": {
        "cur/1700000001.M1.host:2,S": ONE,
        "cur/1700000002.M1.host:2,ST": TWO,
        "tmp/1700000003.M1.host": ONE,
        "new/1700000004.M1.host": TWO,
        "dovecot.index": b"\7\3",
        "dovecot.index.cache": TWO,
        "dovecot-uidlist": b"3 V1",
        "subscriptions": b"x",
    },
    "mh": {"1": ONE, "2": TWO, ".mh_sequences": b"cur: 1\n"},
    "eml": {
        "...courier came.eml": ONE,
        "subscriptions/b.EML": LINE + TWO,
        "c.eml.part": ONE,
        ".DS_Store": b"\0",
    },
    "apple": {
        "In.mbox/mbox": as_mbox([ONE]),
        "In.mbox/table_of_contents": b"\0",
        "Out.mbox/Attachments/7/a.eml": ONE,
        "Out.mbox/Messages/7.emlx": b"%d  \n%b<plist/>" % (len(TWO), TWO),
    },
    "thunderbird": {"Inbox": MBOXES["thunderbird"], "Inbox.msf": b"// <!-- <mdb:mork"},
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: zipped({"x": data})])
@pytest.mark.parametrize("dialect", MBOXES)
def test_mbox_dialects_whatever_the_name(tmp_path, dialect, pack):
    assert (
        words(read(tree(tmp_path, {"mail.csv": pack(MBOXES[dialect])}) / "mail.csv")[0]) == EXPECTED
    )


@pytest.mark.parametrize("pack", [None, zipped, tarred, lambda files: gzip.compress(tarred(files))])
@pytest.mark.parametrize("store", STORES)
def test_stores_with_their_index_files(tmp_path, store, pack):
    found, skipped = read(
        tree(tmp_path, {"packed": pack(STORES[store])} if pack else STORES[store])
    )
    assert words(found) == EXPECTED
    assert {item.reason for item in skipped} <= {"deleted in the mail client"}


def test_content_length_spans_a_separator_only_when_it_is_true(tmp_path):
    body = LINE + b"Subject: quoted mbox\n\ntext\n"
    for length, count in ((len(body), 2), (len(body) + 9, 3)):
        data = LINE + b"Subject: a\nContent-Length: %d\n\n%b\n%b" % (length, body, LINE + TWO)
        assert len(read(tree(tmp_path, {"x": data}))[0]) == count


def test_an_eml_file_is_one_message_however_little_it_has(tmp_path):
    files = {
        "a.eml": b"just words",
        "b.eml": b"Subject: x",
        "c.eml": b"\n",
        "d.eml": ONE + b"\n" + LINE + TWO,
    }
    assert len(read(tree(tmp_path, files))[0]) == 4


def test_folders_and_gmail_labels_give_labels_but_a_subject_does_not(tmp_path):
    takeout = b"".join(
        LINE + b"X-Gmail-Labels: %b\n" % names + TWO
        for names in (b"Inbox,Spam tips", b"Unread,\n Spam", b"Trash")
    )
    files = {".INBOX.Junk/cur/1700000001.a": ONE, "Spam.eml": ONE, "Takeout.mbox": takeout}
    found, _ = read(tree(tmp_path / "ham", files), labelled=True)
    assert [(m.label, m.role == "trash") for m in found] == [
        ("spam", False),
        (None, False),
        (None, False),
        ("spam", False),
        (None, True),
    ]


def test_only_plain_names_are_labels():
    assert {
        label_of(n)
        for n in ("spam.mbox", "Junk", "Junk E-mail", "SPAM-2026.tar.gz", "spam (1).mbox", ".Spam")
    } == {"spam"}
    subfolders = (".Junk.Old", ".[Google Mail].Spam", ".Courrier ind&AOk-sirable", ".&BCEEPwQwBDw-")
    exports = ("Inde\u0301sirables.mbox", "Junk.partial.mbox", "Junk (iCloud).mbox", "Bulk")
    assert {label_of(name) for name in subfolders + exports} == {"spam"}
    assert {label_of(n) for n in ("ham", "not-spam.mbox", "Ham_2.zip")} == {"ham"}
    assert {
        label_of(n) for n in ("ham-spam.csv", "Birmingham", "spamassassin", "Inbox", "not ham")
    } == {None}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "not mail"),
        (b"From here on, a shopping list\nmilk\n", "not mail"),
        (b"!BDN\0\0", "PST"),
        (gzip.compress(as_mbox([ONE] * 50))[:-20], "cut short"),
        (tarred({"a": ONE, "b": TWO})[:1100], "cut short"),
        (b"Message,Kind\nhello,ham\nbuy,spam\n", "seems to hold labels"),
        (b"Name,Email\nAnn,ann@example.org\n", "not mail"),
        (zipped({"[Content_Types].xml": b""}), "save it as CSV"),
        (gzip.compress(as_mbox([ONE] * 20000)), "unpacked_size"),
        (zipped({"x": as_mbox([ONE] * 20000)}), "unpacked_size"),
        (gzip.compress(gzip.compress(gzip.compress(gzip.compress(gzip.compress(ONE))))), "nested"),
        (b'Label,Text\nspam,"open\nham,x\n', "line 2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_named_with_the_cause(tmp_path, data, cause):
    skipped = read(tree(tmp_path, {"thing": data}) / "thing", limit=2**20)[1]
    assert cause in skipped[-1].reason and "thing" in skipped[-1].source


def test_links_and_pipes_in_a_drop_are_not_followed(tmp_path):
    tree(tmp_path, {"private/a.eml": ONE, "drop/b.eml": TWO})
    (tmp_path / "drop/file").symlink_to(tmp_path / "private/a.eml")
    (tmp_path / "drop/folder").symlink_to(tmp_path / "private")
    os.mkfifo(tmp_path / "drop/pipe")
    found, skipped = read(tmp_path / "drop", follow_links=False)
    assert [m.raw for m in found] == [TWO] and len(skipped) == 3


def test_a_mailbox_is_streamed(tmp_path):
    with gzip.open(tmp_path / "big", "wb", 1) as file:
        for _ in range(3):
            file.write(LINE + ONE + b"x" * 30_000_000 + b"\n\n" + as_mbox([TWO] * 1000))
    tracemalloc.start()
    count = sum(1 for _ in read_path(tmp_path / "big", 2**30))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 3003 and peak < 20_000_000


def test_mimekit_mboxes_have_their_expected_counts(corpus):
    folder = corpus("mime-samples") / "mimekit/mbox"
    expected = {"simple": 3, "unmunged": 2}
    for name in ("content-length", "issue1189"):
        expected[name] = len(
            json.loads((folder / f"{name}.unix-offsets.json").read_text("utf-8-sig"))
        )
    assert {name: len(read(folder / f"{name}.mbox.txt")[0]) for name in expected} == expected
