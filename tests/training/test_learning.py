import dataclasses
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import zlib
from pathlib import Path

import joblib
import pytest

from mailfilter import config
from mailfilter.model import store
from mailfilter.model.scorer import Scorer
from mailfilter.policy import Envelope
from mailfilter.screening import screen
from mailfilter.state import shipped
from tests.support import wait_for
from tests.support.mail import HAM, SPAM, as_mbox, made_up, mailbox, message


def test_stages_follow_the_counts_and_csv_rows_never_unlock_rejection(site):
    site.run("learn", "--ham", site.write("few", mailbox("ham", range(24))))
    assert site.status()["model"]["next_stage_needs"] == {"ham": 1, "spam": 0}
    assert (
        "6 new, 24 duplicate"
        in site.run("learn", site.write("ham.mbox", mailbox("ham", range(30)))).stdout
    )
    assert site.status()["model"]["stage"] == "learning"
    site.run("learn", "--spam", site.write("x", mailbox("spam", range(25))))
    assert site.status()["model"]["next_stage_needs"] == {"ham": 170, "spam": 175}
    rows = (
        f'{label},"{made_up(label, n).decode()}"\n' for label in ("ham", "spam") for n in range(220)
    )
    site.run("learn", site.write("rows.csv", ("Label,Text\n" + "".join(rows)).encode()))
    assert site.examples() == (250, 245) and site.status()["model"]["stage"] == "learning"
    assert site.score(SPAM)["action"] == "flag"
    site.configure(stages={"learning": 5, "trained": 25})
    assert site.status()["model"]["stage"] == "trained"


def test_a_model_of_csv_rows_reads_only_the_text_of_mail(site):
    bodies = (
        (label, made_up(label, n).partition(b"\n\n")[2])
        for label in ("ham", "spam")
        for n in range(60)
    )
    site.run(
        "learn",
        site.write(
            "rows.csv",
            b"Label,Text\n"
            + b"".join(b'%b,"%b"\n' % (label.encode(), body) for label, body in bodies),
        ),
    )
    score = site.score(SPAM)
    assert score["verdict"] == "spam" and score == site.score(
        b"X-Mailer: one that was never seen\n" + SPAM
    )
    assert joblib.load(site.status()["model"]["pipeline"]).decision_function(
        [SPAM]
    ) == pytest.approx([score["log_odds"]])
    clues = json.loads(site.run("explain", "--json", "-", input=SPAM).stdout)["clues"]
    assert sum(clue["share"] for clue in clues) == pytest.approx(score["log_odds"])


def test_the_last_label_wins_whatever_the_order_and_whatever_our_side_added(new_site):
    ham, spam = ([made_up(label, n) for n in range(40)] for label in ("ham", "spam"))
    first, second = new_site("first"), new_site("second")
    first.run(
        "learn",
        "--ham",
        first.write("a", as_mbox([*ham, HAM])),
        "--spam",
        first.write("b", as_mbox(spam)),
    )
    added = b"Return-Path: <a@b>\nReceived: from a by b\nX-Spam-Flag: YES\nStatus: RO\n"
    second.run(
        "learn", "--spam", second.write("b", as_mbox(added + raw for raw in [HAM, *reversed(spam)]))
    )
    assert (
        "40 new, 0 duplicate, 1 relabelled"
        in second.run("learn", "--ham", second.write("a", as_mbox([*ham, HAM]))).stdout
    )
    trial = first.write("trial", as_mbox([SPAM, HAM, made_up("ham", 99)]))
    assert first.scores(trial) == second.scores(trial)


def test_the_pipeline_agrees_with_the_scorer(trained):
    pipeline = joblib.load(trained.status()["model"]["pipeline"])
    messages = [
        HAM,
        SPAM,
        b"Subject: x\n\n",
        message("a@b", "文", "完全陌生的文字" * 9),
        *(made_up("spam", n) for n in range(300, 320)),
    ]
    scores = trained.scores(trained.write("trial", as_mbox(messages)))
    assert pipeline.predict_proba(messages)[:, 1] == pytest.approx(
        [s["probability"] for s in scores], abs=1e-9
    )
    assert pipeline.decision_function(messages) == pytest.approx(
        [s["log_odds"] for s in scores], abs=1e-6
    )
    assert list(pipeline.predict([HAM, SPAM.decode()])) == [0, 1]


