"""Run a filter with private state, and account for its CPU and memory."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, Literal, Self

Label = Literal["ham", "spam"]
Scores = dict[str, float]  # one message's scores by name; empty if the peer refused it

LABELS: tuple[Label, Label] = ("ham", "spam")
HOST = "127.0.0.1"
SMTP_PORT, SINK_PORT = 10025, 10026
USER, GROUP = "nobody", "nogroup"
WORKDIR = Path(tempfile.gettempdir(), "mail-peers")
TIMEOUT = 300.0
MIN_LEARNED = 10  # per label; at the stock 200, two peers would not score the small corpora at all


class PeerError(RuntimeError):
    """A peer could not be set up, or stopped working."""


def process_tree(root: int) -> dict[int, float]:
    """Map `root` and its descendants to CPU seconds (user+sys, reaped children included)."""
    stats: dict[int, list[str]] = {}
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            stats[int(path.name)] = (path / "stat").read_text().rpartition(")")[2].split()
    pids = [root] if root in stats else []
    for pid in pids:  # grows while it is walked
        pids.extend(child for child, stat in stats.items() if int(stat[1]) == pid)
    return {pid: sum(map(int, stats[pid][11:15])) / os.sysconf("SC_CLK_TCK") for pid in pids}


def pss_mib(pids: Iterable[int]) -> float:
    kib = 0
    for pid in pids:
        with suppress(OSError):
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            kib += sum(map(int, re.findall(r"^Pss:\s+(\d+)", rollup, re.M)))
    return round(kib / 1024, 1)


def stop(process: subprocess.Popen[bytes]) -> None:
    """Stop a process that leads its own group, and whatever it leaves in that group."""
    if process.returncode is not None:  # reaped earlier: the pid may be someone else's by now
        return
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(15)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def is_listening(port: int) -> bool:
    return f":{port:04X} 00000000:0000 0A " in Path("/proc/net/tcp").read_text()


def require_loopback_only() -> None:
    links = json.loads(subprocess.check_output(["ip", "-json", "link", "show", "up"]))
    if [link["ifname"] for link in links if link] != ["lo"]:
        raise PeerError("run this under `unshare -n` with only loopback up")


def read_message(path: Path) -> bytes:
    """Return the message without its mbox ``From `` line, if it has one."""
    data = path.read_bytes()
    return data.partition(b"\n")[2] if data.startswith(b"From ") else data


class Peer(ABC):
    """A filter with private configuration and state, alive inside a ``with`` block."""

    # Score name -> named thresholds. The first score is the one that score() returns.
    thresholds: ClassVar[dict[str, dict[str, float]]]
    neutral: ClassVar[Scores] = {"total": 0.0, "bayes": 0.5, "bayes-exact": 0.5}

    def __init__(self, workdir: Path = WORKDIR, learn_all: bool = False) -> None:
        self.learn_all = learn_all  # only rspamd, by default, learns less than all it is given
        self.workdir = workdir.resolve()
        self.daemons: dict[str, subprocess.Popen[bytes]] = {}
        self.events: Counter[str] = Counter()  # messages learned, skipped, unscored...
        self._command_cpu: dict[str, float] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        require_loopback_only()
        self.workdir.mkdir(parents=True, exist_ok=True)
        with ExitStack() as self._cleanup:
            self.dir = Path(tempfile.mkdtemp(prefix="peer-", dir=self.workdir))
            self._cleanup.callback(shutil.rmtree, self.dir, ignore_errors=True)
            self.dir.chmod(0o755)
            self._start()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._cleanup.close()

    @abstractmethod
    def _start(self) -> None:
        """Write the configuration and start the daemons."""

    @abstractmethod
    def train(self, paths: Sequence[Path], label: Label) -> None:
        """Learn every message as `label`."""

    @abstractmethod
    def _scan(self, paths: Sequence[Path]) -> list[Scores]:
        """Return the scores that the peer gives to each message."""

    def train_mixed(self, entries: Sequence[tuple[Label, Path]]) -> None:
        """Learn a labelled corpus, in one batch per label unless the order matters to the peer."""
        for label in LABELS:
            if batch := [path for known, path in entries if known == label]:
                self.train(batch, label)

    def scan(self, paths: Sequence[Path]) -> list[Scores]:
        """Return all scores of each message; a missing one is neutral, and is counted."""
        results = self._scan(paths)
        self.events.update(f"no {k} score" for r in results for k in self.thresholds if k not in r)
        return [{k: r.get(k, self.neutral[k]) for k in self.thresholds} for r in results]

    def score(self, paths: Sequence[Path]) -> list[float]:
        main_score = next(iter(self.thresholds))
        return [scores[main_score] for scores in self.scan(paths)]

    def start_smtp(self) -> None:
        """Filter the mail that arrives on SMTP_PORT and relay it to SINK_PORT."""
        raise PeerError(f"{type(self).__name__} has no SMTP front end")

    def wait_relayed(self) -> None:  # noqa: B027
        """Block until all accepted mail is at the sink; a proxy has nothing to wait for."""

    def cpu(self) -> dict[str, float]:
        """CPU seconds used so far, by program."""
        daemons = {name: sum(process_tree(d.pid).values()) for name, d in self.daemons.items()}
        return self._command_cpu | daemons

    def memory(self) -> dict[str, float]:
        """PSS in MiB, by daemon."""
        return {name: pss_mib(process_tree(d.pid)) for name, d in self.daemons.items()}

    def spawn(self, name: str, port: int, *argv: str | Path) -> None:
        """Start a daemon that stays in the foreground, and wait until it listens."""
        if is_listening(port):
            raise PeerError(f"port {port} for {name} is taken")
        with (self.dir / f"{name}.log").open("wb") as log:
            self.daemons[name] = subprocess.Popen(
                argv, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                cwd=self.dir, env=self._env(), start_new_session=True,
            )  # fmt: skip
        self._cleanup.callback(stop, self.daemons[name])
        self._wait(lambda: is_listening(port), f"{name} to listen")

    def wait_idle(self) -> None:
        """Wait for start-up work (such as compiling rules) to end, so that it is not timed."""

        def idle() -> bool:
            before = sum(self.cpu().values())
            time.sleep(1)
            return sum(self.cpu().values()) - before < 0.05

        if self.daemons:
            self._wait(idle, "the daemons to go idle")

    def _wait(self, ready: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not ready():
            for name, daemon in self.daemons.items():
                if daemon.poll() is not None:
                    log = (self.dir / f"{name}.log").read_text(errors="replace")
                    raise PeerError(f"{name} exited with {daemon.returncode}:\n{log[-2000:]}")
            if time.monotonic() > deadline:
                raise PeerError(f"timed out waiting for {what}")
            time.sleep(0.05)

    def _run(
        self, *argv: str | Path, stdin: str = "", ok: Sequence[int] = (0,), user: str | None = None
    ) -> str:
        """Run a command to its end, charge its CPU to the peer, and return its output."""
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(
            argv, input=stdin, capture_output=True, errors="replace",
            cwd=self.dir, env=self._env(), user=user,
        )  # fmt: skip
        used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        name = str(argv[0])
        self._command_cpu[name] = self._command_cpu.get(name, 0.0) + used
        if done.returncode not in ok:
            raise PeerError(f"{name} exited with {done.returncode}:\n{done.stderr[-2000:]}")
        return done.stdout

    def _env(self) -> dict[str, str]:
        return {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": str(self.dir), "LC_ALL": "C"}

    def _write(self, name: str, text: str) -> Path:
        path = self.dir / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
        return path

    @staticmethod
    def _owned(path: Path) -> Path:
        """Make a directory that the daemons' user can write to."""
        path.mkdir(parents=True, exist_ok=True)
        shutil.chown(path, USER, GROUP)
        return path

    @contextmanager
    def _staged(self, paths: Sequence[Path], copy: bool = False) -> Iterator[list[str]]:
        """Give messages plain, unique names: links, or copies that USER can read."""
        with tempfile.TemporaryDirectory(dir=self.dir) as directory:
            os.chmod(directory, 0o755)
            names = [f"{directory}/{number}" for number in range(len(paths))]
            for name, path in zip(names, paths, strict=True):
                (shutil.copyfile if copy else os.symlink)(path.absolute(), name)
            yield names
