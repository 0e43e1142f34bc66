"""Judge mail in a command's own process, where there is no daemon to do it."""

import os
import pwd

from mailfilter.config import Settings
from mailfilter.counters import Counters
from mailfilter.intake import InForce, Intake
from mailfilter.model import store
from mailfilter.model.scorer import Scorer
from mailfilter.senders import facts, rules
from mailfilter.state import State


def become_owner(state: State) -> None:
    """For good, so that root leaves no file that the service could not open."""
    os.umask(0o077)
    state.create()
    owner = state.root.stat()
    if os.geteuid() == 0 and owner.st_uid != 0:
        os.initgroups(pwd.getpwuid(owner.st_uid).pw_name, owner.st_gid)
        os.setgid(owner.st_gid)
        os.setuid(owner.st_uid)


def in_force(settings: Settings) -> InForce:
    state = State(settings.state_dir)
    stored, _ = store.read_best(state.models)
    taught = facts.TaughtFacts(facts.read_published(state))
    scorer = Scorer(stored.version, stored.weights)
    return InForce(settings, scorer, rules.load(state, settings.training), taught)


def own_intake(settings: Settings) -> Intake:
    return Intake(in_force(settings), Counters.create(1))
