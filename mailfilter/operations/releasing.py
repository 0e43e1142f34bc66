"""Deliver a rejected message after all: to its own recipients, unflagged, and once."""

import asyncio
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from mailfilter.addresses import domain_of
from mailfilter.config import Settings
from mailfilter.config.loading import command_line
from mailfilter.errors import UserError
from mailfilter.journal import copies, deleting, reading, releases, tables
from mailfilter.journal.entry import Entry
from mailfilter.message.stamping import stamp
from mailfilter.smtp.framing import Encoder
from mailfilter.state import State
from mailfilter.upstream.client import UNAVAILABLE, Client, Endpoint, parse_ip
from mailfilter.upstream.connection import Connection, UpstreamError
from mailfilter.upstream.gate import ANY_FILTER, Refused, Upstream
from mailfilter.upstream.relay import COMMAND_SECONDS, MESSAGE_SECONDS, EnvelopeLine
from mailfilter.upstream.reply import Reply

_OWN_ADDRESSES = (None, "127.0.0.1", "::1")  # MTAs and milters take mail from these for their own
_STAND_IN = "192.0.2.1"  # reserved for documentation (RFC 5737); it is only named
_SMTP = Endpoint(parse_ip("127.0.0.1"), 25)


@dataclass
class Release:
    entry: Entry
    delivered: tuple[str, ...] = ()
    reply: str = ""  # the MTA's, for those
    refusals: dict[str, Reply] = field(default_factory=dict)  # by recipient


def release(settings: Settings, entry_id: str, force: bool = False) -> Release:
    """Recipients that the MTA has refused can be tried again; the others only by `force`."""
    state = State(settings.state_dir)
    reading.require(state, entry_id)
    with state.lock("release", lambda: None):
        entry = reading.require(state, entry_id)  # another release may just have ended
        recipients = tuple(to for to in entry.recipients if force or to not in entry.released)
        again = command_line("release", "--force", entry.id)
        if not entry.was_rejected and not force and not entry.failure:
            raise UserError(
                f"{entry.id} was not rejected, so its recipients have it; to teach it, run "
                f"`{command_line('learn', '--ham', entry.id)}`, or to send it again, `{again}`"
            )
        if not recipients:
            raise UserError(f"{entry.id} has been released; to send it again, run: {again}")
        handover = _Handover(state, entry, copies.require(state, entry), recipients)
        try:
            with releases.announced(state, entry):
                return asyncio.run(handover.run(settings, force))
        except Refused as refusal:
            return Release(entry, refusals=dict.fromkeys(recipients, refusal.reply))
        except UpstreamError as error:
            fate = f"it may have arrived; if not, run: {again}" if handover.is_sent else "try again"
            raise UserError(
                f"{entry.id}: the MTA at {settings.upstream}: {error}; the copy stays, and {fate}"
            ) from None


@dataclass
class _Handover:
    state: State
    entry: Entry
    copy: Path
    recipients: tuple[str, ...]
    is_sent: bool = False

    async def run(self, settings: Settings, force: bool) -> Release:
        connection = await Upstream(settings, ANY_FILTER).open_for_stored(self._client())
        with connection.closed_on_failure():
            if connection.in_own_name and self._claims_our_domain() and not force:
                raise UserError(
                    f"{self.entry.id} claims to be from {domain_of(self.entry.author)}, and the "
                    "MTA cannot be told that it came from outside, so it might sign it; run "
                    f"`{command_line('connect')}`, or release it with --force"
                )
            result = Release(self.entry, refusals=await self._offer(connection))
            if taken := tuple(to for to in self.recipients if to not in result.refusals):
                reply = await self._send(connection, taken)
                if reply.ok:
                    result.delivered, result.reply = taken, str(reply)
                else:
                    result.refusals |= dict.fromkeys(taken, reply)
        connection.quit()
        return result

    def _client(self) -> Client:
        """The one that brought it, so that SPF and DMARC come out as they would have."""
        entry = self.entry
        helo = entry.helo if entry.helo not in ("", UNAVAILABLE) else "unknown.invalid"
        if entry.client is None or entry.client in _OWN_ADDRESSES:
            source = Endpoint(parse_ip(_STAND_IN), _SMTP.port)
            return Client(source, _SMTP, False, helo, (UNAVAILABLE, UNAVAILABLE))
        return Client(Endpoint(parse_ip(entry.client), _SMTP.port), _SMTP, False, helo)

    def _claims_our_domain(self) -> bool:
        return domain_of(self.entry.author) in map(domain_of, self.entry.recipients)

    async def _offer(self, connection: Connection) -> dict[str, Reply]:
        """Say the envelope and DATA. Return the refusal of each recipient that is left out."""

        async def say(start: str, parameters: str = "") -> Reply:
            line = EnvelopeLine(start, parameters).for_mta(connection)
            return await connection.ask(line, COMMAND_SECONDS)

        sender, parameters = self.entry.sender, " BODY=8BITMIME"
        if not all(address.isascii() for address in (sender, *self.recipients)):
            parameters += " SMTPUTF8"
        if not (reply := await say(f"MAIL FROM:<{sender}>", parameters)).ok:
            return dict.fromkeys(self.recipients, reply)
        replies = {to: await say(f"RCPT TO:<{to}>") for to in self.recipients}
        refusals = {to: reply for to, reply in replies.items() if not reply.ok}
        if len(refusals) < len(replies) and (reply := await say("DATA")).code != 354:
            return dict.fromkeys(self.recipients, reply) | refusals
        return refusals

    async def _send(self, connection: Connection, recipients: tuple[str, ...]) -> Reply:
        """It counts as released from just before the final dot, so no crash makes two of it."""
        entry, encoder = self.entry, Encoder()
        ours = stamp(
            entry.probability or 0, "ham", model=entry.model, id=entry.id, reason="released"
        )
        try:
            for piece in chain([ours], copies.pieces_of(self.copy)):
                await connection.send(encoder.feed(piece, last=False), COMMAND_SECONDS)
            self._note(tuple(dict.fromkeys(entry.released + recipients)))
        except BaseException:
            connection.abort()
            raise
        self.is_sent = True
        reply = await connection.ask(encoder.feed(b"", last=True), MESSAGE_SECONDS, end=b"")
        if not reply.ok:
            self._note(entry.released)
        return reply

    def _note(self, released: tuple[str, ...]) -> None:
        with deleting.changing(self.state) as db:
            tables.note_release(db, self.entry, released)
