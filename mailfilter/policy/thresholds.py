"""What the model alone would do: a score, the stage and the thresholds to a decision."""

from dataclasses import replace
from fnmatch import fnmatchcase

from mailfilter.config import RecipientRule, Settings
from mailfilter.label import LABELS
from mailfilter.model.score import Action, Score
from mailfilter.model.version import MOST_HAM, Version
from mailfilter.policy.decision import Decision, Envelope, Reason, Verdict

_CERTAIN = Score(log_odds=100.0)


def settings_for(recipient: str, settings: Settings) -> RecipientRule:
    for rule in settings.recipients:
        if _matches(recipient, rule.match):
            return rule
    return settings.for_other_recipients


def decide(
    score: Score, model: Version, own: RecipientRule, envelope: Envelope, settings: Settings
) -> Decision:
    """For the recipients whose settings are `own`."""
    probability, stage = score.probability, model.stage(settings.stages)
    cause: Reason = "correction" if score.corrected else "model"

    def decision(verdict: Verdict, action: Action, reason: Reason) -> Decision:
        return Decision(probability, score.log_odds, verdict, action, reason, model.id)

    if probability < own.flag:
        is_ham = probability + own.flag <= 1 and stage != "starter"
        return decision("ham" if is_ham else "unsure", "accept", cause)
    if stage == "starter":
        return decision("unsure", "accept", "stage")
    if score.at_most == "accept":
        return decision("unsure", "accept", "doubt")
    if "flag" in model.unsafe and not score.corrected:
        return decision("unsure", "accept", "held_back")
    if own.reject is None or probability < own.reject:
        return decision("spam", "flag", cause)
    if obstacle := _doubt_about_rejecting(score, model, settings) or ban(envelope, settings):
        return decision("spam", "flag", obstacle)
    return decision("spam", "reject", "model")


def decide_test_string(
    model: Version, own: RecipientRule, envelope: Envelope, settings: Settings
) -> Decision:
    """It is certain spam, whatever the model has been taught."""
    enough: dict[str, int] = dict.fromkeys(LABELS, settings.stages.trained)
    trusted = replace(model, id="", examples=enough, mail=enough, unsafe={})
    decision = decide(_CERTAIN, trusted, own, envelope, settings)
    return decision._replace(reason="gtube", model=model.id)


def held_back(model: Version, settings: Settings) -> str | None:
    """Say which threshold is kept from working, if any, and why."""
    stage = model.stage(settings.stages)
    if stage == "starter":
        return f"nothing is flagged or rejected until there are {settings.stages.learning} ham"
    if stage == "learning" and may_reject(settings) and "flag" not in model.unsafe:
        return (
            f"nothing is rejected until there are {settings.stages.trained} examples of each "
            "label, not counting CSV rows"
        )
    return danger(model, settings)


def danger(model: Version, settings: Settings) -> str | None:
    """Say which action is held back because it would hit too much ham, if any."""
    if "flag" in model.unsafe:
        action, effect = "flag", "only corrections are flagged, and nothing is rejected"
    elif model.unsafe and may_reject(settings) and model.stage(settings.stages) == "trained":
        action, effect = "reject", "nothing is rejected"
    else:
        return None
    return (
        f"{effect}, because this model would {action} {model.unsafe[action]:.1%} of the held-out "
        f"ham, where {MOST_HAM[action]:.1%} is the limit"
    )


def may_reject(settings: Settings) -> bool:
    rejects = [settings.thresholds.reject, *(rule.reject for rule in settings.recipients)]
    return not settings.after_queue and any(reject is not None for reject in rejects)


def _doubt_about_rejecting(score: Score, model: Version, settings: Settings) -> Reason | None:
    if score.corrected:
        return "correction"
    if model.stage(settings.stages) != "trained":
        return "stage"
    if score.at_most != "reject":
        return "doubt"
    return "held_back" if model.unsafe else None


def ban(envelope: Envelope, settings: Settings) -> Reason | None:
    """Why nothing that comes in this envelope may be rejected."""
    never = settings.never_reject
    if settings.after_queue or envelope.queued:  # the MTA would bounce to a forged sender
        return "after_queue"
    if (
        any(_matches(envelope.sender, pattern) for pattern in never.senders)
        or any(_matches(r, pattern) for r in envelope.recipients for pattern in never.recipients)
        or (envelope.client is not None and any(envelope.client in net for net in never.clients))
    ):
        return "never_reject"
    return None


def _matches(address: str, pattern: str) -> bool:
    """Ignore case and quotes; `ann+lists@` is also `ann@`; RFC 5321 allows a bare `postmaster`."""
    address = address.lower().replace('"', "")
    local, _, domain = (address if "@" in address else address + "@").rpartition("@")
    return any(
        fnmatchcase(f"{name}@{domain}", pattern) for name in (local, local.partition("+")[0])
    )