def test_unfamiliar_or_nearly_empty_mail_is_unsure(trained):
    sender = "winner@prize-desk.example"
    for raw in (
        message(sender, "Claim", "prize"),
        message(sender, "", ""),
        message(
            sender,
            "Привет",
            "Завтра встречаемся у вокзала, не забудь взять билеты и тёплую куртку " * 3,
        ),
    ):
        assert trained.score(raw)["verdict"] == "unsure"


def test_trouble_in_scoring_lets_the_message_through():
    stored = store.read(shipped("models/starter"))
    scorer = Scorer(stored.version, stored.weights)
    scorer.version = dataclasses.replace(scorer.version, calibration=None)
    result = screen(SPAM, Envelope(), scorer, config.Settings()).decision
    assert (result.probability, result.verdict, result.action, result.reason) == (
        0.5,
        "unsure",
        "accept",
        "error",
    )


def test_undo_restores_labels_and_scores(trained):
    before = trained.score(SPAM)
    trained.run(
        "learn",
        "--ham",
        trained.write("oops", as_mbox([SPAM, made_up("spam", 1), made_up("ham", 1)])),
    )
    assert trained.examples() == (232, 229) and trained.score(SPAM) != before
    assert "1 new, 1 duplicate, 1 relabelled" in trained.run("undo").stdout
    assert trained.examples() == (230, 230) and trained.score(SPAM) == before
    assert "[undone]" in trained.run("history").stdout
    trained.run("undo")
    assert trained.status()["model"]["id"] == "starter"
    assert "no batch to undo" in trained.run("undo", status=1).stderr


@pytest.mark.parametrize("numbers", [range(100), range(300, 450)])
def test_an_inbox_learned_as_spam_is_refused_unless_forced(trained, numbers):
    before, inbox = trained.status(), trained.write("my inbox", mailbox("ham", numbers))
    assert (
        f"mailfilter learn --force --spam '{inbox}'"
        in trained.run("learn", "--spam", inbox, status=1).stderr
    )
    assert trained.status() == before
    trained.run("learn", "--force", "--spam", inbox)
    assert trained.examples()[1] == 230 + len(numbers)


def test_a_small_batch_is_never_refused(trained):
    trained.run("learn", "--spam", trained.write("few", mailbox("ham", range(49))))
    assert trained.examples() == (181, 279)


def test_forget_removes_the_text_for_good(trained):
    secret = message("doctor@example.org", "Results", os.urandom(200).hex())
    path, before = trained.write("secret.eml", secret), trained.score(HAM)
    with sqlite3.connect(trained.state / "examples.db") as reader:  # keeps the log file alive
        reader.execute("SELECT 1 FROM examples").fetchall()
        trained.run("learn", "--ham", path)
        (stored,) = reader.execute("SELECT raw FROM texts ORDER BY example DESC").fetchone()
        assert zlib.decompress(stored) == secret
        assert "1 forgotten" in trained.run("forget", path).stdout
        assert not any(
            stored[20:60] in file.read_bytes() for file in trained.state.glob("examples.db*")
        )
    reader.close()
    assert trained.score(HAM) == before
    assert "cannot be undone" in trained.run("undo", status=1).stderr


def test_an_export_rebuilds_the_same_model(trained, new_site):
    rows = 'Subject,Text,Label\nGrüße aus dem Süden,"=1+1, ""x""\nFrom y",ham\n,buy now,spam\n'
    bulk = trained.write("more", mailbox("ham", range(6)))  # an export knows no corrections
    odd = [
        trained.write(f"odd/{n}.eml", raw)
        for n, raw in enumerate((b"no header", b"X-Gmail-Labels: Spam\n" + HAM))
    ]
    trained.run("learn", trained.write("rows.csv", rows.encode()), "--ham", odd[0].parent, bulk)
    trained.run("export", out := trained.folder / "out")
    assert '"=1+1' not in (out / "rows.csv").read_text()
    assert (out / "ham.mbox").stat().st_mode & 0o077 == 0
    copy = new_site("copy")
    copy.run("learn", out)
    assert copy.score(SPAM) == trained.score(SPAM)
    assert "exists" in trained.run("export", out, status=1).stderr


def test_junk_inside_a_ham_mailbox_is_spam_and_trash_is_left_out(site):
    for name, raw in (
        ("cur", HAM),
        ("new", SPAM),
        (".Junk/cur", SPAM),
        (".Trash/cur", made_up("spam", 1)),
    ):
        site.write(f"Maildir/{name}/1700000000.a:2,S", raw)
    output = site.run("learn", "--ham", site.folder / "Maildir").stdout
    assert site.examples() == (1, 1)
    assert "2 learned as spam, not ham" in output and "in Trash" in output


