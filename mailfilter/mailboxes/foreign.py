"""Stores that we do not read, each with the way to convert it."""

import re

_DOVEADM = "convert it with: doveadm backup -u USER maildir:/tmp/USER"
_BY_START = {
    rb"!BDN": "an Outlook PST or OST file; convert it with: readpst -r FILE",
    rb"\d M[0-9a-f]+ C[0-9a-f]+\n": f"a Dovecot dbox store; {_DOVEADM}",
    rb"CRYPTED\x03\x07": "encrypted by Dovecot's mail_crypt; decrypt a copy with: "
    "doveadm -o plugin/mail_crypt_save_version=0 backup -u USER maildir:/tmp/USER",
    rb"\xcf\xad\x12\xfe": "an Outlook Express folder; convert it with: undbx FILE",
    rb"\x01\x01\x01\x01\r?\n": "an MMDF mailbox; convert it with: "
    "tr -d '\\001' <FILE | formail -ds >FILE.mbox",
    rb"BABYL OPTIONS:": "an Rmail Babyl file; convert it with Emacs's: M-x unrmail",
    rb"\*mbx\*\r\n": "a UW IMAP mbx file; convert it with: "
    "mailutil copy FILE '#driver.unix/FILE.mbox'",
    rb"7z\xbc\xaf": "a 7z archive; unpack it with: 7z x FILE",
    rb"Rar!\x1a": "a RAR archive; unpack it with: unrar x FILE",
    rb"\x04\x22\x4d\x18": "an lz4 file; unpack it with: lz4 -d FILE",
}
_OFFICE = b"\xd0\xcf\x11\xe0"
OUTLOOK_FOR_MAC = (
    "an Outlook for Mac archive (.olm); import it in Outlook, and drag each folder to the "
    "Finder, which saves it as an mbox"
)
_PROTON = (
    "a Proton Mail export, whose .eml files do not say which are spam or deleted; fetch its "
    "folders through Proton Mail Bridge, with: mbsync"
)


def foreign_store(name: str, start: bytes) -> str | None:
    """Say what the file is part of, if that is a store of mail."""
    if name.endswith(".metadata.json") and start.lstrip().startswith(b"{"):
        return _PROTON
    if start.startswith(_OFFICE) and name.lower().endswith(".msg"):
        return "an Outlook message; convert it with: msgconvert FILE"
    return next((text for magic, text in _BY_START.items() if re.match(magic, start)), None)


def is_office_file(start: bytes) -> bool:
    return start.startswith(_OFFICE)
