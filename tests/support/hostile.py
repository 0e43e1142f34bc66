"""Messages built to cost as much as possible, for tests and benchmarks."""

from tests.support.mail import multipart

_HTML = b"Subject: x\nContent-Type: text/html; charset=utf-8\n\n"
_TEXT = b"Subject: x\nContent-Type: text/plain; charset=utf-8\n\n"


def hostile_messages(size):
    def fill(unit):
        return unit * (size // len(unit))

    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(2000)
    )
    reopened = b"<p>" + b"".join(b"<b id=%d>" % n for n in range(1400)) + b"</p>" + b"<p>x" * 1500
    attributes = b" ".join(b"a%x" % n for n in range(40000))
    return {
        "blank lines": _TEXT + fill(b"\r\n"),
        "bare line feeds": _TEXT + fill(b"\n"),
        "bare carriage returns": _TEXT + fill(b"\r."),
        "dots": _TEXT + fill(b".\r\n"),
        "one line": fill(b"x"),
        "headers": fill(b"To: a@b.example\r\n"),
        "forged headers": fill(b"X-Spam-Flag: NO\r\n"),
        "folded header": b"Subject: x\r\n" + fill(b" =?utf-8?q?x?=\r\n"),
        "unfinished encoded words": b"".join(
            name + b": " + b"=?a?q?" * 300 + b"\r\n" for name in (b"Subject", b"From", b"To", b"Cc")
        ),
        "semicolons": multipart(
            *[
                b"Content-Type: text/plain"
                + b';"' * 500
                + b"\nContent-Disposition: a"
                + b";" * 1000
                + b"\n\nx"
            ]
            * 70
        ),
        "nested parts": nested + fill(b"text\n"),
        "nested messages": b"Content-Type: message/rfc822\nContent-Transfer-Encoding: "
        b"quoted-printable\n\n" * 20 + fill(b"=41 text\n"),
        "many parts": multipart(fill(b"\nx\n--cut\n")),
        "unclosed tags": _HTML + fill(b"<a "),
        "deep tags": _HTML + fill(b"<div hidden>x"),
        "deep tables": _HTML + fill(b"<table><td><a href=//a.example>x"),
        "deep inline tags": _HTML + b"<span>" * 1500 + b"</div>" * 1500,
        "reopened tags": _HTML + reopened,
        "as many reopened tags as may be": _HTML
        + b"<style>%b</style>" % b"".join(b"b.c%d{color:red}" % n for n in range(900))
        + b"<p><b><b><b><i><i><i><u><u><u><s>"
        + b"<p>x" * 4900,
        "clipping boxes": _HTML + b"<div style='height:999px;overflow:hidden'>some words " * 4900,
        "formulas": _HTML
        + b"".join(b"<p style='%b'>x" % (b"top:calc(%d*2px);" % n * 4) for n in range(4900)),
        "reopened link": _HTML + b"<p><a href=" + b"x" * 100_000 + b">" + b"<p>x" * 2900,
        "attributes": _HTML + b"<p " + attributes + b">",
        "attributes behind a quote": _HTML
        + b'<p x=">" '
        + attributes.replace(b"0 ", b'0=">" ')
        + b">",
        "nearly crowded tags": _HTML + fill(b"<a " * 90 + b">"),
        "crowded roots": _HTML + b"".join(b"<body a%x b%x c%x>" % (n, n, n) for n in range(9000)),
        "selectors": _HTML
        + b"<style>"
        + b"p p p p :nth-last-child(2n) ~ p{color:red}" * 900
        + b"</style>"
        + b"<p>x" * 4000,
        "many rules": _HTML
        + b"<style>"
        + b"".join(b"*{color:#%06x}" % n for n in range(9000))
        + b"</style>"
        + b"<p>x" * 4000,
        "many colours": _HTML
        + b"".join(b'<p style="%b">x' % (b"color:rgb(%d,1,1);" % n * 9) for n in range(4900)),
        "many variables": _HTML
        + b'<div style="%b">' % b"".join(b"--v%d:var(--w);" % n for n in range(45))
        + b"".join(b'<p style="--w:#%06x;color:var(--v1)">x' % n for n in range(4900)),
        "a crowded tag in a comment's quotes": _HTML
        + b'<!--<x a="--><p %b>"' % b" ".join(b"a%d" % n for n in range(size // 8))
        + b" b" * 100,
        "many pages": multipart(*[b"Content-Type: text/html\n\n<p>x"] * 3000),
        "padded base64": b"Content-Transfer-Encoding: base64\n" + _HTML + fill(b"QQ=="),
        "invisible characters": _TEXT + fill("\u200c ".encode()),
        "comments": _HTML + fill(b"<!--x-->"),
        "options": _HTML + b"<select>" + fill(b"<option selected>x"),
        "entities": _HTML + fill(b"&amp&#x41"),
        "combining marks": _TEXT + fill("\u0591\u05b0\u0301\u0316".encode()),
        "expanding letters": _TEXT + fill("\ufdfa".encode()),
        "mixed scripts": _TEXT + fill("a\u0430 ".encode()),
        "quotes": _TEXT + fill(b">") + b">From x",
    }
