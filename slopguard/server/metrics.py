"""`/metrics`, for Prometheus."""

import math
import time
from collections.abc import Iterator

from flask import Flask, Response, g, request
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.exposition import choose_encoder
from prometheus_client.registry import Collector

from slopguard.core.model import Level
from slopguard.server.access import needs
from slopguard.server.database import Database, tables
from slopguard.server.database.events import counts_by_verdict
from slopguard.server.database.tokens import Role
from slopguard.server.sources import SOURCES, Sources
from slopguard.server.team import Team


class _TotalsCollector(Collector):
    """From the database, and so the same on every replica."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[Metric]:
        counts = counts_by_verdict(self._database)
        events = CounterMetricFamily("slopguard_events", "Recorded events", labels=["verdict"])
        for level in Level:
            events.add_metric([level.value], counts.get(level.value, 0))
        yield events
        waiting = self._database.count(tables.requests, state="open")
        yield GaugeMetricFamily("slopguard_open_requests", "Awaiting review", waiting)
        alerts = self._database.count(tables.alerts, state="open")
        yield GaugeMetricFamily("slopguard_alerts", "Open alerts about fetched releases", alerts)


class _SourcesCollector(Collector):
    def __init__(self, sources: Sources) -> None:
        self._sources = sources

    def collect(self) -> Iterator[Metric]:
        status = self._sources.status()
        for name, meaning, then in (
            ("age", "Since the newest malware record", status.records_dated),
            ("unchecked", "Since their source last answered", status.records_checked_at),
        ):
            # Infinite without records, so that any threshold is passed.
            seconds = time.time() - then if then else math.inf
            yield GaugeMetricFamily(f"slopguard_malware_records_{name}_seconds", meaning, seconds)
        failed = GaugeMetricFamily(
            "slopguard_source_failed", "1 if alerts may be missing", labels=["source", "error"]
        )
        for source in SOURCES:
            failed.add_metric([source, status.errors.get(source, "")], source in status.errors)
        yield failed


def add_to(app: Flask, team: Team) -> None:
    registry = CollectorRegistry()
    registry.register(_TotalsCollector(team.database))
    registry.register(_SourcesCollector(team.sources))
    ProcessCollector(registry=registry)
    answers = Counter(
        "slopguard_http_requests", "This replica's answers", ["route", "status"], registry=registry
    )
    seconds = Histogram(
        "slopguard_http_request_seconds",
        "Time until an answer begins",
        ["route"],
        registry=registry,
    )

    def start() -> None:
        g.started = time.perf_counter()

    # Ahead of the checks, so that refusals are timed too.
    app.before_request_funcs.setdefault(None, []).insert(0, start)

    def measure(route: str, status: int, took: float) -> None:
        answers.labels(route, status).inc()
        seconds.labels(route).observe(took)

    app.extensions["measure"] = measure

    @app.after_request
    def record(response: Response) -> Response:
        measure(request.endpoint or "none", response.status_code, time.perf_counter() - g.started)
        return response

    @app.get("/metrics")
    @needs(Role.DEVELOPER)
    def metrics() -> Response:
        encode, kind = choose_encoder(request.headers.get("Accept", ""))
        return Response(encode(registry), content_type=kind)
