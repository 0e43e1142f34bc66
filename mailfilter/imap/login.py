"""Connect to an account's server over TLS, with a verified certificate, and log in."""

import contextlib
import imaplib
import re
import ssl
from collections.abc import Iterator

from imapclient import IMAPClient, SocketTimeout

from mailfilter.config.settings import Account
from mailfilter.errors import cause_of
from mailfilter.imap import LoginRefused, Trouble
from mailfilter.imap.secret import secret_of
from mailfilter.imap.server import Server

_PATIENCE = SocketTimeout(connect=20, read=120)
_TLS_PORT, _STARTTLS_PORT = 993, 143
_RESPONSE_CODE = re.compile(r"\[([A-Z-]{4,30})\]")  # RFC 5530
_PASSING = ("UNAVAILABLE", "INUSE", "LIMIT", "SERVERBUG")

# The UIDs of a folder come in one line, and the default has room for some 140,000.
imaplib._MAXLINE = 2**26  # type: ignore[attr-defined]


@contextlib.contextmanager
def logged_in(account: Account, secret: str | None = None) -> Iterator[Server]:
    secret = secret or secret_of(account)
    client = _connect(account)
    try:
        _log_in(client, account, secret)
        server = Server(client, secret)
        if not (server.offers("MOVE") or server.offers("UIDPLUS")):
            raise Trouble(
                "its server offers neither MOVE nor UIDPLUS, so no message could be moved without "
                "risk to others; ask its provider, or take the account out of the settings"
            )
        yield server
        with contextlib.suppress(imaplib.IMAP4.error, OSError):
            client.logout()
    finally:
        with contextlib.suppress(OSError):
            client.shutdown()


def _connect(account: Account) -> IMAPClient:
    starttls = account.port == _STARTTLS_PORT if account.starttls is None else account.starttls
    port = account.port or (_STARTTLS_PORT if starttls else _TLS_PORT)
    try:
        context = ssl.create_default_context(cafile=account.ca_file)
    except OSError as error:
        cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
        raise Trouble(f"{account.ca_file}: {cause}; correct ca_file") from None
    try:
        client = IMAPClient(
            account.host, port, ssl=not starttls, ssl_context=context, timeout=_PATIENCE
        )
        if starttls:
            client.starttls(context)
        return client
    except ssl.SSLCertVerificationError as error:
        raise Trouble(
            f"its server's certificate cannot be trusted ({error.verify_message.rstrip('.')}); "
            "check `host`, or name the certificate of your own authority under ca_file"
        ) from None
    except (ssl.SSLError, imaplib.IMAP4.error):
        way = "STARTTLS" if starttls else "IMAP over TLS"
        raise Trouble(f"port {port} does not speak {way}; check `port` and `starttls`") from None
    except (OSError, UnicodeError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else "that is no host name"
        raise Trouble(f"cannot connect: {cause}; check the network, `host` and `port`") from None


def _log_in(client: IMAPClient, account: Account, secret: str) -> None:
    try:
        if account.oauth and client.has_capability("AUTH=XOAUTH2"):
            client.oauth2_login(account.user, secret)
        elif account.oauth:
            client.oauthbearer_login(account.user, secret)
        elif client.has_capability("AUTH=PLAIN"):  # LOGIN takes only ASCII
            client.plain_login(account.user, secret)
        else:
            client.login(account.user, secret)
    except OSError as error:
        raise Trouble(f"the connection was lost at the login: {cause_of(error)}") from None
    except (imaplib.IMAP4.error, UnicodeError) as error:
        # Only the code is passed on: the rest could echo the secret, in any encoding.
        code = _RESPONSE_CODE.search(str(error).replace(secret, ""))
        is_cut = isinstance(error.__context__ or error, imaplib.IMAP4.abort)
        if is_cut or (code and code[1] in _PASSING):
            raise Trouble("its server takes no login just now") from None
        fix = "check the user and the password; many providers need an app password"
        if account.oauth:
            fix = "check the user, and that the token is fresh"
        said = f" ({code[1]})" if code else ""
        raise LoginRefused(f"the login was refused{said}; {fix}") from None
