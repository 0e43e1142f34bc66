import dataclasses
import itertools
import math
import re
from ipaddress import ip_address

import pytest
import yaml

from mailfilter import config
from mailfilter.config import loading
from mailfilter.errors import SettingsError
from mailfilter.label import LABELS
from mailfilter.model import store
from mailfilter.model.score import Score
from mailfilter.model.scorer import Scorer
from mailfilter.model.version import Version
from mailfilter.policy import Envelope
from mailfilter.policy.decision import mildest
from mailfilter.policy.thresholds import decide, settings_for
from mailfilter.screening import screen
from mailfilter.state import shipped
from tests.support.mail import SPAM


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "settings.yaml").write_bytes(text.encode(encoding))
        return loading.load(tmp_path / "settings.yaml")

    return load


def keys_of(section):
    return {
        key.name: keys_of(value)
        if dataclasses.is_dataclass(value := getattr(section, key.name))
        else None
        for key in dataclasses.fields(section)
    }


def test_the_annotated_file_explains_every_key_with_its_default(load):
    text = shipped("config/mailfilter.yaml").read_text()
    assert load(text) == config.Settings() == load("")
    text = text.replace("#state_dir", "state_dir")
    shown = {
        k: dict.fromkeys(v) if isinstance(v, dict) else None
        for k, v in yaml.safe_load(text).items()
    }
    assert shown == keys_of(config.Settings())
    assert not re.search(r"(?m)^ *[^# \n].*\n *\w+: ", re.sub(r"(?m)^\w+:\n", "", text)), (
        "a key has no comment"
    )
    restart = {key.name for key in dataclasses.fields(config.Settings) if key.metadata["restart"]}
    assert set(re.findall(r"\(restart\)\n(\w+):", text)) == restart


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_people_save_and_type_it(load, tmp_path, encoding):
    text = (
        '---\r\nthresholds:\r\n    flag: "95e-2"  # ä\r\n    reject:\r\nlisten: 10:25\r\nlimits: '
        "{message_size: 10M}\r\ntrusted_peers: ::1\r\nstate_dir: here\r\ntraining: No"
    )
    settings = load(text, encoding)
    assert settings.thresholds == config.Thresholds(0.95, None)
    assert (settings.listen, settings.limits.message_size) == (("10", 25), 10 * 2**20)
    assert (str(settings.trusted_peers[0]), settings.state_dir, settings.training) == (
        "::1/128",
        tmp_path / "here",
        False,
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("threshold: {}", "line 1: unknown key threshold; did you mean thresholds?"),
        ("thresholds:\n  rejcet: 1", "line 2: unknown key thresholds.rejcet; did you mean reject?"),
        ("thresholds: {flag: .nan}", "thresholds.flag cannot be '.nan'; write a probability"),
        ("thresholds: {reject: 99}", "or null for none"),
        ("thresholds:\n  flag: 0,9", "such as 0.99"),
        ("thresholds: {reject: 0.8}", "below flag"),
        ("thresholds: 0.9", "`key: value` lines for flag, reject"),
        ("workers: 1\nworkers: 2", "line 2: workers is given twice"),
        ("thresholds:\nflag: 0.8", "indent it under thresholds"),
        ("upstream: 127.0.0..1:25", "write host:port"),
        ('hostname: "\\U00110000"', "not readable as YAML"),
        ("state_dir: $HOME/mail", "without variables"),
        ("listen: 25", "write host:port"),
        ("upstream: 127.0.0.1:10025", "loop"),
        ("trusted_peers: [0.0.0.0/0]", "open relay"),
        ("trusted_peers: [192.0.2.1/24]", "192.0.2.0/24"),
        ("never_reject:\n  senders: [*@a]", "quote"),
        ("thresholds:\n\tflag: 1", "indent with spaces"),
        ("recipients: [{flag: 0.95}]", "match"),
        ("listen: !!python/object/apply:os.getpid []", "a list or section"),
    ],
)
def test_a_mistake_is_named_with_its_fix(load, text, message):
    with pytest.raises(SettingsError, match=re.escape(message)):
        load(text)


def decision(
    probability, settings, stage="trained", at_most="reject", unsafe=(), corrected=False, **envelope
):
    score = Score(math.log(probability / (1 - probability)), at_most, corrected)
    examples = dict.fromkeys(LABELS, {"starter": 0, "learning": 30, "trained": 300}[stage])
    model = Version("id", 0, examples, examples, 0, None, unsafe=dict.fromkeys(unsafe, 0.06))
    envelope = Envelope(**envelope)
    each = [settings_for(recipient, settings) for recipient in envelope.recipients or [""]]
    return mildest(decide(score, model, own, envelope, settings) for own in each)


def test_an_action_that_is_held_back_gives_way_to_a_milder_one(load):
    def outcome(**how):
        decided = decision(0.9999, load(""), **how)
        return decided.action, decided.reason

    assert outcome(unsafe=["reject"]) == ("flag", "held_back")
    assert outcome(unsafe=["flag"]) == ("accept", "held_back")
    assert outcome(unsafe=["flag"], corrected=True) == ("flag", "correction")


def test_doubt_holds_whatever_the_thresholds_are(load):
    settings = load("thresholds: {flag: 0.6, reject: 0.7}")
    decisions = [decision(0.8, settings, at_most=most) for most in ("accept", "flag", "reject")]
    assert [(d.verdict, d.action, d.reason) for d in decisions] == [
        ("unsure", "accept", "doubt"),
        ("spam", "flag", "doubt"),
        ("spam", "reject", "model"),
    ]


def test_stages_and_thresholds(load):
    def outcomes(stage):
        decisions = [decision(p, load(""), stage) for p in (0.0999, 0.5, 0.9001, 0.9991)]
        return [(d.verdict, d.action) for d in decisions]

    assert outcomes("starter") == [("unsure", "accept")] * 4
    assert outcomes("trained") == [
        ("ham", "accept"),
        ("unsure", "accept"),
        ("spam", "flag"),
        ("spam", "reject"),
    ]
    assert outcomes("learning")[3] == ("spam", "flag")


def test_exceptions_and_the_mildest_recipient(load):
    settings = load(
        "recipients: [{match: 'sales@*', reject: null}, {match: '*@calm.example', "
        "flag: 0.99999, reject: 1}]\n"
        "thresholds: {flag: 0.8}\nnever_reject: {senders: ['*@friend.example'], "
        "clients: [192.0.2.0/24]}"
    )

    def action(*recipients, sender="x@y", client="198.51.100.1"):
        envelope = {"sender": sender, "recipients": recipients, "client": ip_address(client)}
        return decision(0.9999, settings, **envelope).action

    assert settings.recipients[0].flag == 0.8
    assert action("a@b") == action("a@b", sender="x@notfriend.example") == "reject"
    assert action("a@b", "Sales+eu@b") == action("postmaster") == action("a@b", "abuse@b") == "flag"
    assert action("a@b", sender="X@Friend.example") == action("a@b", client="192.0.2.7") == "flag"
    assert action("a@b", "a@calm.example") == "accept"


def test_among_equal_actions_the_first_recipient_gives_the_reason(trained):
    trained.configure(recipients=[{"match": "ann@*", "reject": None}])
    stored, own = store.read_current(trained.state / "models"), loading.load(trained.config)
    scorer = Scorer(stored.version, stored.weights)
    reasons = {"ann@example.net": "model", "postmaster@example.net": "never_reject"}
    for recipients in itertools.permutations(reasons):
        decision = screen(SPAM, Envelope("", recipients), scorer, own).decision
        assert (decision.action, decision.reason) == ("flag", reasons[recipients[0]])
