"""A message's header as the MTA hands it over, and the edits that stamp it. No I/O."""

from collections import Counter

from mailfilter.intake.arrival import Arrival, Judgement
from mailfilter.message.stamping import OUR_FIELDS, names_our_flag
from mailfilter.message.tagging import tagged
from mailfilter.milter import packets

_EDIT_LIMIT = 1000  # for each, Postfix reads the whole header again
_MOST_NAMES = 10_000


class Header:
    def __init__(self, keeps_leading_space: bool) -> None:
        self._keeps_leading_space = keeps_leading_space
        self._count: Counter[bytes] = Counter()
        self._subject: bytes | None = None
        self._is_flag_signed = False
        self._cleaning: list[bytes] = []  # edits
        self._removing_no: set[bytes] = set()  # those of them that a signature forbids
        self.own_verdict = b""  # the first X-Spam-Verdict

    def add(self, name: bytes, value: bytes) -> bytes:
        """Return the field as it was on the wire."""
        kind = name.lower().strip()
        if len(self._count) < _MOST_NAMES or kind in self._count or kind in OUR_FIELDS:
            self._count[kind] += 1
        if not self._keeps_leading_space:
            value = b" " + value
        value = value.replace(b"\r\n", b"\n")
        # Some mail clients take a bare CR for a line end.
        if kind in OUR_FIELDS or (b"\r" in value and b"x-spam-" in value.lower()):
            self._clean(kind, value)
            value = value.replace(b"\r", b" ")
        field = b"%b:%b\r\n" % (name, value.replace(b"\n", b"\r\n"))
        if kind == b"subject" and self._subject is None:
            self._subject = value
        elif kind == b"dkim-signature":
            self._is_flag_signed |= names_our_flag(field.lower())
        return field

    def _clean(self, kind: bytes, value: bytes) -> None:
        if kind == b"x-spam-verdict":
            self.own_verdict = self.own_verdict or value
        if len(self._cleaning) <= _EDIT_LIMIT:
            clean = b"" if kind in OUR_FIELDS else self._for_mta(value.replace(b"\r", b" "))
            self._cleaning.append(packets.change_header(kind, self._count[kind], clean))
            if (kind, value.lower()) == (b"x-spam-flag", b" no"):
                self._removing_no.add(self._cleaning[-1])

    @property
    def can_be_cleaned(self) -> bool:
        return len(self._cleaning) <= _EDIT_LIMIT

    def edits(self, arrival: Arrival, judgement: Judgement) -> bytes:
        # The last first, since Postfix counts anew after each deletion.
        edits, note = [] if arrival.only_observed else self._cleaning[::-1], None
        if self._is_flag_signed:
            edits = [edit for edit in edits if edit not in self._removing_no]
        if judgement.subject_tag:
            edit, note = self._tagging(judgement.subject_tag)
            edits.append(edit)
        for line in judgement.stamp(arrival, note).splitlines()[::-1]:
            name, _, value = line.partition(b":")
            edits.append(packets.insert_header(name, self._for_mta(value)))
        return b"".join(edits)

    def _tagging(self, tag: str) -> tuple[bytes, str | None]:
        field = b"" if self._subject is None else b"Subject:%b\n" % self._subject
        result, note = tagged(field.replace(b"\n", b"\r\n") + b"\r\n", tag)
        value = self._for_mta(result.partition(b":")[2][:-4].replace(b"\r\n", b"\n"))
        if note is None:
            return b"", None
        if self._subject is None:
            return packets.insert_header(b"Subject", value), note
        return packets.change_header(b"Subject", 1, value), note

    def _for_mta(self, value: bytes) -> bytes:
        return value if self._keeps_leading_space else value.removeprefix(b" ")
