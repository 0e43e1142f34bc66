"""How our own processes are started."""

import sys


def python_module(name: str) -> list[str]:
    """-P keeps the working directory, where anyone may have left a module, off the path."""
    return [sys.executable, "-P", "-m", name]
