"""What rules and acquaintance make of the model's decision. They never change the probability."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple, get_args

from mailfilter.policy.decision import Decision, Reason, mildest

# Proven: DKIM or SPF passes for the From domain. Forged: neither does, and its DMARC policy is
# quarantine or reject.
AuthorProof = Literal["proven", "unproven", "forged"]
SpfResult = Literal["pass", "fail", "unknown"]


class Proof(NamedTuple):
    author: AuthorProof = "unproven"
    envelope: SpfResult = "unknown"


class RuleMatch(NamedTuple):
    number: int
    kind: Literal["allow", "block"]
    by_author: bool
    by_envelope: bool


class Standing(NamedTuple):
    """Of the sender, with one recipient."""

    rules: tuple[RuleMatch, ...] = ()  # the most specific first
    junked: bool = False  # the recipient last moved the sender's proven mail to Junk
    answers_us: bool = False  # what we lately sent to that very address
    answers_for_domain: bool = False  # what we sent to its domain
    written_to: bool = False
    regular: bool = False
    frequent: bool = False
    frequent_at_site: bool = False
    unchecked: bool = False  # some of that could not be looked up


STRANGER = Standing()


class Case(NamedTuple):
    """A message, for one recipient."""

    by_model: Decision
    standing: Standing


@dataclass(frozen=True, slots=True)
class Cases:
    each: Collection[Case]
    may_block: bool  # whether a `block` rule may reject this message, or only flag it

    def decide(self, proof: Proof) -> Decision:
        decision = mildest(self._decide(case, proof) for case in self.each)
        return decision._replace(is_forged=True) if proof.author == "forged" else decision

    def proof_that_matters(self) -> tuple[bool, bool]:
        """Whether that of the author, and that of the envelope sender, could change the action."""
        authors, envelopes = get_args(AuthorProof), get_args(SpfResult)
        action = {pair: self.decide(Proof(*pair)).action for pair in product(authors, envelopes)}
        return (
            any(len({action[a, e] for a in authors}) > 1 for e in envelopes),
            any(len({action[a, e] for e in envelopes}) > 1 for a in authors),
        )

    def _decide(self, case: Case, proof: Proof) -> Decision:
        by_model, standing = case
        perhaps_allowed = False
        for rule in standing.rules:
            if rule.kind == "block":
                rejects = self.may_block and not perhaps_allowed
                blocked = by_model._replace(verdict="spam", reason="blocked", rule=rule.number)
                return blocked._replace(action="reject" if rejects else "flag")
            is_met = rule.by_author or proof.envelope == "pass"
            if is_met and proof.author != "forged":
                return _accepted(by_model, "allowed")._replace(rule=rule.number)
            perhaps_allowed |= not rule.by_author and proof.envelope == "unknown"
        decision = _by_acquaintance(by_model, standing, proof.author)
        if perhaps_allowed or standing.unchecked:  # a failure of ours rejects nothing
            return _at_most_flagged(decision, "unchecked")
        return decision


def _by_acquaintance(by_model: Decision, standing: Standing, author: AuthorProof) -> Decision:
    """The first that applies decides."""
    if standing.answers_us and author != "forged":
        return _accepted(by_model, "reply")
    if standing.junked:
        # A rejection could end the subscription, also for those here who do want this mail.
        is_spared = standing.frequent_at_site and author != "forged"
        if by_model.action == "accept" or (by_model.action == "reject" and is_spared):
            return by_model._replace(verdict="spam", action="flag", reason="junked")
        return by_model
    if author == "proven" and standing.written_to:
        return _accepted(by_model, "correspondent")
    if author == "proven" and standing.regular:
        return _accepted(by_model, "regular")
    known = (standing.written_to, standing.regular, standing.frequent, standing.answers_for_domain)
    if author != "forged" and any(known):
        return _at_most_flagged(by_model, "known_sender")
    return by_model


def _accepted(decision: Decision, reason: Reason) -> Decision:
    if decision.action == "accept":
        return decision
    return decision._replace(verdict="ham", action="accept", reason=reason)


def _at_most_flagged(decision: Decision, reason: Reason) -> Decision:
    if decision.action == "reject":
        return decision._replace(action="flag", reason=reason)
    return decision
