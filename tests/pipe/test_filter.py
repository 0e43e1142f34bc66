"""`mailfilter filter`, alone, through the daemon, and as an ordinary user."""

import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from mailfilter.pipe import Stamping
from mailfilter.pipe.asking import ask_daemon
from mailfilter.pipe.rewriting import on_the_wire, stamped
from mailfilter.state import State
from tests.support.mail import HAM, SPAM, TEST_STRING, ham_from
from tests.support.site import ENVIRONMENT
from tests.support.wire import crlf

FROM_LINE = b"From someone@example.org Mon Jan  4 10:00:00 2027\n"
NOBODY = 65534


def piped(site, raw, *words, status=0):
    done = subprocess.run(site.command("filter", *words), input=raw, capture_output=True)
    assert done.returncode == status, done.stderr
    return done.stdout, done.stderr


def without_ours(raw):
    return re.sub(rb"(?m)^X-Spam-[^\n]*\n", b"", raw)


@pytest.mark.parametrize("is_served", [False, True])
def test_it_gives_the_verdicts_rules_and_journal_of_the_proxy(trained, is_served):
    if is_served:
        trained.start()
    out, said = piped(trained, b"X-Spam-Flag: NO\n" + SPAM, "--exit-status", status=1)
    assert out.startswith(b"X-Spam-Probability: %.4f\n" % trained.score(SPAM)["probability"])
    assert out.count(b"X-Spam-Flag") == 1 and without_ours(out) == SPAM and not said
    assert is_served or not list(trained.state.glob("journal/*-wal"))  # or it would grow for ever
    assert b"X-Spam-Flag: YES" in piped(trained, TEST_STRING)[0]  # it is never rejected

    trained.run("block", "pest@example.org", "--for", "ann@example.net")
    pest = ham_from("pest@example.org")
    piped(trained, pest, "--exit-status", "--to", "bob@example.net")
    piped(trained, b"Delivered-To: ann@example.net\n" + pest, "--exit-status", status=1)
    assert [entry["action"] for entry in trained.journal(at_least=4)].count("flag") == 3


@pytest.mark.parametrize(
    "raw", [HAM, crlf(HAM), FROM_LINE + HAM, HAM.rstrip(), HAM + b"\r\n\0\xff\r", b"", b"\nbody"]
)
def test_a_message_keeps_its_bytes_and_line_ends(raw):
    out = stamped(raw, Stamping("X-Spam-Probability: 0.5000\r\n", None, False, False))
    line = b"X-Spam-Probability: 0.5000" + (b"\r\n" if raw == crlf(HAM) else b"\n")
    envelope = FROM_LINE if raw.startswith(FROM_LINE) else b""
    assert out == envelope + line + raw.removeprefix(envelope)


def test_on_any_trouble_the_message_comes_out_whole_and_is_no_spam(trained):
    trained.start(limits={"message_size": "1 MB"})
    large = SPAM + b"more\n" * 400_000
    out, said = piped(trained, large, "--exit-status")
    assert out == large and b"larger than limits.message_size" in said
    with open("/dev/full", "wb") as full:
        command = trained.command("filter", "--exit-status")
        assert subprocess.run(command, input=HAM, stdout=full).returncode == os.EX_TEMPFAIL
        trained.config.write_text("thresholds: [")
        done = subprocess.run(command, input=SPAM, stdout=subprocess.PIPE, stderr=full)
    assert (done.returncode, done.stdout) == (0, SPAM)


@contextlib.contextmanager
def as_nobody():
    os.setegid(NOBODY), os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0), os.setegid(0)


def test_another_user_gets_a_verdict_and_nothing_else(site, trained_state, root, stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    site.state = shutil.copytree(trained_state, folder / "state")
    for path in (folder, site.state):
        path.chmod(0o711)
    stack.callback(site.start(state_dir=str(site.state)).stop)
    with as_nobody():
        answer = ask_daemon(State(site.state), on_the_wire(SPAM), None)
        assert not ask_daemon(State(site.state), on_the_wire(HAM), "ann@example.net").is_spam
        for request in (b"{}\n", b"\xff\n", b'{"version": 1, "size": 1e99, "user": []}\n'):
            with socket.socket(socket.AF_UNIX) as connection:
                connection.connect(str(site.state / "filter.sock"))
                connection.sendall(request)
                assert "error" in json.load(connection.makefile())
        with pytest.raises(PermissionError), socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(site.state / "control.sock"))
    assert answer.is_spam and len(site.journal(at_least=2)) == 2
    site.stop()
    assert not State(site.state).sightings.exists()  # no sender has become a regular


def test_procmail_files_spam_with_the_documented_lines(trained, program):
    page = (Path(__file__).parents[2] / "docs/filter.md").read_text()
    recipe = re.search(r"(?s)```procmail\n(.*?)```", page)[1]
    command = " ".join(trained.start().command("filter"))
    rules = trained.write(
        "procmailrc",
        f"HOME={trained.folder}\nDEFAULT=$HOME/Maildir/\n".encode()
        + recipe.replace("mailfilter filter", command).encode(),
    )
    for raw in (HAM, SPAM):
        subprocess.run([program("procmail"), "-pm", rules], input=raw, check=True, env=ENVIRONMENT)
    for folder, raw in (("Maildir", HAM), ("Maildir/.Junk", SPAM)):
        (path,) = trained.folder.glob(f"{folder}/new/*")
        assert without_ours(path.read_bytes()).rstrip() == raw.rstrip()
