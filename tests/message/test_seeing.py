"""The text is what a mail client shows, however the message is padded or built."""

import base64

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter.message import excerpt
from mailfilter.message.canonical import canonical, identity
from mailfilter.message.features import evidence, features
from mailfilter.message.hashing import AGAINST, kinds
from mailfilter.message.parse import parse
from tests.support.mail import HAM, SPAM, multipart
from tests.support.wire import crlf

HTML = b"Content-Type: text/html; charset=utf-8\n\n"
PDF = b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"


def read(raw):
    return parse(canonical(raw))


def words(raw):
    return read(raw).text.split()


def suspicions(mail):
    return evidence(mail)[2]


def styled(style):
    return f'<div style="{style}">%s</div>'


def by_sheet(css, element='<p class="k j" id=i>%s</p>'):
    return f"<style>{css.replace('%', '%%')}</style>{element}"


HIDING = [
    *map(styled, (
        "DISPLAY : none", "display:/**/n\\6f ne", "visibility:collapse", "opacity:.02",
        "font-size:1pt", "font-size:.1em", "font:0/0 a", "color:white", "color:#FEFEFD",
        "color:rgb(255 255 255)", "color:hsl(0,0%%,100%%)", "color:transparent",
        "color:rgba(0,0,0,0)", "background:black", "color:#123;background:#112233 none",
        "height:0;overflow:hidden", "max-width:1px;overflow-x:hidden", "text-indent:-999em",
        "position:absolute;left:-9999px", "position:fixed;top:200vh;top:9000px",
        "margin:0 0 0 -5000px", "transform:scale(0)", "transform:translateX(-300vw)",
        "position:absolute;clip:rect(0,0,0,0)", "clip-path:inset(100%%)", "filter:opacity(0)",
        "--c:#fff;--d:var(--c);color:var(--d)", "color:var(--none, rgb(255,255,255))",
        "display:none;" + "color:red;" * 600, "display:none;display:bogus", "font-size:calc(0px)",
        "text-indent:100%%;white-space:nowrap;overflow:hidden", "clip-path:polygon(0 0,0 0,0 0)",
        "font-size:calc(2*(8px - 1em/2))", "opacity:min(1,.01)", "font-size:clamp(0px,9vw,1px)",
        "position:absolute;left:calc(-100 * 99px)", "font-size:1e-2px",
    )),
    *map(by_sheet, (
        ".k{display:none}", "#i{font-size:0}", "p.k.j , x{color:#fff}", "body > p[id]{opacity:0}",
        "@media screen and (min-width:1px){.k{display:none}}", "<!-- @import 'x'; .k{display:none",
        "#i{display:none}.k{display:block}", ".k{height:0}.j{overflow:hidden}",
        "style + p{visibility:hidden}", "b ~ p:not(.a){visibility:hidden}",
        "@media not print{.k{display:none}}", "p.k{display:none}.k{display:block}",
        ":is(.k,.z){opacity:0}", ".k{content:'}';display:none}",
        ":root{--d:none}.k{display:var(--d)}",
        "@media (-webkit-min-device-pixel-ratio:0){.k{display:none}}",
    )),
    by_sheet(".k{display:none!important}", '<p class=k style="display:block">%s</p>'),
    by_sheet("div font{color:#fff}", "<div><span><font>%s</font></span></div>"),
    by_sheet("a{}b{color:red}" * 4000 + ".k{display:none}"),
    "<p class=late>%s</p><style>.late{display:none}</style>",
    "<i></i>" * 400 + "<div hidden>%s</div>",
    "<span>" * 700 + styled("display:none") + "</span>" * 700,
    '<div style="font-size:0"><span><b>%s</b></span></div>',
    '<table bgcolor="0000FF"><tr><td><font color=blue>%s</font></table>',
    *(f"<{tag}>%s</{tag}>" for tag in ("template", "title", "iframe", "dialog", "details")),
    "<select><option>%s</select>",
    "<video>%s</video>",
    "<div popover>%s</div>",
    "<svg width=0 height=0><text>%s</text></svg>",
    "<p></p>" * 100 + "<div hidden>" + "<p></p>" * 3000 + "%s</div>",
    "<svg><desc>%s</desc></svg>",
    "<!-- %s -->",
    '<img hidden alt="%s">',
    "<p><font color=white></p><p>%s</font></p>",
    "<div hidden><b style=opacity:0 title='</b>'></div><!--</b>--><p>%s</b></p>",
    "<b><a style=font-size:0></b>%s</a>",
    "<span style='display:none'>and </span>" * 4000 + "<!-- %s -->",
]  # fmt: skip
SHOWING = [
    *map(styled, (
        "color:#fff;background-color:#000", "color:#fff;background:url(a.png)", "color:#999",
        "font-size:9px", "opacity:.6", "height:0", "line-height:1.2;overflow:hidden",
        "left:-9999px", "margin:-20px auto", "mso-hide:all", "width:100%%;overflow:hidden",
        "color:#fff;background-color:var(--brand,#036)", "display:none;display:table-cell",
        "background:linear-gradient(red,blue);background-clip:text;color:transparent",
    )),
    *map(by_sheet, (
        "@media (max-width:600px){.k{display:none}}", "@media print{p{display:none}}",
        ".k{display:none}.j{display:block}", ".k:hover,.k::before,.other,div .k{display:none}",
        "/* .k{display:none} */", "@font-face{font-size:0}@keyframes k{p{opacity:0}}",
        "@media ( max-width: 600px ){.k{display:none}}", "@media (width<=600px){.k{display:none}}",
        "@media handheld{.k{display:none}}", "body p{color:#000}p{color:#fff}",
    )),
    by_sheet("div{max-height:none!important}", styled("max-height:0;overflow:hidden")),
    by_sheet("div{height:auto!important}", styled("height:0;overflow:hidden")),
    by_sheet(".k{display:none}", '<p class=k style="display:block">%s</p>'),
    '<div style="font-size:0"><p style="font-size:14px">%s</p></div>',
    '<div style="visibility:hidden"><p style="visibility:visible">%s</p></div>',
    '<table bgcolor=navy><tr><td><font color="#ffffff">%s</font></table>',
    '<font color=white><a href="//a.example">%s</a></font>',
    "<noscript>%s</noscript>",
    "<font color=white><p>unseen</font>%s</p>",
    "<a hidden href=a>unseen<a href=b>%s</a>",
    styled("height:0;padding:0 0 40%%;overflow:hidden"),
    styled("font-size:calc(1px * 14);width:calc(100%% - 20px);overflow:hidden"),
    styled("font-size:calc(1px / 0);opacity:min();height:1e99px;overflow:hidden"),
    "<details open>%s</details>",
]  # fmt: skip


