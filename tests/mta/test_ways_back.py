"""The first week of an administrator, with Debian's Postfix, Dovecot, OpenDKIM and OpenDMARC."""

import base64
import random
import re
import shutil
import time

import pytest

from tests.support import HOST, OUTSIDER, wait_for
from tests.support.mail import EAGER, SPAM, as_mbox, ham_from, message, spam_from
from tests.support.milters import OUR_DOMAIN, start_milters
from tests.support.names import signed
from tests.support.postfix import UNCONNECTED, snippet
from tests.support.wire import crlf, send

DAY = 86400
BOB, CAROL = "bob@example.net", "carol@example.net"


class Office:
    def __init__(self, site, mta, store):
        self.site, self.mta, self.store = site, mta, store

    def send(self, raw, to=BOB, sender="bounces@elsewhere.example"):
        return send(self.mta.front, raw, OUTSIDER, sender=sender, to=[to])

    def folder(self, user, name="INBOX"):
        wait_for(lambda: not self.mta.queued())
        with self.store.login(user.partition("@")[0]) as imap:
            if imap.select(name, readonly=True)[1] == [b"0"] or imap.state != "SELECTED":
                return []
            return [part[1] for part in imap.fetch("1:*", "BODY.PEEK[]")[1] if part != b")"]

    def fate(self, raw, to=BOB, **envelope):
        """Where it ends up, and for which reason."""
        before = {name: len(self.folder(to, name)) for name in ("INBOX", "Junk")}
        if not (reply := self.send(raw, to, **envelope)).startswith("250"):
            assert reply.startswith("550 5.7.1 Message rejected as spam"), reply
            return "rejected"
        name = wait_for(lambda: [n for n in before if len(self.folder(to, n)) > before[n]])[0]
        reason = re.search(rb"; reason=(\w+)", self.folder(to, name)[-1])
        return f"{name} {reason[1].decode()}" if reason else name

    def junk_all(self, user):
        wait_for(lambda: not self.mta.queued())
        with self.store.login(user.partition("@")[0]) as imap:
            imap.create("Junk")
            imap.select("INBOX")
            assert imap.xatom("MOVE", "1:*", "Junk")[0] == "OK"
        wait_for(lambda: not list((self.site.state / "moves").iterdir()))
        self.site.status()


@pytest.fixture
def office(site, trained_state, postfix, dovecot, name_server, stack):
    store = dovecot()
    site.state = shutil.copytree(trained_state, store.folder / "state")
    site.state.chmod(0o711)
    shutil.chown(site.state / "moves", 0, 65533)
    (site.state / "moves").chmod(0o3730)
    mta = postfix(UNCONNECTED, virtual_transport=f"lmtp:inet:[{HOST}]:{store.lmtp_port}")
    site.resolve_by(name_server).beside(mta, state_dir=str(site.state), thresholds=EAGER)
    stack.callback(site.stop)
    site.run("connect", "--yes", "--dovecot", store.config)
    return Office(site, mta, store)


