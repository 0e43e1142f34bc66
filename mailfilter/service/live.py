"""The settings, certificate, model, rules and people in force.

A bad replacement is reported and changes nothing. Workers get copies in shared memory, so that
nothing done to the files can reach them.
"""

import contextlib
import dataclasses
import os
import pickle
from pathlib import Path

from mailfilter import config
from mailfilter.config import loading
from mailfilter.errors import UserError
from mailfilter.log import log
from mailfilter.memory import memory_file
from mailfilter.model import store
from mailfilter.model.version import STARTER
from mailfilter.policy import held_back
from mailfilter.senders import facts, rules
from mailfilter.service.tls import read_pem
from mailfilter.state import State

Signature = tuple[tuple[int, ...] | None, ...]


class Live:
    def __init__(self, path: Path | None, settings: config.Settings) -> None:
        self.path = path
        self.settings = settings
        self.problems: dict[str, str] = {}
        self._state = State(settings.state_dir)
        self._models = self._state.models
        self._tls_wanted = settings.tls  # watched even while its files cannot be used
        self._settings_read = self._settings_seen = self._settings_signature()
        self._pem = read_pem(settings)
        self._model_read = self._model_signature()
        stored, problem = store.read_best(self._models)
        self.version, self._weights = stored.version, memory_file(stored.weights)
        if problem:
            self.report("model", problem)
        self._log_model()
        self._rules, self._people = rules.Rules(), memory_file(facts.pack([]))
        self._senders_read: Signature = ()
        with contextlib.suppress(UserError, OSError):  # the last good ones, if the others are not
            self._rules = rules.load(self._state, training=False)
        self.refresh_senders()

    def snapshot(self) -> list[int]:
        """Descriptors for a worker; the caller closes them."""
        return [
            memory_file(pickle.dumps((self.settings, self._pem, self.version, self._rules))),
            os.dup(self._weights),
            os.dup(self._people),
        ]

    def refresh_settings(self, force: bool = False) -> bool:
        """Return whether they were reloaded. A file is read once it has stopped changing."""
        signature, before = self._settings_signature(), self._settings_seen
        self._settings_seen = signature
        if not force and (signature == self._settings_read or signature != before):
            return False
        self._settings_read = signature
        try:
            if self.path and signature[0] and not signature[0][0]:
                raise UserError(
                    f"{self.path} is empty; to return to the defaults, write {{}} in it"
                )
            settings = loading.load(self.path)
            self._tls_wanted = settings.tls
            pem = read_pem(settings)
            fixed = loading.needing_restart(self.settings, settings)
            settings = dataclasses.replace(
                settings, **{name: getattr(self.settings, name) for name in fixed}
            )
        except UserError as error:
            self.report("settings", str(error))
            return False
        self.settings, self._pem = settings, pem
        self.problems.pop("settings", None)
        log(
            "settings_reloaded",
            file=self.path,
            note=held_back(self.version, settings),
        )
        if fixed:
            self.problems["settings"] = f"the change to {', '.join(fixed)} needs a restart"
            log("restart_needed", cause=self.problems["settings"])
        return True

    def refresh_model(self, force: bool = False) -> bool:
        signature = self._model_signature()
        if signature == self._model_read and not force:
            return False
        self._model_read = signature
        try:
            stored = store.read_current(self._models)
            if stored.version.id == STARTER and not signature[0] and self.version.id != STARTER:
                raise store.BadModel(f"{self._models / 'current'} is missing")
        except (UserError, OSError) as error:
            self.report("model", str(error))
            return False
        self.problems.pop("model", None)
        if stored.version == self.version:
            return False
        os.close(self._weights)
        self.version, self._weights = stored.version, memory_file(stored.weights)
        self._log_model()
        return True

    def refresh_senders(self, force: bool = False) -> bool:
        state = self._state
        signature = _signature([state.rules, state.published_rules, state.people])
        if signature == self._senders_read and not force:
            return False
        self._senders_read = signature
        for what, take_up in (("rules", self._take_up_rules), ("people", self._take_up_people)):
            try:
                take_up()
                self.problems.pop(what, None)
            except (UserError, OSError) as error:
                self.report(what, str(error))
        return True

    def _take_up_rules(self) -> None:
        self._rules = rules.load(self._state, self.settings.training)
        if self.settings.training and self._rules.last_number:
            rules.mend_copy(self._state)

    def _take_up_people(self) -> None:
        old, self._people = self._people, memory_file(facts.read_published(self._state))
        os.close(old)

    def report(self, what: str, problem: str) -> None:
        if self.problems.get(what) != problem:
            log("reload_failed", what=what, cause=problem, note="the last good one goes on serving")
        self.problems[what] = problem

    def _log_model(self) -> None:
        stage, note = (
            self.version.stage(self.settings.stages),
            held_back(self.version, self.settings),
        )
        log("model_live", model=self.version.id, stage=stage, note=note)

    def _settings_signature(self) -> Signature:
        return _signature([self.path, self._tls_wanted.certificate, self._tls_wanted.key])

    def _model_signature(self) -> Signature:
        """Covers the version's files too, since a copy may bring them after `current`."""
        try:
            files = sorted((self._models / store.current_id(self._models)).iterdir())
        except (OSError, UserError):
            files = []
        return _signature([self._models / "current", *files])


def _signature(paths: list[Path | None]) -> Signature:
    def of(path: Path | None) -> tuple[int, ...] | None:
        try:
            status = path.stat() if path else None
        except OSError:
            return None
        return status and (status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)

    return tuple(map(of, paths))
