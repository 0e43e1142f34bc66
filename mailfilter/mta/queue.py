"""Mail in Postfix's queue that is still to go through the after-queue placement's transport."""

import json
import re

from mailfilter.errors import UserError
from mailfilter.mta import run
from mailfilter.mta.wiring import TRANSPORT

_NAMES_US = re.compile(rf"(?m)^content_filter: {TRANSPORT}:")


def bound_for_filter(held: bool) -> list[str]:
    """The queue ids of what is on hold, or of all the rest."""
    found = []
    for line in run("postqueue", "-j").splitlines():
        entry = json.loads(line)
        if entry["queue_name"] != "maildrop" and (entry["queue_name"] == "hold") == held:
            try:
                envelope = run("postcat", "-qe", entry["queue_id"])
            except UserError:  # delivered meanwhile
                continue
            if _NAMES_US.search(envelope):
                found.append(entry["queue_id"])
    return found


def requeue() -> int:
    """Once the transport is gone. Postfix takes such mail in again, past no milter or filter."""
    waiting = bound_for_filter(held=False)
    if waiting:
        run("postsuper", "-r", "-", input="".join(f"{name}\n" for name in waiting))
        run("postkick", "public", "pickup", "W")
    return len(waiting)
