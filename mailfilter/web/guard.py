"""What every request must pass, and the headers on every answer. No address counts as logged in."""

import contextlib
import hashlib
import hmac
import ipaddress
import os
import time
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qs, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from mailfilter.config import Settings
from mailfilter.log import log
from mailfilter.operations.logins import redeem
from mailfilter.web.rendering import plain_page
from mailfilter.web.site import Site

Form = dict[str, list[str]]

_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
_OPEN_TO_ALL = ("/static/style.css", "/static/icon.svg")  # for the page that says to log in
_FORM_LIMIT = 64 * 1024
_HOW_TO_LOG_IN = "For a new link, run this on the machine that filters the mail: mailfilter web"


class Guard:
    def __init__(self, site: Site) -> None:
        self._site = site
        # Browsers share cookies between ports, and one person may look after several sites.
        mark = hashlib.sha256(os.fsencode(f"{os.uname().nodename} {site.state.root}")).hexdigest()
        self._cookie = f"mailfilter-{mark[:8]}"

    async def __call__(
        self, request: Request, answer: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await self._instead(request) or await answer(request)
        response.headers.update(_HEADERS)
        return response

    async def _instead(self, request: Request) -> Response | None:
        """The answer, unless the request may go on."""
        path, cookie = request.scope["path"], request.cookies.get(self._cookie, "")
        if not _is_our_host(request.headers.get("host", ""), self._site.settings):
            advice = "To reach the page by this name, put it under web_url in the settings."
            return plain_page(421, "That is not this page's name", advice)
        if path in _OPEN_TO_ALL:
            return None
        if path == "/login" and request.method == "GET":
            return self._log_in(request, cookie)
        if not (session := self._site.sessions.find(cookie)):
            return plain_page(401, "You are not logged in", _HOW_TO_LOG_IN)
        if request.method not in ("GET", "HEAD"):
            request.state.form = form = await _form_of(request)
            token = request.headers.get("x-form-token") or form.get("token", [""])[0]
            is_ours = hmac.compare_digest(token.encode(), session.form_token.encode())
            if not is_ours or not _is_from_our_page(request, self._site.settings):
                return plain_page(403, "Nothing was done", "Load the page anew, and try again.")
        if path == "/logout" and request.method == "POST":
            self._site.sessions.end(cookie)
            return plain_page(200, "You are logged out", _HOW_TO_LOG_IN)
        if "x-by-itself" not in request.headers:
            session.used = time.time()
        request.state.site, request.state.session = self._site, session
        return None

    def _log_in(self, request: Request, cookie: str) -> Response:
        response = RedirectResponse("/", 303)
        if person := redeem(self._site.state, request.query_params.get("token", "")):
            log("web_login", person=person)
            self._site.sessions.end(cookie)
            has_tls = (self._site.settings.web_url or "").startswith("https:")
            is_secure = has_tls and not _is_local(_name_in(request.headers["host"]))
            response.set_cookie(
                self._cookie, self._site.sessions.begin(person), secure=is_secure, httponly=True
            )
        elif not self._site.sessions.find(cookie):
            return plain_page(401, "That link has been used, or has expired", _HOW_TO_LOG_IN)
        return response


def _name_in(host: str) -> str:
    with contextlib.suppress(ValueError):
        return "" if "@" in host else urlsplit(f"//{host}").hostname or ""
    return ""


def _is_local(name: str) -> bool:
    return name in ("localhost", "127.0.0.1", "::1")


def _is_our_host(host: str, settings: Settings) -> bool:
    """Another site can point a name of its own at us. Any port will do, for a tunnel."""
    name = _name_in(host)
    own = (settings.web and settings.web.host.lower(), urlsplit(settings.web_url or "").hostname)
    if settings.web and settings.web.host in ("0.0.0.0", "::"):
        with contextlib.suppress(ValueError):
            return bool(ipaddress.ip_address(name))
    return _is_local(name) or name in own


def _is_from_our_page(request: Request, settings: Settings) -> bool:
    origin, host = request.headers.get("origin"), request.headers["host"]
    is_same = origin in (None, f"http://{host}", f"https://{host}") or origin == settings.web_url
    return is_same and request.headers.get("sec-fetch-site") in (None, "same-origin")


async def _form_of(request: Request) -> Form:
    """An upload is no form, and is left unread."""
    size = request.headers.get("content-length", "")
    is_form = request.headers.get("content-type", "").startswith("application/x-www-form-url")
    if not is_form or not size.isdecimal() or int(size) > _FORM_LIMIT:
        return {}
    return parse_qs((await request.body()).decode(errors="replace"))
