"""Move a message to Junk so that, wherever we are killed, it ends up existing exactly once.

The intent is on disk before the server hears of it. Whoever finds an intent looks first at what
has become of it. Without MOVE, the original goes only after its copy has been read back.
"""

from dataclasses import dataclass

from mailfilter.imap import Declined
from mailfilter.imap.folders import INBOX
from mailfilter.imap.ledger import Ledger, Stay
from mailfilter.imap.noting import Noting
from mailfilter.imap.server import Server


@dataclass
class Mover:
    server: Server
    ledger: Ledger
    noting: Noting
    junk: str

    def move(self, stay: Stay) -> bool:
        """Return whether it is in Junk now."""
        least_uid = self.server.status(self.junk).next_uid
        stay = stay._replace(role="junk", task="move", copy_from=least_uid)
        self.ledger.update(stay, durably=True)
        return self.finish(stay)

    def finish(self, stay: Stay) -> bool:
        """For an intent. Junk has been noted since it was last worked on."""
        is_moved = self._carry_out(stay)
        self.ledger.update(stay._replace(task=None))
        return is_moved

    def _carry_out(self, stay: Stay) -> bool:
        if not self._copies(stay):
            if not self._open_inbox(stay) or not self.server.present([stay.uid]):
                return False
            if self.server.offers("MOVE"):
                self.server.move(stay.uid, self.junk)
                return True
            self.server.copy(stay.uid, self.junk)
            self.noting.note(self.junk, "junk")
        return self._remove_original(stay)

    def _copies(self, stay: Stay) -> list[Stay]:
        in_junk = (each for each in self.ledger.history(stay) if each.folder == self.junk)
        return [e for e in in_junk if e.id > stay.id and e.uid >= (stay.copy_from or 0)]

    def _remove_original(self, stay: Stay) -> bool:
        validity = self.server.open(self.junk).validity
        uids = [each.uid for each in self._copies(stay) if each.validity == validity]
        copies = self.server.messages(uids).values()
        if not self._open_inbox(stay) or (original := self.server.content(stay.uid)) is None:
            return bool(copies)
        if original not in copies:
            raise Declined("its copy in Junk is gone or differs, so the original stays")
        self.server.expunge(stay.uid)
        return True

    def _open_inbox(self, stay: Stay) -> bool:
        return self.server.open(INBOX, to_change=True).validity == stay.validity
