"""The services of Postfix's master.cf, and the `postconf` calls that change them. No I/O."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Service:
    name: str
    kind: str  # inet, unix or pass
    private: str
    unprivileged: str
    chroot: str
    wakeup: str
    processes: str
    command: str
    arguments: tuple[str, ...] = ()
    options: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.name}/{self.kind}"

    @property
    def port(self) -> int | None:
        port = self.name.rpartition(":")[2]
        if self.kind != "inet":
            return None
        return int(port) if port.isdecimal() else _PORTS.get(port)

    @property
    def host(self) -> str:
        """Empty if it listens on all of inet_interfaces."""
        return self.name.rpartition(":")[0].strip("[]")

    def with_options(self, options: dict[str, str]) -> "Service":
        return replace(self, options=options)

    def line(self) -> str:
        columns = (self.private, self.unprivileged, self.chroot, self.wakeup, self.processes)
        options = [
            f"-o {{{name} = {value}}}" if " " in value else f"-o {name}={value}"
            for name, value in self.options.items()
        ]
        return " ".join([self.name, self.kind, *columns, self.command, *options, *self.arguments])


_PORTS = {"smtp": 25, "submission": 587, "submissions": 465, "smtps": 465}


def words(text: str, separators: str = " \t\n,") -> list[str]:
    """Split as Postfix does: what stands in braces stays together."""
    found, depth = [""], 0
    for character in text:
        depth += {"{": 1, "}": -1}.get(character, 0)
        if character in separators and depth <= 0:
            found.append("")
        else:
            found[-1] += character
    return [word for word in found if word]


def parse(text: str) -> list[Service]:
    """Of master.cf, or of what `postconf -M` prints."""
    text = re.sub(r"\n[ \t]+", " ", re.sub(r"(?m)^\s*#.*\n?", "", text))
    return [_service(words(line, " \t")) for line in text.splitlines() if line.strip()]


def _service(columns: list[str]) -> Service:
    arguments, options = [], {}
    rest = iter(columns[8:])
    for word in rest:
        if word.startswith("-o"):
            option = word[2:] or next(rest, "")
            name, _, value = (option[1:-1] if option.startswith("{") else option).partition("=")
            options[name.strip()] = value.strip()
        else:
            arguments.append(word)
    name, kind, private, unprivileged, chroot, wakeup, processes, command = columns[:8]
    return Service(
        name, kind, private, unprivileged, chroot, wakeup, processes, command,
        tuple(arguments), options,
    )  # fmt: skip


def edits(present: list[Service], wanted: list[Service]) -> list[list[str]]:
    """The arguments of each `postconf` call that leads from one to the other."""
    keys = Counter(service.key for service in present)
    targets = Counter(service.key for service in wanted)
    removed = [key for key in keys if keys[key] > targets[key]]  # also one that is there twice
    return [["-MX", key] for key in removed] + [
        ["-M", f"{service.key}={service.line()}"]
        for service in wanted
        if service.key in removed or service not in present
    ]
