"""SpamAssassin as a peer and, for SMTP, spampd."""

import re
import shutil
import socket
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from benchmarks.peers.harness import (
    GROUP,
    HOST,
    MIN_LEARNED,
    SINK_PORT,
    SMTP_PORT,
    TIMEOUT,
    USER,
    Label,
    Peer,
    PeerError,
    Scores,
    read_message,
    stop,
)


class SpamAssassin(Peer):
    """spamd with the packaged local rules and Bayes, trained by sa-learn."""

    thresholds = {"total": {"tag": 5.0}, "bayes": {"half": 0.5, "BAYES_99": 0.99}}
    PORT = 7830
    PREFERENCES = (
        "bayes_auto_learn 0\nbayes_auto_expire 0\ndns_available no\n"
        f"bayes_min_ham_num {MIN_LEARNED}\nbayes_min_spam_num {MIN_LEARNED}\n"
    )
    EXACT_SCORES_PERL = """
        package Exact;  # the stock tags round the total to 0.1 and Bayes to 0.0001
        use parent 'Mail::SpamAssassin::Plugin';
        sub check_end {
          my $status = $_[1]->{permsgstatus};
          my $text = sprintf 'total=%.3f', $status->get_score;
          $text .= sprintf ' bayes=%.17g', $status->{bayes_score} if defined $status->{bayes_score};
          $status->set_tag('EXACT', $text);
        }
        1;"""

    def _rules(self) -> Path:
        return Path("/usr/share/spamassassin")

    def _start(self) -> None:
        self.state = self._owned(self.dir / "state")
        plugin = self._write("site/Exact.pm", self.EXACT_SCORES_PERL)
        for path in Path("/etc/spamassassin").glob("*.pre"):
            shutil.copy(path, plugin.parent)
        self._write(
            "site/local.cf",
            f"{self.PREFERENCES}bayes_path {self.state}/bayes\nloadplugin Exact {plugin}\n"
            "clear_report_template\nreport _EXACT_",
        )
        self.options = ("-L", f"--configpath={self._rules()}", f"--siteconfigpath={plugin.parent}")
        self.spawn(
            "spamd", self.PORT,
            "spamd", *self.options, f"--listen={HOST}:{self.PORT}", "--max-children=1",
            "--nouser-config", f"--helper-home-dir={self.state}", "--syslog=stderr",
            "-u", USER, "-g", GROUP,
        )  # fmt: skip
        self.wait_idle()

    def train(self, paths: Sequence[Path], label: Label) -> None:
        with self._staged(paths, copy=True) as names:
            listing = self._write("learn.list", "\n".join(names))
            options = (*self.options, f"--{label}", "--max-size=0", f"--folders={listing}")
            output = self._run("sa-learn", *options, user=USER)
        learned = sum(map(int, re.findall(r"Learned tokens from (\d+)", output)))
        self.events[f"learned {label}"] += learned
        self.events[f"not learned {label}"] += len(paths) - learned

    def _scan(self, paths: Sequence[Path]) -> list[Scores]:
        return [self._report(read_message(path)) for path in paths]

    def _report(self, message: bytes) -> Scores:
        request = b"REPORT SPAMC/1.5\r\nContent-length: %d\r\n\r\n" % len(message)
        reply = b""
        connection = socket.create_connection((HOST, self.PORT), TIMEOUT * 2)
        with connection, connection.makefile("rb") as stream, suppress(ConnectionError):
            connection.sendall(request + message)
            connection.shutdown(socket.SHUT_WR)
            reply = stream.read()
        found = re.findall(r"(total|bayes)=(\S+)", reply.decode("latin-1"))
        return {name: float(value) for name, value in found}

    def start_smtp(self) -> None:
        """Start spampd, which embeds SpamAssassin (site config and all), on the same Bayes data."""
        stop(self.daemons.pop("spamd"))
        syslog = self._cleanup.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        syslog.bind((HOST, 514))  # spampd can only log to syslog; this one discards
        # spampd 2.53 dies on --homedir, so mount the state on its default home, for it alone.
        mount = 'mount --bind "$0" /var/cache/spampd && exec "$@"'
        self.spawn(
            "spampd", SMTP_PORT, "unshare", "-m", "sh", "-c", mount, self.state,
            "spampd", "--nodetach", "--local-only", "--tagall", "--dose", "--children=1",
            f"--host={HOST}:{SMTP_PORT}", f"--relayhost={HOST}:{SINK_PORT}", "--logsock=inet",
            f"--user={USER}", f"--group={GROUP}", f"--pid={self.state}/spampd.pid",
            f"--saconfig={self._write('spampd.cf', self.PREFERENCES)}",
        )  # fmt: skip


class SpamAssassinBayes(SpamAssassin):
    """spamd with only the Bayes rules: much quicker when the total is not wanted."""

    thresholds = {"bayes": SpamAssassin.thresholds["bayes"]}

    def _rules(self) -> Path:
        rules = self.dir / "rules"
        rules.mkdir(exist_ok=True)
        for name in ("10_default_prefs", "20_aux_tlds", "23_bayes", "60_bayes_stopwords"):
            shutil.copy(super()._rules() / f"{name}.cf", rules)
        return rules

    def start_smtp(self) -> None:
        raise PeerError("spampd always loads all the rules: use the spamassassin peer")
