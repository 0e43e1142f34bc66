"""Stamp one message: by the daemon if that runs, which is quick, and else by this process."""

import os

from mailfilter.config import Settings
from mailfilter.errors import UserError
from mailfilter.pipe import Stamping
from mailfilter.pipe.asking import ask_daemon
from mailfilter.pipe.rewriting import on_the_wire, stamped
from mailfilter.state import State


def filter_message(settings: Settings, raw: bytes, user: str | None) -> tuple[bytes, bool]:
    """Return it with our headers, and whether it is flagged."""
    state, message = State(settings.state_dir), on_the_wire(raw)
    stamping = ask_daemon(state, message, user) or _judge_here(settings, message, user)
    return stamped(raw, stamping), stamping.is_spam


def _judge_here(settings: Settings, message: bytes, user: str | None) -> Stamping:
    state = State(settings.state_dir)
    if state.root.exists() and os.geteuid() not in (0, state.root.stat().st_uid):
        raise UserError("the service is not running")
    # These take a fifth of a second to import.
    import asyncio

    from mailfilter.intake.delivered import Source, in_pieces
    from mailfilter.log import silenced
    from mailfilter.operations.alone import become_owner, own_intake
    from mailfilter.pipe.answering import stamping_for

    source = Source(f"filter, uid {os.getuid()}", user)
    become_owner(state)
    with silenced():
        return asyncio.run(stamping_for(own_intake(settings), in_pieces(message), source))
