import os
import shutil
import signal
import subprocess
import time

import pytest

from mailfilter.drop.turns import SETTLE_SECONDS
from tests.support import wait_for
from tests.support.mail import HAM, SPAM, as_mbox, made_up, mailbox
from tests.support.wire import send


def drop(site, name, data):
    return site.write(f"state/drop/{name}", data)


def test_everything_dropped_ends_in_done_or_failed_with_a_receipt(site):
    drop(site, "ham/came while down", mailbox("ham", range(30)))
    site.start()
    drop(site, "Junk/cur/1700000000.a:2,S", SPAM)
    drop(site, "rows.csv", b"IsSpam,Text\n1,cheap pills\n0,lunch at noon\n7,what\n")
    drop(site, "spam/one.eml", made_up("ham", 0))
    drop(site, "spam/empty.eml", b"")
    drop(site, "unclear.mbox", mailbox("spam", range(3)))
    (site.state / "drop/ham/link.eml").symlink_to(site.write("private.eml", HAM))
    ignored = [drop(site, f"ham/{name}", HAM) for name in (".hidden", "a.part", "a.tmp")]
    assert "30 new, 0 duplicate, 0 relabelled, 0 skipped" in site.receipt("came while down")
    assert "1 new" in site.receipt("Junk")
    assert "1 skipped: the label is none of" in site.receipt("rows.csv")
    assert "1 relabelled" in site.receipt("one.eml")
    assert "the file is empty" in site.receipt("empty.eml", "failed")
    assert "drop/ham or drop/spam" in site.receipt("unclear.mbox", "failed")
    assert "links are not followed" in site.receipt("link.eml", "failed")
    drop(site, "forget/one.eml", made_up("ham", 0))
    assert "1 forgotten" in site.receipt("one-2.eml")
    status = site.status()
    assert status["examples"] == {"ham": 30, "spam": 2}
    assert (len(status["failed"]), status["done"]["inputs"], status["waiting"]) == (3, 5, [])
    assert all(path.exists() for path in ignored)


def test_a_copy_is_waited_for_and_one_that_stalls_loses_nothing(site):
    data = mailbox("ham", range(40))
    stall = data.index(made_up("ham", 20)) + 200
    with (site.start().state / "drop/ham/slow.mbox").open("wb", buffering=0) as file:
        for start in range(0, stall, 2000):
            file.write(data[start : min(start + 2000, stall)])
            time.sleep(SETTLE_SECONDS / 3)
        assert "21 new" in site.receipt("slow.mbox")
        site.stop()
        site.run("learn", "--spam", site.write("correction.eml", made_up("ham", 0)))
        site.start()
        file.write(data[stall:])
    wait_for(lambda: "20 new, 20 duplicate" in site.receipt("slow.mbox"))
    assert site.examples() == (39, 1)  # the correction holds, and the message cut short is gone


def test_the_rest_of_a_copy_that_reopened_its_path_is_learned_too(site):
    data = mailbox("spam", range(10))
    drop(site.start(), "spam/rest", data[data.index(made_up("spam", 2)) + 200 :])
    assert "7 new" in site.receipt("rest")


def test_a_drop_that_is_replaced_during_training_is_read_again(trained):
    dropped = drop(trained.start(), "spam/daily", mailbox("spam", range(300, 303)))
    wait_for(lambda: trained.examples() == (230, 233), 30)
    trained.write("next", mailbox("spam", range(400, 402))).replace(dropped)
    wait_for(lambda: trained.examples() == (230, 235))


def test_a_folder_that_is_made_anew_is_still_watched(site):
    shutil.rmtree(site.start().state / "drop")
    drop(site, "ham/a.eml", HAM)
    assert "1 new" in site.receipt("a.eml")


def test_a_refused_drop_changes_nothing_and_gives_the_command(trained):
    model = trained.start().status()["model"]["id"]
    for number in range(300, 420):
        drop(trained, f"spam/1700000{number}.host:2,S", made_up("ham", number))
    assert (
        f"mailfilter learn --force --spam {trained.state}/drop/failed/1700000419.host:2,S"
        in trained.receipt("1700000419.host:2,S", "failed")
    )
    assert trained.examples() == (230, 230) and trained.status()["model"]["id"] == model


def test_killing_the_trainer_at_any_point_loses_nothing(trained, recorder):
    trained.start(upstream=recorder.port)
    data = mailbox("ham", range(300, 900))
    dropped = drop(trained, "ham/more", data)
    for delay in (0, 0.3, 0.7):
        wait_for(lambda: trained.status()["daemon"]["training"] or not dropped.exists())
        time.sleep(delay)
        for pid in trained.children("job"):
            os.kill(pid, signal.SIGKILL)
        assert send(trained.port, HAM).startswith("250")
        assert trained.examples() in ((230, 230), (830, 230))
    trained.receipt("more")
    assert (trained.state / "drop/done/more").read_bytes() == data
    assert trained.examples() == (830, 230) and trained.has_logged("training_failed")


@pytest.mark.parametrize("room", [0, 300_000, 2_000_000])
def test_a_full_disk_loses_nothing_and_mail_flows(root, site, trained_state, recorder, stack, room):
    site.state.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "none", site.state], check=True)
    stack.callback(subprocess.run, ["umount", "-l", site.state], check=True)
    shutil.copytree(trained_state, site.state, dirs_exist_ok=True)
    model = site.start(upstream=recorder.port).status()["model"]["id"]
    dropped = drop(
        site,
        "spam/more",
        as_mbox(made_up("spam", n) + os.urandom(300).hex().encode() for n in range(300, 400)),
    )
    filler = site.write("state/filler", b"x" * (shutil.disk_usage(site.state).free - room))
    wait_for(lambda: "training_failed" in site.log)
    assert send(site.port, HAM).startswith("250") and model.encode() in recorder.messages[0]
    assert dropped.exists()
    filler.unlink()
    site.receipt("more")
    assert site.examples() == (230, 330) and site.status()["model"]["id"] != model
