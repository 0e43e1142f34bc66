"""Real things for tests to talk to: the daemon, Postfix, and a byte-exact SMTP peer."""

import os
import random
import socket
import time

HOST = "127.0.0.1"
OUTSIDER = "127.0.0.2"  # on loopback, but outside what the tests' MTAs and settings trust
_given = set()


def free_port():
    """From below the ephemeral range, so that no client takes it while its server is down."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 8
    while True:
        port = 12000 + 2500 * worker + random.SystemRandom().randrange(2500)
        try:
            if port not in _given:
                socket.create_server((HOST, port)).close()
                _given.add(port)
                return port
        except OSError:
            pass


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.03)
    return result


def is_listening(port):
    """Without connecting, which some of these servers would count or log."""
    with open("/proc/net/tcp") as table:
        return f":{port:04X} 00000000:0000 0A " in table.read()
