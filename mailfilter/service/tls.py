"""The certificate and key, held as bytes so that a replaced worker gets the last good pair."""

import ssl

from mailfilter.config import Settings
from mailfilter.errors import SettingsError
from mailfilter.memory import memory_file


def read_pem(settings: Settings) -> bytes | None:
    paths = [path for path in (settings.tls.certificate, settings.tls.key) if path]
    if not paths:
        return None
    try:
        pem = b"\n".join(path.read_bytes() for path in paths)
        server_context(pem)
    except ssl.SSLError:
        raise SettingsError(
            f"tls: {' and '.join(map(str, paths))} must be a PEM certificate and its own "
            "key, without a passphrase"
        ) from None
    except OSError as error:
        raise SettingsError(
            f"tls: {error.filename}: {error.strerror}; it must be readable by the "
            "service's user or group"
        ) from None
    return pem


def server_context(pem: bytes) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with open(memory_file(pem), "rb") as file:
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
    return context