def test_mistakes_change_nothing_and_say_why(site):
    for path, cause in (
        (site.write("mail.mbox", mailbox("ham", range(3))), "use --ham or --spam"),
        (site.write("spam.mbox", b""), "the file is empty"),
        (site.write("ham/photo.jpg", b"\xff\xd8\xff\0" * 99).parent, "ham/photo.jpg: not mail"),
        (site.folder / "missing", "no such file"),
    ):
        done = site.run("learn", path, status=1)
        assert cause in done.stderr and str(path) in done.stderr and not done.stdout
    site.run("learn", site.write("b.eml", SPAM), "--ham", site.write("a.eml", HAM), status=1)
    assert "0 forgotten" in site.run("forget", site.folder / "a.eml").stdout
    assert site.status()["batches"] == []
    assert "despite its name" in site.run("learn", "--ham", site.write("Junk", SPAM)).stdout


def test_stored_mail_is_private_and_its_format_has_a_version(trained):
    assert [p for p in (trained.state, *trained.state.rglob("*")) if p.stat().st_mode & 0o077] == []
    db = sqlite3.connect(trained.state / "examples.db")
    assert db.execute("PRAGMA user_version").fetchone() == (3,)
    db.execute("PRAGMA user_version = 99")
    db.close()
    assert "newer mailfilter" in trained.run("status", status=1).stderr


def test_a_model_is_rebuilt_from_the_texts_alone(trained):
    before = trained.score(SPAM)
    with sqlite3.connect(trained.state / "examples.db") as db:
        db.execute("UPDATE features SET version = 0, hashes = x''")
    db.close()
    shutil.rmtree(trained.state / "models")
    trained.start()
    trained.run("learn", "--ham", trained.write("again", mailbox("ham", range(6))))
    assert trained.score(SPAM) == before


def test_root_leaves_only_what_the_service_can_open(root, site):
    with tempfile.TemporaryDirectory() as state:
        os.chown(state, 65534, 65534)
        site.configure(state_dir=state)
        inputs = [
            site.write(f"{label}.mbox", mailbox(label, range(30))) for label in ("ham", "spam")
        ]
        inputs[0].chmod(0o600)
        site.run("learn", *inputs)
        assert site.examples() == (30, 30)
        assert {path.stat().st_uid for path in Path(state).rglob("*")} == {65534}


def test_two_learners_at_once_lose_nothing(trained):
    paths = [
        trained.write(f"{label}.mbox", mailbox(label, range(300, 320))) for label in ("ham", "spam")
    ]
    learners = [
        subprocess.Popen(trained.command("learn", path), stdout=subprocess.DEVNULL)
        for path in paths
    ]
    assert [learner.wait() for learner in learners] == [0, 0]
    model = Path(trained.status()["model"]["pipeline"]).with_name("model.json")
    assert json.loads(model.read_text())["examples"] == {"ham": 250, "spam": 250}


@pytest.mark.parametrize("body", ["", "the same words every time"])
def test_examples_that_cannot_be_told_apart_give_no_verdict(site, body):
    for label, start in (("ham", 0), ("spam", 1)):
        site.run(
            "learn",
            site.write(
                label, as_mbox(message("a@b", "x", body, 1e9 + n) for n in range(start, 60, 2))
            ),
        )
    assert site.score(message("a@b", "x", body))["verdict"] == "unsure"


def test_a_backup_beside_the_daemon_restores_the_model(trained, new_site):
    trained.start().run("backup", backup := trained.folder / "backup.db")
    assert "not a backup" in trained.run("backup", trained.config, status=1).stderr
    restored = new_site("restored")
    restored.write("state/examples.db", backup.read_bytes())
    restored.start()
    wait_for(lambda: restored.score(SPAM) == trained.score(SPAM))
    assert backup.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("spam", [0, 12])
def test_a_site_with_little_spam_is_guarded_too(site, corpus, spam):
    def some(folder, count):
        paths = sorted((corpus("spamassassin") / folder).iterdir())[::3][:count]
        return site.write(folder.replace("/", "-"), as_mbox(path.read_bytes() for path in paths))

    site.run(
        "learn",
        "--ham",
        some("train/ham", 150),
        *(["--spam", some("train/spam", spam)] if spam else []),
    )
    assert "refused" in site.run("learn", "--spam", some("test/ham", 300), status=1).stderr
    site.run("learn", "--spam", some("test/spam", 300))
