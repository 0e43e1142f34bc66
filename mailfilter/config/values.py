"""Readers for single settings. Each takes the text as typed and raises ValueError with the fix."""

import ipaddress
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def from_this_machine(self) -> "Address":
        """Where to connect to a server that listens on it."""
        return self._replace(host="127.0.0.1") if self.host in ("::", "0.0.0.0") else self


def address(text: str) -> Address:
    found = re.fullmatch(
        r"(?:\[([\w:%]+(?:\.\w+)*)\]|([\w-]{1,63}(?:\.[\w-]{1,63})*\.?)):([0-9]{1,5})",
        text,
        re.ASCII,
    )
    if not found or not 0 < int(found[3]) < 65536:
        raise ValueError('write host:port, such as 127.0.0.1:10025 or "[::]:25"')
    return Address(found[1] or found[2], int(found[3]))


def port_or_socket(text: str) -> Address | Path:
    if text.startswith("unix:"):
        return path(text.removeprefix("unix:"))
    try:
        return address(text.removeprefix("inet:"))
    except ValueError:
        raise ValueError("write host:port, such as 127.0.0.1:10027, or unix:PATH") from None


def port(text: str) -> int:
    if not re.fullmatch("[0-9]{1,5}", text) or not 0 < int(text) < 65536:
        raise ValueError("write a port, such as 993")
    return int(text)


def server_name(text: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,253}|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:]*", text):
        raise ValueError("write a host name, such as imap.example.org, and any port under `port`")
    return text


def line(text: str) -> str:
    if not text or not text.isprintable():
        raise ValueError("write one line of text")
    return text


def network(text: str) -> Network:
    try:
        return ipaddress.ip_network(text)
    except ValueError:
        raise ValueError("write an address or a network, such as 192.0.2.0/24") from None


def threshold(text: str) -> float:
    if not re.fullmatch(r"[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]+)?", text) or not 0.5 < float(text) <= 1:
        raise ValueError("write a probability above 0.5 and up to 1, such as 0.99")
    return float(text)


def count(least: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if not re.fullmatch("[0-9]{1,12}", text) or int(text) < least:
            raise ValueError(f"write a whole number, {least} or more")
        return int(text)

    return read


def workers(text: str) -> int | None:
    if text.lower() == "auto":
        return None
    if not re.fullmatch("[0-9]{1,3}", text) or not 1 <= int(text) <= 256:
        raise ValueError("write auto, or a whole number from 1 to 256")
    return int(text)


def size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmg])i?)?b?", text.lower())
    amount = int(float(found[1]) * 1024 ** " kmg".index(found[2] or " ")) if found else 0
    if amount < 1024:
        raise ValueError("write a size of 1 KB or more with its unit, such as 50 MB")
    return amount


def switch(text: str) -> bool:
    if text.lower() not in ("true", "yes", "on", "false", "no", "off"):
        raise ValueError("write true or false")
    return text.lower() in ("true", "yes", "on")


def one_of(*words: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text.lower() not in words:
            raise ValueError(f"write {', '.join(words[:-1])} or {words[-1]}")
        return text.lower()

    return read


def subject_tag(text: str) -> str:
    if not 0 < len(text) <= 40 or not text.isprintable() or "=?" in text:
        raise ValueError('write up to 40 characters in quotes, such as "[SPAM]"')
    return " ".join(text.split())


def path(text: str) -> Path:
    if not text or "\0" in text or text.startswith("$"):
        raise ValueError("write a path, without variables")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        raise ValueError("write a full path") from None


def host_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,253}", text):
        raise ValueError("write a host name, such as mx.example.org")
    return text


def origin(text: str) -> str:
    if not re.fullmatch(r"https?://[a-z0-9.-]{1,253}(?::[0-9]{1,5})?/?", text.lower()):
        raise ValueError("write a URL without a path, such as https://filter.example.org")
    return text.lower().removesuffix("/")


def mail_pattern(text: str) -> str:
    if not re.fullmatch(r"[^\s<>,]+@[^\s<>,@]+", text):
        raise ValueError(
            'write an address or a pattern, such as ann@example.org or "*@example.org"'
        )
    return text.lower()
