"""Find and read the YAML file, strictly. Every mistake is a UserError with its line and its fix.

We read YAML's nodes, not its values: PyYAML would take `1e-3` for text and `10:25` for 625, and
let a repeated key win in silence.
"""

import dataclasses
import difflib
import os
import shlex
from pathlib import Path
from typing import Any

import yaml

from mailfilter.config.settings import Account, RecipientRule, Settings
from mailfilter.errors import SettingsError, printable

SYSTEM_FILE = Path("/etc/mailfilter/mailfilter.yaml")
SIZE_LIMIT = 2**20


class _Mistake(Exception):
    def __init__(self, node: yaml.Node, text: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1}: {printable(text)}")


def locate(given: Path | None) -> Path | None:
    named = given or os.environ.get("MAILFILTER_CONFIG")
    if named:
        return Path(named).absolute()
    return _usual_file()


def own_file() -> Path:
    """The settings of a user who filters their own mailbox."""
    folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return Path(folder, "mailfilter", "mailfilter.yaml")


def _usual_file() -> Path | None:
    places = (own_file(), SYSTEM_FILE) if os.geteuid() else (SYSTEM_FILE, own_file())
    return next(filter(os.path.lexists, places), None)


def command_line(*words: str) -> str:
    """A command to suggest, which names the settings file if that is not the usual one."""
    path = locate(None)
    return shlex.join(
        [
            "mailfilter",
            *words,
            *([] if path in (None, SYSTEM_FILE, _usual_file()) else ["--config", str(path)]),
        ]
    )


def load(path: Path | None) -> Settings:
    if path is None:
        return Settings()
    try:
        with path.open("rb") as file:
            data = file.read(SIZE_LIMIT + 1)
    except FileNotFoundError:
        raise SettingsError(f"{path}: no such file; `mailfilter init` writes one") from None
    except OSError as error:
        raise SettingsError(f"{path}: {error.strerror}") from None
    if len(data) > SIZE_LIMIT:
        raise SettingsError(f"{path}: over 1 MB; is this the settings file?")
    return parse(data, path)


def parse(data: bytes, path: Path) -> Settings:
    """`path` is where the text is, or will be."""
    try:
        root = yaml.compose(data, yaml.SafeLoader)
        settings: Settings = _section(Settings, root, "", path.parent, {})
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        raise SettingsError(f"{path}: {_explain(error)}") from None
    except _Mistake as error:
        raise SettingsError(f"{path}: {error}") from None
    if conflict := _conflict(settings):
        raise SettingsError(f"{path}: {conflict}")
    return settings


def needing_restart(old: Settings, new: Settings) -> list[str]:
    names = (key.name for key in dataclasses.fields(Settings) if key.metadata["restart"])
    return [name for name in names if getattr(old, name) != getattr(new, name)]


def _explain(error: Exception) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and error.problem_mark:
        return (
            f"line {error.problem_mark.line + 1}: not valid YAML ({error.problem}); indent with "
            'spaces, put one after each colon, and "quote" a value that starts with * or ['
        )
    return "not readable as YAML; save it as UTF-8 text"


def _is_null(node: yaml.Node | None) -> bool:
    return node is None or node.tag == "tag:yaml.org,2002:null"


