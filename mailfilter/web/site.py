"""What all requests share: the settings, who is logged in, and the latest evaluation."""

import contextlib
import dataclasses
import threading
from pathlib import Path

from mailfilter.config import Settings, loading
from mailfilter.errors import UserError
from mailfilter.operations.appraising import Appraisal, appraise
from mailfilter.state import State
from mailfilter.web.aside import run_aside
from mailfilter.web.sessions import Sessions
from mailfilter.web.tasks import Result, Task


class Site:
    def __init__(self, state_dir: Path, settings_file: Path | None) -> None:
        self.state = State(state_dir)
        self.uploads = self.state.web / "uploads"
        self.sessions = Sessions()
        self.appraisal: Appraisal | None = None
        self.appraising: Task | None = None
        self._appraised: object = None  # what the last task was started for
        self._appraisal_turn = threading.Lock()
        self._file, self._read_at = settings_file, 0
        self._settings = Settings(state_dir=state_dir)

    @property
    def settings(self) -> Settings:
        """As in the daemon, a file with a mistake changes nothing, and the state does not move."""
        with contextlib.suppress(UserError, OSError):
            if self._file and (status := self._file.stat()).st_ctime_ns != self._read_at:
                self._read_at = status.st_ctime_ns
                if status.st_size:
                    read = loading.load(self._file)
                    self._settings = dataclasses.replace(read, state_dir=self.state.root)
        return self._settings

    def is_appraised(self, model: object) -> bool:
        return model == self._appraised

    def start_appraisal(self, model: object) -> None:
        """Unless one is running."""

        def work(task: Task) -> Result:
            self.appraisal = run_aside(appraise, self.settings, progress=task.report)
            return Result([])

        with self._appraisal_turn:
            if not self.appraising or self.appraising.result:
                self._appraised = model
                self.appraising = Task("Measuring the model on its examples", work)
