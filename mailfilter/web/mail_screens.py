"""The screens about mail: today, the journal, the review queue, and one message."""

import contextlib
from datetime import date, timedelta
from typing import Any
from urllib.parse import urlencode

from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import Response

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.journal.reading import Search
from mailfilter.operations import recalling, reviewing
from mailfilter.operations.explaining import explain
from mailfilter.operations.model import live_model
from mailfilter.operations.similar import most_like
from mailfilter.operations.status import status
from mailfilter.operations.viewing import view
from mailfilter.shared_database import Unusable
from mailfilter.web.rendering import page

_ROWS, _LATEST, _DAYS, _CLUES = 50, 8, 14, 10
_FILTERS = ("to", "from", "subject", "action", "since", "until")


def today(request: Request) -> Response:
    settings: Settings = request.state.site.settings
    latest, days, waiting = [], [], 0
    with contextlib.suppress(Unusable):  # the status names it
        latest = reviewing.search(settings, Search(), None, _LATEST)[0]
        days = reviewing.days(settings, min(_DAYS, settings.journal.days))
        waiting = len(reviewing.queue(settings, _ROWS))
    return page(
        request,
        "today.html",
        now=status(settings, in_brief=True),
        rows=latest,
        days=days,
        highest=max((sum(day.counts.values()) for day in days), default=0),
        waiting=f"{waiting}+" if waiting == _ROWS else waiting,
    )


def journal(request: Request) -> Response:
    asked, settings = request.query_params, request.state.site.settings
    filters = {name: asked.get(name, "").strip() for name in _FILTERS}
    try:
        rows, found = reviewing.search(settings, _search(filters), _before(asked), _ROWS)
    except UserError as error:
        return page(request, "journal.html", 400, filters=filters, mistake=str(error))
    given = {name: value for name, value in filters.items() if value}
    return page(
        request,
        "journal.html",
        filters=filters,
        mistake=None,
        rows=rows,
        is_filtered=bool(given),
        newest=f"/mail?{urlencode(given)}" if "before" in asked else None,
        older=f"/mail?{urlencode(given | {'before': found.before})}" if found.before else None,
        searched_to=found.before_time if found.is_cut_short else None,
    )


def _search(filters: dict[str, str]) -> Search:
    to, author = (recalling.read_party(filters[k]) if filters[k] else None for k in ("to", "from"))
    return Search(
        to,
        author,
        filters["subject"] or None,
        filters["action"] or None,
        since=_start_of(filters["since"]) if filters["since"] else Search.since,
        until=_start_of(filters["until"], days_later=1) if filters["until"] else Search.until,
    )


def _start_of(text: str, days_later: int = 0) -> float:
    try:
        return min(
            reviewing.start_of(date.fromisoformat(text) + timedelta(days_later)), Search.until
        )
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is no date; write one such as 2027-01-31") from None


def _before(asked: QueryParams) -> int | None:
    text = asked.get("before", "")
    return int(text) if text.isdecimal() and len(text) < 20 else None


def queue(request: Request) -> Response:
    return page(request, "queue.html", rows=reviewing.queue(request.state.site.settings, _ROWS))


def message(request: Request) -> Response:
    settings: Settings = request.state.site.settings
    entry = recalling.entry(settings, request.path_params["id"])
    (row,) = reviewing.with_labels(settings, [entry])
    raw = reviewing.message_of(settings, entry) if entry.copy_size is not None else None
    return page(request, "message.html", row=row, **_reading(settings, raw))


def similar(request: Request) -> Response:
    """Apart from its message, since it reads all examples."""
    settings: Settings = request.state.site.settings
    raw = reviewing.message_of(settings, recalling.entry(settings, request.path_params["id"]))
    return page(request, "similar.html", examples=most_like(settings, raw))


def example(request: Request) -> Response:
    settings, identity = request.state.site.settings, request.path_params["identity"]
    found = reviewing.example(settings, read_identity(identity))
    values = _reading(settings, found.raw)
    return page(request, "example.html", example=found, identity=identity, **values)


def read_identity(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise UserError("there is no such example") from None


def _reading(settings: Settings, raw: bytes | None) -> dict[str, Any]:
    if raw is None:
        return {"view": None}
    explanation = explain(settings, live_model(settings), raw)
    clues = explanation.in_short(_CLUES)
    return {
        "view": view(raw, explanation.clues),
        "explanation": explanation,
        "clues": clues,
        "strongest": max((abs(clue.share) for clue in clues), default=0) or 1,
    }
