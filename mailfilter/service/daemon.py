"""The supervisor: builds the parts, and owns every task, process and signal. It handles no mail."""

import asyncio
import contextlib
import json
import os
import resource
import signal
import socket
import time
from pathlib import Path

from mailfilter import __version__, config
from mailfilter.drop.watcher import Watcher
from mailfilter.errors import UserError
from mailfilter.examples.backup import take_rules_from_restored
from mailfilter.log import dropped_lines, fault, log, take_over_logging
from mailfilter.memory import give_back_freed_memory, keep_one_heap
from mailfilter.model.version import Version
from mailfilter.policy import held_back
from mailfilter.service import DRAIN_SECONDS
from mailfilter.service.listening import listen_on
from mailfilter.service.live import Live
from mailfilter.service.page import Page
from mailfilter.service.pool import Pool
from mailfilter.service.today import Today
from mailfilter.service.upkeep import Upkeep
from mailfilter.state import State

_TICK_SECONDS = 0.25


def serve(path: Path | None, settings: config.Settings, with_smtp: bool = True) -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    keep_one_heap()
    take_over_logging()
    os.umask(0o077)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    state = State(settings.state_dir)
    state.create()

    def already_running() -> None:
        raise UserError(
            f"another mailfilter is serving from {state.root}; stop it, or change state_dir"
        )

    with state.lock("daemon", already_running):
        with contextlib.suppress(UserError):  # mail flows whatever state the examples are in
            take_rules_from_restored(state)
        asyncio.run(Daemon(state, Live(path, settings), with_smtp).run())


class Daemon:
    def __init__(self, state: State, live: Live, with_smtp: bool) -> None:
        self._state = state
        self._live = live
        self._listen = str(live.settings.listen) if with_smtp else None
        self._pool = Pool(live, with_smtp)
        self._page = Page(live)
        self._today = Today(state, self._pool.counters)
        self._upkeep = Upkeep(live, self._pool.counters)
        self._watcher = Watcher(lambda: live.settings, self._refresh_taught, live.problems)

    async def run(self) -> None:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        loop.add_signal_handler(signal.SIGINT, stop.set)
        loop.add_signal_handler(signal.SIGHUP, self._refresh, True)
        try:
            async with contextlib.AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
                await self._open_endpoints(stack)
                running = [tasks.create_task(self._tick()), tasks.create_task(self._upkeep.run())]
                if self._live.settings.training:
                    running.append(tasks.create_task(self._watcher.run()))
                    running.append(tasks.create_task(self._watcher.rebuilder.run()))
                await stop.wait()
                for task in running:
                    task.cancel()
        except* UserError as errors:
            raise errors.exceptions[0] from None
        finally:
            await self._drain()

    async def _open_endpoints(self, stack: contextlib.AsyncExitStack) -> None:
        path = stack.enter_context(self._state.socket_path())
        stack.callback((await asyncio.start_unix_server(self._report, path)).close)
        if address := self._live.settings.metrics:
            from mailfilter.service.metrics import Metrics  # costs memory, so only when wanted

            metrics = Metrics(self._live, self._pool, self._watcher)
            stack.callback(
                (
                    await asyncio.start_server(metrics.answer, sock=listen_on(address, "metrics"))
                ).close
            )

    async def _tick(self) -> None:
        while self._pool.serving < self._pool.size and self._pool.running:
            await asyncio.sleep(0.02)
            self._pool.tend()
        if not self._pool.running:
            raise UserError("the workers could not start; the lines above say why")
        settings = self._live.settings
        log(
            "ready",
            version=__version__,
            listen=self._listen,
            upstream=self._listen and settings.upstream,
            milter=self._listen and settings.milter,
            accounts=len(settings.accounts) or None,
            workers=self._pool.size,
            drop=self._state.drop if settings.training else None,
        )
        _notify("READY=1")
        chores = (self._pool.tend, self._refresh, self._page.tend, self._today.save)
        while True:
            for chore in (*chores, self._upkeep.update_problems, give_back_freed_memory):
                try:
                    chore()
                except Exception as error:  # such as no memory to start a worker; mail goes on
                    log("supervisor_error", cause=fault(error))
            _notify("WATCHDOG=1")
            await asyncio.sleep(_TICK_SECONDS)

    def _refresh(self, force: bool = False) -> None:
        live = self._live
        if force:
            self._watcher.rebuilder.try_again()
        if live.refresh_settings(force) | live.refresh_model(force) | live.refresh_senders(force):
            self._pool.update()

    def _refresh_taught(self) -> Version:
        if self._live.refresh_model() | self._live.refresh_senders():
            self._pool.update()
        return self._live.version

    def _report(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._refresh_taught()
        self._upkeep.update_problems()
        live = self._live
        report = {
            "pid": os.getpid(),
            "listen": self._listen,
            "workers": self._pool.serving,
            "model": live.version.id,
            "stage": live.version.stage(live.settings.stages),
            "held_back": held_back(live.version, live.settings),
            "training": self._watcher.training,
            "earliest_rebuild": self._watcher.rebuilder.earliest(),
            "today": self._today.counts(),
            "probes": int(self._pool.counters.total("probes")),
            "dropped_log_lines": int(self._pool.counters.total("dropped lines")) + dropped_lines(),
            "journal_errors": int(self._pool.counters.total("journal")),
            "problems": list(live.problems.values()),
        }
        writer.write(json.dumps(report).encode())
        writer.close()

    async def _drain(self) -> None:
        _notify("STOPPING=1")
        log("stopping", connections=int(self._pool.counters.total("connections")))
        self._page.stop()
        self._pool.stop()
        deadline = time.monotonic() + DRAIN_SECONDS + 2
        while self._pool.running and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        self._pool.kill()
        self._today.save(now=True)


def _notify(message: str) -> None:
    """Tell systemd, if that is who started us (sd_notify(3))."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with (
            contextlib.suppress(OSError),
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender,
        ):
            sender.sendto(
                message.encode(),
                socket.MSG_DONTWAIT,
                "\0" + address[1:] if address[0] == "@" else address,
            )
