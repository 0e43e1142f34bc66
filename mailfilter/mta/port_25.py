"""What the filter takes over from Postfix when it takes its port: address and certificate."""

from pathlib import Path

from mailfilter.config import Address, Settings
from mailfilter.errors import UserError
from mailfilter.mta import placements, services, wiring
from mailfilter.mta.postfix import Postfix
from mailfilter.processes import may

_KEY_GROUP = "ssl-cert"  # Debian's, for those who may read /etc/ssl/private


def address(bare: Postfix, settings: Settings) -> Address:
    """So that a Postfix on loopback or one address does not become open on all."""
    interfaces = services.words(bare.parameters["inet_interfaces"])
    entrances = wiring.entrances(bare, settings)
    hosts = {host for e in entrances for host in ([e.host] if e.host else interfaces)}
    port = (entrances[0].port or 25) if entrances else 25
    if hosts <= {"loopback-only", "localhost", "127.0.0.1", "[::1]", "::1"}:
        return Address("127.0.0.1", port)
    if len(hosts) == 1 and hosts != {"all"}:
        return Address(hosts.pop().strip("[]"), port)
    if "all" not in hosts:
        raise UserError(
            f"Postfix listens on {', '.join(sorted(hosts))}, and the filter can listen on one "
            "address or on all; set `listen` and `proxy_protocol: true` yourself, or choose "
            "before-queue"
        )
    if bare.parameters["inet_protocols"] == "ipv4":
        return Address("0.0.0.0", port)
    return placements.everywhere(port)


def certificate_settings(bare: Postfix, settings: Settings) -> tuple[dict[str, Path], str | None]:
    """We end TLS in its place. Return the settings, and a group that the service has to join."""
    smtpds = wiring.fronts(bare, settings)
    if settings.tls.certificate or not smtpds:
        return {}, None

    def value(name: str) -> str:
        return bare.value(smtpds[0], f"smtpd_{name}")

    chain = services.words(value("tls_chain_files"))[:2]  # a key, and then its certificate
    key, certificate = (
        (chain[0], chain[-1]) if chain else (value("tls_key_file"), value("tls_cert_file"))
    )
    offered = value("tls_security_level") == "may" or value("use_tls") == "yes"
    if not offered or not certificate.startswith("/"):
        return {}, None
    files = {"tls.certificate": Path(certificate), "tls.key": Path(key)}
    user = settings.state_dir.stat().st_uid
    closed = [path for path in files.values() if not may(user, "-r", path)]
    if not all(path.exists() and path.group() == _KEY_GROUP for path in closed):
        raise UserError(
            f"port-25 would not keep STARTTLS, as the service may not read {closed[0]}; set "
            "tls.certificate and tls.key to copies that it may read (docs/placements.md), "
            "or choose before-queue"
        )
    return files, _KEY_GROUP if closed else None
