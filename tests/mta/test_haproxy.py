import os
import signal
import subprocess

from mailfilter.state import shipped
from tests.support import HOST, OUTSIDER, free_port, is_listening, wait_for
from tests.support.load import Load
from tests.support.mail import HAM, SPAM
from tests.support.postfix import snippet
from tests.support.wire import send


def test_two_proxies_behind_haproxy(trained, new_site, postfix, program, stack):
    mta, follower, port = postfix(snippet("port-25")), new_site("follower"), free_port()
    shared = {
        "upstream": mta.port,
        "proxy_protocol": True,
        "balancers": [HOST],
        "trusted_peers": [HOST],
    }
    trained.start(**shared)
    follower.start(**shared, training=False)
    text = shipped("config/haproxy.cfg").read_text().replace("bind :25", f"bind {HOST}:{port}")
    for address, site in (("192.0.2.11", trained), ("192.0.2.12", follower)):
        text = text.replace(f"{address}:10025", f"{HOST}:{site.port}")
    haproxy = stack.enter_context(
        subprocess.Popen(
            [program("haproxy"), "-db", "-f", trained.write("haproxy.cfg", text.encode())]
        )
    )
    stack.callback(haproxy.terminate)
    wait_for(lambda: is_listening(port))

    for _ in range(2):
        assert "Relay access denied" in send(port, HAM, OUTSIDER, to=["v@elsewhere.example"])
    with Load(port, 4, source=OUTSIDER) as load:
        trained.run("learn", "--spam", trained.write("new.eml", SPAM))
        subprocess.run(
            [
                program("rsync"),
                "-a",
                "--delete-after",
                f"{trained.state}/models/",
                follower.state / "models",
            ],
            check=True,
        )
        model = trained.status()["model"]["id"]
        for site in (trained, follower):
            wait_for(lambda: f"action=accept model={model}" in site.log)  # noqa: B023
        assert not load.deferred
        for pid in (trained.process.pid, *trained.children("worker")):
            os.kill(pid, signal.SIGKILL)
        trained.process.wait()
        before = len(load.accepted)
        wait_for(lambda: len(load.accepted) > before + 50)
    load.check_delivery(mta.delivered(len(load.accepted)))
