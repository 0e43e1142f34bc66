"""An SMTP reply, whether the MTA's or our own."""

from typing import NamedTuple


class Reply(NamedTuple):
    """The lines as on the wire, without the last line end."""

    text: bytes

    @property
    def code(self) -> int:
        return int(self.text[:3])

    @property
    def ok(self) -> bool:
        return self.text.startswith(b"2")

    def __str__(self) -> str:
        return self.text.decode(errors="replace").replace("\r\n", " ")
