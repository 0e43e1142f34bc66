"""Filter mailboxes by IMAP: move new spam to Junk, and learn from what people move.

Nothing is ever written into a mailbox but a Junk folder, if it lacks one, and those moves.
"""

from mailfilter.errors import UserError


class Trouble(UserError):
    """An account cannot be used now. The text names the cause and the fix, and never a secret."""


class LoginRefused(Trouble):
    """Trying again at once could get the account locked."""


class Declined(Trouble):
    """The server has said no to one command. The connection is still good."""
