"""`mailfilter log`."""

import argparse
import json
import sys
from collections.abc import Iterable
from itertools import islice

from mailfilter.cli.basics import settings_of, warn, when
from mailfilter.config import Settings
from mailfilter.errors import UserError, printable
from mailfilter.journal.entry import Entry
from mailfilter.journal.reading import Search
from mailfilter.operations import recalling

_SHOWN = 50
_SHOWN_RECIPIENTS = 3


def arguments(parser: argparse.ArgumentParser) -> None:
    who = "an address, or @domain"
    parser.add_argument("id", nargs="?", metavar="ID", help="one message, by the id in its 550")
    parser.add_argument("--to", metavar="WHO", help=f"a recipient: {who}")
    parser.add_argument("--from", dest="author", metavar="WHO", help=f"From or the sender: {who}")
    parser.add_argument("--subject", metavar="TEXT", help="a part of the subject")
    parser.add_argument("--action", choices=("accept", "flag", "reject", "none"))
    parser.add_argument("--since", metavar="AGE", help="such as 12h, 2d or 2027-01-31")
    parser.add_argument(
        "--disagree", action="store_true", help="observed mail that another filter saw otherwise"
    )
    parser.add_argument(
        "--limit", type=int, metavar="N", help=f"0 for all (default: {_SHOWN}; with --json, all)"
    )
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    parser.add_argument("--message", action="store_true", help="write out the copy of ID")


def run(args: argparse.Namespace) -> int:
    settings = settings_of(args)
    if args.message:
        _write_copy(settings, args.id)
    elif args.id:
        entry = recalling.entry(settings, args.id)
        print(json.dumps(as_json(entry)) if args.json else in_full(entry))
    else:
        limit = args.limit if args.limit is not None or args.json else _SHOWN
        _list(settings, recalling.search(settings, _search(args)), limit, args.json)
    return 0


def _search(args: argparse.Namespace) -> Search:
    return Search(
        to=args.to and recalling.read_party(args.to),
        author=args.author and recalling.read_party(args.author),
        subject=args.subject,
        action=args.action,
        since=recalling.read_since(args.since) if args.since else 0,
        disagreeing=args.disagree,
    )


def _list(settings: Settings, found: Iterable[Entry], limit: int | None, in_json: bool) -> None:
    entries, count = iter(found), 0
    for entry in islice(entries, limit if limit and limit > 0 else None):
        print(json.dumps(as_json(entry)) if in_json else _in_short(entry))
        count += 1
    if not in_json and next(entries, None):
        warn(f"these are the newest {count}; --limit 0 shows all")
    elif not in_json and not count:
        print("No such mail." if settings.journal.days else "The journal is off (journal.days: 0).")


def _write_copy(settings: Settings, entry_id: str | None) -> None:
    if not entry_id:
        raise UserError("name the message: mailfilter log ID --message")
    pieces = recalling.copy(settings, entry_id)
    if sys.stdout.isatty():
        for line in b"".join(pieces).decode(errors="replace").splitlines():
            print(printable(line.expandtabs()))
    else:
        sys.stdout.buffer.writelines(pieces)


def _in_short(entry: Entry) -> str:
    notes = [] if entry.reason == "model" else [entry.reason]
    marks = {
        "forged": entry.forged,
        "released": entry.released,
        "not delivered": entry.failure,
        "only observed": entry.observed,
        "the other filter disagrees": entry.disagrees,
    }
    notes += (mark for mark, applies in marks.items() if applies)
    to = ", ".join(entry.recipients[:_SHOWN_RECIPIENTS])
    if (more := len(entry.recipients) - _SHOWN_RECIPIENTS) > 0:
        to += f" and {more} more"
    probability = "-" if entry.probability is None else f"{entry.probability:.4f}"
    action = f"{entry.action} ({', '.join(notes)})" if notes else entry.action
    return printable(
        f"{when(entry.time)}  {entry.id}  {probability:6}  {action:6}  "
        f"{entry.author or entry.sender or '<>'} -> {to}  {entry.subject[:60]}".rstrip()
    )


def in_full(entry: Entry) -> str:
    lines = {
        "Message": f"{entry.id}, {when(entry.time)}, {entry.size:,} bytes",
        "Client": f"{entry.client or 'unknown'} ({entry.helo})",
        "Sender": entry.sender or "<>",
        "From": entry.author,
        "To": ", ".join(entry.recipients),
        "Subject": entry.subject,
        "Copy": "none" if entry.copy_size is None else "kept",
        "Outcome": recalling.story(entry),
    }
    return "\n".join(printable(f"{title:9}{text}".rstrip()) for title, text in lines.items())


def as_json(entry: Entry) -> dict[str, object]:
    fields = entry._asdict()
    del fields["identity"]
    fields["from"], fields["kept"] = fields.pop("author"), fields.pop("copy_size") is not None
    return fields | {"disagrees": entry.disagrees}
