"""All addresses of the page. A GET changes nothing."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from mailfilter.errors import UserError
from mailfilter.web import actions, mail_screens, model_screens, uploads
from mailfilter.web.guard import Guard
from mailfilter.web.rendering import compile_templates, page
from mailfilter.web.site import Site
from mailfilter.web.tasks import words_for

_SCREENS = {
    "/": mail_screens.today,
    "/mail": mail_screens.journal,
    "/review": mail_screens.queue,
    "/mail/{id}": mail_screens.message,
    "/mail/{id}/similar": mail_screens.similar,
    "/examples/{identity}": mail_screens.example,
    "/teaching": model_screens.teaching,
    "/rules": model_screens.rules,
    "/accuracy": model_screens.accuracy,
    "/tasks": model_screens.progress,
}
_ACTIONS: dict[str, Callable[[Request], Response | Awaitable[Response]]] = {
    "/mail": actions.on_mail,
    "/examples": actions.on_example,
    "/batches": actions.undo_batch,
    "/rules": actions.on_rules,
    "/notices": actions.on_notice,
    "/accuracy": model_screens.measure_again,
    "/upload": uploads.upload,
}


async def _explaining_failure(
    request: Request, answer: Callable[[Request], Awaitable[Response]]
) -> Response:
    try:
        return await answer(request)
    except Exception as error:
        status = 400 if isinstance(error, UserError) else 500
        return page(request, "failure.html", status, cause=words_for(error))


def _no_such_page(request: Request, error: Exception) -> Response:
    status = error.status_code if isinstance(error, HTTPException) else 404
    return page(request, "failure.html", status, cause="there is no such page")


def application(site: Site) -> Starlette:
    compile_templates()
    return Starlette(
        routes=[
            *(Route(path, screen) for path, screen in _SCREENS.items()),
            *(Route(path, action, methods=["POST"]) for path, action in _ACTIONS.items()),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ],
        middleware=[
            Middleware(BaseHTTPMiddleware, dispatch=Guard(site)),
            Middleware(BaseHTTPMiddleware, dispatch=_explaining_failure),
        ],
        exception_handlers={HTTPException: _no_such_page},
    )