def _section(
    kind: Any, node: yaml.Node | None, prefix: str, base: Path, inherited: dict[str, Any]
) -> Any:
    if node is None or (_is_null(node) and kind not in (Account, RecipientRule)):
        return kind()
    keys = {key.name: key for key in dataclasses.fields(kind)}
    if not isinstance(node, yaml.MappingNode):
        raise _Mistake(
            node,
            f"{prefix[:-1] or 'the file'} takes `key: value` lines for {', '.join(keys)}, "
            "with a space after the colon",
        )
    found: dict[str, Any] = {}
    # Rules for recipients come last, because they inherit the general settings.
    for key, value in sorted(node.value, key=lambda pair: pair[0].value == "recipients"):
        name = key.value if isinstance(key, yaml.ScalarNode) else "?"
        if name not in keys:
            raise _Mistake(key, f"unknown key {prefix}{name}; {_fix_for(name, keys)}")
        if name in found:
            raise _Mistake(key, f"{prefix}{name} is given twice; keep one")
        about = keys[name].metadata
        defaults = {}
        if about["read"] is RecipientRule:
            general = dataclasses.asdict(found.get("thresholds", Settings.thresholds))
            defaults = general | {"subject_tag": found.get("subject_tag")}
        if about["many"]:
            found[name] = tuple(
                _value(about, item, prefix + name, base, defaults) for item in _items(value)
            )
        else:
            found[name] = _value(about, value, prefix + name, base, defaults)
    if kind is RecipientRule and "match" not in found:
        raise _Mistake(
            node, 'each rule under recipients needs a line such as match: "*@example.org"'
        )
    if kind is Account and (lack := _lack_of_account(found)):
        raise _Mistake(node, lack)
    return kind(**inherited | found)


def _lack_of_account(found: dict[str, Any]) -> str | None:
    if not found.keys() >= {"host", "user"}:
        return "each account needs the lines host: and user:"
    if sum(bool(value) for name, value in found.items() if name.startswith("password_")) != 1:
        return "each account needs one of password_file, password_command and password_credential"
    return None


def _items(node: yaml.Node) -> list[yaml.Node]:
    """A single value may stand for a list of one."""
    if isinstance(node, yaml.SequenceNode):
        return list(node.value)
    return [] if _is_null(node) else [node]


def _fix_for(name: str, keys: dict[str, Any]) -> str:
    for section, key in keys.items():
        if name in getattr(key.metadata["read"], "__dataclass_fields__", ()):
            return f"indent it under {section}"
    if name == "password" and "password_file" in keys:
        return "put it in a file that only you can read, and name that under password_file"
    close = difflib.get_close_matches(name.lower(), keys, 1)
    return f"did you mean {close[0]}?" if close else f"the keys here are {', '.join(keys)}"


def _value(about: Any, node: yaml.Node, name: str, base: Path, inherited: dict[str, Any]) -> Any:
    if dataclasses.is_dataclass(about["read"]):
        return _section(about["read"], node, f"{name}.", base, inherited)
    if _is_null(node) and about["nullable"]:
        return None
    text = node.value.strip() if isinstance(node, yaml.ScalarNode) and not _is_null(node) else ""
    try:
        value = about["read"](text)
    except ValueError as error:
        shown = repr(text) if text else "empty"
        if not isinstance(node, yaml.ScalarNode):
            shown = "a list or section"
        off = ", or null for none" if about["nullable"] else ""
        raise _Mistake(node, f"{name} cannot be {shown}; {error}{off}") from None
    return base / value if isinstance(value, Path) else value


def _conflict(settings: Settings) -> str | None:
    named = [("thresholds", settings.thresholds.flag, settings.thresholds.reject)]
    named += [
        (f"recipients ({rule.match})", rule.flag, rule.reject) for rule in settings.recipients
    ]
    for name, flag, reject in named:
        if reject is not None and reject < flag:
            return f"{name}: reject ({reject}) is below flag ({flag}); raise it, or set it to null"
    if settings.listen == settings.upstream:
        return "upstream is the same as listen, which is a loop; point upstream at the MTA"
    if settings.milter in (settings.listen, settings.upstream):
        return "milter is the same as listen or upstream; give it a port of its own"
    if len(set(map(str, settings.accounts))) < len(settings.accounts):
        return "an account is given twice; keep one"
    if settings.stages.trained < settings.stages.learning:
        return "stages.trained is below stages.learning; raise it"
    if settings.tls.key and not settings.tls.certificate:
        return "tls.key is set without tls.certificate; add the certificate's path"
    if any(network.prefixlen == 0 for network in settings.trusted_peers + settings.balancers):
        return (
            "trusted_peers or balancers covers every address, which is an open "
            "relay; list your own hosts"
        )
    return None
