"""Who a connection is from, whether they are trusted, and whether there is room for them."""

from typing import NoReturn

from mailfilter.log import log
from mailfilter.smtp import identity, replies
from mailfilter.smtp.identity import Client, Endpoint
from mailfilter.smtp.replies import Reply
from mailfilter.smtp.server import Server
from mailfilter.smtp.site import Site

ERROR_LIMIT = 20  # as Postfix's smtpd_hard_error_limit
_PROXY_HEADER_SECONDS = 10


class Admission(Server):
    def __init__(self, site: Site, sessions: set["Admission"]) -> None:
        ident = f"ESMTP mailfilter {site.banner_mark}"
        super().__init__(site.hostname, ident, site.settings.limits.idle_seconds)
        self._site = site
        self._sessions = sessions
        self._client: Client
        self._anonymous = False  # a balancer's health check, which names no client
        self._counted_as: bytes | None = None
        self._errors = 0

    async def admit(self) -> None:
        site, settings = self._site, self._site.settings
        self._sessions.add(self)
        site.counters.add("connections")
        assert self.transport
        names = [self.transport.get_extra_info(name) for name in ("peername", "sockname")]
        if not all(names):  # reset before we got to it
            self.hang_up()
        source, destination = map(identity.endpoint, names)
        if site.counters.total("connections") > settings.limits.connections:
            self._refuse(source, "limits.connections is reached", replies.BUSY)
        if identity.within(source.ip, settings.balancers):
            self.allow_silence(_PROXY_HEADER_SECONDS)
            try:
                named = await identity.read_proxy_header(self.reader)
            except ValueError:
                self._refuse(source, "a balancer sent no valid PROXY header", None)
            self.allow_silence()
            self._anonymous = named is None
            source, destination = named or (source, destination)
        self._become(source, destination)
        if not self._client.trusted and not self._anonymous:
            self._counted_as = source.ip.packed[:8]  # an IPv6 client has a whole /64
            if (
                site.counters.add_client(self._counted_as, 1)
                > settings.limits.connections_per_client
            ):
                self._refuse(source, "limits.connections_per_client is reached", replies.BUSY)

    def _become(self, source: Endpoint, destination: Endpoint) -> None:
        self._client = Client(source, destination, self._trusts(source))

    def _trusts(self, source: Endpoint) -> bool:
        return not self._anonymous and identity.within(source.ip, self._site.settings.trusted_peers)

    def _refuse(self, source: Endpoint, cause: str, reply: Reply | None) -> NoReturn:
        log("refused", client=source.ip, cause=cause)
        self.hang_up(reply)

    def ended(self) -> None:
        self._sessions.discard(self)
        self._site.counters.add("connections", -1)
        if self._counted_as:
            self._site.counters.add_client(self._counted_as, -1)

    def count_error(self) -> None:
        self._errors += 1
        if self._errors >= ERROR_LIMIT and not self._client.trusted:
            self.hang_up(replies.TOO_MANY_ERRORS)

    async def smtp_PROXY(self, arg: str) -> None:
        # An unlisted balancer on loopback would lend its trust to the whole world.
        cause = "it sent a PROXY header; if it is your balancer, list it under balancers"
        self._refuse(self._client.source, cause, replies.NOT_A_BALANCER)
