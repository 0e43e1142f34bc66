"""Our subject tag reads right in any charset, comes once, and leaves the message what it was."""

import email
import email.policy

import pytest

from mailfilter.message.canonical import canonical
from mailfilter.message.stamping import stamp
from mailfilter.message.tagging import tagged

SUBJECTS = {
    b"Subject: plain words\r\n": "plain words",
    b"subject:tight\r\n": "tight",
    b"Subject:\r\n folded\r\n\tagain\r\n": "folded again",
    b"Subject: =?koi8-r?B?8NLJ18XU?=\r\n": "Привет",
    b"Subject: =?iso-2022-jp?B?GyRCJDMkcyRLJEEkTxsoQg==?= you\r\n": "こんにちは you",
    "Subject: grüß dich\r\n".encode(): "grüß dich",
    b"Subject: " + b"x" * 988 + b"\r\n": "x" * 988,
    b"Subject:\r\n": "",
    b"": "",
}


@pytest.mark.parametrize("tag", ["[SPAM]", "!! odd one !!", "[迷惑メールの可能性があります]"])
@pytest.mark.parametrize("field", SUBJECTS, ids=range(len(SUBJECTS)))
def test_a_tag_stands_before_any_subject(tag, field):
    raw = b"From: a@b\r\n%bTo: c@d\r\n\r\nSubject: in the body\r\n" % field
    result, note = tagged(raw, tag)
    shown = email.message_from_bytes(result, policy=email.policy.default)["subject"]
    assert " ".join(shown.split()) == f"{tag} {SUBJECTS[field]}".strip()
    assert result.endswith(b"To: c@d\r\n\r\nSubject: in the body\r\n")
    assert max(map(len, result.split(b"\r\n"))) <= 998
    assert tagged(result, tag) == (result, None)
    assert canonical(stamp(1, "spam", model="m", tagged=note) + result) == canonical(raw)