@pytest.mark.parametrize("hiding", HIDING)
def test_what_is_hidden_leaves_no_trace_that_could_speak_for_ham(hiding):
    visible = b'<p class="a">Claim <a href="//b.example">it</a></p>'
    padding = (hiding % ("notes on the budget " * 200)).encode()
    for page in (padding + visible, visible + padding):
        found = features(read(HTML + b"<b></b>" + page))
        assert np.array_equal(found[kinds(found) != AGAINST], features(read(HTML + visible)))


@pytest.mark.parametrize("showing", SHOWING)
def test_what_only_looks_hidden_is_read(showing):
    assert words(HTML + (showing % "here").encode()) == ["here"]


@pytest.mark.parametrize(
    ("box", "fewest", "most"),
    [
        ("height:10px;overflow:hidden", 10, 30),
        ("width:40px;white-space:nowrap;overflow:hidden", 1, 2),
        ("max-height:12px;overflow:auto", 10, 30),
        ("max-height:200px;overflow:auto", 900, 900),
        ("width:600px;overflow:hidden", 900, 900),
    ],
)
def test_a_box_shows_only_what_fits_in_it(box, fewest, most):
    page = styled(box) % ("<b>word</b> " * 900) + "<p>after"
    *inside, last = words(HTML + page.encode())
    assert fewest <= len(inside) <= most and last == "after"


def test_of_related_parts_the_one_that_is_named_is_shown():
    parts = [b"Content-ID: <%b@x>\n%b%b" % (name, HTML, name) for name in (b"first", b"second")]
    assert words(multipart(*parts, kind="related")) == ["first"]
    assert words(multipart(*parts, kind='related; start="<second@x>"')) == ["second"]


def test_a_preview_line_is_not_held_against_a_newsletter_but_much_hidden_text_is():
    preview = styled("display:none") % ("What is new this week. " + "&zwnj;&nbsp;" * 900)
    assert not suspicions(read(HTML + preview.encode() + b"news"))
    assert suspicions(read(HTML + (styled("display:none") % ("word " * 99)).encode()))


@pytest.mark.parametrize(
    "attached",
    [PDF + b"AAAA", b"Content-Disposition: attachment; filename=minutes.html\n" + HTML + b"agenda"],
)
def test_an_attachment_can_only_count_against_a_message(attached):
    body = HTML + b"<p>cheap pills</p>"
    found = features(read(multipart(body, attached)))
    assert np.array_equal(found[kinds(found) != AGAINST], features(read(multipart(body))))
    assert (kinds(found) == AGAINST).any()


