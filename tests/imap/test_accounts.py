"""Setting an account up, its login, and its secret."""

import subprocess

import pytest
import yaml

from mailfilter.config import editing, loading
from mailfilter.imap import Trouble
from mailfilter.imap.folders import folders_of
from mailfilter.imap.login import logged_in
from mailfilter.imap.secret import secret_of
from mailfilter.imap.server import Listed
from tests.support import HOST, free_port
from tests.support.mail import made_up
from tests.support.site import COMMAND, ENVIRONMENT


def account_of(site, keys):
    keys = {name: value for name, value in keys.items() if value is not None}
    return loading.load(site.configure(accounts=[keys]).config).accounts[0]


def test_init_asks_tries_the_login_learns_and_writes_the_unit(provider, tmp_path, program):
    provider.mailbox().fill(made_up("ham", number) for number in range(30))
    home, settings = tmp_path / "ann's 100% home", tmp_path / "ann's 100% home/settings.yaml"
    home.mkdir()
    settings.write_text("state_dir: state  # mine\n")
    environment = ENVIRONMENT | {"HOME": str(home), "MAILFILTER_CONFIG": str(settings)}
    for name in ("XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS"):
        environment.pop(name, None)  # so that no systemd of the person who runs this is reached

    def run(*words, answers=""):
        done = subprocess.run(
            [*COMMAND, *words], input=answers, text=True, capture_output=True, env=environment
        )
        return done.returncode, done.stdout + done.stderr

    def init(user, password):
        answers = f"{user}\n{HOST}:{provider.tls_port}\n{password}\n"
        return run("init", "--imap", "--ca-file", provider.ca_file, answers=answers)

    status, said = init("ann@example.net", "wr0ng-one")
    assert status == 1 and "login was refused" in said and "wr0ng-one" not in said
    assert list(home.iterdir()) == [settings]
    status, said = init("ann@example.net", "secret")
    assert status == 0 and "[imap.example.net]" in said and "30 new" in said, said
    assert init("bob", "secret")[0] == init("bob", "secret")[0] == 0
    bob, ann = loading.load(settings).accounts
    assert (bob.user, ann.port) == ("bob", provider.tls_port) and "# mine" in settings.read_text()
    assert (
        ann.password_file.stat().st_mode & 0o777 == 0o600 and "secret" not in settings.read_text()
    )
    status, said = run("doctor")
    assert status == 0 and said.count("ok    account") == 2 and "Postfix" not in said, said

    unit = home / ".config/systemd/user/mailfilter.service"
    assert 'ann\'s 100%% home/settings.yaml" "imap"' in unit.read_text()
    plain = tmp_path / unit.name
    plain.write_text(unit.read_text())
    verified = subprocess.run([program("systemd-analyze"), "verify", plain], capture_output=True)
    assert (verified.returncode, verified.stdout + verified.stderr) == (0, b"")


def test_no_password_is_sent_without_tls_and_a_verified_certificate(site, provider, dovecot):
    with logged_in(account_of(site, provider.account(port=provider.imap_port, starttls=True))):
        pass
    for keys, cause in (
        ({"ca_file": None}, "certificate cannot be trusted"),
        ({"ca_file": None, "port": provider.imap_port, "starttls": True}, "cannot be trusted"),
        ({"host": "localhost"}, "mismatch"),
        ({"port": provider.imap_port}, "does not speak IMAP over TLS"),
        ({"port": dovecot().imap_port, "starttls": True}, "does not speak STARTTLS"),
        ({"port": free_port()}, "cannot connect: Connection refused"),
        ({"ca_file": str(provider.password_file)}, "no PEM certificate"),
    ):
        with (
            pytest.raises(Trouble, match=cause),
            logged_in(account_of(site, provider.account(**keys))),
        ):
            pass
    assert (provider.folder / "log").read_text().count("Login: ") == 1


def test_a_server_without_move_and_uidplus_is_refused(site, new_provider):
    provider = new_provider("imap_capability = IMAP4rev1 IDLE\n")
    site.configure(accounts=[provider.account()])
    assert "neither MOVE nor UIDPLUS" in site.run("imap", "--once", status=1).stderr
    assert "neither MOVE nor UIDPLUS" in site.status()["problems"][0]


@pytest.mark.parametrize("mechanism", ["xoauth2", "oauthbearer"])
def test_a_token_from_a_command(site, new_provider, mechanism):
    provider = new_provider(f"auth_mechanisms = {mechanism}\n")  # it takes `secret` for a token
    keys = provider.account(password_file=None, password_command="echo secret", oauth=True)
    with logged_in(account_of(site, keys)) as server:
        assert server.offers("MOVE")
    stale = account_of(site, keys | {"password_command": "echo stale"})
    with pytest.raises(Trouble, match="token is fresh"), logged_in(stale):
        pass


def test_a_secret_as_people_save_it(site, monkeypatch):
    def read(**keys):
        return secret_of(account_of(site, {"host": "imap.example.org", "user": "ann"} | keys))

    password = " pä55 \\word"
    for text in (password, f"{password}\n", f"\ufeff{password}\r\nnotes\r\n"):
        assert read(password_file=str(site.write("secret", text.encode()))) == password
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(site.folder))
    assert read(password_credential="secret") == password
    for keys in (
        {"password_file": str(site.write("wide", password.encode("utf-16")))},
        {"password_file": str(site.write("empty", b"\n"))},
        {"password_file": "missing"},
        {"password_command": f"echo '{password}' | tee /dev/stderr; exit 3"},
    ):
        with pytest.raises(Trouble) as caught:
            read(**keys)
        assert "55" not in str(caught.value).replace(str(site.folder), "")


def test_folders_go_by_special_use_and_then_by_name():
    def listed(name, *flags):
        return Listed(name, name.split("/"), frozenset(flags))

    names = ["Inbox", "Spam", "Spam/2024", "Courrier indésirable", "Papierkorb", "Gesendet", "Work"]
    shown = [*map(listed, names), listed("[Gmail]/All Mail", "all"), listed("Bin", "trash")]
    roles = ["inbox", "junk", "junk", "junk", "aside", "sent", "kept", "aside"]
    assert list(folders_of(shown, None).roles.values()) == roles
    assert folders_of(shown, None).junk == "Spam"
    assert folders_of([*shown, listed("Bulk things", "junk")], None).junk == "Bulk things"
    assert folders_of([listed("Bin", "trash"), listed("Bin/Junk")], None).junk is None
    assert folders_of(shown, "Work").junk == "Work" and folders_of(shown, "Other").junk is None


@pytest.mark.parametrize(
    "text",
    [
        "",
        "accounts:\nmode: observe\n",
        "mode: observe\r\naccounts: []  # none yet\r\n",
        "accounts:\n- host: a\n  user: b\n",
        "accounts:\n    -   host: a\n        user: b\nmode: observe",
        "{accounts: [{host: a, user: b}]}",
        "{mode: observe}",
    ],
)
def test_an_account_is_added_to_settings_however_they_are_written(text):
    before = yaml.safe_load(text) or {}
    after = yaml.safe_load(editing.with_item(text, "accounts", {"host": "x", "user": '"a: b"'}))
    added = {"host": "x", "user": "a: b"}
    assert after == before | {"accounts": [added, *(before.get("accounts") or [])]}
