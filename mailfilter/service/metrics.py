"""/metrics for Prometheus and /health, summed over the workers."""

import asyncio
import contextlib
import time
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from mailfilter.counters import ACTIONS, ERRORS, HISTOGRAMS
from mailfilter.drop.watcher import Watcher
from mailfilter.log import dropped_lines
from mailfilter.model.version import MOST_HAM
from mailfilter.service.live import Live
from mailfilter.service.pool import Pool

_PROBLEMS = (
    "settings",
    "model",
    "training",
    "rebuild",
    "journal",
    "rules",
    "people",
    "milter",
    "imap",
    "web",
)
_HISTOGRAMS = {
    "probability": ("mailfilter_probability", "Spam probability of each message"),
    "latency": ("mailfilter_latency_seconds", "From the end of a message to our reply"),
}


class Metrics(Collector):
    def __init__(self, live: Live, pool: Pool, watcher: Watcher) -> None:
        self._live, self._pool, self._watcher = live, pool, watcher
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> Iterator[Metric]:
        total, live = self._pool.counters.total, self._live
        results = self._watcher.results + Counter(error=self._watcher.rebuilder.errors)
        stage = live.version.stage(live.settings.stages)
        yield _family(
            CounterMetricFamily,
            "messages",
            "Messages handed over or rejected",
            "action",
            {a: total(a) for a in ACTIONS},
        )
        for kind in ERRORS:
            yield CounterMetricFamily(
                f"mailfilter_{kind}_errors", f"Failures in {kind}", total(kind)
            )
        yield CounterMetricFamily(
            "mailfilter_log_lines_dropped",
            "Lines that the log's reader did not take",
            total("dropped lines") + dropped_lines(),
        )
        for name, ends in HISTOGRAMS.items():
            buckets = zip(
                map(floatToGoString, ends),
                accumulate(total(f"{name} {end}") for end in ends),
                strict=True,
            )
            yield HistogramMetricFamily(*_HISTOGRAMS[name], list(buckets), total(f"{name} sum"))
        yield _family(
            CounterMetricFamily, "training", "Dropped inputs learned or failed, and "
                "training runs that broke",
            "result", {result: results[result] for result in ("learned", "failed", "error")},
        )  # fmt: skip
        yield _family(
            GaugeMetricFamily,
            "model_stage",
            "1 for the stage in force",
            "stage",
            {s: s == stage for s in ("starter", "learning", "trained")},
        )
        yield _family(
            GaugeMetricFamily,
            "model_held_back",
            "The share of held-out ham that an action would hit, while it is held back for that; "
            "otherwise 0",
            "action",
            {action: live.version.unsafe.get(action, 0) for action in MOST_HAM},
        )
        yield _family(
            GaugeMetricFamily, "model_info", "The model in force", "id", {live.version.id: 1}
        )
        yield _family(
            GaugeMetricFamily,
            "problem",
            "1 while `status` reports one",
            "what",
            {w: w in live.problems for w in _PROBLEMS},
        )
        yield GaugeMetricFamily(
            "mailfilter_model_age_seconds",
            "Since the model was built",
            time.time() - live.version.created,
        )
        yield GaugeMetricFamily(
            "mailfilter_observing",
            "1 while the actions are only what would have been done",
            float(live.settings.only_observes),
        )
        yield GaugeMetricFamily(
            "mailfilter_connections", "Open SMTP connections", total("connections")
        )
        yield GaugeMetricFamily(
            "mailfilter_workers", "Workers that are serving", self._pool.serving
        )

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with (
            contextlib.closing(writer),
            contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError),
        ):
            request = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 10)
            status, body = self._page(
                request.partition(b" ")[2].partition(b" ")[0].partition(b"?")[0]
            )
            head = (
                f"HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
            )
            writer.write(head.encode() + (b"" if request.startswith(b"HEAD") else body))

    def _page(self, path: bytes) -> tuple[str, bytes]:
        if path == b"/metrics":
            return "200 OK", generate_latest(self._registry)
        if path in (b"/health", b"/healthz"):
            return (
                ("200 OK", b"ok\n")
                if self._pool.serving
                else ("503 Service Unavailable", b"no worker is serving\n")
            )
        return "404 Not Found", b"try /metrics or /health\n"


def _family(
    kind: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    about: str,
    label: str,
    values: dict[str, float],
) -> Metric:
    family = kind(f"mailfilter_{name}", about, labels=[label])
    for key, value in values.items():
        family.add_metric([key], float(value))
    return family
