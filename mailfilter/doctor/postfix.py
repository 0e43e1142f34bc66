"""Checks of the site's Postfix: its lines for us, and what they keep."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.doctor import path
from mailfilter.doctor.finding import Finding
from mailfilter.errors import UserError
from mailfilter.mta import milters, wiring
from mailfilter.mta.losses import losses, remedy, size_limit, unlistable
from mailfilter.mta.placements import Placement, takes_outsiders
from mailfilter.mta.postfix import Postfix
from mailfilter.mta.record import Record
from mailfilter.policy.thresholds import may_reject

_HOW = {
    "before-queue": "it hands mail to us before its queue, and its milters see the real client",
    "after-queue": "it hands mail to us after its queue, and we never reject",
    "port-25": "it takes mail from us, and its checks and milters see the real client",
    "milter": "it asks our milter about mail on port 25, after its own",
}
_BLIND_MILTERS = (
    "milters see 127.0.0.1 in place of the client: DMARC is not enforced, and OpenDKIM signs "
    "outside mail that claims your domain"
)


def lines_and_path(settings: Settings, settings_file: Path | None) -> Iterator[Finding]:
    try:
        postfix = Postfix.read()
    except UserError:
        yield Finding("note", "Postfix", "its settings cannot be read, so they are not checked")
        postfix = None
    try:
        displaced = (Record.read(settings_file) if settings_file else Record()).displaced
    except UserError as error:
        yield Finding("FAIL", "Postfix", *str(error).split("; ", 1))
        return
    if postfix and wiring.settings_as_wired(postfix, settings, displaced) != settings:
        text = (
            "its lines have the ports that `listen` and `upstream` had before, so mail is deferred"
        )
        yield Finding("FAIL", "Postfix", text, f"sudo {command_line('connect')}")
        return
    placement = postfix and wiring.wired_as(postfix, settings)
    if not postfix or not placement:
        if postfix and _names_milter(postfix, settings):
            yield Finding("note", "Postfix", "it names our milter in lines that are not checked")
        elif postfix and not takes_outsiders(settings):
            text = f"it hands no mail to port {settings.listen.port} yet, so none is filtered"
            yield Finding("note", "Postfix", f"{text}; run: sudo {command_line('connect')}")
        return
    problems = list(_problems(postfix, placement, settings, displaced))
    if not any(problem.outcome == "FAIL" for problem in problems):
        problems += path.through_us(postfix, placement, settings)
    yield from problems or [Finding("ok", "Postfix", _HOW[placement])]


def _names_milter(postfix: Postfix, settings: Settings) -> bool:
    """As a site has it that has set the milter up by hand."""
    if not settings.milter:
        return False
    where = settings.milter
    name = where.name if isinstance(where, Path) else f":{where.port}"
    fronts = wiring.fronts(postfix, settings)
    return any(name in postfix.value(front, "smtpd_milters") for front in fronts)


def _problems(
    postfix: Postfix, placement: Placement, settings: Settings, displaced: wiring.Displaced
) -> Iterator[Finding]:
    connect = f"sudo {command_line('connect', '--placement', placement)}"
    if placement == "after-queue" and may_reject(settings):
        text = "we are its content_filter, where a rejection would bounce to a forged sender"
        yield Finding("FAIL", "Postfix", text, "set after_queue: true")
    for front in wiring.fronts(postfix, settings):
        is_past_us = front.port == 25 if placement == "port-25" else True
        if is_past_us and not wiring.hands_mail_to_us(postfix, front, settings):
            text = f"mail that `{front.name} {front.kind}` takes is not filtered"
            if front.kind == "pass":
                text += "; with postscreen, our options belong on that line"
            yield Finding("FAIL", "Postfix", text, connect)
            return
    try:
        bare = wiring.without_filter(postfix, settings, displaced)
        # What the milter needs is looked at apart.
        wanted, _ = wiring.with_filter(bare, placement, replace(settings, milter=None))
        yield from _of_milter(postfix, bare, placement, settings, connect)
    except UserError as error:
        yield Finding("note", "Postfix", f"its lines are not the shipped ones: {error}")
        return
    if lost := losses(bare, placement, settings):
        text = f"{placement} does not keep {', '.join(lost)}"
        yield Finding("FAIL", "Postfix", text, remedy(bare, settings))
    present = {service.key: service for service in postfix.services}
    lacking = {
        name
        for service in wanted
        for name, value in service.options.items()
        if service.key not in present
        or postfix.value(present[service.key], name) != postfix.expanded(value)
    }
    smtpd, sites = wiring.behind(postfix, settings), wiring.fronts(bare, settings)[0].options
    if placement == "before-queue" and smtpd:
        copies = {name for name in displaced.copied if name in smtpd.options}
        if stale := (copies - wanted[-1].options.keys()) | (lacking & sites.keys()):
            text = (
                f"{', '.join(sorted(stale))} on port 25 has changed, but not on the smtpd behind us"
            )
            yield Finding("FAIL", "Postfix", text, connect)
            lacking -= stale
    if unknown := unlistable(bare, placement, settings):
        yield Finding("note", "Postfix", unknown)
    if placement != "after-queue" and settings.limits.message_size < size_limit(bare, settings):
        yield Finding(
            "note", "Postfix", "it takes larger mail than limits.message_size lets through"
        )
    if lacking:
        yield _cost_of_lacking(lacking, postfix, bare, settings)._replace(fix=connect)
    if len(present) < len(postfix.services):
        yield Finding("FAIL", "Postfix", "master.cf has a service twice", connect)
    commands = {(service.command, service.kind) for service in postfix.services}
    if ("smtpd", "pass") in commands and ("postscreen", "inet") not in commands:
        text = "master.cf has postscreen's smtpd but no postscreen; did our lines replace it?"
        yield Finding("note", "Postfix", text, f"disconnect, put its line back, and: {connect}")


def _of_milter(
    postfix: Postfix, bare: Postfix, placement: Placement, settings: Settings, connect: str
) -> Iterator[Finding]:
    wanted, _ = wiring.with_filter(bare, placement, settings)
    switches = [
        {
            each.key: each.options.get(milters.SWITCH)
            for each in among
            if milters.SWITCH in each.options
        }
        for among in (wanted, postfix.services)
    ]
    is_current = milters.wanted_main_cf(postfix, settings, placement == "milter") == postfix.main_cf
    if placement == "milter" and not (settings.milter and is_current):
        text = "main.cf does not have our milter last, or not where `milter` says"
        yield Finding("FAIL", "milter", text, connect)
    elif switches[0] != switches[1] or not is_current:
        yield Finding("note", "milter", f"some outgoing mail does not reach it; run: {connect}")


def _cost_of_lacking(
    lacking: set[str], postfix: Postfix, bare: Postfix, settings: Settings
) -> Finding:
    has_milters = any(
        bare.value(front, name)
        for front in wiring.fronts(bare, settings)
        for name in ("smtpd_milters", "smtpd_milter_maps")
    )
    blind = bool(lacking & {"smtpd_banner", "smtpd_authorized_xclient_hosts"})
    costs = []
    if has_milters and blind:
        costs.append(_BLIND_MILTERS)
    elif has_milters and "smtpd_milters" in lacking:
        costs.append("milters run in front of us, where they see no content")
    inherited = (lacking & postfix.main_cf.keys()) - {"smtpd_banner", "smtpd_milters"}
    if blind:  # in the lines of 0.1.0, these do no harm
        inherited &= {"smtpd_end_of_data_restrictions", "smtpd_command_filter"}
    if inherited:
        costs.append(
            f"{', '.join(sorted(inherited))} from main.cf also applies on the way through us, "
            "which can defer mail or check it twice"
        )
    start = "its lines for us are those of an earlier release, or incomplete"
    if costs:
        return Finding("FAIL", "Postfix", f"{start}: {'; '.join(costs)}")
    later = f"once you have any, {_BLIND_MILTERS}" if blind else f"they lack {min(lacking)}"
    return Finding("note", "Postfix", f"{start}; that does no harm yet, but {later}")
