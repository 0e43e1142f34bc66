"""rspamd as a peer, with Redis and, for SMTP, a private Postfix."""

import http.client
import json
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from benchmarks.peers.harness import (
    GROUP,
    HOST,
    MIN_LEARNED,
    TIMEOUT,
    USER,
    Label,
    Scores,
    read_message,
    stop,
)
from benchmarks.peers.postfix import BehindPostfix


class Rspamd(BehindPostfix):
    """rspamd's stock rules without the network tests, and Bayes in a private Redis."""

    thresholds = {
        "total": {"greylist": 4.0, "tag": 6.0, "reject": 15.0},
        "bayes": {"BAYES_SPAM": 0.55},  # from the symbol, which is rounded to 0.01%
        "bayes-exact": {"BAYES_SPAM": 0.55},
    }
    SCAN_PORT, CONTROLLER_PORT, REDIS_PORT = 11333, 11334, 6379
    NETWORK_MODULES = [
        "arc",
        "asn",
        "bimi",
        "dcc",
        "dkim",
        "dkim_signing",
        "dmarc",
        "emails",
        "external_services",
        "fuzzy_check",
        "greylist",
        "multimap",
        "mx_check",
        "once_received",
        "rbl",
        "reputation",
        "rspamd_update",
        "spf",
        "surbl",
        "url_redirector",
        "whitelist",
    ]
    EXACT_BAYES_LUA = """
        rspamd_config:register_symbol{name = 'BAYES_EXACT', type = 'postfilter', score = 0,
          callback = function(task)
            local p = task:get_mempool():get_variable('bayes_prob', 'double')
            if p then task:insert_result('BAYES_EXACT', 1, string.format('%.17g', p)) end
          end}"""

    def _configure(self) -> None:
        shutil.copytree(
            "/etc/rspamd", self.dir / "etc",
            ignore=shutil.ignore_patterns("local.d", "override.d", "*.local*", "*.override"),
        )  # fmt: skip
        for path in (self.dir / "etc/modules.d").glob("*.conf"):  # keep the bundled maps only
            text = re.sub(r'^\s*"(glob;)?https?://.*\n', "", path.read_text(), flags=re.M)
            path.write_text(text.replace("fallback+file://", "file://"))
        overrides = {f"{module}.conf": "enabled = false;" for module in self.NETWORK_MODULES} | {
            "options.inc": f"""filters = "chartable,regexp"; disable_monitoring = true;
                dns {{ nameserver = ["{HOST}"]; }} hs_cache_dir = "{self.cache}";""",
            "logging.inc": 'type = "console";',
            "phishing.conf": "openphish_enabled = false; phishtank_enabled = false;",
            "hfilter.conf": "helo_enabled = false; hostname_enabled = false; from_enabled = false;",
            "classifier-bayes.conf": f'servers = "{HOST}:{self.REDIS_PORT}"; autolearn = false;'
            f" min_learns = {MIN_LEARNED};",
            "worker-normal.inc": "count = 1;",
            # On the stock TCP port, every message stalls for about 40 ms.
            "worker-proxy.inc": f'bind_socket = "{self.dir}/state/milter.sock mode=0666";',
        }
        for name, text in overrides.items():
            self._write(f"etc/override.d/{name}", text)
        self._write("etc/plugins.d/bayes_exact.lua", self.EXACT_BAYES_LUA)
        self._write("etc/modules.d/bayes_exact.conf", "bayes_exact { enabled = true; }")

    def _start(self) -> None:
        self.cache = self._owned(self.workdir / f"hyperscan-{type(self).__name__}")  # outlives us
        cold = not any(self.cache.iterdir())
        self._configure()
        self.spawn(
            "redis", self.REDIS_PORT,
            "redis-server", "--bind", HOST, "--port", str(self.REDIS_PORT), "--save", "",
        )  # fmt: skip
        self._start_rspamd()
        if cold:  # compiling the cache leaves about 150 MiB behind, which a restart gives back
            stop(self.daemons.pop("rspamd"))
            self._start_rspamd()

    def _start_rspamd(self) -> None:
        etc, state = self.dir / "etc", self._owned(self.dir / "state")
        self.spawn(
            "rspamd", self.CONTROLLER_PORT,
            "rspamd", "-f", "-u", USER, "-g", GROUP, "-c", etc / "rspamd.conf",
            *(f"--var={name}={etc}" for name in ("CONFDIR", "LOCAL_CONFDIR")),
            *(f"--var={name}={state}" for name in ("DBDIR", "RUNDIR", "LOGDIR")),
        )  # fmt: skip
        self.wait_idle()

    def _post(self, port: int, url: str, path: Path, headers: dict[str, str]) -> dict[str, Any]:
        connection = http.client.HTTPConnection(HOST, port, timeout=TIMEOUT)
        try:
            connection.request("POST", url, read_message(path), headers)
            reply: dict[str, Any] = json.loads(
                connection.getresponse().read() or b"{}", strict=False
            )
        except (http.client.HTTPException, ConnectionResetError, BrokenPipeError, ValueError) as e:
            return {"error": type(e).__name__}  # one bad message must not end the run
        finally:
            connection.close()
        return reply

    def train(self, paths: Sequence[Path], label: Label) -> None:
        # Without "bulk", rspamd skips what it already classifies well, so the order matters.
        headers = {"Learn-Type": "bulk"} if self.learn_all else {}
        for path in paths:
            reply = self._post(self.CONTROLLER_PORT, f"/learn{label}", path, headers)
            reason = re.sub(r"<.*> |[:;] (\d|probability).*", "", reply.get("error", "skipped"))
            event = f"learned {label}" if reply.get("success") else f"not learned {label}: {reason}"
            self.events[event] += 1

    def train_mixed(self, entries: Sequence[tuple[Label, Path]]) -> None:
        for label, path in entries:
            self.train([path], label)

    def _scan(self, paths: Sequence[Path]) -> list[Scores]:
        return [self._parse(self._post(self.SCAN_PORT, "/checkv2", path, {})) for path in paths]

    @staticmethod
    def _parse(reply: dict[str, Any]) -> Scores:
        if "score" not in reply:
            return {}
        symbols, scores = reply.get("symbols", {}), {"total": float(reply["score"])}
        if "BAYES_EXACT" in symbols:
            scores["bayes-exact"] = float(symbols["BAYES_EXACT"]["options"][0])
        for name, sign in (("BAYES_SPAM", 1), ("BAYES_HAM", -1)):
            if name in symbols:  # the percentage is the distance from 0.5, scaled to 0-100
                scores["bayes"] = 0.5 + sign * float(symbols[name]["options"][0].rstrip("%")) / 200
        return scores


class RspamdBayes(Rspamd):
    """rspamd with no rules and no plugins: MIME parsing and Bayes only."""

    thresholds = {name: Rspamd.thresholds[name] for name in ("bayes", "bayes-exact")}

    def _configure(self) -> None:
        super()._configure()
        parts = ("metrics", "actions", "groups", "statistic", "modules.d/bayes_exact")
        includes = "".join(f'.include "$CONFDIR/{part}.conf"\n' for part in parts)
        self._write("etc/common.conf", includes + 'modules { path = "$CONFDIR/plugins.d/"; }')
        options = self.dir / "etc/override.d/options.inc"
        options.write_text(options.read_text().replace("chartable,regexp", ""))
