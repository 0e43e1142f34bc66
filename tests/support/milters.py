"""Debian's OpenDKIM and OpenDMARC, with a name server of their own on loopback."""

import base64
import random
import socketserver
import subprocess

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support import HOST, free_port, is_listening, wait_for
from tests.support.serving import InBackground

OUR_DOMAIN, STRICT_DOMAIN = "example.net", "bank.example"


class NameServer(InBackground, socketserver.UDPServer):
    """On port 53 of an address of its own, since resolv.conf cannot name a port."""

    def __init__(self, texts):
        self.texts = texts
        self.address = "127.53.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
        super().__init__((self.address, 53), _Answer)


class _Answer(socketserver.BaseRequestHandler):
    def handle(self):
        query = dns.message.from_wire(self.request[0])
        response = dns.message.make_response(query, recursion_available=True)
        (question,) = query.question
        text = self.server.texts.get(question.name.to_text(True).lower())
        if text is None:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif question.rdtype == dns.rdatatype.TXT:
            pieces = " ".join(f'"{text[at : at + 200]}"' for at in range(0, len(text), 200))
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "TXT", pieces))
        self.request[1].sendto(response.to_wire(), self.client_address)


def start_milters(folder, stack):
    """Return Postfix's list of them. SPF passes for all of loopback, so only alignment can fail."""
    key = rsa.generate_private_key(65537, 2048)
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption())
    )
    public = key.public_key().public_bytes(pem.Encoding.DER, pem.PublicFormat.SubjectPublicKeyInfo)
    records = {
        f"s._domainkey.{OUR_DOMAIN}": f"v=DKIM1; k=rsa; p={base64.b64encode(public).decode()}",
        STRICT_DOMAIN: "v=spf1 ip4:127.0.0.0/8 -all",
        f"_dmarc.{STRICT_DOMAIN}": "v=DMARC1; p=reject",
    }
    address = stack.enter_context(NameServer(records)).address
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
