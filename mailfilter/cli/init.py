"""`mailfilter init`: write the settings for a placement. It never touches the MTA's files."""

import argparse
import os
import re
import socket
from pathlib import Path

from mailfilter.config import loading
from mailfilter.config.loading import SYSTEM_FILE
from mailfilter.config.settings import SERVICE_STATE_DIR
from mailfilter.errors import UserError
from mailfilter.state import shipped

PLACEMENTS: dict[str, dict[str, str]] = {
    "before-queue": {},
    "after-queue": {"after_queue": "true", "reject": "null"},
    "port-25": {"listen": '"[::]:25"', "proxy_protocol": "true"},
}


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--placement", choices=PLACEMENTS, default="before-queue",
        help="before-queue (the default): Postfix's smtpd_proxy_filter; after-queue: its "
            "content_filter, which never rejects; port-25: in front of the MTA",
    )  # fmt: skip
    parser.add_argument(
        "--mta",
        choices=("postfix", "exim"),
        default="postfix",
        help="whose lines to print (default: postfix)",
    )
    parser.add_argument("--print", action="store_true", help="only print the lines for the MTA")


def run(args: argparse.Namespace) -> int:
    if args.mta == "exim" and args.placement != "port-25":
        raise UserError("with Exim, use --placement port-25")
    if not args.print:
        path = loading.locate(args.config) or SYSTEM_FILE
        _write(path, args.placement)
        print(f"Wrote {path}, for the {args.placement} placement.\n")
    snippet = "exim/port-25.conf" if args.mta == "exim" else f"postfix/{args.placement}.cf"
    settings = loading.load(loading.locate(args.config))
    ports = {"10025": str(settings.listen.port), "10026": str(settings.upstream.port)}
    print(re.sub("1002[56]", lambda port: ports[port[0]], shipped(f"config/{snippet}").read_text()))
    if not args.print:
        if args.placement == "port-25":
            print("For STARTTLS, set tls.certificate and tls.key in the settings.")
        service = "exim4" if args.mta == "exim" else "postfix"
        print(f"Then: sudo systemctl restart {service} && sudo mailfilter doctor")
    return 0


def _write(path: Path, placement: str) -> None:
    changes = dict(PLACEMENTS[placement])
    if placement == "port-25" and not socket.has_dualstack_ipv6():
        changes["listen"] = "0.0.0.0:25"
    if path == SYSTEM_FILE:  # so that root's commands and the service's user agree
        changes["state_dir"] = str(SERVICE_STATE_DIR)
    text = shipped("config/mailfilter.yaml").read_text()
    for key, value in changes.items():
        text = re.sub(rf"(?m)^( *)#?{key}: .*", rf"\1{key}: {value}", text)
    os.umask(0o022)  # the service must be able to read it
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x") as file:
            file.write(text)
    except FileExistsError:
        raise UserError(
            f"{path} exists and was left alone; move it away first, or add --print to "
            "see only the MTA's lines"
        ) from None
