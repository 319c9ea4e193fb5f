"""A scan of 300 requirements with an empty cache, against an index 50 ms away."""

from benchmarks._harness import Figure
from benchmarks._inputs import publish
from tests.support.index import FakeIndex


def run(bench):
    with FakeIndex(latency=0.05) as index:
        names = publish(index, 300)
        bench.environment |= index.env
        bench.write({"requirements.txt": "".join(f"{name}\n" for name in names)})
        [scan] = bench.compare((["slopguard", "scan"], 0), before=bench.forget)
        requests = f"{len(index.requests) // (bench.rounds + 1)} requests"
        yield Figure("time", scan.seconds, "s", 4, requests)
        yield Figure("most requests in flight", index.peak_in_flight, "", limit=16)
        yield Figure("peak memory", scan.megabytes, "MB")
