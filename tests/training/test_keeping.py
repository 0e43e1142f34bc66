"""Promise 7: what was taught is neither lost nor overridden."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

import mailfilter
from mailfilter.state import shipped
from tests.support import wait_for
from tests.support.mail import HAM, SPAM, as_mbox, made_up, mailbox, message


def sql(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def overwrite(path, position, data):
    with path.open("r+b") as file:
        file.seek(position)
        file.write(data)


def garble_a_text(path):
    (raw,) = sql(path, "SELECT raw FROM texts WHERE example = 100")[0]
    overwrite(path, path.read_bytes().index(raw) + 40, b"\0" * 8)


DAMAGE = {
    "a page": lambda path: overwrite(path, 4096 * 40, b"\xff" * 4096),
    "a text": garble_a_text,
    "the start": lambda path: overwrite(path, 0, b"\xff" * 100),
    "cut short": lambda path: os.truncate(path, path.stat().st_size // 2),
    "cut to nothing": lambda path: os.truncate(path, 0),
    "rows deleted": lambda path: sql(path, "DELETE FROM examples"),
    "removed": os.unlink,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_shows_and_never_replaces_a_good_backup(trained, damage):
    trained.run("backup", backup := trained.folder / "backup.db")
    good = backup.read_bytes()
    assert trained.status()["problems"] == []
    DAMAGE[damage](trained.state / "examples.db")
    trained.run("backup", backup, status=1)
    assert backup.read_bytes() == good
    (problem,) = trained.status()["problems"]
    assert "restore it from a backup" in problem
    assert "FAIL  examples" in trained.run("doctor", status=1).stdout
    trained.write("state/examples.db", good)
    assert trained.status()["problems"] == []


def test_a_lost_database_does_not_take_the_model_with_it(trained):
    before = trained.score(SPAM)
    (trained.state / "examples.db").unlink()
    one = trained.write("one.eml", HAM)
    assert "to start anew" in trained.run("learn", "--ham", one, status=1).stderr
    assert trained.score(SPAM) == before
    shutil.rmtree(trained.state / "models")
    trained.run("learn", "--ham", one)


def test_a_backup_is_not_replaced_by_one_that_lacks_its_teaching(trained, new_site):
    trained.run("backup", backup := trained.folder / "backup.db")
    anew = new_site("anew")
    anew.run("learn", "--ham", anew.write("one.eml", HAM))
    assert "was left alone" in anew.run("backup", backup, status=1).stderr
    trained.run("undo")
    assert "0 ham" in trained.run("backup", backup).stdout


def test_backups_to_one_file_at_once(trained):
    backup = trained.folder / "backup.db"
    sql(trained.state / "examples.db", "CREATE TABLE ballast AS SELECT zeroblob(50000000)")
    command = trained.command("backup", backup)
    running = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(4)]
    assert [process.wait() for process in running] == [0] * 4
    assert sql(backup, "SELECT count(*) FROM examples") == [(460,)]
    assert not list(trained.folder.glob(".backup*"))


def test_a_drop_that_waits_cannot_override_a_later_correction(site):
    site.run("learn", "--ham", site.write("first.eml", made_up("ham", 0)))
    site.write("state/drop/spam/one.eml", HAM)
    site.write("state/drop/forget/two.eml", SPAM)
    site.write("state/drop/ham/three.eml", made_up("ham", 1))
    site.run("learn", "--ham", site.write("a.eml", HAM), "--spam", site.write("b.eml", SPAM))
    site.run("forget", site.write("c.eml", made_up("ham", 1)))
    site.start()
    assert "forgotten since" in site.receipt("three.eml")
    site.receipt("one.eml"), site.receipt("two.eml")
    assert site.examples() == (2, 1)


def test_a_drop_that_taught_nothing_is_no_damage(site):
    site.run("forget", site.write("state/drop/ham/one.eml", HAM))
    assert "forgotten since" in site.start().receipt("one.eml")
    assert site.status()["problems"] == []
    site.run("backup", site.folder / "backup.db")


def test_a_drop_that_is_tried_again_stays_one_batch_in_its_place(root, site, stack):
    site.run("learn", "--ham", site.write("first.eml", made_up("ham", 0)))
    done = site.state / "drop/done"
    subprocess.run(["mount", "-t", "tmpfs", "-o", "ro", "none", done], check=True)
    stack.callback(subprocess.run, ["umount", "-l", done], capture_output=True)
    site.write("state/drop/spam/one.eml", HAM)
    site.start().has_logged("training_failed")
    assert site.examples() == (1, 1)
    site.run("learn", "--ham", site.write("correction.eml", HAM))
    subprocess.run(["umount", "-l", done], check=True)
    site.receipt("one.eml")
    assert site.examples() == (2, 0) and len(site.status()["batches"]) == 3


def test_a_drop_folder_on_another_file_system(root, site, stack):
    (folder := site.state / "drop/spam").mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    stack.callback(subprocess.run, ["umount", "-l", folder])
    site.start().write("state/drop/spam/one.eml", SPAM)
    wait_for((folder / ".done-one.eml").exists, 20)
    assert "1 new" in (site.state / "drop/done/one.eml.receipt.txt").read_text()
    assert site.examples() == (0, 1) and "training_failed" not in site.log


def grow(site, name, data):
    before = site.log.count("event=drop_")
    with (site.state / "drop/done" / name).open("ab") as file:
        file.write(data)
    wait_for(lambda: site.log.count("event=drop_") > before)


def test_a_growing_drop_brings_back_nothing_that_was_forgotten_or_undone(site):
    site.start().write("state/drop/ham/box", mailbox("ham", range(5)))
    site.receipt("box")
    site.run("forget", site.write("private.eml", made_up("ham", 1)))
    grow(site, "box", mailbox("ham", range(5, 7)))
    assert site.examples() == (6, 0)
    site.run("undo", 1)
    grow(site, "box", mailbox("ham", range(7, 9)))
    assert site.examples() == (0, 0) and "was undone" in site.receipt("box", "failed")


def test_forget_says_that_it_waits_for_a_reader_and_learn_does_not_wait(trained):
    secret = trained.write("secret.eml", message("a@b", "Results", os.urandom(200).hex()))
    trained.run("learn", "--ham", secret)
    database = trained.state / "examples.db"
    (stored,) = sql(database, "SELECT raw FROM texts ORDER BY example DESC")[0]
    with closing(sqlite3.connect(database, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT 1 FROM examples").fetchall()
        learning = trained.command("learn", "--ham", trained.write("a.eml", HAM))
        subprocess.run(learning, check=True, timeout=45, capture_output=True)
        command = trained.command("forget", secret)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as forgetting:
            assert "Waiting for a command that still reads" in forgetting.stderr.readline()
            time.sleep(0.5)
            assert forgetting.poll() is None
            reader.execute("COMMIT")
        assert forgetting.returncode == 0
        assert not any(stored[20:60] in f.read_bytes() for f in trained.state.glob("examples.db*"))


def test_a_changed_recipe_gives_a_new_model(trained, tmp_path):
    before = trained.score(SPAM)
    package = shutil.copytree(Path(mailfilter.__file__).parent, tmp_path / "other/mailfilter")
    (package.parent / "models").symlink_to(shipped("models"))
    (source,) = (p for p in package.rglob("*.py") if "0.004" in p.read_text())
    source.write_text(source.read_text().replace("0.004", "0.4"))
    again = trained.write("again.eml", made_up("ham", 0))
    subprocess.run(trained.command("learn", "--ham", again), cwd=package.parent, check=True)
    after = trained.score(SPAM)
    assert after["model"] != before["model"] and after["log_odds"] != before["log_odds"]


@pytest.mark.parametrize("name", ["pipeline.joblib", "counts.bin"])
def test_serving_needs_only_the_weights_and_the_rest_is_rebuilt(trained, name):
    before = trained.score(SPAM)
    (path,) = trained.state.glob(f"models/*/{name}")
    path.unlink()
    assert trained.score(SPAM) == before
    assert name in trained.run("doctor", status=1).stdout
    assert "model=starter" not in trained.start().log
    wait_for(path.exists)


def test_held_out_rates_are_those_of_the_thresholds_in_force(site):
    site.configure(thresholds={"flag": 0.85, "reject": 0.93})
    inputs = [site.write(label, mailbox(label, range(25))) for label in ("ham", "spam")]
    said = site.run("learn", *inputs).stdout
    rates = site.status()["model"]["held_out"]
    costs = json.loads(site.run("evaluate", "--json").stdout)["costs"]
    for cost in (cost for cost in costs if cost["setting"]):
        assert rates[cost["setting"]]["threshold"] == cost["threshold"]
    (flag,) = (cost for cost in costs if cost["setting"] == "flag")
    assert rates["flag"]["spam"] == flag["spam_rate"] and f"{flag['spam_rate']:.1%} of spam" in said


def test_history_counts_a_message_once_however_often_it_was_moved(site):
    for number in range(20):
        name = f"{1000 + number}-0-ann.{'spam' if number < 10 else 'ham'}.eml"
        site.write(f"state/moves/{name}", made_up("ham", number % 10))
    site.start()
    (batch,) = wait_for(lambda: site.status()["batches"])
    assert batch["summary"] == "10 new, 0 duplicate, 0 relabelled, 0 skipped (10 ham)"


def test_the_store_knows_who_taught_and_whether_singly(site):
    site.run("learn", "--ham", site.write("many", mailbox("ham", range(6))))
    site.write("state/moves/1-0-ann@example.org.spam.eml", made_up("ham", 0))
    site.write("state/moves/2-0-bob.spam.eml", SPAM)
    site.write("state/drop/ham/few", as_mbox([HAM, made_up("ham", 9)]))
    site.start().receipt("few")
    history = [json.loads(line) for line in site.run("history", "--json").stdout.splitlines()]
    assert history[0]["teacher"].startswith("shell:") and not history[0]["singly"]
    assert {(batch["teacher"], batch["singly"]) for batch in history[1:]} == {
        ("imap:ann@example.org", True),
        ("imap:bob", True),
        ("drop", True),
    }


def test_looking_at_a_released_state_leaves_it_to_the_release_that_still_runs(released):
    before = (released.state / "examples.db").read_bytes()
    assert len(released.run("history").stdout.splitlines()) == 7
    status = released.status()
    assert status["examples"] == {"ham": 33, "spam": 32} and status["problems"] == []
    assert status["model"]["id"] == "cb437edc53ef" and status["done"]["inputs"] == 1
    assert released.score(SPAM)["probability"] == pytest.approx(0.97782, abs=0.005)
    released.run("explain", "-", input=SPAM)
    released.run("export", released.folder / "out")
    released.run("backup", released.folder / "backup.db")
    assert (released.state / "examples.db").read_bytes() == before


def test_a_released_state_opens_whole(released, new_site):
    history = released.run("history").stdout
    assert "[undone]" in history and "1 forgotten" in history
    released.start()
    wait_for(lambda: released.status()["model"]["id"] != "cb437edc53ef")
    assert "model=starter" not in released.log and "failed" not in released.log
    assert released.run("history").stdout == history
    assert released.examples() == (33, 32)  # the two are one, and its last label holds

    released.run("export", out := released.folder / "out")
    copy = new_site("copy")
    copy.run("learn", out)
    assert copy.score(SPAM) == released.score(SPAM)
    grow(released, "more.mbox", mailbox("ham", range(33, 35)))
    assert released.examples() == (35, 32) and len(released.run("history").stdout.splitlines()) == 7
    released.run("undo", 6)
    assert released.examples() == (36, 31)
    released.run("undo", 5)
    assert released.examples() == (35, 31)
    again = released.run("learn", released.write("spam.mbox", mailbox("spam", range(30))))
    assert "0 new, 30 duplicate" in again.stdout


def test_a_csv_row_in_many_cells_is_refused_in_little_memory(site):
    for cell in (b"ab,", b'"a\n",'):
        rows = site.write("rows.csv", b"Label,Text\nham," + cell * (45_000_000 // len(cell)))
        measure = (
            "import os, sys; print(os.wait4(os.spawnv(1, sys.argv[1], sys.argv[1:]), 0)[2][2])"
        )
        command = [sys.executable, "-c", measure, *site.command("learn", rows)]
        done = subprocess.run(command, capture_output=True, text=True)
        assert "is over 16 MB" in done.stderr and int(done.stdout.split()[-1]) < 250_000
