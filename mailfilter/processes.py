"""Starting our own processes, and asking what the service's user may do."""

import contextlib
import os
import pwd
import subprocess
import sys
from pathlib import Path

_NO_GROUP = 65534


def python_module(name: str) -> list[str]:
    """-P keeps the working directory, where anyone may have left a module, off the path."""
    return [sys.executable, "-P", "-m", name]


def may(uid: int, test: str, path: Path) -> bool:
    """Ask the kernel as that user, since groups, ACLs and every folder on the way all count."""
    if uid == os.geteuid():
        return os.access(path, os.R_OK if test == "-r" else os.W_OK)
    groups = [_NO_GROUP]
    with contextlib.suppress(KeyError):
        user = pwd.getpwuid(uid)
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
    return not subprocess.call(
        ["/usr/bin/test", test, path], user=uid, group=groups[0], extra_groups=groups
    )
