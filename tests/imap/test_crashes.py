"""Wherever we are cut off, each message exists exactly once. FAULT_KILLS=200 is the long run."""

import contextlib
import itertools
import os
import random
import signal
import time
from collections import Counter
from types import SimpleNamespace

import pytest

from mailfilter.config import loading
from mailfilter.imap import Trouble
from mailfilter.imap.ledger import Ledger
from mailfilter.imap.login import logged_in
from mailfilter.imap.visit import Errand, Visit
from mailfilter.operations.visiting import Visited
from mailfilter.progress import silently
from tests.support import wait_for
from tests.support.mail import made_up
from tests.support.provider import WITHOUT_MOVE_AND_IDLE
from tests.support.wire import crlf

KILLS = int(os.environ.get("FAULT_KILLS", "4"))
SERVERS = {"with MOVE": "", "without MOVE": WITHOUT_MOVE_AND_IDLE}


class CutOff:
    """The real server, until it has carried out so many commands."""

    def __init__(self, server, commands):
        self._server, self._left = server, commands

    def __getattr__(self, name):
        def command(*arguments, **options):
            result = getattr(self._server, name)(*arguments, **options)
            self._left -= name != "offers"
            if not self._left:
                raise Trouble("cut off")
            return result

        return command


@pytest.mark.parametrize("kind", SERVERS)
def test_a_round_that_is_cut_off_after_any_command_is_finished_by_the_next(
    site, new_provider, kind, tmp_path
):
    provider = new_provider(SERVERS[kind])
    box, settings = provider.mailbox(), loading.load(site.configure(training=False).config)
    (account,) = loading.load(site.configure(accounts=[provider.account()]).config).accounts
    flagged = (
        SimpleNamespace(only_observed=False),
        SimpleNamespace(decision=SimpleNamespace(action="flag")),
    )
    report, ledger, sent = Visited(account), Ledger(tmp_path), []
    errand = Errand(account, lambda: settings, lambda *_: flagged, report)
    box.make("Junk")
    with logged_in(account) as server:
        Visit(errand, server, ledger).begin(silently)
        for commands in itertools.count(1):
            sent.append(crlf(made_up("spam", commands)))
            box.add(sent[-1])
            with contextlib.suppress(Trouble):
                Visit(errand, CutOff(server, commands), ledger).round()
                break
            Visit(errand, server, ledger).round()
            assert not box.held() and list(box.held("Junk").values()) == sent, commands
    assert commands > 10 and not report.lessons and not report.remarks


@pytest.mark.parametrize("kind", SERVERS if "FAULT_KILLS" in os.environ else ["without MOVE"])
def test_each_message_exists_once_after_random_sigkill(trained, new_provider, kind):
    provider, chance = new_provider(SERVERS[kind]), random.Random(0)
    box, sent = provider.mailbox(), {"ham": [], "spam": []}
    trained.configure(accounts=[provider.account()]).run("imap", "--once")
    for kill in range(KILLS):
        for number in range(40):
            label = "spam" if number % 4 else "ham"
            sent[label].append(crlf(made_up(label, 10_000 + 40 * kill + number)))
            box.add(sent[label][-1])
        workers = trained.start("imap").children("worker")
        time.sleep(chance.uniform(0, 0.5))
        for pid in (trained.process.pid, *workers):
            os.kill(pid, signal.SIGKILL)
        trained.process.wait()
    before = trained.log.count("event=account_ready")
    trained.start("imap")
    wait_for(lambda: trained.log.count("event=account_ready") > before, 300)
    inbox, junk = Counter(box.held().values()), Counter(box.held("Junk").values())
    assert inbox + junk == Counter(sent["ham"] + sent["spam"])
    assert junk == Counter(sent["spam"])
    assert trained.examples() == (230, 230) and "move_seen" not in trained.log
    print(f"{KILLS} kills: {inbox.total()} in the Inbox, {junk.total()} in Junk")
