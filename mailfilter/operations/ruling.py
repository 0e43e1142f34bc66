"""Make, list and remove rules. Each change returns once the daemon has it."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.examples.backup import take_rules_from_restored
from mailfilter.senders import rules
from mailfilter.senders.rules import Kind, Rule, Rules
from mailfilter.senders.sightings import Sightings
from mailfilter.service.control import ask_daemon
from mailfilter.shared_database import Unusable
from mailfilter.state import State


class Listed(NamedTuple):
    rule: Rule
    applied: float | None  # when it last did, on this host


class Made(NamedTuple):
    rule: Rule
    earlier: Rule | None  # for the same sender and recipient; it is `rule` if nothing changed


def listed(settings: Settings) -> list[Listed]:
    state, applied = State(settings.state_dir), {}
    take_rules_from_restored(state)
    sightings = Sightings(state)
    with suppress(Unusable), closing(sightings.database):
        applied = sightings.rules_applied()
    return [
        Listed(rule, applied.get(rule.key)) for rule in rules.load(state, settings.training).each
    ]


def make(settings: Settings, kind: Kind, who: str, recipient: str | None, by: str) -> Made:
    names = rules.read_name(who), None if recipient is None else rules.read_name(recipient)
    with _changing(settings) as (state, old):
        earlier = next((rule for rule in old.each if (rule.who, rule.recipient) == names), None)
        if earlier and earlier.kind == kind:
            return Made(earlier, earlier)
        rule = Rule(old.last_number + 1, kind, *names, by, round(time.time()))
        others = [each for each in old.each if each != earlier]
        rules.save(state, Rules((*others, rule), rule.number))
    return Made(rule, earlier)


def remove(settings: Settings, number: int) -> Rule:
    with _changing(settings) as (state, old):
        rule = next((rule for rule in old.each if rule.number == number), None)
        if rule is None:
            raise UserError(f"there is no rule {number}; `mailfilter rules` lists them")
        rules.save(state, replace(old, each=tuple(each for each in old.each if each != rule)))
    return rule


@contextmanager
def _changing(settings: Settings) -> Iterator[tuple[State, Rules]]:
    if not settings.training:
        raise UserError(
            "this host only follows models (training: false); run this on the one that trains, "
            "and the rules come with models/"
        )
    state = State(settings.state_dir)
    state.create()
    take_rules_from_restored(state)
    with state.lock("rules", lambda: None):
        yield state, rules.load(state, training=True)
    ask_daemon(state)
