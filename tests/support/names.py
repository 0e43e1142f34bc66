"""A name server on loopback, and mail that is signed with the key that it can publish."""

import base64
import random
import socketserver
from functools import cache

import dkim
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.serving import InBackground
from tests.support.wire import crlf


class NameServer(InBackground, socketserver.UDPServer):
    """On port 53 of an address of its own, since resolv.conf cannot name a port."""

    def __init__(self, texts):
        self.texts = texts
        self.others = {}  # by name and type
        self.asked = []
        self.is_down = False
        self.address = "127.53.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 2))
        super().__init__((self.address, 53), _Answer)

    def publish(self, domain, spf="-all", dmarc="p=reject"):
        self.texts[domain] = f"v=spf1 {spf}"
        self.texts[f"s._domainkey.{domain}"] = key_record()
        if dmarc:
            self.texts[f"_dmarc.{domain}"] = f"v=DMARC1; {dmarc}"


class _Answer(socketserver.BaseRequestHandler):
    def handle(self):
        query = dns.message.from_wire(self.request[0])
        response = dns.message.make_response(query, recursion_available=True)
        (question,) = query.question
        name, kind = question.name.to_text(True).lower(), dns.rdatatype.to_text(question.rdtype)
        self.server.asked.append(name)
        text, other = self.server.texts.get(name), self.server.others.get((name, kind))
        if self.server.is_down:
            return
        if other:
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", kind, other))
        elif text is None:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif kind == "TXT":
            pieces = " ".join(f'"{text[at : at + 200]}"' for at in range(0, len(text), 200))
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", "TXT", pieces))
        self.request[1].sendto(response.to_wire(), self.client_address)


@cache
def _key():
    return rsa.generate_private_key(65537, 2048)


def private_key():
    return _key().private_bytes(
        pem.Encoding.PEM, pem.PrivateFormat.TraditionalOpenSSL, pem.NoEncryption()
    )


def key_record():
    public = _key().public_key()
    der = public.public_bytes(pem.Encoding.DER, pem.PublicFormat.SubjectPublicKeyInfo)
    return f"v=DKIM1; k=rsa; p={base64.b64encode(der).decode()}"


def signed(raw, domain, body=b"relaxed", **options):
    raw, how = crlf(raw), (b"relaxed", body)
    return dkim.sign(raw, b"s", domain.encode(), private_key(), canonicalize=how, **options) + raw
