"""The supervisor's side of a training process: what it is told, and how it ended."""

import asyncio
import contextlib
import pickle
import signal
from pathlib import Path
from typing import Literal, NamedTuple

from mailfilter.config import Settings
from mailfilter.processes import python_module

_RETRY_SECONDS = (2, 2, 5, 10, 30, 60, 300)
OUT_OF_MEMORY = 3  # as its exit status

Effort = Literal[
    "rebuild",  # there are no inputs, and teaching may go on meanwhile
    "full",  # learn the inputs, and rebuild
    "sparing",  # rebuild only for a dropped mailbox, or to forget
    "store",  # never rebuild
    "give up",  # file the inputs as failed
]


def pause_after(earlier_failures: int) -> float:
    return _RETRY_SECONDS[min(earlier_failures, len(_RETRY_SECONDS) - 1)]


class Order(NamedTuple):
    settings: Settings
    paths: list[Path]
    effort: Effort = "full"


class Outcome(NamedTuple):
    problem: str | None
    has_died: bool = False  # as for want of memory
    failed_inputs: int = 0


class Job:
    """One process at a time."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None

    async def prepare(self, will_rebuild: bool) -> asyncio.subprocess.Process:
        """So that it can do its imports while a drop settles."""
        if self._process is None or self._process.returncode is not None:
            command = [*python_module("mailfilter.drop.job"), *(["--warm"] if will_rebuild else [])]
            pipe = asyncio.subprocess.PIPE
            self._process = await asyncio.create_subprocess_exec(
                *command, stdin=pipe, stdout=pipe, process_group=0
            )
        return self._process

    async def carry_out(self, order: Order) -> Outcome:
        try:
            process = await self.prepare(will_rebuild=False)
        except OSError as error:
            return Outcome(str(error))
        output, _ = await process.communicate(pickle.dumps(order))
        if not (status := process.returncode):
            return Outcome(None, failed_inputs=int(output))
        cause = output.decode(errors="replace").strip() or f"its process ended with status {status}"
        return Outcome(cause, has_died=status in (-signal.SIGKILL, OUT_OF_MEMORY))

    async def end(self) -> None:
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()  # safe at any point
            await self._process.wait()
