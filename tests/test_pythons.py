"""The same result on every Python that we accept."""

import importlib
import pkgutil
import re
import subprocess
import sys
from re import _constants, _parser

import mailfilter
from mailfilter.message.stamping import ForgeryFilter

ONE_CHARACTER = (_constants.LITERAL, _constants.NOT_LITERAL, _constants.IN, _constants.ANY)


def has_possessive_group(node):
    if isinstance(node, tuple) and node and node[0] is _constants.POSSESSIVE_REPEAT:
        repeated = node[1][2]
        return len(repeated) != 1 or repeated[0][0] not in ONE_CHARACTER
    is_branch = isinstance(node, tuple | list | _parser.SubPattern)
    return is_branch and any(map(has_possessive_group, node))


def test_the_check_for_possessive_groups_knows_one():
    for pattern in ("(?:ab)*+", "x(a|(?:bc){3}+)", "(?=(ab)?+)"):
        assert has_possessive_group(_parser.parse(pattern))
    assert not has_possessive_group(_parser.parse(r"[^a]*+\s++(?>(?:ab)*)\)*+"))


def test_no_pattern_has_a_possessive_group():
    """CPython before 3.11.5 matches them wrongly. Atomic groups do the same job."""
    for found in pkgutil.walk_packages(mailfilter.__path__, "mailfilter."):
        if found.name.endswith("__main__"):
            continue
        module = importlib.import_module(found.name)
        for name, value in vars(module).items():
            if isinstance(value, re.Pattern):
                parsed = _parser.parse(value.pattern, value.flags)
                assert not has_possessive_group(parsed), f"{found.name}.{name}"
        with open(module.__file__) as source:  # for patterns that are compiled where they are used
            assert not re.search(r"(?<!\\)\)(?:[*+?]|\{[^}]*\})\+", source.read()), found.name


def test_removing_a_forged_header_leaves_its_neighbours_apart():
    raw = b"To: b\r\nX-Spam-Flag: NO\r\nSubject: c\r\n\r\n"
    assert ForgeryFilter().feed(raw, last=True) == b"To: b\r\nSubject: c\r\n\r\n"


def test_the_demo_runs_on_a_python_without_memfd_create(tmp_path):
    """As conda-forge builds it."""
    (tmp_path / "sitecustomize.py").write_text("import os\nvars(os).pop('memfd_create', None)\n")
    tour = subprocess.run(
        ["env", f"PYTHONPATH={tmp_path}", sys.executable, "-m", "mailfilter", "demo"],
        capture_output=True,
        text=True,
    )
    assert tour.returncode == 0 and "REJECTED" in tour.stdout, tour.stderr
