"""The arguments of XCLIENT and XFORWARD, by which Postfix and its filters name a client."""

import re

from mailfilter.upstream.client import UNAVAILABLE, Client, Ip, host_names, parse_ip

XCLIENT = ("NAME", "REVERSE_NAME", "ADDR", "PORT", "PROTO", "HELO")
XFORWARD = ("NAME", "ADDR", "PORT", "PROTO", "HELO", "IDENT", "SOURCE")
_VALUE_LIMIT, _LINE_LIMIT = 255, 500  # Postfix's, with room for the line end
# XFORWARD carries no login name, and milters only need to know that there was one.
_SOME_LOGIN = "authenticated"


def parse(text: str, known: tuple[str, ...]) -> dict[str, str]:
    """Read xtext (RFC 3461) by name. Raises ValueError."""
    found = {}
    for word in text.split() or [""]:
        name, equals, value = word.partition("=")
        if not equals or name.upper() not in known:
            raise ValueError(name)
        found[name.upper()] = re.sub(r"\+([0-9A-F]{2})", lambda m: chr(int(m[1], 16)), value)
    return found


def parse_address(value: str) -> Ip:
    return parse_ip(value.upper().removeprefix("IPV6:"))


def commands(verb: str, attributes: dict[str, str], offered: list[str]) -> list[bytes]:
    """Spell the attributes that the MTA offers, in as few lines of legal length as will do."""
    lines: list[str] = []
    for name, value in attributes.items():
        if name in offered:
            word = f" {name}={re.sub(r'[^!-*,-<>-~]', _escape, value[:_VALUE_LIMIT])}"
            if not lines or len(lines[-1] + word) > _LINE_LIMIT:
                lines.append(verb)
            lines[-1] += word
    return [line.encode() for line in lines]


def _escape(character: re.Match[str]) -> str:
    return f"+{min(ord(character[0]), 255):02X}"


async def of_client(client: Client) -> dict[str, str]:
    """For XCLIENT. ADDR comes last: once Postfix has it, it takes no further XCLIENT."""
    ip = client.source.ip
    confirmed, reverse = await host_names(client)
    return {
        "NAME": confirmed,
        "REVERSE_NAME": reverse,
        "PORT": str(client.source.port),
        "ADDR": f"IPV6:{ip}" if ip.version == 6 else str(ip),
    }


def is_queued(forwarded: dict[str, str]) -> bool:
    """Postfix forwards a queue id only when it has one, that is, as a content_filter."""
    return forwarded.get("IDENT", UNAVAILABLE) != UNAVAILABLE


def of_forwarded(forwarded: dict[str, str]) -> tuple[dict[str, str], str]:
    """What XFORWARD said, as attributes for XCLIENT and the name to say EHLO with."""
    name = forwarded.get("NAME", UNAVAILABLE)
    told = {"NAME": name, "REVERSE_NAME": name, "PORT": forwarded.get("PORT", UNAVAILABLE)}
    # config/postfix/before-queue.cf makes Postfix call a client local only if it has logged in.
    if forwarded.get("SOURCE") == "LOCAL" and not is_queued(forwarded):
        told["LOGIN"] = _SOME_LOGIN
    told["ADDR"] = forwarded.get("ADDR", UNAVAILABLE)
    helo = forwarded.get("HELO", UNAVAILABLE)
    return told, "" if helo == UNAVAILABLE else re.sub(r"[^!-~]", "?", helo)
