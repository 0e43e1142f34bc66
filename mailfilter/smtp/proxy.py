"""What the SMTP sessions of one worker share. A reload swaps its parts under them."""

import socket
import ssl

from mailfilter.config import Settings
from mailfilter.intake import Intake
from mailfilter.log import log
from mailfilter.smtp import replies
from mailfilter.upstream.client import Ip
from mailfilter.upstream.connection import UpstreamError
from mailfilter.upstream.gate import Upstream
from mailfilter.upstream.reply import Reply


class Proxy:
    def __init__(self, intake: Intake, tls: ssl.SSLContext | None, banner_mark: str) -> None:
        self.intake = intake
        self.counters = intake.counters
        self.tls = tls
        self.banner_mark = banner_mark  # by which we know our own greeting
        self.stopping = False
        self._adopt(intake.settings)

    def reload(self, tls: ssl.SSLContext | None) -> None:
        """Call when the intake has its new settings."""
        self.tls = tls
        if self.intake.settings != self.settings:
            self._adopt(self.intake.settings)

    def _adopt(self, settings: Settings) -> None:
        self.settings = settings
        self.upstream = Upstream(settings, self.banner_mark)
        self.hostname = settings.hostname or socket.gethostname()

    def upstream_failed(self, error: UpstreamError | OSError, client: Ip | None) -> Reply:
        self.counters.add("upstream")
        log("upstream_error", upstream=self.settings.upstream, client=client, cause=str(error))
        return replies.TRY_LATER
