"""The site's Dovecot, and our files for it, fitted to what it has set already."""

import contextlib
import grp
import hashlib
import itertools
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

from mailfilter.errors import UserError
from mailfilter.mta import program, run
from mailfilter.state import State, shipped

_USUAL_FOLDER, _USUAL_STATE = "/etc/dovecot/mailfilter", "/var/lib/mailfilter"
_GROUP = "mailfilter-teach"
_SCRIPTS = ("junk.sieve", "moved.sieve")
_SCRIPTS_OF_0_1_0 = ("into-junk.sieve", "out-of-junk.sieve")
_CONF_OF_0_1_0 = "08016d30dd2b84e5"  # its digest
_HOOK = "teach"
_OURS = "# Written by `mailfilter connect`, which replaces it as long as this line is here.\n"
_OUR_PLUGINS = {"imap": "imap_sieve", "lda": "sieve", "lmtp": "sieve"}
_PLUGINS = ("_sieve_plugin.so", "_imap_sieve_plugin.so")


@dataclass(frozen=True)
class Dovecot:
    main_file: Path
    version: tuple[int, int]
    settings: str  # as `doveconf -n` prints them
    plugins: dict[str, set[str]]  # by protocol

    @classmethod
    def read(cls, main_file: Path | None = None) -> "Dovecot | None":
        """None if it is not installed. Raises UserError if its settings cannot be read."""
        if not program("doveconf"):
            return None
        text = run("doveconf", *(["-c", str(main_file)] if main_file else []), "-n")
        heading = re.match(r"# (\d+)\.(\d+)\S* .*?: (/.*)", text)
        if not heading:
            raise UserError("`doveconf -n` does not name Dovecot's version and file")
        main_file = Path(heading[3])
        return cls(main_file, (int(heading[1]), int(heading[2])), text, _plugins(main_file))

    @property
    def folder(self) -> Path:
        return self.main_file.with_name("mailfilter")

    @property
    def conf(self) -> Path:
        return self.main_file.with_name("conf.d") / "95-mailfilter.conf"

    def is_running(self) -> bool:
        with contextlib.suppress(OSError, ValueError):
            os.kill(int(Path(self._value("base_dir"), "master.pid").read_text()), 0)
            return True
        return False

    def obstacle(self, state: State) -> str | None:
        """Why it is to be left alone, if it is."""
        modules = [path.name for path in Path(self._value("mail_plugin_dir")).glob("*.so")]
        if self.version not in ((2, 3), (2, 4)):
            return "only 2.3 and 2.4 are known"
        if not self.is_running():
            return "it is not running"
        if not all(any(name.endswith(plugin) for name in modules) for plugin in _PLUGINS):
            return "it has no Sieve; on Debian, install dovecot-sieve and connect again"
        if "conf.d/" not in self.main_file.read_text(errors="replace"):
            return f"{self.main_file} does not include conf.d/"
        if not state.moves.exists() or not state.moves.stat().st_mode & 0o020:
            return f"no group may write to {state.moves}, which systemd/install sees to"
        if self.conf.exists() and _is_edited(self.conf.read_text(errors="replace")):
            return f"{self.conf} has been edited by hand"
        return None

    def files(self, state: State) -> dict[Path, str]:
        name = "95-mailfilter.conf" if self.version == (2, 3) else "95-mailfilter-2.4.conf"
        conf = self._shipped(name, state).replace(_GROUP, _group_name(state.moves.stat().st_gid))
        conf = re.sub(r"(?m)(?<=sieve_pipe_bin_dir = ).*", lambda _: str(self._hook.parent), conf)
        if self.version == (2, 3):
            conf = self._beside_the_sites_own(conf)
        files = {self.folder / script: self._shipped(script, state) for script in _SCRIPTS}
        if prefix := re.search(r"(?m)^  prefix = \"?(INBOX[./])", self.settings):
            junk = self.folder / "junk.sieve"
            files[junk] = files[junk].replace(':create "Junk"', f':create "{prefix[1]}Junk"')
        return files | {self._hook: self._shipped(_HOOK, state), self.conf: _OURS + conf}

    def installed_files(self) -> list[Path]:
        if not self.conf.exists():
            return []
        scripts = [self.folder / script for script in _SCRIPTS + _SCRIPTS_OF_0_1_0]
        compiled = [script.with_suffix(".svbin") for script in scripts]
        copies = self.folder.glob("95-mailfilter*.conf")
        paths = {self.conf, *scripts, *compiled, *copies, self._hook, self.folder / _HOOK}
        return sorted(path for path in paths if path.exists())

    def reload(self) -> None:
        """Raises UserError if it does not take its files as they now are."""
        settings = run("doveconf", "-c", self.main_file, "-n")
        if self.conf.exists() and f"{self.folder}/junk.sieve" not in settings:
            raise UserError(f"Dovecot does not read {self.conf}, or a later file overrides it")
        for protocol, now in _plugins(self.main_file).items() if self.conf.exists() else ():
            if lost := (self.plugins[protocol] | {_OUR_PLUGINS[protocol]}) - now:
                raise UserError(f"Dovecot's {protocol} would be without {', '.join(sorted(lost))}")
        if self.conf.exists() and "sieve_imapsieve" not in settings:
            raise UserError(
                "a later file of Dovecot's sets sieve_plugins; add sieve_imapsieve there"
            )
        if self.is_running():
            run("doveadm", "-c", self.main_file, "reload")
            time.sleep(0.5)  # it answers before it has reloaded
            if not self.is_running():
                raise UserError("Dovecot stopped on reading the new lines; its log says why")
            if self.conf.exists():  # mail users could not save the compiled scripts
                run("sievec", "-c", self.main_file, self.folder)

    @property
    def _hook(self) -> Path:
        """Sieve runs programs from one folder only, which the site may have named already."""
        named = re.search(r"(?m)^\s*sieve_pipe_bin_dir = (/.*)", self.settings)
        return Path(named[1] if named else self.folder, _HOOK)

    def _value(self, name: str) -> str:
        return run("doveconf", "-c", self.main_file, "-h", name).strip()

    def _shipped(self, name: str, state: State) -> str:
        text = shipped(f"config/dovecot/{name}").read_text()
        return text.replace(_USUAL_FOLDER, str(self.folder)).replace(_USUAL_STATE, str(state.root))

    def _beside_the_sites_own(self, conf: str) -> str:
        """In 2.3, a later `plugin` setting replaces an earlier one, and rules go by number."""
        # Our $mail_plugins stands for what has been set so far, and would hide what comes later.
        later = [path for path in self.conf.parent.glob("*.conf") if path.name > self.conf.name]
        later += [path for path in self.main_file.parent.glob("*.conf") if path.is_file()]
        texts = "\n".join(path.read_text(errors="replace") for path in sorted(later))
        named = " ".join(re.findall(r"(?m)^mail_plugins\s*=([^#\n]*)", texts))
        for plugin in dict.fromkeys(re.findall(r"(?<![$\w])\w+", named)):
            conf = re.sub(r"(?m)^(  mail_plugins = .*)( \w+)$", rf"\1 {plugin}\2", conf)
        present = dict(re.findall(r"(?m)^  ((?:imap)?sieve\w*) = (.*)", self.settings))
        for name in ("sieve_plugins", "sieve_global_extensions"):
            ours = re.findall(rf"{name} = (.*)", conf)[0]
            both = dict.fromkeys([*present.get(name, "").split(), *ours.split()])
            conf = conf.replace(f"{name} = {ours}", f"{name} = {' '.join(both)}")

        def is_the_sites(name: str) -> bool:
            return name in present and f"{self.folder}/" not in present[name]

        befores = itertools.chain(
            ["sieve_before"], (f"sieve_before{n}" for n in itertools.count(2))
        )
        free = next(name for name in befores if not is_the_sites(name))
        taken = 0
        while f"imapsieve_mailbox{taken + 1}_name" in present and (
            f"{self.folder}/" not in present.get(f"imapsieve_mailbox{taken + 1}_before", "")
        ):
            taken += 1
        conf = re.sub(r"(?<=imapsieve_mailbox)\d", lambda n: str(int(n[0]) + taken), conf)
        return conf.replace(" sieve_before =", f" {free} =")


def _plugins(main_file: Path) -> dict[str, set[str]]:
    found = {}
    for protocol in _OUR_PLUGINS:
        shown = run("doveconf", "-c", main_file, "-f", f"protocol={protocol}", "mail_plugins")
        found[protocol] = set(re.findall(r"\w+", shown)) - {"mail_plugins", "yes"}
    return found


def _is_edited(conf: str) -> bool:
    """A plain copy of a shipped file, of this release or an earlier one, is not."""

    def digest(text: str) -> str:
        words = re.sub(r"(?m)^\s*#.*", "", text).split()
        return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]

    copies = [digest(path.read_text()) for path in shipped("config/dovecot").glob("*.conf")]
    return not conf.startswith(_OURS) and digest(conf) not in (*copies, _CONF_OF_0_1_0)


def _group_name(number: int) -> str:
    try:
        return grp.getgrgid(number).gr_name
    except KeyError:
        return str(number)
