import os
import re
import shutil
import signal
import urllib.request

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from mailfilter.config import loading
from mailfilter.progress import silently
from mailfilter.state import shipped
from mailfilter.training.teaching import LabelledMessage, Lesson, teach
from mailfilter.training.trainer import rebuild, training
from tests.support import HOST, free_port, is_listening, wait_for
from tests.support.load import Load
from tests.support.mail import HAM, SPAM, made_up, mailbox
from tests.support.wire import STAMP, Client, crlf, send


def model_in_use(site, recorder):
    assert send(site.port, HAM).startswith("250")
    return STAMP.match(recorder.messages[-1])[3].decode()


@pytest.mark.slow
def test_twenty_model_swaps_under_load_fail_no_transaction(site, recorder):
    site.run("learn", *(site.write(label, mailbox(label, range(30))) for label in ("ham", "spam")))
    settings = loading.load(site.start(upstream=recorder.port, workers=2).config)
    with Load(site.port, 3) as load, Client(site.port) as lasting:
        for number in range(20):
            with training(settings, silently) as db:  # here, to import scikit-learn only once
                one = LabelledMessage(made_up("spam", 99 + number), "spam")
                teach(db, [Lesson("one", [one])], "test", settings)
                rebuild(db, settings, silently)
            model = (site.state / "models/current").read_bytes().strip()
            wait_for(lambda: any(model in message[:99] for message in recorder.messages[-9:]))  # noqa: B023
        assert lasting.send(crlf(HAM)).startswith("250")
    assert load.accepted and not load.deferred and not load.refused
    assert site.log.count("event=model_live") == 21
    assert len(list(site.state.glob("models/*/"))) == 3


def test_learn_returns_once_the_daemon_uses_the_new_model(trained, recorder):
    trained.start(upstream=recorder.port)
    output = trained.run("learn", "--spam", trained.write("a.eml", SPAM)).stdout
    assert f"Model {model_in_use(trained, recorder)} is live" in output


def test_a_broken_model_or_yaml_file_changes_nothing_even_for_a_new_worker(trained, recorder):
    trained.start(upstream=recorder.port, training=False)
    model = model_in_use(trained, recorder)
    for path in trained.state.glob("models/*/*.bin"):
        os.truncate(path, 100)
    wait_for(lambda: "is damaged" in trained.log)
    for text, cause in (("upstream: [", "not valid YAML"), ("", "is empty")):
        trained.config.write_text(text)
        wait_for(lambda: cause in trained.log)  # noqa: B023
    trained.process.send_signal(signal.SIGHUP)
    assert model_in_use(trained, recorder) == model
    os.kill(trained.children("worker")[0], signal.SIGKILL)
    assert model_in_use(trained, recorder) == model
    assert send(trained.port, SPAM).startswith("550") and trained.has_logged("worker_replaced")


def test_a_damaged_model_is_rebuilt(trained):
    before = trained.score(SPAM)
    os.truncate(trained.status()["model"]["pipeline"], 100)
    trained.start()
    wait_for(lambda: f"model={before['model']}" in trained.log)
    assert trained.score(SPAM) == before


def test_settings_apply_to_open_connections_or_say_that_they_need_a_restart(trained, recorder):
    with Client(trained.start(upstream=recorder.port).port) as client:
        assert client.send(crlf(SPAM)).startswith("550")
        trained.reconfigure(never_reject={"senders": ["sender@example.org"]}, workers=3)
        assert client.send(crlf(SPAM)).startswith("250")
    assert trained.status()["problems"] == ["the change to workers needs a restart"]
    trained.process.send_signal(signal.SIGHUP)
    wait_for(lambda: trained.log.count("settings_reloaded") == 2)


def test_a_follower_never_serves_a_half_copied_version(site, trained_state, recorder):
    site.start(upstream=recorder.port, training=False)
    model = (trained_state / "models/current").read_text().strip()
    shutil.copy(trained_state / "models/current", site.state / "models")
    (site.state / "models" / model).mkdir()
    for path in sorted((trained_state / "models" / model).iterdir()):
        for size in (path.stat().st_size // 2, None):
            assert site.status()["model"]["id"] == model_in_use(site, recorder) == "starter"
            site.write(f"state/models/{model}/{path.name}", path.read_bytes()[:size])
    wait_for(lambda: model_in_use(site, recorder) == model)
    assert "only follows" in site.run("learn", "--ham", site.write("a.eml", HAM), status=1).stderr


def test_workers_end_with_a_killed_supervisor_and_a_second_daemon_is_refused(site):
    assert "another mailfilter" in site.start(workers=2).run("serve", status=1).stderr
    site.process.kill()
    wait_for(lambda: not is_listening(site.port))
    assert not site.status()["running"]
    assert site.start().status()["running"]


def test_metrics_and_todays_counts_are_summed_over_workers(trained, recorder):
    address = f"{HOST}:{free_port()}"
    trained.start(upstream=recorder.port, workers=2, metrics=address)
    for raw in [HAM] * 5 + [SPAM] * 2:
        send(trained.port, raw)
    send(trained.port, SPAM, to=["abuse@example.net"])
    recorder.replies["MAIL"] = None
    send(trained.port, HAM)

    def get(path):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            f"http://{address}/{path}"
        ) as page:
            return page.read().decode()

    values = {
        (s.name, *s.labels.values()): s.value
        for family in text_string_to_metric_families(get("metrics"))
        for s in family.samples
    }
    today = {"accept": 5, "flag": 1, "reject": 2}
    assert {action: values["mailfilter_messages_total", action] for action in today} == today
    assert values["mailfilter_probability_bucket", "0.1"] == 5
    assert values["mailfilter_latency_seconds_count",] == 8
    assert (
        values["mailfilter_upstream_errors_total",]
        == values["mailfilter_model_stage", "trained"]
        == 1
    )
    assert get("health") == "ok\n"
    rules = yaml.safe_load(shipped("config/alerts.yaml").read_text())["groups"][0]["rules"]
    used = set(re.findall(r"mailfilter_\w+", " ".join(rule["expr"] for rule in rules)))
    assert used <= {name for name, *_ in values}
    trained.stop()
    assert trained.status()["today"] == trained.start().status()["today"] == today
    assert "5 accepted, 1 flagged, 2 rejected" in trained.run("status").stdout
