"""From a score and what is known of the sender to a decision with its reason. No I/O."""

from mailfilter.policy.decision import Decision, Envelope
from mailfilter.policy.thresholds import danger, held_back

__all__ = ["Decision", "Envelope", "danger", "held_back"]
