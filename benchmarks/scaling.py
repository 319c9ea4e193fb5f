"""Ten times the files, names or lock entries, with an empty cache."""

from benchmarks._harness import Figure
from benchmarks._inputs import BODY, publish, uv_lock

# Large enough that start-up does not hide the growth.
FILES, NAMES, ENTRIES = 1000, 100, 500


def run(bench):
    bench.rounds = min(bench.rounds, 3)
    names = publish(bench.index, 10 * NAMES)
    for times in 1, 10:
        locked = [*names[: times * NAMES], *(f"tidewater-{n}x" for n in range(times * ENTRIES))]
        inputs = {
            **{f"files{times}/{path}": text for path, text in _modules(times * FILES)},
            f"names{times}/requirements.txt": "\n".join(names[: times * NAMES]),
            f"lock{times}/uv.lock": uv_lock(locked[: times * ENTRIES], bench.index, wheels=4),
        }
        bench.write(inputs)
    bench.settle()
    for label, folder, options, code in (
        (f"{FILES:,} files", "files", ["--offline"], 0),
        (f"{NAMES:,} names, asked of the index", "names", [], 0),
        (f"{ENTRIES:,} lock entries", "lock", ["--offline"], 3),
    ):
        cases = ((["slopguard", "scan", f"{folder}{times}", *options], code) for times in (1, 10))
        small, large = bench.compare(*cases, before=bench.forget)
        yield Figure.ratio(f"ten times {label}", large, small, limit=12)


def _modules(count):
    yield "requirements.txt", "flask\nrequests\n"
    for number in range(count):
        package = f"part{number // 10}"
        source = f"import os\nimport flask, requests\nfrom {package} import module1\n{BODY}"
        yield f"{package}/{f'module{number % 10}' if number % 10 else '__init__'}.py", source
