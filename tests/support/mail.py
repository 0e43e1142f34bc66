"""Made-up mail for tests."""

import time

from mailfilter.demo.samples import TRIALS, made_up, mailbox, message
from mailfilter.mailboxes import mbox
from mailfilter.screening import GTUBE

__all__ = [
    "GTUBE",
    "HAM",
    "SPAM",
    "TEST_STRING",
    "as_mbox",
    "made_up",
    "mailbox",
    "message",
    "multipart",
]

HAM, SPAM = TRIALS["a note from a colleague"], TRIALS["a prize scam"]
EAGER = {"reject": 0.9}  # as thresholds; so SPAM is rejected, whoever it is from
TEST_STRING = message("tester@example.org", "Is it on?", GTUBE)


def as_mbox(messages):
    return b"".join(mbox.entry(raw, time.gmtime(0)) for raw in messages)


def multipart(*parts, kind="mixed"):
    body = b"".join(b"--cut\n" + part + b"\n" for part in parts)
    return b"Subject: parts\nContent-Type: multipart/%b; boundary=cut\n\n%b--cut--\n" % (
        kind.encode(),
        body,
    )


def spam_from(author, extra_header=b""):
    return extra_header + SPAM.replace(b"winner@prize-desk.example", author.encode())


def ham_from(author, extra_header=b""):
    return extra_header + HAM.replace(b"office@example.org", author.encode())
