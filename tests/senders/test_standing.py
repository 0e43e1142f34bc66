"""From probability to action: the order of rules and acquaintance, and what is remembered."""

import time

import pytest

from mailfilter.message.heading import Heading, addresses_in
from mailfilter.policy import Decision
from mailfilter.policy.standing import Case, Cases, Proof, Standing
from mailfilter.senders.acquaintance import Acquaintance
from mailfilter.senders.facts import TaughtFacts, key, pack
from mailfilter.senders.rules import Rule, Rules
from mailfilter.senders.sightings import DAY, Sighting

ANN, BOB = "ann@firm.example", "bob@example.net"
VERDICTS = {"accept": "ham", "flag": "spam", "reject": "spam"}


def cases(by_model, *standings):
    decision = Decision(0.5, 0, VERDICTS[by_model], by_model, "model", "id")
    return Cases([Case(decision, standing) for standing in standings], may_block=True)


def by_rules(*rules, author=ANN, sender="x@elsewhere.example"):
    """A rule is written as in `allow who recipient`."""
    each = [Rule(n, *[*text.split(), None][:3], "", 0) for n, text in enumerate(rules)]
    return Standing(Rules(tuple(each)).matching(addresses_in(author), sender, "Bob+x@example.net"))


@pytest.mark.parametrize(
    ("by_model", "standing", "proven", "unproven", "forged"),
    [
        ("reject", by_rules(f"allow {ANN}"), "accept", "accept", "reject"),
        ("accept", by_rules("block @firm.example"), "reject", "reject", "reject"),
        ("flag", by_rules("block @firm.example", f"allow {ANN}"), "accept", "accept", "reject"),
        ("flag", by_rules(f"allow {ANN}", f"block @firm.example {BOB}"), *["reject"] * 3),
        ("flag", by_rules(f"block {ANN} carol@example.net"), *["flag"] * 3),
        ("reject", Standing(answers_us=True, junked=True), "accept", "accept", "reject"),
        ("accept", Standing(junked=True, written_to=True), *["flag"] * 3),
        ("reject", Standing(junked=True, regular=True), *["reject"] * 3),
        ("reject", Standing(junked=True, frequent_at_site=True), "flag", "flag", "reject"),
        ("reject", Standing(written_to=True), "accept", "flag", "reject"),
        ("flag", Standing(regular=True), "accept", "flag", "flag"),
        ("reject", Standing(frequent=True), "flag", "flag", "reject"),
        ("reject", Standing(answers_for_domain=True), "flag", "flag", "reject"),
        ("flag", Standing(frequent=True), *["flag"] * 3),
        ("accept", by_rules(f"allow {ANN}"), *["accept"] * 3),
        ("reject", Standing(unchecked=True), *["flag"] * 3),
    ],
)
def test_the_first_line_that_applies_decides(by_model, standing, proven, unproven, forged):
    case = cases(by_model, standing)
    actions = [case.decide(Proof(author)).action for author in ("proven", "unproven", "forged")]
    assert actions == [proven, unproven, forged]
    assert case.proof_that_matters() == (len(set(actions)) > 1, False)


def test_the_mildest_recipient_decides():
    assert cases("accept", by_rules(f"block {ANN}"), Standing()).decide(Proof()).action == "accept"


def test_allow_takes_the_envelopes_word_only_with_spf():
    case = cases("reject", by_rules(f"allow {ANN}", author="a@b.example", sender=ANN))
    actions = [case.decide(Proof(envelope=spf)).action for spf in ("pass", "unknown", "fail")]
    assert actions == ["accept", "flag", "reject"] and case.proof_that_matters()[1]


@pytest.mark.parametrize(
    ("author", "sender", "blocked", "allowed"),
    [
        ('"Smith, Ann" <ANN+shop@Firm.example>', "", True, True),
        (f'"{ANN}" <eve@evil.example>', "", False, False),
        (f"{ANN}, eve@evil.example", "", True, False),
        ("ann@notfirm.example", "ann@firm.example.org", False, False),
        ("", f"prvs=1234abcd={ANN}", True, False),
        ("", "SRS0=hh=tt=firm.example=ann@forwarder.example", True, False),
        ("", "SRS1=hh=forwarder.example==hh=tt=firm.example=ann@second.example", True, False),
    ],
)
def test_which_addresses_a_rule_matches(author, sender, blocked, allowed):
    for who in (ANN, "@firm.example"):
        assert bool(by_rules(f"block {who}", author=author, sender=sender).rules) == blocked
    assert bool(by_rules(f"allow {ANN}", author=author, sender=sender).rules) == allowed


@pytest.mark.parametrize(
    ("taught", "seen", "is_frequent"),  # in days ago; seen is a count, the first and the last
    [
        ([20, 15, 10, 5, 1], None, True),
        ([20, 15, 10, 5], None, False),
        ([13, 9, 7, 5, 1], None, False),
        ([], (5, 15, 0), True),
        ([], (50, 400, 181), False),
        ([40, 30, 20], (2, 3, 0), True),
        ([20, 10, 1], (3, 20, 1), False),
    ],
)
def test_five_messages_over_two_weeks_make_a_frequent_sender(taught, seen, is_frequent):
    now, fact = int(time.time()), key("accepted", BOB, ANN)
    facts = TaughtFacts(pack((fact, now - days * DAY) for days in taught))
    sightings = {fact: Sighting(seen[0], now - seen[1] * DAY, now - seen[2] * DAY)} if seen else {}
    known = Acquaintance(facts, sightings, now)
    assert known.added_to(Standing(), Heading((ANN,)), BOB).frequent == is_frequent
    assert not known.added_to(Standing(), Heading((ANN,)), "carol@example.net").frequent