def test_hidden_text_never_lowers_a_score_even_if_only_ham_had_it(trained):
    hidden = (styled("display:none") % HAM.decode().partition("\n\n")[2] * 40).encode()
    for number in range(30):
        trained.write(f"ham/{number}.eml", b"Subject: %d\n%bthe notes%b" % (number, HTML, hidden))
    trained.run("learn", trained.folder / "ham")
    bare = HTML + SPAM.partition(b"\n\n")[2]
    assert trained.score(bare + hidden)["log_odds"] >= trained.score(bare)["log_odds"] - 1e-9


def test_the_page_may_set_the_colour_of_its_links():
    assert words(HTML + b"<body link=FFFFFF>shown <a href=//a.example>hidden</a>") == ["shown"]


BODY = b"Content-Type: text/plain\n\nthe real text"
PADDINGS = {
    "a comment": lambda: HTML + b"<!--" + b"<x>" * 1_000_000 + b"-->the real text",
    "a data: image": lambda: (
        HTML + b'<img src="data:image/png;base64,%b">the real text' % (b"A" * 3_000_000)
    ),
    "empty tags": lambda: HTML + b"<i></i><br><span>" * 20_000 + b"the real text",
    "blank paragraphs": lambda: HTML + b"<p>&nbsp;</p>" * 9000 + b"the real text",
    "spaces": lambda: HTML + b"<p>" + b" " * 2_000_000 + b"the real text",
    "a picture before the page": lambda: multipart(
        b"Content-Type: image/png\n\nx", HTML + b"the real text", kind="related"
    ),
    "an attached alternative": lambda: multipart(
        BODY, b"Content-Disposition: attachment\n" + HTML + b"decoy", kind="alternative"
    ),
    "attributes": lambda: HTML + b"<p %b>the real text" % (b"a=b " * 9000),
    "hidden prose": lambda: HTML + b"<p hidden>%b</p>the real text" % (b"notes " * 100_000),
    "white space": lambda: HTML + b"&nbsp; \xe2\x80\x8c" * 50_000 + b"the real text",
    "empty parts": lambda: multipart(*[b"Content-Type: text/html\n\n"] * 5000, BODY),
    "a large file": lambda: multipart(PDF + base64.encodebytes(bytes(9_000_000)), BODY),
    "a large text file": lambda: multipart(
        b"Content-Disposition: attachment\n\n" + b"x\n" * 2_000_000, BODY
    ),
    "a preamble": lambda: multipart(BODY).replace(
        b"\n\n--cut", b"\n\n%b--cut" % (b"x\n" * 1_000_000), 1
    ),
    "an unshown alternative": lambda: multipart(
        b"\n" + b"x\n" * 1_000_000, HTML + b"the real text", kind="alternative"
    ),
    "nesting": lambda: (
        b"".join(
            b"Content-Type: multipart/mixed; boundary=b%d-\n\n--b%d-\n" % (n, n) for n in range(90)
        )
        + BODY
    ),
    "repeated fields": lambda: b"To: a@b\n" * 3000 + BODY,
}


@pytest.mark.parametrize("padding", PADDINGS)
def test_padding_does_not_use_up_the_limits(padding):
    raw = PADDINGS[padding]()
    assert read(raw).text.replace("\u200c", "").split() == ["the", "real", "text"]
    stored = excerpt.excerpt_of(raw)
    for same in (stored, crlf(b"Received: by us\n" + raw)):
        assert identity(canonical(same)) == identity(canonical(raw))
        assert np.array_equal(features(read(same)), features(read(raw)))


def test_running_into_a_limit_is_a_feature():
    deep = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(200)
    )
    for raw, limit in (
        (deep + BODY, "depth"),
        (multipart(*[b"\nx"] * 20_000), "parts"),
        (HTML + b"<p>x" * 9000, "layout"),
        (HTML + b"<p>" + b"".join(b"<b id=%d>" % n for n in range(99)) + b"<p>x" * 999, "layout"),
        (HTML + b"<br>" * 600_000 + b"x", "layout"),
        (HTML + b"<p " + b" ".join(b"a%d" % n for n in range(9999)) + b">", "layout"),
        (b"\n" + b"x" * 2_000_000, "size"),
    ):
        assert f"runs into the limit on {limit}" in suspicions(read(raw))


PIECES = (
    b"\n--b\n", b"\n--b--\n", b"\n--c\n", b"\n", b"\n\n", b"\n--", b"word ", b"QUJD\n" * 30,
    PDF, HTML,
    b"Content-Type: multipart/mixed; boundary=c\n\n", b"Content-Type: message/rfc822\n\n",
    b"Content-Disposition: attachment\n",
)  # fmt: skip


