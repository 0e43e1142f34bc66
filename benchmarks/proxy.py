"""The proxy: cores, message sizes, port 25, many connections, hostile mail and a long run."""

import base64
import contextlib
import os
import random
import resource
import signal
import ssl
import threading
import time

import trustme

from benchmarks.bench import cpu, flood, latencies, memory, private_memory
from tests.support import OUTSIDER, wait_for
from tests.support.hostile import hostile_messages
from tests.support.mail import HAM, multipart
from tests.support.postfix import Postfix, snippet
from tests.support.wire import Client, Recorder, crlf, framed


def workers(bench):
    rates, cores = {}, len(os.sched_getaffinity(0))
    for count in (1, 2):
        site = bench.site().start(workers=count)
        flood(site.port, bench.mail, 1000)
        before = time.process_time() + cpu(bench.sink.pid)
        elapsed = flood(site.port, bench.mail, 15_000)
        left = min(count, cores - (time.process_time() + cpu(bench.sink.pid) - before) / elapsed)
        rates[count] = 15_000 / elapsed * count / left
        own = max(map(private_memory, site.children("worker")))
        print(
            f"{count} workers: {15_000 / elapsed:.0f} messages/s on the {left:.2f} CPUs left "
            f"to them; {memory(site)} MiB in all, {own:.0f} private to a worker"
        )
        site.stop()
    print(f"two workers, per CPU left: {rates[2] / rates[1]:.2f}x one")


def sizes(bench):
    site, text = bench.site().start(), b"".join(raw.partition(b"\n\n")[2] for raw in bench.mail)
    for size in (5_000, 50_000, 500_000, 5_000_000, 10_000_000, 50_000_000):
        attachment = base64.encodebytes(random.Random(0).randbytes(size * 3 // 4 * 76 // 78))
        shapes = {
            "text": b"Subject: text\n\n" + (text * (1 + size // len(text)))[: size * 95 // 100],
            "attachment": multipart(
                HAM, b"Content-Type: image/png\nContent-Transfer-Encoding: base64\n\n" + attachment
            ),
        }
        count = max(5, min(500, 100_000_000 // size))
        for name, raw in shapes.items():
            before = cpu(site.process.pid)
            flood(site.port, [raw], count, 1)
            print(
                f"{size:>10,} bytes of {name}: "
                f"{1000 * (cpu(site.process.pid) - before) / count:.1f} ms of CPU"
            )
    site.stop()


def port_25(bench):
    authority, context = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(context)
    site = bench.site(proxy_protocol=True, trusted_peers=[], tls={"certificate": "tls.pem"})
    site.write(
        "tls.pem", authority.issue_cert("mx.example.net").private_key_and_cert_chain_pem.bytes()
    )
    with Postfix(snippet("port-25"), virtual_transport="discard") as mta:
        site.start(upstream=mta.port)
        for tls in (False, True):
            before, started = cpu(site.process.pid), time.perf_counter()
            for raw in bench.mail[:1000]:
                with Client(site.port, OUTSIDER) as client:
                    if tls:
                        client.start_tls(context)
                    assert client.send(crlf(raw)).startswith("250")
            each = 1000 / len(bench.mail[:1000])
            print(
                f"port 25 into Postfix, {'with' if tls else 'without'} STARTTLS: "
                f"{each * (cpu(site.process.pid) - before):.2f} ms of CPU, "
                f"{each * (time.perf_counter() - started):.1f} ms in all"
            )
        site.stop()


def connections(bench):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    site = bench.site().start()
    idle = memory(site)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(Client(site.port)) for _ in range(1000)]
        held = memory(site)
        assert all(client.send(crlf(HAM)).startswith("250") for client in clients)
    print(f"1,000 open connections: {held - idle:.1f} MiB more, and each could then send")
    site.stop()


def hostile(bench):
    """Into a sink with a thread for each connection: smtp-sink has one, and Postfix waits for the
    disk, so either would itself hold the small message up.
    """
    mta = bench.stack.enter_context(Recorder())
    mta.discarding = True
    site = bench.site().start(upstream=mta.port)
    worst = {}
    attachment = multipart(b"Content-Type: image/png\n\n" + base64.encodebytes(bytes(18_000_000)))
    for name, raw in (hostile_messages(25_000_000) | {"attachment": attachment}).items():
        wire = framed(raw)

        def upload(wire=wire):
            with Client(site.port) as client:
                client.begin()
                client.socket.sendall(wire)
                assert client.read().startswith(("250", "552"))

        threads = [threading.Thread(target=upload) for _ in range(4)]
        for thread in threads:
            thread.start()
        worst[name] = max(
            latencies(
                site.port,
                [HAM],
                lambda n, threads=threads: not n or any(t.is_alive() for t in threads),
            )
        )
    slowest = sorted(worst, key=worst.get, reverse=True)[:8]
    print(
        "a small message beside four hostile ones, at worst:",
        ", ".join(f"{worst[name]:.0f} ms ({name})" for name in slowest),
    )
    site.stop()


def long_run(bench):
    site = bench.site()
    current = site.state / "models/current"
    models = [current.read_text()]
    site.run("learn", "--ham", site.write("one.eml", HAM))
    models.append(current.read_text())
    site.start(training=False)  # or it would put the latest model back
    readings = []
    for number in range(100):
        before = site.log.count("event=model_live")
        site.write("state/models/.next", models[number % 2].encode()).replace(current)
        site.process.send_signal(signal.SIGHUP)
        wait_for(lambda before=before: site.log.count("event=model_live") > before)
        os.truncate(site.folder / "daemon.log", 0)
        flood(site.port, bench.mail, 2000)
        readings.append(memory(site))
    print(
        "MiB after 2,000, 20,000, 100,000 and 200,000 messages, with 100 reloads:",
        *(readings[n] for n in (0, 9, 49, 99)),
    )
    site.stop()
