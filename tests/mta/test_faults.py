"""Promise 1 under SIGKILL. FAULT_MESSAGES=20000 FAULT_CLIENTS=50 makes it the long run."""

import contextlib
import os
import random
import signal
import subprocess
import time
from collections import Counter

import pytest

from tests.support import HOST, OUTSIDER, free_port, is_listening, wait_for
from tests.support.load import Load, numbered
from tests.support.mail import mailbox
from tests.support.postfix import UNCONNECTED, snippet

MESSAGES = int(os.environ.get("FAULT_MESSAGES", "600"))
CLIENTS = int(os.environ.get("FAULT_CLIENTS", "10"))


def fill_a_disk_of_its_own(folder, stack):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", folder], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
    (folder / "filling").write_bytes(bytes(2**20))


@pytest.mark.parametrize(
    ("placement", "disk"), [("port-25", "roomy"), ("port-25", "full"), ("milter", "roomy")]
)
def test_no_mail_is_lost_while_processes_are_killed(trained, postfix, stack, placement, disk):
    if disk == "full":
        fill_a_disk_of_its_own(trained.state / "journal", stack)
    trained.configure(workers=2, limits={"connections_per_client": 4 * CLIENTS})
    if placement == "milter":
        mta = postfix(UNCONNECTED)
        trained.beside(mta, milter=f"{HOST}:{free_port()}")
        trained.run("connect", "--yes", "--no-dovecot", "--placement", "milter")
    else:
        mta = postfix(snippet("port-25"))
        trained.start(upstream=mta.port, proxy_protocol=True, trusted_peers=[HOST])
    port = mta.front if placement == "milter" else trained.port
    chance, kills, drops = random.Random(0), Counter(), 0
    with Load(port, CLIENTS, MESSAGES, OUTSIDER, with_spam=True) as load:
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
    assert len(load.accepted) + len(load.rejected) == MESSAGES and load.deferred
    twice = load.check_delivery(mta.delivered(len(load.accepted)))
    if disk == "full":
        assert not load.rejected and "journal" in trained.status()["problems"][0]
    else:
        kept = {entry["id"] for entry in trained.journal("--action", "reject") if entry["kept"]}
        assert load.rejected and kept >= set(load.rejected)
    for entry_id, number in load.rejected.items():
        copy = trained.state / f"journal/copies/{entry_id}.eml"
        assert copy.read_bytes() == numbered(number, with_spam=True)
    wait_for(lambda: not trained.status()["waiting"], 400)
    assert trained.examples() == (230 + 5 * drops, 230)
    print(
        f"{len(load.accepted)} delivered, {twice} twice, {len(load.rejected)} rejected and kept, "
        f"{len(load.deferred)} retries, kills: {dict(kills)}"
    )
