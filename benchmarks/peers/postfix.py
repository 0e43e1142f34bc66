"""A peer that gets its mail as the milter of a private Postfix."""

import os
import re
import time

from benchmarks.peers.harness import HOST, SINK_PORT, SMTP_PORT, Peer


class BehindPostfix(Peer):
    milter_socket = "state/milter.sock"

    def start_smtp(self) -> None:
        """Start a private Postfix that has the peer as its milter."""
        (self.dir / "queue").mkdir()
        settings = {
            "compatibility_level": "3.6",
            "queue_directory": self.dir / "queue",
            "data_directory": self.dir / "postfix-data",
            "maillog_file": self.dir / "postfix.log",
            "maillog_file_prefixes": self.dir,
            "myhostname": "mx.example.net",
            "mydestination": "",
            "alias_maps": "",
            "mynetworks": "127.0.0.0/8",
            "inet_protocols": "ipv4",
            "relayhost": f"[{HOST}]:{SINK_PORT}",
            "smtp_dns_support_level": "disabled",
            "smtpd_peername_lookup": "no",
            "smtpd_milters": f"unix:{self.dir / self.milter_socket}",
            "in_flow_delay": "0",
        }
        services = f"""\
            {HOST}:{SMTP_PORT} inet n - n - - smtpd
            cleanup unix n - n - 0 cleanup
            qmgr unix n - n 300 1 qmgr
            rewrite unix - - n - - trivial-rewrite
            bounce unix - - n - 0 bounce
            defer unix - - n - 0 bounce
            trace unix - - n - 0 bounce
            proxymap unix - - n - - proxymap
            smtp unix - - n - - smtp
            anvil unix - - n - 1 anvil
            scache unix - - n - 1 scache
            postlog unix-dgram n - n - 1 postlogd"""
        self._write("postfix/master.cf", re.sub(r"(?m)^ +", "", services))
        self._write("postfix/main.cf", "\n".join(f"{k} = {v}" for k, v in settings.items()))
        config = self.dir / "postfix"
        for path in config.iterdir():
            os.utime(path, (0, time.time() - 60))  # Postfix sleeps on a freshly written main.cf
        self._run("postfix", "-c", config, "check")  # creates the queue
        self.spawn("master", SMTP_PORT, "/usr/lib/postfix/sbin/master", "-c", config, "-d")

    def wait_relayed(self) -> None:
        queues = [self.dir / "queue" / name for name in ("incoming", "active", "deferred")]
        self._wait(lambda: not any(any(q.iterdir()) for q in queues), "Postfix's queue to drain")
