"""Write the folder names into config/dovecot/moved.sieve: python -m tests.support.sieve"""

import re
import textwrap

from mailfilter.mailboxes.labels import names_by_role
from mailfilter.state import shipped

SCRIPT = shipped("config/dovecot/moved.sieve")


def with_names(script):
    def listed(found):
        names = dict.fromkeys(name for role in found[2].split() for name in names_by_role()[role])
        items = " ".join(f'"{name}",'.replace(" ", "\0") for name in names)[:-1]
        lines = textwrap.wrap(items, 94, break_on_hyphens=False)
        return found[1] + "".join(f"    {line}\n" for line in lines).replace("\0", " ")

    return re.sub(r"(\[ # names: (.*)\n)(?: +\".*\n)*", listed, script)


if __name__ == "__main__":
    SCRIPT.write_text(with_names(SCRIPT.read_text()))
