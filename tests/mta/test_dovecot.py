"""Learning by moving mail, with config/dovecot and Debian's Dovecot."""

import imaplib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from mailfilter.state import shipped
from tests.support import HOST, free_port, is_listening, wait_for
from tests.support.mail import HAM, made_up
from tests.support.wire import crlf

MAIL_USER, TEACHERS = 65534, 65533
SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
ssl = no
default_internal_user = daemon
default_internal_group = daemon
default_login_user = nobody
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password=secret
}}
userdb {{
  driver = static
  args = uid={user} gid={user} home={folder}/home
}}
service imap-login {{
  inet_listener imap {{
    port = {port}
  }}
}}
!include {folder}/etc/95-mailfilter.conf
"""


def test_moving_into_junk_teaches_spam_and_moving_back_undoes_it(
    site, trained_state, program, stack
):
    folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
    state = shutil.copytree(trained_state, folder / "state")
    for path, mode, owner, group in (
        (folder, 0o755, 0, 0),
        (state, 0o711, 0, 0),
        (state / "moves", 0o3730, 0, TEACHERS),
        (folder / "home", 0o700, MAIL_USER, MAIL_USER),
    ):
        path.mkdir(exist_ok=True)
        os.chown(path, owner, group)
        path.chmod(mode)
    for path in shutil.copytree(shipped("config/dovecot"), folder / "etc").iterdir():
        text = path.read_text().replace("/etc/dovecot/mailfilter", str(folder / "etc"))
        path.write_text(
            text.replace("/var/lib/mailfilter", str(state)).replace(
                "mailfilter-teach", str(TEACHERS)
            )
        )
    (folder / "dovecot.conf").write_text(SETTINGS.format(folder=folder, port=port, user=MAIL_USER))
    dovecot = stack.enter_context(
        subprocess.Popen([program("dovecot"), "-F", "-c", folder / "dovecot.conf"])
    )
    stack.callback(dovecot.terminate)
    site.start(state_dir=str(state))
    stack.callback(site.stop)
    wait_for(lambda: is_listening(port))

    imap = stack.enter_context(imaplib.IMAP4(HOST, port))
    imap.login("user", "secret")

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

    deliver = ["/usr/lib/dovecot/dovecot-lda", "-c", folder / "dovecot.conf", "-d", "user"]
    subprocess.run(deliver, input=b"X-Spam-Flag: YES\n" + HAM, check=True)
    assert imap.select("Junk")[1] == [b"1"]
