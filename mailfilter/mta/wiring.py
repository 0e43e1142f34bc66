"""Put a placement's lines into Postfix's services, and take them out again. No I/O.

Lines that were pasted by hand, of this release or an earlier one, are known as ours too.
"""

import re
from dataclasses import dataclass, field, replace

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.mta import milters, services
from mailfilter.mta.placements import PLACEMENTS, Placement, lines, postfix_lines, takes_outsiders
from mailfilter.mta.postfix import Postfix
from mailfilter.mta.services import Service

TRANSPORT = "mailfilter"
_MILTERS = ("smtpd_milters", "smtpd_milter_maps")  # they move to the smtpd behind, and back
_OVERRIDES = "receive_override_options"  # a list, to which we only add
_REWRITING = "local_header_rewrite_clients"


@dataclass
class Displaced:
    """What a placement's lines took the place of."""

    options: dict[str, dict[str, str]] = field(default_factory=dict)  # by service key
    services: list[str] = field(default_factory=list)  # as lines of master.cf
    copied: list[str] = field(default_factory=list)  # options, from the front to the smtpd behind
    ports: list[int] = field(default_factory=list)  # of `listen` and `upstream` at the time


def settings_as_wired(postfix: Postfix, settings: Settings, displaced: Displaced) -> Settings:
    """With the ports that Postfix's lines have, if the settings have moved on since."""
    if not displaced.ports or (wired_as(postfix, settings) and behind(postfix, settings)):
        return settings
    listen, upstream = displaced.ports
    earlier = replace(
        settings,
        listen=settings.listen._replace(port=listen),
        upstream=settings.upstream._replace(port=upstream),
    )
    return earlier if wired_as(postfix, earlier) else settings


def filter_parameter(postfix: Postfix, service: Service, settings: Settings) -> str | None:
    """By which parameter, if any, that service names us."""
    hosts = "|".join(map(re.escape, ("", "127.0.0.1", "localhost", settings.listen.host)))
    us = re.compile(rf"(?:[\w-]+:)?\[?(?:{hosts})\]?:{_port(settings)}")
    for name in ("smtpd_proxy_filter", "content_filter"):
        if service.kind != "unix" and us.fullmatch(postfix.value(service, name)):
            return name
    return None


def hands_mail_to_us(postfix: Postfix, service: Service, settings: Settings) -> bool:
    return milters.judges(service) or bool(filter_parameter(postfix, service, settings))


def _port(settings: Settings) -> int:
    return Settings.listen.port if settings.listen.port == 25 else settings.listen.port


def behind(postfix: Postfix, settings: Settings) -> Service | None:
    """The smtpd that we hand mail to."""
    found = [each for each in postfix.services if each.port == settings.upstream.port]
    return found[-1] if found else None


def entrances(postfix: Postfix, settings: Settings) -> list[Service]:
    """The services that listen for the world's mail: an smtpd or a postscreen each."""
    listening = [
        each
        for each in postfix.services
        if each.kind == "inet"
        and each.command in ("smtpd", "postscreen")
        and each.port not in (settings.upstream.port, *milters.SUBMISSION_PORTS)
    ]
    if on_25 := [each for each in listening if each.port == 25]:
        return on_25
    if naming_us := [each for each in listening if hands_mail_to_us(postfix, each, settings)]:
        return naming_us
    # As behind a router that forwards port 25 to another. One that only takes mail back from
    # some other filter has had its checks switched off.
    checking = [e for e in listening if e.options.get("smtpd_client_restrictions") != ""]
    checking = [each for each in checking if not milters.takes_submissions(each)] or checking
    return checking if len(checking) == 1 else []


def fronts(postfix: Postfix, settings: Settings) -> list[Service]:
    """The smtpd services that speak with those clients."""
    keys = set()
    for entrance in entrances(postfix, settings):
        if entrance.command == "postscreen":
            keys.add(f"{postfix.value(entrance, 'smtpd_service_name')}/pass")
        else:
            keys.add(entrance.key)
    return [each for each in postfix.services if each.key in keys]


def wired_as(postfix: Postfix, settings: Settings) -> Placement | None:
    """The placement whose lines Postfix has, if any."""
    smtpds = [each for each in postfix.services if each.command in ("smtpd", "postscreen")]
    parameters = {filter_parameter(postfix, each, settings) for each in smtpds}
    if "smtpd_proxy_filter" in parameters:
        return "before-queue"
    if "content_filter" in parameters:
        return "after-queue"
    if any(map(milters.judges, smtpds)):
        return "milter"
    smtpd = behind(postfix, settings)
    told = ("smtpd_upstream_proxy_protocol", "smtpd_authorized_xclient_hosts")
    if not smtpd or _checks_nothing(smtpd) or not takes_outsiders(settings):
        return None
    return "port-25" if any(smtpd.options.get(name) for name in told) else None


def _checks_nothing(smtpd: Service) -> bool:
    return "checks-nothing" in smtpd.options.get("smtpd_banner", "")


