import base64
import email

import numpy as np
import pytest

from mailfilter.mailboxes import Found, read_path
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.decoding import decode, undo_transfer_encoding
from mailfilter.message.features import evidence, features
from mailfilter.message.folding import fold
from mailfilter.message.hashing import Field, tokenize
from mailfilter.message.mime import split
from mailfilter.message.parse import parse
from mailfilter.message.shown import filled_parts
from tests.support.mail import HAM, multipart


def read(raw):
    return parse(canonical(raw))


def html(markup, header=b""):
    return read(header + b"Content-Type: text/html; charset=utf-8\n\n" + markup.encode())


def test_parts_encodings_charsets_and_attachments():
    mail = read(
        b"From: =?iso-8859-1?q?J=FCrgen?= <j@example.org>\n"
        + multipart(
            b"Content-Type: text/plain; charset=koi8-r\nContent-Transfer-Encoding: BASE64\n\n"
            + base64.b64encode("привет".encode("koi8-r"))
            + b"!",
            b"Content-Type: text/plain; charset=windows-874\nContent-Transfer-Encoding: "
            b"quoted-printable\n\nso=\nft =A1",
            b"Content-Type: application/pdf\nContent-Disposition: attachment;\n "
            b"filename*=utf-8''Rechnung%20%C3%A4.pdf\n\n%PDF",
            b"Content-Type: message/rfc822\n\nSubject: inner\n\nforwarded",
        )
    )
    assert mail.header("from") == "Jürgen <j@example.org>"
    assert mail.text.split() == ["привет", "soft", "ก", "forwarded"]
    assert [(p.content_type, p.filename) for p in mail.attachments] == [
        ("application/pdf", "Rechnung ä.pdf")
    ]


@pytest.mark.parametrize(
    "header",
    [
        b"Message-ID: <[x@y]>\nTo: (c):",
        b"Content-Type: text/plain; name*",
        b"Content-Type: text/plain; a*0=x; a*=y",
        b"Subject: =?utf-8?b?a?= \xff",
        b"Content-Type: multipart/mixed; boundary=missing",
        b"Content-Type : text/plain",
        *(
            b"Content-Type: text/plain; charset=" + name
            for name in (b"hex", b"idna", b"punycode", b"unknown-8bit", b"\xff")
        ),
    ],
)
def test_broken_mail_is_read_as_far_as_it_can_be(header):
    mail = read(header + b"\n\nstill readable")
    assert mail.text == "still readable" and len(features(mail))


def test_html_is_read_as_it_is_seen():
    mail = html(
        "<title>t</title><style>p{}</style><td>V<b>ia</b><!-- x -->gra</td><p>a&amp;b<br>c</p>"
        '<div style="DISPLAY: none">one <p>two</div><span style="font-size:0px">three</span>'
        '<div style="font-size:0"><p style="font-size:14px;opacity:0.9">shown</div><img '
        "alt=logo src=//i.example/a>"
    )
    assert mail.text.split() == ["Viagra", "a&b", "c", "shown"]
    assert "".join(mail.page.hidden) == "one twothree"
    assert mail.page.images == ["//i.example/a"]


def test_disguises_are_undone_but_other_scripts_are_left_alone():
    assert fold("Ｆｒｅｅ 𝐦𝐨𝐧𝐞𝐲 vi\u200bag\xadra pаypаl", 99) == "Free money viagra paypal"
    assert fold("расход οδός", 99) == "расход οδός"


def test_scripts_without_spaces_are_cut_into_characters():
    tokens = tokenize([Field("text", "免费 naïve, ก็")])
    assert [tokens.text[a:b] for a, b in zip(tokens.starts, tokens.ends, strict=True)] == [
        "免",
        "费",
        "naïve",
        ",",
        "ก",
        "็",
    ]


def test_disagreement_between_sender_links_and_signature_is_evidence():
    header = b'From: "help@bank.example" <x@evil.example>\nDKIM-Signature: v=1; d=other.example\n'
    facts = evidence(html('<a href="http://192.0.2.1/">www.bank.example</a><img src=x>', header))[1]
    assert {
        "address in display name differs from the sender",
        "dkim signer differs from the sender",
        "link text names another site",
        "link to an ip address",
    } <= set(facts)


def test_a_picture_or_a_file_in_place_of_text_counts_against_a_message():
    assert "little text beside html images" in evidence(html("<img src=x>"))[2]
    only_a_file = read(multipart(b"Content-Type: application/pdf\n\nx"))
    assert "little text beside application/pdf" in evidence(only_a_file)[2]


def test_what_our_side_adds_changes_neither_identity_nor_features():
    raw = HAM + b"From here\n"
    ours = (
        b"Return-Path: <a@b>\nReceived: from x\n\tby y\nAuthentication-Results: y; none\n"
        b"Delivered-To: u\nX-Spam-Flag: YES\n"
    )
    stored = (
        b"From a Sat Jan  2 10:00:00 2027\n"
        + ours
        + raw.replace(b"\n\n", b"\nStatus: RO\nX-UID: 7\n\n", 1)
    )
    stored = stored.replace(b"\nFrom here", b"\n>From here").replace(b"\n", b"\r\n") + b"\r\n"
    assert canonical(stored) == canonical(raw)
    assert np.array_equal(features(read(stored)), features(read(raw)))


def test_a_message_id_is_no_identity():
    first, second = (
        identity(canonical(b"Message-ID: <1@a>\n\n" + body)) for body in (b"one", b"two")
    )
    assert first != second


def every_text(raw):
    parts = filled_parts(split(canonical(raw)).root)
    return " ".join(
        decode(undo_transfer_encoding(bytes(p.content), p.about.encoding), p.about.charset)
        for p in parts
    )


def test_every_sample_has_the_text_that_the_email_parser_finds(corpus):
    folder, compared = corpus("mime-samples"), 0
    paths = [
        *folder.rglob("*.eml"),
        *folder.glob("mimekit/messages/*.txt"),
        *folder.rglob("*.mbox.txt"),
    ]
    for path in paths:
        items = list(read_path(path, 2**30))
        assert items and all(isinstance(item, Found) for item in items), path
        for item in items:
            ours = "".join(every_text(item.raw).split())
            for part in email.message_from_bytes(item.raw).walk():
                if part.get_content_type() == "text/plain" and not part.defects:
                    text = decode(part.get_payload(decode=True), part.get_content_charset())
                    assert "".join(text.replace(">From ", "From ").split()) in ours, item.source
                    compared += 1
    assert compared > 100