def with_file(raw, size):
    header, _, body = raw.partition(b"\n\n")
    file = base64.encodebytes(random.Random(size).randbytes(size * 3 // 4))
    return (
        b"%b\nContent-Type: multipart/mixed; boundary=cut\n\n--cut\n\n%b.a dot\n--cut\n"
        b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n%b--cut--\n"
    ) % (header, body, file)


def test_a_large_rejected_message_is_found_explained_and_released(office):
    site, raw = office.site, crlf(with_file(b"Message-ID: <1@x>\n" + SPAM, 20 * 2**20))
    reply = office.send(raw)
    entry_id = re.fullmatch(r"550 5.7.1 .* quote (\w+)", reply)[1]
    (entry,) = site.journal("--to", BOB)
    assert [entry] == site.journal(entry_id) and not site.journal("--to", CAROL)
    assert entry | {"time": 0} == entry | {
        "id": entry_id, "time": 0, "client": OUTSIDER, "sender": "bounces@elsewhere.example",
        "from": "winner@prize-desk.example", "recipients": [BOB], "action": "reject",
        "subject": "URGENT: claim your cash prize now!", "reason": "model", "kept": True,
    }  # fmt: skip
    explanation = site.run("explain", entry_id).stdout
    assert "It was rejected for its probability" in explanation and "prize" in explanation

    assert f"delivered to {BOB}" in site.run("release", entry_id).stdout
    assert "has been released" in site.run("release", entry_id, status=1).stderr
    (copy,) = office.folder(BOB)
    assert copy.endswith(raw) and b"X-Spam-Flag" not in copy and b"reason=released" in copy
    assert f"[{OUTSIDER}]" in copy[:600].decode() and len(site.journal()) == 1
    assert office.fate(with_file(b"Message-ID: <2@x>\n" + SPAM, 2**20)) == "INBOX correction"


def test_rules_and_replies(office, name_server):
    site, ann = office.site, "ann@strict.example"
    name_server.publish("strict.example")
    assert office.fate(signed(spam_from(ann), "strict.example")).startswith(("Junk", "rej"))
    site.run("allow", ann)
    assert office.fate(ham_from(ann)) == "INBOX"
    assert not name_server.asked
    assert office.fate(signed(spam_from(ann), "strict.example")) == "INBOX allowed"
    claim = b"Authentication-Results: mx.example.net; dkim=pass; dmarc=pass\n"
    assert office.fate(spam_from(ann, claim)) == "rejected"
    assert site.journal("--limit", 1)[0]["forged"]

    sent = b"Message-ID: <asked@example.net>\n" + message(BOB, "A question", "How much?")
    with office.store.login("bob") as imap:
        imap.create("Sent")
        imap.append("Sent", None, None, crlf(sent.replace(b"you@example.net", b"eve@shop.example")))
    receipt = site.run("learn", "--ham", office.store.folder / "home/bob/Maildir/.Sent").stdout
    assert "1 are sent mail" in receipt
    real, made_up_id = (b"In-Reply-To: <%b@example.net>\n" % name for name in (b"asked", b"guess"))
    assert office.fate(spam_from("eve@shop.example", real)) == "INBOX reply"
    assert office.fate(spam_from("eve@shop.example", made_up_id)) == "Junk known_sender"
    assert office.fate(spam_from("desk@shop.example", real)) == "Junk known_sender"
    assert office.fate(spam_from("desk@shop.example", made_up_id)) == "rejected"
    assert office.fate(spam_from("eve@other.example", real)) == "rejected"

    site.run("allow", "@other.example")
    name_server.publish("other.example")
    name_server.is_down = True
    assert office.fate(spam_from("eve@other.example")) == "INBOX allowed"
    assert office.fate(SPAM, sender="eve@other.example") == "Junk unchecked"


def issue(number, to, domain="news.example", days_ago=0, extra=""):
    body = (
        f"This is issue {number} of the garden letter. The beds by the north wall are dug.\n"
        f"Seeds for week {number} can be fetched from the shed, and the hose has been mended.\n"
        f"Compost is delivered on Saturday, so please keep the gate clear of bicycles.\n{extra}"
    )
    raw = message(f"letter@{domain}", f"Garden letter {number}", body, time.time() - days_ago * DAY)
    return raw.replace(b"you@example.net", to.encode())


def test_what_one_reader_junks_does_not_touch_another(office, name_server):
    site = office.site
    name_server.publish("news.example")
    earlier = [issue(number, BOB, days_ago=7 * number) for number in range(1, 7)]
    site.run("learn", "--ham", site.write("bob.mbox", as_mbox(earlier)))
    for number in range(11, 20):
        assert office.send(signed(issue(number, CAROL), "news.example"), CAROL).startswith("250")
    office.junk_all(CAROL)
    assert office.fate(signed(issue(20, CAROL), "news.example"), CAROL).startswith("Junk")
    assert office.fate(signed(issue(20, BOB), "news.example"), BOB).startswith("INBOX")
    like_spam = signed(spam_from("letter@news.example"), "news.example")
    assert office.fate(like_spam, BOB) == "INBOX regular"
    assert office.fate(like_spam, CAROL) == "Junk junked"
    like_ham = signed(ham_from("letter@news.example"), "news.example")
    site.reconfigure(thresholds={"flag": 1, "reject": None})  # whatever the model makes of it
    assert office.fate(like_ham, CAROL) == "Junk junked"

    assert "by imap:carol" in site.run("history", "--user", "carol").stdout
    site.run("undo", "--user", "carol")
    assert site.examples() == (236, 230) and office.fate(like_ham, CAROL) == "INBOX"


def test_junking_forgeries_gets_no_real_issue_rejected(office, name_server):
    site = office.site
    name_server.publish("news.example", dmarc=None)
    earlier = [issue(number, BOB, days_ago=7 * number) for number in range(1, 7)]
    site.run("learn", "--ham", site.write("bob.mbox", as_mbox(earlier)))
    for number in range(11, 21):
        assert office.send(issue(number, BOB, extra="Confirm your password here.")).startswith(
            "250"
        )
    office.junk_all(BOB)
    site.reconfigure(thresholds={"flag": 0.51, "reject": 0.51})
    assert site.examples() == (236, 240)
    for raw in (issue(21, BOB), spam_from("letter@news.example")):
        assert office.fate(signed(raw, "news.example")).startswith("INBOX")
        assert office.fate(raw) != "rejected"


@pytest.mark.parametrize("placement", ["before-queue", "port-25", "port-25-xclient"])
def test_a_release_is_never_signed_and_meets_dmarc_as_it_would_have(
    trained, postfix, name_server, program, tmp_path, stack, placement
):
    program("opendkim"), program("opendmarc")
    name_server.publish(OUR_DOMAIN, dmarc=None)
    name_server.publish("strict.example", spf=f"ip4:{OUTSIDER} -all")
    milters = start_milters(tmp_path, stack, name_server)
    mta = postfix(snippet(placement), trained.port, smtpd_milters=milters)
    exposed = {"trusted_peers": [HOST], "proxy_protocol": placement == "port-25"}
    trained.resolve_by(name_server).beside(mta, **exposed, thresholds=EAGER)
    port = mta.front if placement == "before-queue" else trained.port
    ours, bank = spam_from(f"boss@{OUR_DOMAIN}"), spam_from("desk@strict.example")
    replies = [
        send(port, ours, OUTSIDER),
        send(port, ours, HOST),
        send(port, bank, OUTSIDER, sender="desk@strict.example"),
        send(port, bank, OUTSIDER, sender="forger@elsewhere.example"),
    ]
    ids = [reply.split()[-1] for reply in replies]
    refusal = trained.run("release", *ids, status=1).stderr
    assert "rejected by DMARC policy" in refusal and ids[3] in refusal and "copy stays" in refusal
    copies = mta.delivered(3)
    assert len(copies) == 3 and not any(b"DKIM-Signature" in copy for copy in copies)
    assert sum(b"dmarc=pass" in copy for copy in copies) == 1
    entry = trained.journal(ids[3])[0]
    assert entry["kept"] and not entry["released"]

    if placement == "before-queue":  # a tag would break the signature that this one depends on
        trained.reconfigure(subject_tag="[SPAM]", thresholds={"reject": None})
        trained.run("block", "@strict.example")
        post = signed(b"List-Id: <all.strict.example>\n" + bank, "strict.example")
        assert send(port, post, OUTSIDER).startswith("250")
        assert send(port, post, OUTSIDER, sender="desk@strict.example").startswith("250")
        assert [b"[SPAM]" in copy for copy in mta.delivered(5)[3:]] == [False, True]