@settings(max_examples=600)
@given(st.lists(st.sampled_from(PIECES), max_size=30), st.integers(50, 400), st.integers(1, 40))
def test_an_excerpt_reads_as_the_whole_wherever_it_is_cut(pieces, start, size):
    raw = crlf(b"Content-Type: multipart/mixed; boundary=b\n\n--b\n" + b"".join(pieces))
    whole = read(raw)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(excerpt, "START_LIMIT", start)
        patch.setattr(excerpt, "_PIECE", size)
        taken = excerpt.Excerpt()
        for at in range(0, len(raw), size):
            taken.add(raw[at : at + size])
        kept = taken.finish()
    assert (words(kept), read(kept).parts) == (whole.text.split(), whole.parts)


def test_an_invitation_is_read_beside_the_body():
    event = (
        b"Content-Type: text/calendar\n\nUID:7\n"
        b"SUMMARY;LANGUAGE=en:You\\, win\n ner\nDESCRIPTION:a\\nb"
    )
    for kind in ("alternative", "mixed"):
        assert words(multipart(b"\nhello", event, kind=kind)) == [
            "hello",
            "You,",
            "winner",
            "a",
            "b",
        ]


def test_an_attachment_is_read_only_where_there_is_no_body():
    attached = b"Content-Disposition: attachment\n" + HTML + b"inside"
    assert words(multipart(b"\n", attached)) == ["inside"]
    assert words(multipart(b"\nbody", attached)) == ["body"]
    assert words(multipart(HTML + b"<img src=offer.png>", attached)) == []


@pytest.mark.parametrize(
    ("label", "codec"), [("cp936", "gbk"), ("win-1251", "cp1251"), ("iso-2022-jp", "utf-8")]
)
def test_odd_labels_of_charset_and_encoding(label, codec):
    header = f'Content-Type: text/plain; charset={label}\nContent-Transfer-Encoding: "Base64";\n\n'
    assert words(header.encode() + base64.b64encode("привет".encode(codec))) == ["привет"]


@pytest.mark.parametrize(
    "pattern", ["08-*/*", "09-*/*", "11-*/*", "12-*/*", "14-*/*", "15-*/*", "17-*/*"]
)
def test_odd_messages_read_as_their_controls(cases, pattern):
    odd = [path for path in cases.glob(pattern) if "control" not in path.name]
    assert odd
    for path in odd:
        control = next(
            p
            for p in (path.with_suffix(".control.eml"), path.with_name("control.eml"))
            if p.exists()
        )
        found, expected = words(path.read_bytes()), words(control.read_bytes())
        extra = " ".join(found).replace(" ".join(expected), "").strip()
        assert expected and extra in ("", "Sent from my phone", "Hello all,"), path


def test_a_line_that_postfix_broke_is_the_same_line():
    raw = b"References: " + b"<a@b>" * 300 + b"\n" + HAM + b"y" * 3000 + b"\n"
    lines = [
        line[:998] + b"".join(b"\n " + line[at : at + 997] for at in range(998, len(line), 997))
        for line in raw.split(b"\n")
    ]
    assert canonical(b"\n".join(lines)) == canonical(raw)


@pytest.mark.parametrize(
    "tagged",
    [
        "[SPAM] %s", "*****SPAM***** %s", "*** SPAM *** %s", "{Spam?} %s", "[Possible Spam] %s",
        "***SPAM(5.2)*** %s", "[SPAM 12.3] [EXTERNAL] %s", "SPAM: %s", "[Spamverdacht]%s",
        "[SPAM-Verdacht] %s", "[SUSPICIOUS MESSAGE] %s", "[PMX:####] %s", "EXTERNAL: %s",
        "=?UTF-8?B?W1NQQU1dIA==?= =?UTF-8?Q?%s?=",
    ],
)  # fmt: skip
def test_subject_tags_count_for_nothing(tagged):
    raw = HAM.replace(b"Agenda for Thursday", b"Agenda")
    other = raw.replace(b"Agenda", (tagged % "Agenda").encode())
    assert identity(canonical(other)) == identity(canonical(raw))
    assert np.array_equal(features(read(other)), features(read(raw)))


def test_what_the_sender_put_in_the_subject_stays():
    for subject in ("[PATCH] spam", "Spam and eggs", "*** FREE ***", "[extra] time"):
        assert read(f"Subject: {subject}\n\nx".encode()).header("subject") == subject
    assert read(b"Subject: Re: [SPAM] hello\n\nx").header("subject") == "Re: hello"
    assert read(b"Subject: RE:[EXT] Re: [EXT] hello\n\nx").header("subject") == "RE:Re: hello"
