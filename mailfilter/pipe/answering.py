"""The workers' side of the socket."""

import asyncio
import contextlib
import json
import os
import socket
import struct
from collections.abc import AsyncIterator

from mailfilter.intake import Intake
from mailfilter.intake.delivered import PIECE, Source, judge_delivered
from mailfilter.log import fault, log
from mailfilter.pipe import PATIENCE_SECONDS, VERSION, Stamping

_CREDENTIALS = struct.Struct("iII")  # process, user and group
_NAME_LIMIT = 320


class _Refused(Exception):
    pass


async def stamping_for(intake: Intake, pieces: AsyncIterator[bytes], source: Source) -> Stamping:
    arrival, judgement = await judge_delivered(intake, pieces, source)
    is_spam = judgement.decision.verdict == "spam" and not arrival.only_observed
    fields = judgement.stamp(arrival, None).decode()
    return Stamping(fields, judgement.subject_tag, arrival.only_observed, is_spam)


class Answerer:
    def __init__(self, intake: Intake) -> None:
        self.busy = 0
        self._intake = intake

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        peer = writer.get_extra_info("socket")
        credentials = peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
        user = _CREDENTIALS.unpack(credentials)[1]
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError):
            self.busy += 1
            others = self._intake.counters.add_client(b"user %d" % user, 1)
            try:
                if others > self._intake.settings.limits.connections_per_client:
                    raise _Refused("limits.connections_per_client is reached")
                async with asyncio.timeout(PATIENCE_SECONDS):
                    answer = (await self._judge(reader, user))._asdict()
            except _Refused as refusal:
                answer = {"error": str(refusal)}
            except (OSError, EOFError):
                raise
            except Exception as error:
                log("session_error", at="filter", cause=fault(error))
                answer = {"error": "a fault in mailfilter"}
            finally:
                self.busy -= 1
                self._intake.counters.add_client(b"user %d" % user, -1)
            if not writer.is_closing():
                writer.write(json.dumps(answer).encode() + b"\n")

    async def _judge(self, reader: asyncio.StreamReader, user: int) -> Stamping:
        try:
            request = json.loads(await reader.readline())
            version, size, name = request["version"], int(request["size"]), request["user"]
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            raise _Refused("the request is malformed") from None
        if version != VERSION:
            raise _Refused("the daemon is of another release; restart it")
        if size > self._intake.settings.limits.message_size:
            raise _Refused("it is larger than limits.message_size")

        async def pieces() -> AsyncIterator[bytes]:
            for start in range(0, size, PIECE):
                yield await reader.readexactly(min(PIECE, size - start))

        owner = str(name)[:_NAME_LIMIT] if name else None
        source = Source(f"filter, uid {user}", owner, is_trusted=user in (0, os.geteuid()))
        return await stamping_for(self._intake, pieces(), source)
