"""`allow` and `block` rules: which of them match a message, and the file that keeps them.

The file is beside the examples. A copy in models/ takes the rules to hosts that follow that folder.
"""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Literal

from mailfilter import addresses
from mailfilter.errors import UserError
from mailfilter.policy.standing import RuleMatch
from mailfilter.senders import facts
from mailfilter.state import Busy, State, replace_file

FORMAT = 1
Kind = Literal["allow", "block"]
_WHO = re.compile(r"""[^\s@<>,;*"]*@[a-z0-9_-]+(?:\.[a-z0-9_-]+)*""")
_IN_BRACKETS = re.compile(r"[^<>]*<([^<>]*)>")


@dataclass(frozen=True)
class Rule:
    number: int
    kind: Kind
    who: str  # ann@example.org or @example.org
    recipient: str | None  # likewise; None for the whole site
    by: str
    created: float

    @property
    def key(self) -> int:
        """Among the sightings. After a restore, its number may have been another's."""
        return facts.key("rule", f"{self.number} {self.created}")


@dataclass(frozen=True)
class Rules:
    each: tuple[Rule, ...] = ()
    last_number: int = 0  # the journal names rules by number, so none is given twice

    @cached_property
    def _by_names(self) -> dict[tuple[str | None, str], Rule]:
        return {(rule.recipient, rule.who): rule for rule in self.each}

    @cached_property
    def _keys(self) -> dict[int | None, int]:
        return {rule.number: rule.key for rule in self.each}

    def key_of(self, number: int | None) -> int | None:
        return self._keys.get(number)

    def matching(
        self, authors: tuple[str, ...], sender: str, recipient: str
    ) -> tuple[RuleMatch, ...]:
        """The recipient's before the site's, an address before a domain, `allow` before `block`."""
        if not self.each:
            return ()
        author, envelope = _names(authors if len(authors) == 1 else []), _names([sender])
        # Anyone can write these, so they may count against a message and never for it.
        claimed = _names([*authors, sender, addresses.inside(sender) or ""])
        matches = []
        for scope, who in product([*_names([recipient]), None], claimed):
            rule = self._by_names.get((scope, who))
            if rule and (rule.kind == "block" or who in author or who in envelope):
                matches.append(RuleMatch(rule.number, rule.kind, who in author, who in envelope))
        return tuple(matches)

    def packed(self) -> bytes:
        rules = [asdict(rule) for rule in self.each]
        content = {"format": FORMAT, "last_number": self.last_number, "rules": rules}
        return json.dumps(content, indent=1).encode() + b"\n"


def _names(given: Iterable[str]) -> list[str]:
    """All that a rule may call these addresses, the most specific first."""
    whole = [addresses.normal(address) for address in given if "@" in address]
    domains = [f"@{addresses.domain_of(address)}" for address in whole]
    return list(dict.fromkeys([*whole, *map(addresses.mailbox, whole), *domains]))


def read_name(text: str) -> str:
    """An address or a domain, as a person types or pastes it."""
    name = text.strip()
    if pasted := _IN_BRACKETS.fullmatch(name):
        name = pasted[1]
    name = addresses.normal(name.removeprefix("mailto:").removeprefix("*"))
    if not _WHO.fullmatch(name) or not name.isprintable():
        raise UserError(
            f"{text!r} is no address or domain; write ann@example.org, or @example.org for all "
            "of a domain"
        )
    return name


def load(state: State, training: bool) -> Rules:
    """A host that follows another's models/ has only the copy there."""
    for path in (state.rules, state.published_rules) if training else (state.published_rules,):
        try:
            return unpack(path.read_bytes(), path)
        except FileNotFoundError:
            continue
    return Rules()


def unpack(content: bytes, path: Path) -> Rules:
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise UserError(f"{path} was written by a newer mailfilter; upgrade this one")
        rules = Rules(tuple(Rule(**each) for each in stored["rules"]), int(stored["last_number"]))
        if any(rule.kind not in ("allow", "block") or "@" not in rule.who for rule in rules.each):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        fix = "delete it, and the copy in models/ takes its place"
        if path.parent.name == "models":
            fix = "copy it again, or delete it"
        raise UserError(f"{path} is damaged; {fix}") from None
    return rules


def save(state: State, rules: Rules) -> None:
    """Call with the rules lock held."""
    with state.as_owner():
        for path in (state.rules, state.published_rules):
            if not path.exists() or path.read_bytes() != rules.packed():
                replace_file(path, rules.packed())


def mend_copy(state: State) -> None:
    """As after models/ was deleted. If a command is changing the rules, it does this itself."""
    with suppress(Busy), state.lock("rules"):
        save(state, load(state, training=True))
