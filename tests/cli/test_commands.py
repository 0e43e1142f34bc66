import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import pytest
import trustme

from mailfilter.cli import COMMANDS
from mailfilter.config import loading
from mailfilter.state import shipped
from tests.support.mail import HAM, SPAM, as_mbox, made_up, mailbox, message
from tests.support.site import COMMAND
from tests.support.wire import send


def test_every_command_has_help_and_quick_ones_leave_scikit_learn_out(trained):
    for name in COMMANDS:
        assert "usage: mailfilter" in trained.run(name, "--help").stdout
    for words in (["status"], ["score", trained.write("a.eml", HAM)]):
        imports = subprocess.run(
            [sys.executable, "-X", "importtime", *trained.command(*words)[1:]],
            capture_output=True,
            check=True,
        ).stderr
        assert b"sklearn" not in imports and b"scipy" not in imports


def test_looking_creates_nothing(site):
    assert site.status()["examples"] == {"ham": 0, "spam": 0}
    assert site.score(SPAM)["verdict"] == "unsure"
    assert "nothing is flagged" in site.run("explain", "-", input=SPAM).stdout
    assert "needs 10 stored examples" in site.run("evaluate", status=1).stderr
    assert not site.state.exists()


def test_bad_settings_end_with_the_status_that_stops_restarts(site):
    site.configure(treshold=1)
    assert "unknown key treshold" in site.run("serve", status=78).stderr


def test_clues_are_readable_and_add_up(trained):
    for raw in (SPAM, HAM, message("a@b", "hi", "\x1b[2Jclaim")):
        told = json.loads(trained.run("explain", "--json", "-", input=raw).stdout)
        shares = [clue["share"] for clue in told["clues"]]
        assert sum(shares) == pytest.approx(told["log_odds"]) == trained.score(raw)["log_odds"]
        assert shares == sorted(shares, key=abs, reverse=True)
        assert "\x1b" not in trained.run("explain", "--top", "999", "-", input=raw).stdout
    clues = json.loads(trained.run("explain", "--json", "-", input=SPAM).stdout)["clues"]
    (pair,) = (c for c in clues if (c["field"], c["text"]) == ("text", "bank details"))
    assert (pair["ham"], pair["spam"]) == (
        0,
        sum(b"bank details" in made_up("spam", n) for n in range(230)),
    )


def test_evaluate_finds_a_mislabelled_example_and_keeps_it_text(trained):
    trained.run("learn", "--ham", trained.write("x.eml", SPAM.replace(b"URGENT:", b"<script>\x1b")))
    report = trained.folder / "report.html"
    output = trained.run("evaluate", "--html", report, "--suspects", trained.folder / "odd").stdout
    assert b"<script>" in (trained.folder / "odd/461-labelled-ham.eml").read_bytes()
    for words in (
        "Confusion matrix",
        "Precision",
        "F1",
        "1-AUC",
        "95% interval",
        "<script>\\x1b claim",
    ):
        assert words in output
    page = report.read_text()
    assert (
        page.count("<svg") == 3
        and "&lt;script&gt;" in page
        and "<script" not in page
        and "http" not in page.replace("http-equiv", "")
    )


def test_evaluate_compares_recipes_and_a_dry_run_changes_nothing(trained):
    before = trained.status()
    recipes = ["--recipe=default", "--recipe=textbook", "--recipe=gaussian", "--json"]
    fresh = [
        trained.write(f"{label}.mbox", mailbox(label, range(300, 320))) for label in ("ham", "spam")
    ]
    for paths, size in (([], 230), (fresh, 20)):
        results = [
            json.loads(line)
            for line in trained.run("evaluate", *recipes, *paths).stdout.splitlines()
        ]
        assert [[sum(row) for row in result["confusion"]] for result in results] == [
            [size, size]
        ] * 3
        assert results[0]["confusion"] == [[size, 0], [0, size]]
    assert results[0]["costs"][1]["ham_interval"] == pytest.approx([0, 1 - 0.025 ** (1 / 20)])
    assert "n/a" in trained.run("evaluate", fresh[0], "--html", trained.folder / "r.html").stdout
    assert trained.status() == before


def test_score_gives_a_line_a_message_and_names_what_is_not_mail(trained):
    assert [s["action"] for s in trained.scores(trained.write("box", as_mbox([HAM, SPAM])))] == [
        "accept",
        "reject",
    ]
    assert "spam, reject" in trained.run("explain", f"{trained.folder}/box:2").stdout
    assert (
        "photo: not mail"
        in trained.run("score", trained.write("photo", b"\xff\xd8\0" * 50), status=1).stderr
    )


@pytest.mark.parametrize("placement", ["before-queue", "after-queue", "port-25"])
def test_init_writes_settings_once_and_prints_the_tested_snippet(site, placement):
    site.config.unlink()
    assert (
        shipped(f"config/postfix/{placement}.cf").read_text()
        in site.run("init", "--placement", placement).stdout
    )
    settings = loading.load(site.config)
    assert settings.after_queue == (placement == "after-queue")
    assert (settings.listen.port == 25) == settings.proxy_protocol == (placement == "port-25")
    assert "left alone" in site.run("init", status=1).stderr
    assert loading.load(site.config) == settings


def test_doctor_names_each_failure_with_a_fix(trained, recorder):
    def certify(**validity):
        issued = trustme.CA().issue_cert("mx.example.net", **validity)
        trained.write("both.pem", issued.private_key_and_cert_chain_pem.bytes())

    certify()
    trained.start(upstream=recorder.port, tls={"certificate": "both.pem"})
    assert "matches its key" in trained.run("doctor").stdout
    trained.configure(upstream=f"localhost:{trained.port}")
    assert "leads back to this filter" in trained.run("doctor", status=1).stdout
    trained.stop()
    certify(not_after=datetime(2020, 1, 1, tzinfo=UTC))
    next(trained.state.glob("models/*/weights.bin")).write_bytes(b"")
    output = trained.run("doctor", status=1).stdout
    assert output.count("FAIL") == output.count("fix:") == 3
    assert "expired" in output and "weights.bin is damaged" in output and "cannot connect" in output


def test_the_demo_can_stay_for_the_users_own_mail(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "demo", "--stay"], stdout=subprocess.PIPE, text=True, env=environment
    ) as demo:
        line = next(line for line in demo.stdout if "Send mail to" in line)
        assert send(int(line.partition(":")[2].partition(";")[0]), HAM).startswith("250")
        assert next(line for line in demo.stdout if "Agenda for Thursday" in line)
        demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0 and not list(tmp_path.iterdir())
