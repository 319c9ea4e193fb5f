"""A repeat pass over 1,000 small local repositories with 5,000 distinct names, and over 100."""

import random
import subprocess

from benchmarks._harness import Figure

REPOSITORIES = 1000
NAMES_EACH = 5
COMMON = ("requests", "numpy", "flask")
MOST_ROUNDS = 3


def run(bench):
    _populate(bench)
    bench.rounds = min(bench.rounds, MOST_ROUNDS)
    commands = []
    for size in (REPOSITORIES // 10, REPOSITORIES):
        bench.write({f"{size}.txt": "".join(f"app{number}\n" for number in range(size))})
        # A history each, as if they were two teams.
        home = f"SLOPGUARD_HOME={bench.project.parent / f'home{size}'}"
        commands.append(["env", home, "slopguard", "watch", f"{size}.txt"])
    _, first = (bench.once(command, expect=1) for command in commands)
    yield Figure("first pass", first.seconds, "s")
    tenth, whole = bench.compare(*((command, 0) for command in commands))
    yield Figure("repeat pass", whole.seconds, "s", 60, f"median of {bench.rounds}")
    yield Figure("peak memory", whole.megabytes, "MB", limit=500)
    yield Figure.ratio("ten times the repositories", whole, tenth, limit=12)


def _populate(bench):
    """Of the unranked names, one in 20 is missing, and one in 100 is new and so needs git dates."""
    names = _names(REPOSITORIES * NAMES_EACH - len(COMMON))
    for name in COMMON:
        bench.index.add_established(name)
    for number, name in enumerate(names):
        if number % 100 == 1:
            bench.index.add(name, age_days=10)
        elif number % 20:
            bench.index.add_established(name)
    for number in range(REPOSITORIES):
        own = names[number * NAMES_EACH : (number + 1) * NAMES_EACH]
        folder = f"app{number}"
        bench.write(
            {
                f"{folder}/requirements.txt": "".join(f"{name}\n" for name in (*COMMON, *own)),
                f"{folder}/main.py": "import os\n\nimport requests\n\nimport helpers\n",
                f"{folder}/helpers.py": "import numpy\n",
                f"{folder}/README.md": "```\npip install -r requirements.txt\n```\n",
            }
        )
        for arguments in (["init", "--template="], ["add", "."], ["commit", "-m", "Start"]):
            subprocess.run(
                ["git", *arguments],
                cwd=bench.project / folder,
                env=bench.environment,
                capture_output=True,
                check=True,
            )


def _names(count):
    chance = random.Random(0)

    def word():
        return "".join(chance.choice("bdfgklmnprstvz") + chance.choice("aeiou") for _ in range(3))

    names = {}
    while len(names) < count:
        names[f"{word()}-{word()}"] = None
    return list(names)
