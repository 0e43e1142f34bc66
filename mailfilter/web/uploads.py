"""Take a mailbox from the browser, learn it, and delete it. The file is the body of the request."""

import asyncio
import os
import re
import shutil
import tempfile
from functools import partial
from pathlib import Path

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from mailfilter.config import Settings
from mailfilter.errors import UserError, printable
from mailfilter.journal.copies import LEFT_FREE
from mailfilter.label import LABELS
from mailfilter.operations.teaching import teach
from mailfilter.training.receipt import Input
from mailfilter.web.actions import start
from mailfilter.web.aside import run_aside
from mailfilter.web.deeds import TEACHING_QUEUE, undoing
from mailfilter.web.site import Site
from mailfilter.web.tasks import Result, Task

_NAME_BYTES = 150
_REMEDIES = {
    "force": "; if you are sure, upload it again with “Even if it looks wrong”",
    "label": "; upload it again as ham or as spam",
}


async def upload(request: Request) -> Response:
    site: Site = request.state.site
    asked, size = request.query_params, request.headers.get("content-length", "")
    label = next((each for each in LABELS if each == asked.get("label")), None)
    given = Input(Path(_file_name(asked.get("name", ""))), label)
    site.uploads.mkdir(0o700, parents=True, exist_ok=True)
    room = room_for_upload(site)
    if not size.isdecimal() or int(size) > room:
        raise UserError(f"there is room for an upload of {room >> 20:,} MB at most")
    folder = Path(tempfile.mkdtemp(dir=site.uploads))
    try:
        with (folder / given.path).open("wb") as file:
            async for piece in request.stream():
                await asyncio.to_thread(file.write, piece)
    except BaseException as error:
        shutil.rmtree(folder)
        if isinstance(error, ClientDisconnect):
            raise UserError("the upload was broken off") from None
        raise
    by, force = request.state.session.person, "force" in asked
    work = partial(_learn, site.settings, folder, given, by, force)
    return await asyncio.to_thread(start, request, f"Learning {given.path}", work, TEACHING_QUEUE)


def room_for_upload(site: Site) -> int:
    free = shutil.disk_usage(site.state.root).free - LEFT_FREE
    return max(min(site.settings.limits.unpacked_size, free), 0)


def _file_name(given: str) -> str:
    """It may say what the mail is, so it is kept; but never as a path, a hidden file or stdin."""
    name = printable(re.split(r"[/\\]", given)[-1])
    return os.fsencode(name)[-_NAME_BYTES:].decode(errors="ignore").lstrip(". -") or "upload"


def _learn(
    settings: Settings, folder: Path, given: Input, by: str, force: bool, task: Task
) -> Result:
    try:
        (receipt,) = run_aside(
            teach, settings, [given], by, force=force, progress=task.report, folder=folder
        )
    finally:
        shutil.rmtree(folder)
    if receipt.failure:
        remedy = _REMEDIES.get(receipt.remedy or "", "")
        return Result([], (f"nothing was learned from {given.path}: {receipt.failure}{remedy}",))
    undo = undoing(settings, [receipt.batch], str(given.path)) if receipt.batch else None
    first, *rest = receipt.lines(given.path)
    return Result([f"learned {first}"], undo=undo, receipt="\n".join(rest))
