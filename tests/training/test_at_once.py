"""A correction is live before the rebuild, and the rebuild makes up for it."""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mailfilter import cores
from mailfilter.config import loading
from mailfilter.drop import job, rebuilder
from mailfilter.drop.process import OUT_OF_MEMORY, Order
from mailfilter.examples import database
from mailfilter.message.canonical import canonical
from mailfilter.model import store
from mailfilter.operations import teaching
from mailfilter.progress import silently
from mailfilter.recipe.frequent import most_frequent
from mailfilter.recipe.messages import keep_in_memory
from mailfilter.state import Busy, State
from mailfilter.training import building, dataset, shelf, trainer
from mailfilter.training.receipt import Input
from tests.support import wait_for
from tests.support.mail import HAM, SPAM, made_up, mailbox


def teach_in_haste(site, raw, label):
    given = Input(site.write(f"{len(raw)}.eml", raw), label)
    (receipt,) = teaching.teach_singly(loading.load(site.config), [given], "test", in_haste=True)
    return receipt.batch


def live(site):
    return store.read_current(site.state / "models")


def test_a_correction_and_its_undoing_are_live_with_the_old_weights(trained):
    before = live(trained)
    batch = teach_in_haste(trained, SPAM, "ham")
    trained.write("state/drop/spam/one.eml", HAM)
    job.run(Order(loading.load(trained.config), [trained.state / "drop/spam/one.eml"], "sparing"))
    assert trained.receipt("one.eml") and live(trained).version.base == before.version.id
    assert live(trained).content(store.WEIGHTS) == before.content(store.WEIGHTS)
    assert [trained.score(raw)["action"] for raw in (SPAM, HAM)] == ["accept", "flag"]
    assert trained.status()["model"]["awaits_rebuild"]
    live(trained).check_all_files()
    teaching.undo_each(loading.load(trained.config), [batch], silently)
    assert [trained.score(raw)["action"] for raw in (SPAM, HAM)] == ["reject", "flag"]


def test_the_daemon_rebuilds_to_what_learn_gives(trained, new_site, trained_state):
    other = new_site("other")
    shutil.copytree(trained_state, other.state)
    other.run("learn", "--ham", other.write("one.eml", SPAM))
    trained.start()
    teach_in_haste(trained, SPAM, "ham")
    wait_for(lambda: trained.status()["model"]["id"] == live(other).version.id)
    assert live(trained).weights == live(other).weights


def test_what_is_taught_during_a_rebuild_outlasts_it(trained, monkeypatch):
    real, own = building.build, loading.load(trained.config)
    teach_in_haste(trained, SPAM, "ham")

    def build_while(meanwhile):
        def build(*arguments):
            monkeypatch.setattr(building, "build", real)
            built = real(*arguments)
            meanwhile()
            return built

        monkeypatch.setattr(building, "build", build)
        trainer.rebuild_aside(own)

    before = live(trained)
    build_while(lambda: teach_in_haste(trained, HAM, "spam"))
    assert live(trained).version.base not in (None, before.version.base)
    assert [trained.score(raw)["action"] for raw in (SPAM, HAM)] == ["accept", "flag"]
    trainer.rebuild_aside(own)
    assert not live(trained).version.base and live(trained).version.corrections == 2


@pytest.mark.parametrize("examples", [1000, 100_000])
def test_a_day_of_scattered_moves_costs_minutes_of_rebuilding(monkeypatch, examples):
    class Version:
        base = "some"

    Version.examples = {"ham": examples}
    clock, spent = [1.0], 0
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    planner = rebuilder.Rebuilder(None, Version, {})
    for clock[0] in range(1, 86400):
        if clock[0] % 172 == 0:
            planner.take_note(is_behind=True)
        if planner._is_due():
            planner.spend(), planner.take_note(is_behind=False)
            spent += planner._cost()
    assert 200 < spent < 330


