"""Use all cores: threads for NumPy and SciPy, processes for Python. Results keep their order."""

import contextlib
import itertools
import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from mailfilter.errors import UserError
from mailfilter.garbage import collect_seldom
from mailfilter.memory import keep_one_heap
from mailfilter.portions import portions
from mailfilter.processes import python_module

Item = TypeVar("Item")
Value = TypeVar("Value")

# More threads wait for memory, and more processes for the one that feeds them. Each takes memory.
_MOST_THREADS = _MOST_PROCESSES = 4
_ALONE = 1000  # items; for fewer, starting processes does not pay
_BYTES_AT_ONCE = 2**21


class HelperKilled(UserError):
    """As for want of memory."""


def in_threads(function: Callable[[Item], Value], items: Iterable[Item]) -> Iterator[Value]:
    count = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
    if count == 1:
        yield from map(function, items)
        return
    keep_one_heap()
    waiting: deque[Future[Value]] = deque()
    with ThreadPoolExecutor(count) as pool:
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def in_processes(
    function: Callable[[bytes], Value], jobs: Iterable[tuple[Item, bytes | None]]
) -> Iterator[tuple[Item, Value | None]]:
    """Each item with the function's value for its bytes, if it has any. It reads ahead."""
    count, jobs = min(len(os.sched_getaffinity(0)), _MOST_PROCESSES), iter(jobs)
    for item, data in itertools.islice(jobs, _ALONE if count > 1 else None):
        yield item, None if data is None else function(data)
    with contextlib.ExitStack() as stack:
        busy: deque[_Helper] = deque()
        for portion in portions(jobs, _size_of, _BYTES_AT_ONCE):
            is_new = len(busy) < count
            helper = (
                stack.enter_context(contextlib.closing(_Helper())) if is_new else busy.popleft()
            )
            results = helper.results()
            helper.give(function, portion)
            busy.append(helper)
            yield from results
        for helper in busy:
            yield from helper.results()


def _size_of(job: tuple[Any, bytes | None]) -> int:
    """An item that needs no work may be large all the same."""
    return _BYTES_AT_ONCE // 20 if job[1] is None else len(job[1])


class _Helper:
    """A process that ends with its stdin, so it never outlives us."""

    def __init__(self) -> None:
        pipe, self._items = subprocess.PIPE, list[Any]()
        self._process = subprocess.Popen(
            python_module("mailfilter.cores"),
            stdin=pipe,
            stdout=pipe,
            stderr=subprocess.DEVNULL,  # a traceback could quote mail
            process_group=0,
        )

    def give(self, function: Callable[[bytes], Any], jobs: list[tuple[Any, bytes | None]]) -> None:
        assert self._process.stdin
        self._items = [item for item, _ in jobs]
        with contextlib.suppress(BrokenPipeError):  # `results` reports it
            self._process.stdin.write(pickle.dumps((function, [data for _, data in jobs])))
            self._process.stdin.flush()

    def results(self) -> list[tuple[Any, Any]]:
        assert self._process.stdout
        try:
            values = pickle.load(self._process.stdout) if self._items else []
        except (EOFError, pickle.UnpicklingError):
            raise HelperKilled("a process that was reading mail was killed; try again") from None
        if isinstance(values, Exception):
            raise values
        return list(zip(self._items, values, strict=True))

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _help() -> None:
    collect_seldom()
    while True:
        function, data = pickle.load(sys.stdin.buffer)
        try:
            answer: object = [None if each is None else function(each) for each in data]
        except Exception as error:
            answer = error
        sys.stdout.buffer.write(pickle.dumps(answer))
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        _help()
