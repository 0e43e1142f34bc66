"""`connect`, `disconnect`, and what `init` and `doctor` find in a real Postfix's configuration."""

import re
from pathlib import Path

import pytest

from mailfilter.config import editing, loading
from tests.support import HOST, OUTSIDER, free_port, wait_for
from tests.support.mail import HAM, TEST_STRING
from tests.support.postfix import PLAIN, POSTSCREEN, UNCONNECTED, snippet
from tests.support.wire import Client, crlf, framed, send

pytestmark = pytest.mark.slow

OWN_OPTIONS = (
    "  -o smtpd_milters=\n  -o local_header_rewrite_clients=static:all\n"
    "  -o { smtpd_helo_restrictions = check_helo_access inline:{{bad.example=REJECT no}} }\n"
)


def released(placement):
    return (Path(__file__).parents[1] / f"released/{placement}-0.1.0.cf").read_text()


def run(site, *words, **options):
    return site.run(*words, "--yes", "--no-dovecot", **options)


def services(mta):
    return sorted(
        [line.partition(" -o ")[0] for line in mta.tool("postconf", "-M").splitlines()]
        + mta.tool("postconf", "-P").splitlines()
    )


def is_filtered(mta, port=None):
    count = len(list(mta.maildir.glob("box/new/*")))
    assert send(port or mta.front, HAM, OUTSIDER).startswith("250")
    return b"X-Spam-Probability" in mta.delivered(count + 1)[-1]


def test_it_shows_and_asks_before_it_changes_anything(site, postfix):
    mta = postfix(UNCONNECTED)
    before = (mta.config / "master.cf").read_text()
    site.beside(mta)
    assert "none is filtered" in site.run("doctor", status=1).stdout
    for answer in (b"", b"n\n"):
        shown = site.run("connect", "--no-dovecot", input=answer, status=1).stdout
        assert f"-o smtpd_proxy_filter={HOST}:{site.port}" in shown
    assert (mta.config / "master.cf").read_text() == before
    said = site.run("connect", "--no-dovecot", input=b"y\n").stdout
    assert "ok    Postfix" in said and is_filtered(mta)
    (backup,) = site.folder.glob("backups/*/master.cf")
    assert backup.read_text() == before and str(backup.parent) in said


@pytest.mark.parametrize("lines", [UNCONNECTED + OWN_OPTIONS, POSTSCREEN])
def test_connecting_twice_changing_the_placement_and_disconnecting(site, postfix, lines):
    mta = postfix(lines)
    site.beside(mta, thresholds={"flag": 0.95})
    site.config.write_text(f"# mine\n{site.config.read_text()}")
    before = services(mta)
    run(site, "connect")
    assert is_filtered(mta) and send(mta.front, TEST_STRING, OUTSIDER).startswith("550")
    connected, with_milter = services(mta), site.config.read_text()
    assert "# mine\n" in with_milter
    assert "nothing to change" in run(site, "connect").stdout and services(mta) == connected

    run(site, "connect", "--placement", "after-queue")
    assert is_filtered(mta) and send(mta.front, TEST_STRING, OUTSIDER).startswith("250")
    assert site.config.read_text().replace("after_queue: true\n", "") == with_milter
    run(site, "connect", "--placement", "before-queue")
    assert services(mta) == connected

    mta.tool("postconf", "-M", "later/unix=later unix - - n - - discard")
    run(site, "disconnect")
    mta.tool("postconf", "-MX", "later/unix")
    assert services(mta) == before
    site.stop()
    assert not is_filtered(mta)
    assert "nothing to change" in run(site, "disconnect").stdout


def test_connecting_in_front_of_postfix_and_back(site, postfix):
    mta = postfix(UNCONNECTED + OWN_OPTIONS)
    site.beside(mta, proxy_protocol=True, trusted_peers=[HOST])
    before = services(mta)
    run(site, "connect")
    assert is_filtered(mta, site.port)
    assert "check_helo_access" in mta.tool("postconf", "-M", f"{HOST}:{mta.port}/inet")
    assert "nothing to change" in run(site, "connect").stdout
    run(site, "disconnect")
    assert services(mta) == before and not is_filtered(mta)


def test_it_goes_back_if_the_result_does_not_work(site, postfix):
    mta = postfix(UNCONNECTED)
    before = (mta.config / "master.cf").read_text()
    site.configure(upstream=mta.port).environment["MAIL_CONFIG"] = str(mta.config)
    assert "start it first" in run(site, "connect", status=1).stderr
    # Postfix cannot reach the filter at this address.
    site.beside(mta, listen=f"127.0.0.5:{site.port}")
    settings = site.config.read_text()
    for placement in ("before-queue", "after-queue"):
        done = run(site, "connect", "--placement", placement, status=1)
        assert "FAIL" in done.stdout and "put back" in done.stderr
        assert (mta.config / "master.cf").read_text() == before and not is_filtered(mta)
        assert site.config.read_text() == settings


