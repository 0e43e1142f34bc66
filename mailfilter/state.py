"""The state directory: what is where, who owns it, and how files get into it whole."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DROP_FOLDERS = ("ham", "spam", "forget")


class Busy(Exception):
    """Another process holds a lock."""


def _give_up() -> None:
    raise Busy


@dataclass(frozen=True)
class State:
    root: Path

    @property
    def database(self) -> Path:
        return self.root / "examples.db"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def drop(self) -> Path:
        return self.root / "drop"

    @property
    def done(self) -> Path:
        return self.drop / "done"

    @property
    def failed(self) -> Path:
        return self.drop / "failed"

    @property
    def moves(self) -> Path:
        """Where the Dovecot hook leaves copies of messages that users moved."""
        return self.root / "moves"

    @property
    def watched(self) -> list[Path]:
        return [self.drop, *(self.drop / name for name in DROP_FOLDERS), self.moves]

    @property
    def folders(self) -> list[Path]:
        """All that the service writes to, each after its parent."""
        return [self.models, *self.watched, self.done, self.failed]

    @property
    def soundness(self) -> Path:
        """Notes the size and time that the database had when it last proved sound."""
        return self.root / "examples.checked"

    @property
    def today(self) -> Path:
        return self.root / "today.json"

    @property
    def rules(self) -> Path:
        return self.root / "rules.json"

    @property
    def published_rules(self) -> Path:
        return self.models / "rules.json"

    @property
    def people(self) -> Path:
        """What the examples say about people."""
        return self.models / "people.bin"

    @property
    def sightings(self) -> Path:
        """What mail that passed has shown about them."""
        return self.root / "senders" / "senders.db"

    @property
    def journal(self) -> Path:
        return self.root / "journal"

    @property
    def accounts(self) -> Path:
        return self.root / "imap"

    @property
    def web(self) -> Path:
        """Login links that have not been used, and uploads while they are learned."""
        return self.root / "web"

    def create(self) -> None:
        """Make what is missing, private. What exists keeps the permissions that it was given."""
        self.root.mkdir(0o700, parents=True, exist_ok=True)
        with self.as_owner():
            for folder in self.folders:
                folder.mkdir(0o700, exist_ok=True)

    @contextmanager
    def as_owner(self) -> Iterator[None]:
        """Let root write as the directory's owner, so that the service can open all it leaves."""
        owner = self.root.stat()
        if os.geteuid() != 0 or owner.st_uid == 0:
            yield
            return
        group = os.getegid()
        os.setegid(owner.st_gid)
        os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            os.seteuid(0)
            os.setegid(group)

    @contextmanager
    def lock(self, name: str, on_busy: Callable[[], None] = _give_up) -> Iterator[None]:
        """Hold a lock that ends with the process. `on_busy` runs before waiting, and may raise."""
        with self.as_owner():
            descriptor = os.open(self.root / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_busy()
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield
        finally:
            os.close(descriptor)

    @contextmanager
    def socket_path(self, name: str = "control") -> Iterator[str]:
        """One of the daemon's sockets, by a path that is short enough wherever the state is."""
        descriptor = os.open(self.root, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}/{name}.sock"
        finally:
            os.close(descriptor)


def write_private(path: Path, data: bytes | memoryview) -> None:
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def replace_file(path: Path, data: bytes) -> None:
    """Readers see the old content or the new, also after a crash."""
    draft = path.with_name(f".{path.name[:200]}.tmp")
    try:
        write_private(draft, data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def shipped(name: str) -> Path:
    """A file from config/, models/ or systemd/, in an installed package or in a clone."""
    package = Path(__file__).parent
    return package / "shipped" / name if (package / "shipped").is_dir() else package.parent / name
