"""The page's process. The supervisor gives it its socket, and it ends when its stdin does."""

import os
import shutil
import signal
import socket
import sys
import threading
from pathlib import Path

import uvicorn

from mailfilter.log import take_over_logging
from mailfilter.web.routes import application
from mailfilter.web.site import Site

_NICENESS = 5  # mail comes first
_MOST_CONNECTIONS = 200


def _end_with_supervisor() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def main() -> None:
    descriptor, state_dir, settings_file = sys.argv[1:]
    os.nice(_NICENESS)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    take_over_logging()
    threading.Thread(target=_end_with_supervisor, daemon=True).start()
    site = Site(Path(state_dir), Path(settings_file) if settings_file else None)
    shutil.rmtree(site.uploads, ignore_errors=True)
    options = uvicorn.Config(
        application(site),
        log_config=None,
        access_log=False,  # addresses hold login tokens and what was searched for
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        ws="none",
        limit_concurrency=_MOST_CONNECTIONS,
    )
    uvicorn.Server(options).run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main()
