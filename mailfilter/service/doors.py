"""A worker's servers: SMTP, the milter, and the socket of `mailfilter filter`."""

import asyncio
import os
import socket
from collections.abc import Callable

from mailfilter.intake import Intake
from mailfilter.milter import session as milter
from mailfilter.pipe.answering import Answerer
from mailfilter.service import BACKLOG
from mailfilter.smtp import session as smtp
from mailfilter.smtp.proxy import Proxy


class Doors:
    def __init__(self, intake: Intake, proxy: Proxy) -> None:
        self._proxy = proxy
        self._smtp_sessions: set[smtp.Session] = set()
        self._milter_sessions: set[milter.Session] = set()
        self._answerer = Answerer(intake)
        self._protocols: dict[str, Callable[[], asyncio.Protocol]] = {
            "smtp": lambda: smtp.Session(proxy, self._smtp_sessions),
            "milter": lambda: milter.Session(intake, self._milter_sessions),
            "filter": lambda: asyncio.StreamReaderProtocol(
                asyncio.StreamReader(), self._answerer.answer
            ),
        }
        self._servers: dict[int, asyncio.AbstractServer] = {}  # by the inode of the socket

    async def open(self, listeners: dict[str, socket.socket]) -> None:
        """These and no others. Connections that have been made go on."""
        wanted = {os.fstat(each.fileno()).st_ino: (name, each) for name, each in listeners.items()}
        for inode in self._servers.keys() - wanted.keys():
            self._servers.pop(inode).close()
        for inode, (name, listener) in wanted.items():
            if inode in self._servers:
                listener.close()
            else:
                self._servers[inode] = await asyncio.get_running_loop().create_server(
                    self._protocols[name], sock=listener, backlog=BACKLOG
                )

    async def wind_down(self) -> None:
        """Take no more mail, and let what has begun finish."""
        await self.open({})
        self._proxy.stopping = True
        await asyncio.sleep(0.01)  # lets connections that were just accepted begin
        for session in self._smtp_sessions:
            session.allow_silence()
        for connection in self._milter_sessions:
            connection.wind_down()

    @property
    def are_busy(self) -> bool:
        return bool(self._smtp_sessions or self._milter_sessions or self._answerer.busy)
