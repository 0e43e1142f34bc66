"""Who a connection is from, whether they are trusted, and whether they may come in and stay."""

from ipaddress import IPv4Address, IPv6Address

from aiosmtpd.proxy_protocol import V2_CMD, get_proxy

from mailfilter.log import log
from mailfilter.smtp import replies
from mailfilter.smtp.inbox import Inbox
from mailfilter.smtp.proxy import Proxy
from mailfilter.upstream.client import Client, Endpoint, endpoint, within
from mailfilter.upstream.reply import Reply

# What an untrusted client gets between two messages; Postfix's own defaults.
ERROR_LIMIT = 20
USELESS_LIMIT = 100  # commands that bring no message nearer, such as NOOP


class TurnedAway(Exception):
    def __init__(self, farewell: Reply | None) -> None:
        self.farewell = farewell


class Admission:
    """One connection's standing. It counts as open from its creation until `leave`."""

    def __init__(self, proxy: Proxy, source: Endpoint, destination: Endpoint) -> None:
        self._proxy = proxy
        self.anonymous = False  # a balancer's health check, which names no client
        self.client = self._client_at(source, destination)
        self._counted_as: bytes | None = None
        self._errors = self._useless = 0
        proxy.counters.add("connections")

    async def enter(self, inbox: Inbox) -> None:
        """Raises TurnedAway."""
        settings, counters = self._proxy.settings, self._proxy.counters
        if counters.total("connections") > settings.limits.connections:
            raise self.turn_away("limits.connections is reached", replies.BUSY)
        if within(self.client.source.ip, settings.balancers):
            try:
                named = await read_proxy_header(inbox)
            except ValueError:
                raise self.turn_away("a balancer sent no valid PROXY header", None) from None
            self.anonymous = named is None
            self.client = self._client_at(*named or (self.client.source, self.client.destination))
        if not self.client.trusted and not self.anonymous:
            self._counted_as = self.client.source.ip.packed[:8]  # an IPv6 client has a whole /64
            if counters.add_client(self._counted_as, 1) > settings.limits.connections_per_client:
                raise self.turn_away("limits.connections_per_client is reached", replies.BUSY)

    def leave(self) -> None:
        self._proxy.counters.add("connections", -1)
        if self._counted_as:
            self._proxy.counters.add_client(self._counted_as, -1)

    def become(self, source: Endpoint) -> None:
        """After XCLIENT, the client is the one that a trusted peer has named."""
        self.client = self._client_at(source, self.client.destination)

    def review_trust(self) -> None:
        """After a change of the settings."""
        self.client.trusted = self._trusts(self.client.source)

    def count_error(self) -> None:
        self._errors += 1

    def count_useless(self) -> None:
        self._useless += 1

    def forgive(self) -> None:
        """After a message that the MTA took."""
        self._errors = self._useless = 0

    @property
    def has_outstayed(self) -> bool:
        too_many = self._errors >= ERROR_LIMIT or self._useless > USELESS_LIMIT
        return too_many and not self.client.trusted

    def turn_away(self, cause: str, farewell: Reply | None) -> TurnedAway:
        log("refused", client=self.client.source.ip, cause=cause)
        return TurnedAway(farewell)

    def _client_at(self, source: Endpoint, destination: Endpoint) -> Client:
        return Client(source, destination, self._trusts(source))

    def _trusts(self, source: Endpoint) -> bool:
        return not self.anonymous and within(source.ip, self._proxy.settings.trusted_peers)


async def read_proxy_header(inbox: Inbox) -> tuple[Endpoint, Endpoint] | None:
    """Return source and destination; None for a health check. Raises ValueError on a bad one."""
    try:
        header = await get_proxy(inbox)
    except EOFError:
        raise ValueError("no header") from None
    if not header.valid:
        raise ValueError(header.error)
    if header.command == V2_CMD.LOCAL or not isinstance(header.src_addr, IPv4Address | IPv6Address):
        return None
    return (
        endpoint((str(header.src_addr), header.src_port or 0)),
        endpoint((str(header.dst_addr), header.dst_port or 0)),
    )
