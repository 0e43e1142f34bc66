"""The places where the filter can stand, as settings and as the lines in config/."""

import contextlib
import ipaddress
import re
import socket
from typing import Literal, get_args

from mailfilter.config import Address, Settings
from mailfilter.errors import UserError
from mailfilter.state import shipped

Placement = Literal["before-queue", "after-queue", "port-25", "milter"]
PLACEMENTS: tuple[Placement, ...] = get_args(Placement)


def placement_of(settings: Settings) -> Placement:
    """That of the proxy."""
    if settings.after_queue:
        return "after-queue"
    return "port-25" if takes_outsiders(settings) else "before-queue"


def meant_placement(settings: Settings, wired: Placement | None) -> Placement:
    """All placements use `milter`, so that setting decides only while Postfix has none."""
    proxy = placement_of(settings)
    is_milter = settings.milter and proxy == "before-queue" and wired in (None, "milter")
    return "milter" if is_milter else proxy


def free_milter(settings: Settings) -> Address:
    """The first port above `upstream` that nothing has."""
    for port in range(settings.upstream.port + 1, 65536):
        with contextlib.suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            if port != settings.listen.port:
                return Address("127.0.0.1", port)
    raise UserError("no port above `upstream` is free; set `milter` yourself")


def takes_outsiders(settings: Settings) -> bool:
    address = loopback(settings.listen)
    private = address is not None and any(address in net for net in settings.trusted_peers)
    return not private or settings.proxy_protocol or bool(settings.balancers)


def loopback(address: Address) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        ip = ipaddress.ip_address(address.host.replace("localhost", "127.0.0.1"))
    except ValueError:
        return None
    return ip if ip.is_loopback else None


def everywhere(port: int) -> Address:
    return Address("::" if socket.has_dualstack_ipv6() else "0.0.0.0", port)


def changes_for(placement: Placement, settings: Settings) -> dict[str, object]:
    """The settings that have to change, by key."""
    if placement == "milter":
        milter = {} if settings.milter else {"milter": free_milter(settings)}
        return changes_for("before-queue", settings) | milter
    if placement == placement_of(settings):
        return {}
    wanted: dict[str, object] = {
        "after_queue": placement == "after-queue",
        "proxy_protocol": placement == "port-25",
    }
    if placement == "port-25":
        wanted["listen"] = everywhere(25)
    elif settings.listen.port == 25 or not loopback(settings.listen):
        wanted["listen"] = Settings.listen
    return {key: value for key, value in wanted.items() if getattr(settings, key) != value}


def postfix_lines(placement: Placement, settings: Settings) -> str:
    by_xclient = placement == placement_of(settings) == "port-25" and not settings.proxy_protocol
    return lines(f"postfix/{'port-25-xclient' if by_xclient else placement}.cf", settings)


def lines(name: str, settings: Settings) -> str:
    """A file from config/, with this site's ports."""
    listen = Settings.listen if settings.listen.port == 25 else settings.listen
    ports = {"10025": str(listen.port), "10026": str(settings.upstream.port)}
    return re.sub("1002[56]", lambda port: ports[port[0]], shipped(f"config/{name}").read_text())
