"""A new site's settings file, and the lines for its MTA. The MTA's own files are only read."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path

from mailfilter.config import Settings, editing, loading
from mailfilter.config.settings import SERVICE_STATE_DIR
from mailfilter.errors import UserError
from mailfilter.mta import milters, placements, wiring
from mailfilter.mta.losses import losses, remedy
from mailfilter.mta.placements import Placement
from mailfilter.mta.postfix import Postfix
from mailfilter.state import shipped


@dataclass(frozen=True)
class Lines:
    text: str
    warning: str | None = None  # what the site uses that the placement cannot keep


def write_settings(path: Path, placement: Placement) -> None:
    text = shipped("config/mailfilter.yaml").read_text()
    if path == loading.SYSTEM_FILE:  # so that root's commands and the service's user agree
        text = text.replace("#state_dir", "state_dir")
        text = editing.with_value(text, "state_dir", str(SERVICE_STATE_DIR))
    for key, value in placements.changes_for(placement, Settings()).items():
        text = editing.with_value(text, key, editing.spelled(value))
    os.umask(0o022)  # the service must be able to read it
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("x") as file:
            file.write(text)
    except FileExistsError:
        raise UserError(
            f"{path} exists and was left alone; `mailfilter connect --placement NAME` changes "
            "the placement, and --print shows only the MTA's lines"
        ) from None


def exim_lines(settings: Settings) -> Lines:
    name = "debian" if Path("/etc/debian_version").exists() else "port-25"
    return Lines(placements.lines(f"exim/{name}.conf", settings))


def postfix_lines(settings: Settings, placement: Placement) -> Lines:
    text, warning = placements.postfix_lines(placement, settings), None
    if placement == "milter" or settings.milter:
        milter = settings.milter or placements.free_milter(settings)
        text += milters.main_cf_lines(milter, placement == "milter")
    with contextlib.suppress(UserError):  # then they are printed as they ship
        if postfix := Postfix.read():
            bare = wiring.without_filter(postfix, settings, wiring.Displaced())
            for front in wiring.fronts(bare, settings)[:1]:
                if front.kind == "pass":
                    text = text.replace("smtp inet n - y - - smtpd", front.with_options({}).line())
            if lost := losses(bare, placement, settings):
                warning = f"{placement} would not keep {', '.join(lost)}; {remedy(bare, settings)}"
    return Lines(text, warning)
