"""Templates. Every value is escaped, and characters that could disguise text are spelled out."""

import re
import time
from datetime import date, datetime

import jinja2
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse

from mailfilter.errors import printable
from mailfilter.operations.recalling import story

# Controls, those that turn the direction of writing, and halves of characters.
_DISGUISING = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NOTICE_SECONDS = 20  # for which a result follows its reader to other screens


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _DISGUISING.sub(lambda found: printable(found[0]), value)
    return value


def _when(seconds: float) -> str:
    moment = datetime.fromtimestamp(seconds)
    day = "" if moment.date() == date.today() else f"{moment.day} {moment:%b} "
    return f"{day}{moment:%H:%M}"


def _percent(probability: float) -> str:
    """With the digits that tell it from 0 and from 1."""
    if not 0.0001 <= probability <= 0.9999:
        return "<0.01%" if probability < 0.5 else ">99.99%"
    nearest = min(probability, 1 - probability)
    return f"{probability:.{0 if nearest >= 0.05 else 1 if nearest >= 0.005 else 2}%}"


def _sentence(text: str) -> str:
    is_word = text.partition(" ")[0].isalpha()  # and not an address, an id or a key
    return (text[:1].upper() + text[1:] if is_word else text).removesuffix(".") + "."


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("mailfilter.web"),
    autoescape=True,
    finalize=_as_text,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.filters |= {
    "when": _when,
    "in_full": lambda seconds: f"{datetime.fromtimestamp(seconds):%a %-d %b %Y, %H:%M:%S}",
    "percent": _percent,
    "sentence": _sentence,
    "number": "{:,}".format,
    "story": story,
}


def compile_templates() -> None:
    for name in _TEMPLATES.list_templates():
        _TEMPLATES.get_template(name)


def page(request: Request, template: str, status: int = 200, **values: object) -> HTMLResponse:
    session = request.state.session
    for task in list(session.tasks.values()):
        is_own = "x-by-itself" in request.headers
        if (
            task.first_shown
            and not is_own
            and time.monotonic() > task.first_shown + _NOTICE_SECONDS
        ):
            session.tasks.pop(task.id, None)
        task.note_shown()
    text = _TEMPLATES.get_template(template).render(
        values,
        settings=request.state.site.settings,
        token=session.form_token,
        tasks=list(session.tasks.values()),
        path=request.url.path,
        here=f"{request.url.path}?{request.url.query}".removesuffix("?"),
    )
    return HTMLResponse(text, status)


def plain_page(status: int, title: str, advice: str) -> HTMLResponse:
    """For someone who may not be logged in."""
    text = _TEMPLATES.get_template("plain.html").render(title=title, advice=advice)
    return HTMLResponse(text, status)