def test_a_rebuild_that_is_killed_for_memory_is_given_up_until_a_reload(trained):
    teach_in_haste(trained, SPAM, "ham")
    trained.start()

    def kill_until_it_gives_up():
        for pid in trained.children("job"):
            os.kill(pid, signal.SIGKILL)
        return trained.log.count("event=training_failed") >= 3

    wait_for(kill_until_it_gives_up)
    assert "for want of memory" in trained.status()["problems"][0]
    assert "is given up" in trained.run("status").stdout
    trained.write("state/drop/spam/one.eml", HAM)
    assert trained.receipt("one.eml") and trained.score(HAM)["reason"] == "correction"
    assert live(trained).version.base
    trained.process.send_signal(signal.SIGHUP)
    wait_for(lambda: not live(trained).version.base and not trained.status()["problems"])


def test_an_input_that_keeps_killing_the_trainer_is_set_aside(trained):
    path = trained.write("state/drop/ham/huge", mailbox("ham", range(300, 310)))
    job.run(Order(loading.load(trained.config), [path], "give up"))
    assert "want of memory" in trained.receipt("huge", "failed")
    assert trained.examples() == (230, 230)


def test_a_killed_helper_counts_as_a_death_of_the_trainer(trained):
    path = trained.write("state/drop/ham/huge", mailbox("ham", range(300, 310)))
    order = pickle.dumps(Order(loading.load(trained.config), [path]))
    killing = (
        "import os, sys; from mailfilter import cores; from mailfilter.drop import job;"
        "cores._ALONE, os.sched_getaffinity = 0, lambda _: {0, 1};"
        "cores.python_module = lambda _: ['sh', '-c', 'kill -9 $$']; sys.exit(job.main())"
    )
    done = subprocess.run([sys.executable, "-c", killing], input=order, capture_output=True)
    assert done.returncode == OUT_OF_MEMORY and path.exists()


def test_a_command_does_not_wait_for_the_daemons_rebuild(trained):
    teach_in_haste(trained, SPAM, "ham")
    trained.start()

    def is_building():
        with contextlib.suppress(Busy), State(trained.state).lock("building"):
            return False
        return True

    wait_for(is_building)
    for pid in trained.children("job"):
        os.kill(pid, signal.SIGSTOP)  # as if the store were huge
    trained.run("learn", "--spam", trained.write("one.eml", HAM))
    assert not live(trained).version.base and "training_failed" not in trained.log


def test_corrections_leave_a_version_with_other_weights_to_fall_back_on(trained):
    trained.run("learn", "--ham", trained.write("one.eml", made_up("ham", 900)))
    for raw in (SPAM, HAM, HAM + b"more\n"):
        teach_in_haste(trained, raw, "ham")
    assert "follows when the daemon runs" in trained.run("status").stdout
    with (live(trained).folder / store.WEIGHTS).open("r+b") as file:
        file.write(b"torn")
    assert store.read_best(trained.state / "models")[0].version.examples["ham"] == 230


def test_the_model_is_the_same_from_disk_and_on_one_core(trained, monkeypatch):
    monkeypatch.setattr(shelf, "_IN_MEMORY", 0)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0})
    files_before = len(os.listdir("/proc/self/fd"))
    with database.for_reading(State(trained.state)) as db:
        _, files = building.build(dataset.load(db), "any")
    assert files[store.WEIGHTS] == live(trained).content(store.WEIGHTS)
    assert len(os.listdir("/proc/self/fd")) == files_before


@settings(max_examples=60)
@given(st.lists(st.lists(st.sets(st.integers(0, 30)), min_size=1), min_size=1), st.integers(0, 33))
def test_the_most_frequent_features_are_found_in_any_portions(portions, limit):
    arrays = [[np.array(sorted(each), np.uint32) << 27 for each in p] for p in portions]
    counts = Counter(feature for portion in portions for each in portion for feature in each)
    wanted = sorted(sorted(counts, key=lambda feature: (-counts[feature], feature))[:limit])
    assert (most_frequent(arrays, limit, keep_in_memory) >> 27).tolist() == wanted


def test_other_processes_give_the_same_in_the_same_order(monkeypatch):
    monkeypatch.setattr(cores, "_ALONE", 3)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    jobs = [(n, made_up("ham", n) if n % 7 else None) for n in range(500)]
    wanted = [(n, raw and canonical(raw)) for n, raw in jobs]
    assert list(cores.in_processes(canonical, jobs)) == wanted
    with pytest.raises(ValueError):
        list(cores.in_processes(int, [(n, b"1" if n < 9 else b"x") for n in range(10)]))
