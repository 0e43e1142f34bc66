"""Promise 1 under SIGKILL. FAULT_MESSAGES=20000 FAULT_CLIENTS=50 makes it the long run."""

import contextlib
import os
import random
import signal
import time
from collections import Counter

from tests.support import OUTSIDER, is_listening, wait_for
from tests.support.load import Load
from tests.support.mail import mailbox
from tests.support.postfix import snippet

MESSAGES = int(os.environ.get("FAULT_MESSAGES", "1200"))
CLIENTS = int(os.environ.get("FAULT_CLIENTS", "10"))


def test_no_accepted_mail_is_lost_while_processes_are_killed(trained, postfix):
    mta = postfix(snippet("port-25"))
    limits = {"connections_per_client": 4 * CLIENTS}
    trained.start(
        upstream=mta.port,
        workers=2,
        proxy_protocol=True,
        trusted_peers=["127.0.0.1"],
        limits=limits,
    )
    chance, kills, drops = random.Random(0), Counter(), 0
    with Load(trained.port, CLIENTS, MESSAGES, OUTSIDER) as load:
        while load.running:
            for victim in chance.sample(["daemon", "worker", "job", "mta"], 4):
                if victim == "job":
                    trained.write(
                        f"state/drop/ham/{drops}",
                        mailbox("ham", range(10**6 + 5 * drops, 10**6 + 5 * drops + 5)),
                    )
                    drops += 1
                    wait_for(lambda: trained.status()["daemon"]["training"])
                time.sleep(chance.uniform(0.1, 1))
                kills[victim] += load.running
                if victim == "mta":
                    mta.stop()
                    mta.start()
                elif victim == "daemon":
                    trained.process.kill()
                    trained.process.wait()
                    wait_for(lambda: not is_listening(trained.port))
                    trained.start()
                else:
                    for pid in trained.children(victim)[:1]:
                        with contextlib.suppress(ProcessLookupError):
                            os.kill(pid, signal.SIGKILL)
    assert len(load.accepted) == MESSAGES and load.deferred
    twice = load.check_delivery(mta.delivered(MESSAGES))
    wait_for(lambda: not trained.status()["waiting"], 400)
    assert trained.examples() == (230 + 5 * drops, 230)
    print(
        f"{MESSAGES} delivered, {twice} twice, {len(load.deferred)} retries, kills: {dict(kills)}"
    )
