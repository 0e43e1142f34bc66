"""Calls into the C library that Python does not offer in every build."""

import ctypes
import os

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE_ON_EXEC = 1  # MFD_CLOEXEC
_ARENA_MAX = -8  # M_ARENA_MAX


def memory_file(content: bytes) -> int:
    """Return the descriptor of a file that lives in memory and has no name (memfd_create(2))."""
    descriptor: int = _LIBC.memfd_create(b"mailfilter", _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    try:
        with open(descriptor, "wb", closefd=False) as file:
            file.write(content)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def give_back_freed_memory() -> None:
    """glibc keeps what a burst of large messages has freed. Other C libraries need no telling."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)


def keep_one_heap() -> None:
    """glibc gives each thread a heap of its own, whose free end it never gives back."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_ARENA_MAX, 1)
