"""Every setting, with its default and its reader. config/mailfilter.yaml explains them."""

import os
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from mailfilter.config import values
from mailfilter.config.values import Address, Network

SERVICE_STATE_DIR = Path("/var/lib/mailfilter")
_NO_LIMIT = 2**40


def setting(
    read: Callable[[str], object] | type,
    default: Any = MISSING,
    *,
    many: bool = False,
    nullable: bool = False,
    restart: bool = False,
) -> Any:
    """Declare a key. `read` is a function of its text, or the dataclass of a section."""
    about = {"read": read, "many": many, "nullable": nullable, "restart": restart}
    if callable(default):
        return field(default_factory=default, metadata=about)
    return field(default=default, metadata=about)


def _default_state_dir() -> Path:
    if os.geteuid() == 0:
        return SERVICE_STATE_DIR
    import platformdirs  # slow to import, and the service never needs it

    return platformdirs.user_data_path("mailfilter")


@dataclass(frozen=True)
class Thresholds:
    flag: float = setting(values.threshold, 0.9)
    reject: float | None = setting(values.threshold, 0.999, nullable=True)


@dataclass(frozen=True)
class RecipientRule:
    """What a rule leaves out is filled in from the general settings when the file is read."""

    match: str = setting(values.mail_pattern)
    flag: float = setting(values.threshold)
    reject: float | None = setting(values.threshold, nullable=True)
    subject_tag: str | None = setting(values.subject_tag, nullable=True)


@dataclass(frozen=True)
class NeverReject:
    senders: tuple[str, ...] = setting(values.mail_pattern, (), many=True)
    clients: tuple[Network, ...] = setting(values.network, (), many=True)
    recipients: tuple[str, ...] = setting(
        values.mail_pattern, ("postmaster@*", "abuse@*"), many=True
    )


@dataclass(frozen=True)
class Account:
    """A mailbox that is reached by IMAP."""

    host: str = setting(values.server_name)
    user: str = setting(values.line)
    port: int | None = setting(values.port, None, nullable=True)
    starttls: bool | None = setting(values.switch, None, nullable=True)
    ca_file: Path | None = setting(values.path, None, nullable=True)
    password_file: Path | None = setting(values.path, None, nullable=True)
    password_command: str | None = setting(values.line, None, nullable=True)
    password_credential: str | None = setting(values.line, None, nullable=True)
    oauth: bool = setting(values.switch, False)
    junk: str | None = setting(values.line, None, nullable=True)

    def __str__(self) -> str:
        return f"{self.user} at {self.host}" + (f":{self.port}" if self.port else "")


@dataclass(frozen=True)
class Journal:
    days: int = setting(values.count(0), 30)
    copies: str = setting(values.one_of("doubtful", "all", "none"), "doubtful")
    size: int = setting(values.size, 2 * 2**30)

    @property
    def keeps_copies(self) -> bool:
        return self.days > 0 and self.copies != "none"


@dataclass(frozen=True)
class Stages:
    learning: int = setting(values.count(5), 25)
    trained: int = setting(values.count(5), 200)


@dataclass(frozen=True)
class Tls:
    certificate: Path | None = setting(values.path, None, nullable=True)
    key: Path | None = setting(values.path, None, nullable=True)


@dataclass(frozen=True)
class Limits:
    message_size: int = setting(values.size, 50 * 2**20)
    recipients: int = setting(values.count(1), 1000)
    connections: int = setting(values.count(1), 2000)
    connections_per_client: int = setting(values.count(1), 50)
    idle_seconds: int = setting(values.count(1), 300)
    unpacked_size: int = setting(values.size, 20 * 2**30)


@dataclass(frozen=True)
class Settings:
    listen: Address = setting(values.address, Address("127.0.0.1", 10025), restart=True)
    upstream: Address = setting(values.address, Address("127.0.0.1", 10026))
    milter: Address | Path | None = setting(values.port_or_socket, None, nullable=True)
    accounts: tuple[Account, ...] = setting(Account, (), many=True, restart=True)
    state_dir: Path = setting(values.path, _default_state_dir, restart=True)
    mode: str = setting(values.one_of("enforce", "observe"), "enforce")
    thresholds: Thresholds = setting(Thresholds, Thresholds())
    subject_tag: str | None = setting(values.subject_tag, None, nullable=True)
    recipients: tuple[RecipientRule, ...] = setting(RecipientRule, (), many=True)
    never_reject: NeverReject = setting(NeverReject, NeverReject())
    journal: Journal = setting(Journal, Journal())
    after_queue: bool = setting(values.switch, False)
    trusted_peers: tuple[Network, ...] = setting(
        values.network, (values.network("127.0.0.0/8"), values.network("::1/128")), many=True
    )
    balancers: tuple[Network, ...] = setting(values.network, (), many=True)
    proxy_protocol: bool = setting(values.switch, False)
    hostname: str | None = setting(values.host_name, None, nullable=True)
    tls: Tls = setting(Tls, Tls())
    stages: Stages = setting(Stages, Stages())
    training: bool = setting(values.switch, True, restart=True)
    limits: Limits = setting(Limits, Limits())
    workers: int | None = setting(values.workers, None, restart=True)
    web: Address | None = setting(values.address, None, nullable=True)
    web_url: str | None = setting(values.origin, None, nullable=True)
    metrics: Address | None = setting(values.address, None, nullable=True, restart=True)

    @cached_property
    def for_other_recipients(self) -> RecipientRule:
        return RecipientRule("*@*", self.thresholds.flag, self.thresholds.reject, self.subject_tag)

    @property
    def only_observes(self) -> bool:
        return self.mode == "observe"

    @property
    def size_limit(self) -> int:
        """After the queue a refusal would be a bounce, and the MTA has applied its own limit."""
        return _NO_LIMIT if self.after_queue or self.only_observes else self.limits.message_size
