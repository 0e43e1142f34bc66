"""Debian's OpenDKIM and OpenDMARC, with a name server of their own on loopback."""

import subprocess

from tests.support import HOST, free_port, is_listening, wait_for
from tests.support.names import NameServer, key_record, private_key

OUR_DOMAIN, STRICT_DOMAIN = "example.net", "bank.example"


def start_milters(folder, stack, name_server=None):
    """Return Postfix's list of them. SPF passes for all of loopback, so only alignment can fail."""
    (folder / "key.pem").write_bytes(private_key())
    records = {
        f"s._domainkey.{OUR_DOMAIN}": key_record(),
        STRICT_DOMAIN: "v=spf1 ip4:127.0.0.0/8 -all",
        f"_dmarc.{STRICT_DOMAIN}": "v=DMARC1; p=reject",
    }
    address = (name_server or stack.enter_context(NameServer(records))).address
    (folder / "resolv.conf").write_text(f"nameserver {address}\n")
    settings = {  # InternalHosts and IgnoreHosts keep their defaults
        "opendkim": f"Domain {OUR_DOMAIN}\nSelector s\nKeyFile {folder}/key.pem\n"
        f"RequireSafeKeys no\nNameservers {address}\n",
        "opendmarc": "RejectFailures true\nSPFSelfValidate true\nIgnoreAuthenticatedClients true\n",
    }
    ports = []
    for name, text in settings.items():
        ports.append(port := free_port())
        (folder / name).write_text(f"{text}Socket inet:{port}@{HOST}\n")
        option = "-x" if name == "opendkim" else "-c"
        script = f"mount --bind {folder}/resolv.conf /etc/resolv.conf && exec /usr/sbin/{name}"
        command = ["unshare", "--mount", "sh", "-c", f"{script} -f {option} {folder / name}"]
        stack.callback(stack.enter_context(subprocess.Popen(command)).kill)
    wait_for(lambda: all(map(is_listening, ports)))
    return ",".join(f"inet:{HOST}:{port}" for port in ports)
