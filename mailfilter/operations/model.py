"""The published model, and what it may do."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mailfilter.config import Settings
from mailfilter.model import held_out, store
from mailfilter.model.held_out import Rates
from mailfilter.model.version import Stage
from mailfilter.policy import held_back
from mailfilter.state import State


@dataclass(frozen=True)
class LiveModel:
    stored: store.Stored
    stage: Stage
    held_back: str | None
    problem: str | None  # why this is not the version that `current` names

    @property
    def id(self) -> str:
        return self.stored.version.id

    @property
    def pipeline(self) -> Path:
        return self.stored.folder / store.PIPELINE

    def held_out(self, settings: Settings) -> dict[str, Rates]:
        """By action, at the general thresholds. Empty where the model has no such record."""
        found: dict[str, Rates] = {}
        flag, reject = settings.thresholds.flag, settings.thresholds.reject
        with suppress(store.BadModel):
            examples = held_out.unpack(self.stored.content(store.HELD_OUT))
            found["flag"] = held_out.rates(examples, "flag", flag)
            if reject:
                found["reject"] = held_out.rates(examples, "reject", reject)
        return {} if self.stage == "starter" else found


def live_model(settings: Settings) -> LiveModel:
    stored, problem = store.read_best(State(settings.state_dir).models)
    stage = stored.version.stage(settings.stages)
    return LiveModel(stored, stage, held_back(stored.version, settings), problem)