def test_disconnecting_strands_no_queued_mail(site, postfix):
    mta = postfix(UNCONNECTED, virtual_alias_maps="inline:{user@example.net=alias@example.net}")
    run(site.beside(mta), "connect", "--placement", "after-queue")
    site.stop()
    for _ in range(2):
        assert send(mta.front, HAM, OUTSIDER).startswith("250")
    held, _ = wait_for(lambda: (ids := re.findall(r"(\w+): to=.*deferred", mta.log))[1:] and ids)
    wait_for(lambda: len(list(mta.folder.glob("queue/deferred/*/*"))) == 2)
    mta.tool("postsuper", "-h", held)
    assert held in run(site, "disconnect", status=1).stderr
    mta.tool("postsuper", "-H", held)
    assert "Requeued 2" in run(site, "disconnect").stdout
    assert all(b"Delivered-To: alias@" in copy for copy in mta.delivered(2))


@pytest.mark.parametrize(
    ("placement", "main_cf", "cost"),
    [
        ("before-queue", {}, "does no harm yet, but once you have any, milters see 127.0.0.1"),
        (
            "before-queue",
            {"smtpd_milters": f"inet:{HOST}:1", "milter_default_action": "accept"},
            "DMARC is not enforced",
        ),
        ("after-queue", {"smtp_bind_address": "127.0.0.9"}, "smtp_bind_address from main.cf"),
    ],
)
def test_the_released_lines_go_on_working_and_are_brought_up_to_date(
    site, postfix, placement, main_cf, cost
):
    lines = released(placement) + "  -o syslog_name=postfix/mine\n"
    mta = postfix(lines, site.port, **main_cf)
    site.beside(mta, after_queue=placement == "after-queue")
    assert placement == "after-queue" or is_filtered(mta)
    output = site.run("doctor", status=int(bool(main_cf))).stdout
    assert cost in output and f"connect --placement {placement}" in output
    assert "ok    Postfix" not in output
    assert "ok    Postfix" in run(site, "connect").stdout and is_filtered(mta)
    assert "postfix/mine" in mta.tool("postconf", "-P")
    run(site, "disconnect")
    assert mta.tool("postconf", "-P") == "" and not is_filtered(mta)


def test_doctor_sees_options_that_postscreen_ignores_and_connect_moves_them(site, postfix):
    lines = snippet("before-queue").replace("y - - smtpd", "y - 1 postscreen", 1)
    mta = postfix(lines + POSTSCREEN.partition("\n")[2], site.port)
    assert not is_filtered(mta)
    output = site.beside(mta).run("doctor", status=1).stdout
    assert "`smtpd pass` takes is not filtered" in output
    assert "smtpd pass - - n - - smtpd\n  -o smtpd_proxy" in site.run("init", "--print").stdout
    run(site, "connect")
    assert is_filtered(mta) and "postscreen" in mta.tool("postconf", "-M")


def test_doctor_sees_lines_that_postfix_has_not_read_and_a_daemon_that_is_down(site, postfix):
    mta, wired = postfix(UNCONNECTED), postfix(snippet("before-queue"), site.port)
    text = (wired.config / "master.cf").read_text().replace(str(wired.front), str(mta.front))
    (mta.config / "master.cf").write_text(text)
    site.beside(mta).reconfigure(upstream=wired.port)
    assert "has not read its new lines" in site.run("doctor", status=1).stdout
    site.stop()
    assert "all mail is deferred" in site.run("doctor", status=1).stdout


@pytest.mark.parametrize(
    ("table", "action"),
    [
        ("hash:FOLDER/access", "HOLD"),
        ("texthash:FOLDER/access", "HOLD"),
        ("regexp:FOLDER/patterns", "REDIRECT"),
        ("inline:{ {a@b.example = discard it}, c@d.example=OK }", "DISCARD"),
        ("regexp:{ {/^a b@/ BCC c@example.net} }", "BCC"),
    ],
)
def test_actions_that_need_the_queue_are_found_with_the_placement_that_keeps_them(
    site, postfix, table, action
):
    site.write("access", b"# DISCARD\nhold@example.org OK\nx@example.org\n  HOLD for a look\n")
    site.write("patterns", b"/^discard me@/ REJECT no filter\n/^x@/i REDIRECT a@example.net\n")
    check = f"check_sender_access {table.replace('FOLDER', str(site.folder))}"
    mta = postfix(UNCONNECTED, smtpd_restriction_classes="strict", strict=check)
    mta.tool("postmap", site.folder / "access")
    site.environment["MAIL_CONFIG"] = str(mta.config)
    site.configure(upstream=mta.port)
    for text in (site.run("init", "--print").stdout, run(site, "connect", status=1).stderr):
        assert re.findall(r"the (\w+) action", text) == [action]
        assert "connect --placement after-queue" in text


