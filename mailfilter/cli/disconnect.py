"""`mailfilter disconnect`."""

import argparse

from mailfilter.cli import connect
from mailfilter.operations.planning import plan_to_disconnect


def arguments(parser: argparse.ArgumentParser) -> None:
    connect.shared_arguments(parser)


def run(args: argparse.Namespace) -> int:
    plan = plan_to_disconnect(connect.settings_file(args), connect.dovecot_of(args))
    if not plan.description():
        print("Not connected; nothing to change.")
        return 0
    return connect.ask_and_carry_out(plan, args, "Disconnected.")
