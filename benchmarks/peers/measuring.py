"""Time a peer, in a network namespace that has only loopback."""

import os
import re
import smtplib
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from benchmarks.peers.harness import HOST, SINK_PORT, SMTP_PORT, TIMEOUT, USER, Peer, read_message


@contextmanager
def measured(peer: Peer, messages: int) -> Iterator[dict[str, Any]]:
    """Time the block; the dictionary is filled when it ends. This client's CPU is left out."""
    result: dict[str, Any] = {}
    before, start = peer.cpu(), time.perf_counter()
    yield result
    wall = time.perf_counter() - start
    cpu = {name: used - before.get(name, 0.0) for name, used in peer.cpu().items()}
    result.update(
        messages=messages,
        wall_s=round(wall, 2),
        messages_per_s=round(messages / wall, 1),
        cpu_s=round(sum(cpu.values()), 2),
        cpu_ms_per_message={k: round(1000 * v / messages, 3) for k, v in cpu.items() if v > 0},
        pss_mib=peer.memory(),
    )


def send(path: Path) -> int:
    """Send one message on its own SMTP connection and return the final reply code."""
    data = re.sub(rb"\r?\n", b"\r\n", read_message(path))
    with smtplib.SMTP(HOST, SMTP_PORT, "client.example.org", TIMEOUT) as client:
        try:
            client.sendmail("sender@example.org", "user@example.net", data)
        except smtplib.SMTPResponseException as error:
            return error.smtp_code
    return 250


def measure_smtp(peer: Peer, paths: Sequence[Path]) -> dict[str, Any]:
    peer.spawn("smtp-sink", SINK_PORT, "smtp-sink", "-u", USER, f"{HOST}:{SINK_PORT}", "100")
    peer.start_smtp()
    peer.wait_idle()
    with measured(peer, len(paths)) as result:
        result["replies"] = Counter(send(path) for path in paths)
        peer.wait_relayed()
    return result


def isolate() -> None:
    """Re-execute in a new network namespace, then bring up its loopback."""
    if os.environ.get("PEERS_UNSHARED_PID") != str(os.getpid()):
        os.environ["PEERS_UNSHARED_PID"] = str(os.getpid())
        os.execvp("unshare", ["unshare", "-n", sys.executable, *sys.orig_argv[1:]])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