def without_filter(postfix: Postfix, settings: Settings, displaced: Displaced) -> Postfix:
    """Postfix as it would be without any placement."""
    settings = settings_as_wired(postfix, settings, displaced)
    if filter_parameter(postfix, Service("", "inet", *"------"), settings):
        raise UserError("main.cf itself hands mail to the filter; take that line out first")
    placement, smtpd = wired_as(postfix, settings), behind(postfix, settings)
    postfix = replace(postfix, services=list(map(milters.without_milter, postfix.services)))
    if placement is None and smtpd and not _checks_nothing(smtpd):
        return postfix
    rest = [
        each
        for each in postfix.services
        if each.port != settings.upstream.port
        and each.name not in (TRANSPORT, f"{TRANSPORT}-cleanup")
    ]
    bare = replace(postfix, services=rest)
    if placement == "port-25" and smtpd:
        return replace(bare, services=rest + _back_on_port_25(bare, smtpd, settings, displaced))
    moved = {n: v for n, v in (smtpd.options if smtpd else {}).items() if n in _MILTERS and v}
    for at, service in enumerate(rest):
        if filter_parameter(postfix, service, settings):
            # What the site has put on that line since is its latest word.
            earlier = displaced.options.get(service.key, {}) | moved
            rest[at] = service.with_options(_without_ours(service, earlier, settings))
    return bare


def _without_ours(front: Service, earlier: dict[str, str], settings: Settings) -> dict[str, str]:
    queued = "smtpd_proxy_filter" not in front.options
    ours = _template("after-queue" if queued else "before-queue", settings)[0].options
    options = {name: value for name, value in front.options.items() if ours.get(name) != value}
    options.pop("content_filter" if queued else "smtpd_proxy_filter", None)
    if _OVERRIDES in ours and _OVERRIDES in options and _OVERRIDES not in earlier:
        theirs = [w for w in services.words(options.pop(_OVERRIDES)) if w != ours[_OVERRIDES]]
        options[_OVERRIDES] = ",".join(theirs)
    elif _OVERRIDES in ours:
        options.pop(_OVERRIDES, None)
    return earlier | options


def _back_on_port_25(
    bare: Postfix, smtpd: Service, settings: Settings, displaced: Displaced
) -> list[Service]:
    if any(each.port == 25 for each in bare.services):
        return []
    first, *others = services.parse("\n".join(displaced.services)) or [
        replace(smtpd, name="smtp", options={})
    ]
    ours = {"smtpd_authorized_xclient_hosts", "smtpd_upstream_proxy_protocol", _REWRITING}
    ours.update(_template("port-25", settings)[0].options)
    options = {name: value for name, value in first.options.items() if name in ours}
    options |= {name: value for name, value in smtpd.options.items() if name not in ours}
    return [first.with_options(options), *others]


def with_filter(
    bare: Postfix, placement: Placement, settings: Settings
) -> tuple[list[Service], Displaced]:
    wanted, displaced = _with_placement(bare, placement, settings)
    taking_mail = {each.key for each in fronts(bare, settings)}
    for at, service in enumerate(wanted):
        if service.key in taking_mail and placement == "milter":
            wanted[at] = milters.with_milter(service, milters.INCOMING)
        elif (
            service.key not in taking_mail
            and settings.milter
            and milters.takes_submissions(service)
        ):
            wanted[at] = milters.with_milter(service, milters.OUTGOING)
    return wanted, displaced


def _with_placement(
    bare: Postfix, placement: Placement, settings: Settings
) -> tuple[list[Service], Displaced]:
    sites = fronts(bare, settings)
    if not sites:
        raise UserError("master.cf has no smtpd that takes port 25, so there is nothing to filter")
    if taken := behind(bare, settings):
        raise UserError(
            f"master.cf has a service of its own on {taken.name}; give `upstream` another port"
        )
    ports = [settings.listen.port, settings.upstream.port]
    template = services.parse(postfix_lines(placement, settings))
    *added, smtpd = (replace(each, chroot=sites[0].chroot) for each in template)
    smtpd = replace(smtpd, processes=sites[0].processes)
    # After XCLIENT, Postfix's default takes every client for local, and completes its headers.
    if bare.value(sites[0], _REWRITING) != "permit_inet_interfaces":
        smtpd = smtpd.with_options({n: v for n, v in smtpd.options.items() if n != _REWRITING})
    if placement == "port-25":
        smtpd = smtpd.with_options(sites[0].options | smtpd.options)
        rest = [each for each in bare.services if each not in sites]
        return [*rest, smtpd], Displaced(services=[each.line() for each in sites], ports=ports)
    ours, displaced, wanted = added.pop(0).options, Displaced(ports=ports), list(bare.services)
    for front in sites:
        wanted[wanted.index(front)] = front.with_options(front.options | _merged(bare, front, ours))
        displaced.options[front.key] = {n: v for n, v in front.options.items() if n in ours}
    carried = sites[0].options if placement in ("before-queue", "milter") else {}
    displaced.copied = list(carried)
    smtpd = smtpd.with_options(carried | _merged(bare, sites[0], smtpd.options))
    return [*wanted, *added, smtpd], displaced


def _merged(postfix: Postfix, front: Service, ours: dict[str, str]) -> dict[str, str]:
    if _OVERRIDES not in ours:
        return ours
    both = services.words(f"{postfix.value(front, _OVERRIDES)},{ours[_OVERRIDES]}")
    return ours | {_OVERRIDES: ",".join(dict.fromkeys(both))}


def keeping_additions(
    wanted: list[Service], postfix: Postfix, settings: Settings, displaced: Displaced
) -> list[Service]:
    """Within one placement, options that the site has added to our services stay."""
    ours = {name for each in PLACEMENTS for s in _template(each, settings) for name in s.options}
    ours.update(displaced.copied)
    present = {service.key: service.options for service in postfix.services}
    return [
        each.with_options(
            {n: v for n, v in present.get(each.key, {}).items() if n not in ours} | each.options
        )
        for each in wanted
    ]


def _template(placement: Placement, settings: Settings) -> list[Service]:
    return services.parse(lines(f"postfix/{placement}.cf", settings))