def test_doctor_finds_them_too_and_the_named_placement_keeps_them(site, postfix):
    check = "check_sender_access inline:{sender@example.org=HOLD}"
    mta = postfix(snippet("before-queue"), site.port, smtpd_sender_restrictions=check)
    output = site.beside(mta).run("doctor", status=1).stdout
    assert "does not keep the HOLD action" in output and "--placement after-queue" in output
    run(site, "connect", "--placement", "after-queue")
    assert send(mta.front, HAM, OUTSIDER).startswith("250")
    assert list(mta.folder.glob("queue/hold/*"))


def test_only_the_milter_keeps_postscreen_and_a_filter_action(site, postfix):
    mta = postfix(POSTSCREEN, smtpd_data_restrictions="static:{FILTER discard:}")
    site.configure(upstream=mta.port).environment["MAIL_CONFIG"] = str(mta.config)
    assert "milter keeps that" in run(site, "connect", status=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{}",
        "# only a comment",
        "---\nworkers: 2 # two\r\ntls:\r\n",
        "{workers: 2, tls: {certificate: null}}",
        "workers: 2\ntls:\n  # the key\n  key:\nlisten: 'a:1'\n",
    ],
)
def test_settings_are_changed_in_a_file_however_it_is_written(tmp_path, text):
    changed = text
    for key, value in (("listen", "[::]:25"), ("tls.certificate", "/a b"), ("tls.key", "/k")):
        changed = editing.with_value(changed, key, editing.spelled(value))
    settings = loading.parse(changed.encode(), tmp_path / "x")
    assert (settings.listen, settings.tls.key) == (("::", 25), Path("/k"))
    assert settings.tls.certificate == Path("/a b") and settings.workers == (
        ("2" in text and 2) or None
    )
    assert re.findall("#.*", changed) == re.findall("#.*", text)


@pytest.mark.parametrize("key", ["listen", "upstream"])
def test_a_port_that_changes_in_the_settings_is_followed(site, postfix, key):
    mta = postfix(UNCONNECTED)
    before = services(mta)
    run(site.beside(mta), "connect")
    site.stop()
    site.start(**{key: f"{HOST}:{free_port()}"})
    assert "had before" in site.run("doctor", status=1).stdout
    run(site, "connect")
    assert is_filtered(mta)
    site.configure(**{key: f"{HOST}:{free_port()}"})
    run(site, "disconnect")
    assert services(mta) == before


def test_the_sites_own_services_are_not_taken_for_ours(site, postfix):
    scanner = f"{UNCONNECTED}  -o content_filter=scan:[127.0.0.9]:10025\n"
    for lines in (scanner + PLAIN, f"{PLAIN}  -o smtpd_upstream_proxy_protocol=haproxy\n"):
        mta = postfix(lines, site.port)
        site.configure(upstream=mta.port).environment["MAIL_CONFIG"] = str(mta.config)
        run(site, "connect", status=1)
        assert "nothing to change" in run(site, "disconnect").stdout


def test_later_changes_to_the_line_of_port_25_are_noticed_and_carried_over(site, postfix):
    options = f"  -o content_filter=discard:\n  -o smtpd_milters=inet:{HOST}:1\n"
    mta = postfix(UNCONNECTED + options, milter_default_action="accept")
    run(site.beside(mta), "connect")
    front, behind = (f"{HOST}:{port}/inet" for port in (mta.front, mta.port))
    mta.tool("postconf", "-PX", f"{front}/content_filter")
    mta.tool("postconf", "-P", f"{front}/smtpd_milters=inet:{HOST}:1,inet:{HOST}:2")
    assert "content_filter, smtpd_milters on port 25" in site.run("doctor", status=1).stdout
    run(site, "connect")
    assert is_filtered(mta)
    assert f"{HOST}:2" in mta.tool("postconf", "-P", f"{behind}/smtpd_milters")


def test_size_limit_speed_adjust_and_checks_that_cannot_be_listed(site, postfix):
    mta = postfix(
        UNCONNECTED,
        message_size_limit=100 * 2**20,
        smtpd_proxy_options="speed_adjust",
        smtpd_data_restrictions=f"permit, check_policy_service inet:{HOST}:1",
    )
    said = run(site.beside(mta), "connect").stdout
    assert f"inet:{HOST}:1 answers cannot be listed" in said and "ok    Postfix" not in said
    with Client(mta.front) as client:
        client.ask("MAIL FROM:<> SIZE=70000000"), client.ask("RCPT TO:<user@example.net>")
        client.ask("DATA")
        client.socket.sendall(framed(crlf(HAM)))
        assert client.read().startswith("250")


def test_after_the_queue_mail_near_the_size_limit_does_not_bounce(site, postfix):
    mta = postfix(UNCONNECTED, message_size_limit=20_000)
    run(site.beside(mta), "connect", "--placement", "after-queue")
    sizes = range(18_000, 20_000, 100)
    replies = [send(mta.front, HAM + b"x" * (size - len(HAM)), OUTSIDER) for size in sizes]
    taken = sum(reply.startswith("250") for reply in replies)
    assert 0 < taken < len(sizes) and len(mta.delivered(taken)) == taken
