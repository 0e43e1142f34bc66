"""Learning by moving mail, with config/dovecot and Debian's Dovecot."""

import shutil
import subprocess
from itertools import pairwise

import pytest

from tests.support import sieve, wait_for
from tests.support.dovecot import MAIL_USER
from tests.support.mail import HAM, made_up
from tests.support.postfix import UNCONNECTED
from tests.support.wire import crlf

TEACHERS = 65533
SITES_OWN = """
mail_access_groups = mail
protocol imap {
  mail_plugins = $mail_plugins imap_sieve
}
plugin {
  sieve_before = FOLDER/own.sieve
  sieve_plugins = sieve_imapsieve
  sieve_global_extensions = +editheader
  sieve_pipe_bin_dir = FOLDER/bin
  imapsieve_mailbox1_name = Archive
  imapsieve_mailbox1_before = file:FOLDER/own.sieve
}
"""


@pytest.fixture
def connected(site, trained_state, postfix, dovecot, stack):
    def connect(*own_settings):
        store = dovecot(*own_settings)
        site.state = shutil.copytree(trained_state, store.folder / "state")
        site.state.chmod(0o711)
        shutil.chown(site.state / "moves", 0, TEACHERS)
        (site.state / "moves").chmod(0o3730)
        site.beside(postfix(UNCONNECTED), state_dir=str(site.state))
        stack.callback(site.stop)
        before = store.settings()
        site.run("connect", "--yes", "--dovecot", store.config)
        return store, before

    return connect


def test_the_sites_own_sieve_settings_are_kept_and_given_back(site, connected):
    store, before = connected(SITES_OWN)
    after = store.settings()
    for line in before.splitlines()[2:]:
        assert line.replace("mail_plugins", "") in after.replace("mail_plugins", "") or (
            "mail_plugins" in line
        )
    assert "sieve_before2" in after and "imapsieve_mailbox2_name = *" in after
    with store.login() as imap:
        imap.create("Junk")
        imap.append("Junk", None, None, crlf(HAM))
    wait_for(lambda: site.examples() == (230, 231))
    assert "nothing to change" in site.run("connect", "--dovecot", store.config).stdout
    site.run("disconnect", "--yes", "--dovecot", store.config)
    assert store.settings() == before and not list(store.folder.glob("bin/*"))
    assert not (store.config.parent / "mailfilter").exists()
    store.login().logout()


def test_moving_into_junk_teaches_spam_and_moving_back_undoes_it(site, connected, stack):
    store, _ = connected()
    state, imap = site.state, stack.enter_context(store.login())

    def move(source, target, which="1:*"):
        imap.select(source)
        assert imap.xatom("MOVE", which, target)[0] == "OK"

    def learned(counts):
        wait_for(lambda: site.examples() == counts and not list((state / "moves").iterdir()))
        site.has_logged(f"event=model_live model={site.score(HAM)['model']}")
        return site.score(HAM)["log_odds"]

    for name in ("Junk", "Trash"):
        imap.create(name)
    imap.append("INBOX", None, None, crlf(HAM))
    before = site.score(HAM)["log_odds"]
    move("INBOX", "Junk")
    assert learned((230, 231)) > before + 1
    move("Junk", "INBOX")
    assert learned((231, 230)) < before + 0.5

    models = site.log.count("event=model_live")
    for number in range(10):
        imap.append("INBOX", None, None, crlf(made_up("spam", 500 + number)))
    for _ in range(10):
        move("INBOX", "Junk", "2")
    move("Junk", "Trash")
    learned((231, 240))
    wait_for(lambda: site.log.count("event=model_live") > models)
    assert site.log.count("event=model_live") == models + 1
    assert site.status()["batches"][0]["teacher"] == "imap:user"
    assert not list((state / "drop/done").iterdir())

    for command in (
        ["ls", state / "moves"],
        ["ls", state / "drop"],
        ["cat", state / "examples.db"],
    ):
        assert subprocess.run(
            command, user=MAIL_USER, group=MAIL_USER, extra_groups=[TEACHERS], capture_output=True
        ).returncode

    deliver = ["/usr/lib/dovecot/dovecot-lda", "-c", store.config, "-d", "user"]
    subprocess.run(deliver, input=b"X-Spam-Flag: YES\n" + HAM, check=True)
    assert imap.select("Junk")[1] == [b"1"]


def test_plugins_that_a_later_file_loads_stay_loaded(connected):
    store, _ = connected("", "mail_plugins = $mail_plugins zlib\n")
    shown = ["doveconf", "-c", store.config, "-f", "protocol=imap", "-h", "mail_plugins"]
    assert subprocess.check_output(shown).split() == [b"zlib", b"imap_sieve"]


def test_the_hook_goes_by_special_use_and_by_names_in_other_languages(site, connected, stack):
    store, _ = connected(
        "namespace inbox {\n inbox = yes\n prefix = INBOX.\n"
        " mailbox Grot {\n auto = create\n special_use = \\Junk\n }\n"
        " mailbox Away {\n auto = create\n special_use = \\Trash\n }\n}\n"
    )
    imap, deleted = stack.enter_context(store.login()), '"INBOX.Gel&APY-schte Elemente"'
    site.stop()

    def labels_taught_by_moving(*folders):
        imap.append(folders[0], None, None, crlf(HAM))
        for source, target in pairwise(folders):
            imap.create(target)
            imap.select(source)
            assert imap.xatom("MOVE", "1:*", target)[0] == "OK"
        paths = sorted((site.state / "moves").iterdir())
        return [path.unlink() or path.name.split(".")[-2] for path in paths]

    assert labels_taught_by_moving("INBOX", "INBOX.Grot", "INBOX.Work") == ["spam", "ham"]
    assert labels_taught_by_moving("INBOX", "INBOX.Grot", "INBOX.Away") == ["spam"]
    assert labels_taught_by_moving("INBOX", "INBOX.Spamverdacht", deleted) == ["spam"]
    assert labels_taught_by_moving("INBOX.Grot", "INBOX.Junk", "INBOX") == ["spam", "ham"]
    assert labels_taught_by_moving("INBOX", "INBOX.Work", "INBOX.Away") == []
    deliver = ["/usr/lib/dovecot/dovecot-lda", "-c", store.config, "-d", "user"]
    subprocess.run(deliver, input=b"X-Spam-Flag: YES\n" + HAM, check=True)
    assert imap.select("INBOX.Grot")[1] == [b"1"]


def test_the_script_has_the_folder_names_of_today():
    assert sieve.with_names(sieve.SCRIPT.read_text()) == sieve.SCRIPT.read_text()
