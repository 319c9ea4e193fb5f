"""Build slopguard/store/catalogue.db, which holds the ranks and the table of import names.

The folder holds three tab-separated files, each with a header row. They are not in this repository.

    projects.tsv.gz      normalised name, month of last release, an earlier rank or nothing
    import-names.tsv.gz  import name, project, source
    makers.tsv           GitHub account, projects separated by spaces

The sources list every project whose wheel holds a module, squats and accidents included, so ranks
and likeness of name decide which one an import means. To correct one, edit corrections.toml.

The same inputs give the same bytes, with the same SQLite, zlib and `stdlibs`. Each commit of the
result adds megabytes to the history, so gather corrections first.
"""

from __future__ import annotations

import argparse
import gzip
import sqlite3
import sys
import tomllib
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from slopguard.core.model import normalise
from slopguard.core.stdlib import is_stdlib
from slopguard.evidence.feeds import RANKED, read_ranks
from slopguard.store.catalogue import BUNDLED, squash
from slopguard.store.config.files import Unusable

CORRECTIONS = Path(__file__).with_name("corrections.toml")

GENERIC_CLAIMS = 12  # This many unrelated projects ship a module: it is nobody's.
LEAK_CLAIMS = 3  # The same, for a module that a project ships beside its own.
NAMESAKE_HANDICAP = 5  # How much better `python-x` must rank than `x` to be what `import x` means.
FAMILY_SIZE = 3  # This many projects named `x-...` ship `x`: they may share it as a namespace.
MOST_PROVIDERS = 4
MOST_MODULES = 12
ALIAS_RANK = 1000
PRESUMED_RANK = 5000
PAGE_LINES = 400

AFFIX_WORDS = frozenset(
    {"py", "py3", "python", "python3", "django", "flask", "pytest", "sphinx", "lib", "sdk"}
    | {"api", "client", "core", "bin", "binary", "cpu", "ng", "framework"}
)

SCHEMA = """
CREATE TABLE about (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE ranks (name TEXT PRIMARY KEY, rank INTEGER) WITHOUT ROWID;
CREATE TABLE ranking (names TEXT, ranks TEXT);
CREATE TABLE namespaces (module TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE generic (module TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE aliases (module TEXT PRIMARY KEY, project TEXT) WITHOUT ROWID;
CREATE TABLE providers (
    spelling TEXT, module TEXT, position INTEGER, project TEXT,
    PRIMARY KEY (spelling, module, position)
) WITHOUT ROWID;
CREATE TABLE makers (account TEXT PRIMARY KEY, projects TEXT) WITHOUT ROWID;
CREATE TABLE claimants (first TEXT PRIMARY KEY, page BLOB);
CREATE TABLE modules (first TEXT PRIMARY KEY, page BLOB);
"""


class Kinship(IntEnum):
    """How a module's name relates to a project's."""

    SAME = 0
    AFFIXED = 1
    PARTIAL = 2
    NONE = 3


def kinship(module: str, project: str) -> Kinship:
    bare, whole = squash(module), squash(project)
    if bare == whole:
        return Kinship.SAME
    words = project.split("-")
    stem = "".join(word for word in words if word not in AFFIX_WORDS)
    stems = (stem, "".join(words[1:]) if words[0] in AFFIX_WORDS else whole, whole)
    for each in stems:
        if bare in (
            each,
            each.removeprefix("py"),
            each.removesuffix("py"),
            each.rstrip("0123456789"),
        ):
            return Kinship.AFFIXED
    shares_word = any(len(word) > 3 and word not in AFFIX_WORDS and word in bare for word in words)
    return Kinship.PARTIAL if shares_word or (len(bare) > 2 and bare in whole) else Kinship.NONE


@dataclass
class Sources:
    projects: set[str]
    ranks: dict[str, int]
    """Beyond RANKED are the projects that only the listing's older ranks hold."""
    ranked_at: float
    claims: dict[str, dict[str, Kinship]]
    """Top-level module to the projects that ship it."""
    generic: frozenset[str]
    namespaces: frozenset[str]
    prefixes: dict[str, str]
    curated: dict[str, list[str]]
    makers: dict[str, list[str]]
    """GitHub account to the ranked projects that link to it."""


@dataclass
class Tables:
    providers: dict[str, list[str]] = field(default_factory=dict)
    claimants: dict[str, list[str]] = field(default_factory=dict)
    modules: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))


def read_rows(path: Path, columns: int) -> Iterator[list[str]]:
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "rt", encoding="utf-8") as lines:
        next(lines, None)
        for number, line in enumerate(lines, 2):
            row = line.rstrip("\n").split("\t")
            if len(row) != columns:
                raise ValueError(f"{path}:{number}: expected {columns} columns, found {len(row)}")
            yield row


def read_sources(folder: Path, ranks_file: Path) -> Sources:
    projects, ranks = set(), {}
    for name, _, rank in read_rows(folder / "projects.tsv.gz", 3):
        projects.add(name)
        if rank:
            # It no longer vouches for the project, but still tells what its imports mean.
            ranks[name] = RANKED + int(rank)
    try:
        ranked, ranked_at = read_ranks(gzip.decompress(ranks_file.read_bytes()))
    except Unusable as fault:
        raise ValueError(f"{ranks_file} {fault}") from None
    # A project missing from the listing was deleted, or removed as malware.
    ranks |= {name: rank for rank, name in enumerate(ranked, 1) if name in projects}
    claims: defaultdict[str, dict[str, Kinship]] = defaultdict(dict)
    for dotted, spelling, _ in read_rows(folder / "import-names.tsv.gz", 3):
        module, project = dotted.partition(".")[0], normalise(spelling)
        if project in projects and module.isidentifier() and not module.endswith("__mypyc"):
            claims[module][project] = kinship(module, project)
    corrections = tomllib.loads(CORRECTIONS.read_text(encoding="utf-8"))
    curated = {
        module: listed
        for module, meant in corrections["providers"].items()
        if (listed := [project for project in meant if project in projects])
    }
    makers = {
        account.lower(): listed
        for account, made in read_rows(folder / "makers.tsv", 2)
        if (listed := [e for e in made.split() if ranks.get(e, RANKED + 1) <= RANKED])
    }
    return Sources(
        projects,
        ranks,
        ranked_at,
        {module: claimed for module, claimed in claims.items() if not is_stdlib(module)},
        frozenset(corrections["generic"]),
        frozenset(corrections["namespaces"]),
        corrections["prefixes"],
        curated,
        makers,
    )


def dotted_paths(namespace: str, project: str) -> set[str]:
    """The ways in which a project named after a namespace may spell its module."""
    words = project.removeprefix(f"{normalise(namespace)}-").split("-")
    paths = {f"{namespace}.{separator.join(words)}" for separator in (".", "_", "")}
    return paths | {f"{namespace}.{words[0]}.{'_'.join(words[1:])}".rstrip(".")}


def namespace_members(sources: Sources) -> Iterator[tuple[str, str]]:
    """Dotted modules and their projects, derived from the projects' names."""
    by_prefix: dict[str, str] = {
        normalise(namespace): namespace for namespace in sources.namespaces
    }
    candidates = set(sources.ranks)
    for namespace in sources.namespaces:
        candidates.update(sources.claims.get(namespace.partition(".")[0], ()))
    for project in candidates:
        name = project
        for prefix, replacement in sources.prefixes.items():
            if name.startswith(prefix):
                name = replacement + name.removeprefix(prefix)
        words = name.split("-")
        starts = ("-".join(words[:length]) for length in range(len(words) - 1, 0, -1))
        inside = next((by_prefix[start] for start in starts if start in by_prefix), None)
        if inside is None or name in by_prefix or words[-1] == "nspkg":
            continue
        # `google-crc32c` is imported as `google_crc32c`, and is no member of `google`.
        if project not in sources.claims.get(project.replace("-", "_"), ()):
            paths = dotted_paths(inside, name) - sources.namespaces
            yield from ((path, project) for path in paths)


def ranked_providers(
    module: str, claimed: Mapping[str, Kinship], sources: Sources, has_own: set[str]
) -> list[str]:
    """The ranked projects that people may mean by a module, without those that just leak it."""
    ranked = {project: kin for project, kin in claimed.items() if project in sources.ranks}
    close = [project for project, kin in ranked.items() if kin <= Kinship.AFFIXED]
    if close:
        weights = {Kinship.SAME: 1, Kinship.AFFIXED: NAMESAKE_HANDICAP}
        return sorted(close, key=lambda each: (sources.ranks[each] * weights[ranked[each]], each))
    strangers = sum(kin is Kinship.NONE for kin in claimed.values())
    has_namesake = min(claimed.values()) <= Kinship.AFFIXED

    def is_meant(project: str) -> bool:
        if project not in has_own:
            return strangers < GENERIC_CLAIMS and (
                ranked[project] is Kinship.PARTIAL or Kinship.SAME not in claimed.values()
            )
        if has_namesake:
            return False
        return strangers < (GENERIC_CLAIMS if ranked[project] is Kinship.PARTIAL else LEAK_CLAIMS)

    return sorted(filter(is_meant, ranked), key=lambda each: (ranked[each], sources.ranks[each]))


def add_top_level(module: str, sources: Sources, has_own: set[str], tables: Tables) -> None:
    claimed = sources.claims[module]
    providers = sources.curated.get(module) or ranked_providers(module, claimed, sources, has_own)
    close = [project for project, kin in claimed.items() if kin <= Kinship.AFFIXED]
    if providers:
        tables.providers[module] = providers
    elif any(claimed[project] is Kinship.AFFIXED for project in close):
        tables.claimants[module] = sorted(close, key=lambda each: (claimed[each], len(each), each))

    common = sum(kin is Kinship.NONE for kin in claimed.values()) >= GENERIC_CLAIMS
    for project, kin in claimed.items():
        # A fork or a rebuild ships another's module and none of its own; a leak ships both.
        leaked = project in has_own and kin is Kinship.NONE and (common or bool(providers))
        if project in providers or not leaked:
            tables.modules[project].add(module)

    family = [project for project in claimed if project.startswith(f"{normalise(module)}-")]
    if len(family) >= FAMILY_SIZE and not providers and Kinship.SAME not in claimed.values():
        for project in family:
            path = ".".join([module, *project.removeprefix(f"{normalise(module)}-").split("-")])
            tables.claimants[path] = [project]


def presumed_modules(sources: Sources, tables: Tables) -> Iterator[tuple[str, str]]:
    """A top project that the source tables lack is what an import of its own name means.

    It may have other modules too, so it still gets no list of them.
    """
    taken = tables.providers.keys() | sources.generic | sources.namespaces
    for project, rank in sources.ranks.items():
        module = project.replace("-", "_")
        is_stubs = project.startswith("types-") or project.endswith("-stubs")
        is_unlisted = rank <= PRESUMED_RANK and not tables.modules.get(project) and not is_stubs
        if is_unlisted and module.isidentifier() and module not in taken and not is_stdlib(module):
            yield module, project


def build_tables(sources: Sources) -> Tables:
    tables = Tables()
    has_own = {
        project
        for module, claimed in sources.claims.items()
        for project, kin in claimed.items()
        if kin <= Kinship.AFFIXED or module in sources.namespaces
    }
    for module in sources.claims.keys() - sources.generic - sources.namespaces:
        add_top_level(module, sources, has_own, tables)
    for path, project in sorted(namespace_members(sources)):
        table = tables.providers if project in sources.ranks else tables.claimants
        table.setdefault(path, []).append(project)
        tables.modules[project].add(path)
    for module, projects in sources.curated.items():
        tables.providers[module] = projects
        for project in projects:
            # Whoever declares `llama-index` has not thereby declared each of its plug-ins.
            if module not in sources.namespaces:
                tables.modules[project].add(module)
    for module, project in list(presumed_modules(sources, tables)):
        tables.providers[module] = [project]
    return tables


def listed_modules(sources: Sources, tables: Tables) -> dict[str, list[str]]:
    listed = {}
    for project, modules in tables.modules.items():
        ordered = sorted(modules, key=lambda module: (kinship(module, project), module))
        if project in sources.ranks:
            listed[project] = ordered
        elif ordered != [project.replace("-", "_")]:
            listed[project] = ordered[:MOST_MODULES]
    return listed


def aliases(sources: Sources, tables: Tables) -> Iterator[tuple[str, str]]:
    for module, (project, *_) in sorted(tables.providers.items()):
        well_known = module in sources.curated or len(tables.modules[project]) == 1
        popular = sources.ranks.get(project, ALIAS_RANK + 1) <= ALIAS_RANK
        if well_known and popular and "." not in module and squash(module) != squash(project):
            yield module, project


def pages(
    table: Mapping[str, Sequence[str]], most: int | None = None
) -> Iterator[tuple[str, bytes]]:
    keys = sorted(table)
    for start in range(0, len(keys), PAGE_LINES):
        lines = (
            f"\n{key} {' '.join(table[key][:most])}" for key in keys[start : start + PAGE_LINES]
        )
        yield keys[start], zlib.compress("".join(lines).encode(), 9)


def write(path: Path, sources: Sources, tables: Tables) -> None:
    ranks = {name: rank for name, rank in sources.ranks.items() if rank <= RANKED}
    ranking = sorted(ranks, key=ranks.__getitem__)
    contents: dict[str, Iterable[tuple[object, ...]]] = {
        "about": [("ranked_at", sources.ranked_at)],
        "ranks": sorted(ranks.items()),
        "ranking": [(" ".join(ranking), " ".join(str(ranks[name]) for name in ranking))],
        "namespaces": [(module,) for module in sorted(sources.namespaces)],
        "generic": [(module,) for module in sorted(sources.generic)],
        "aliases": aliases(sources, tables),
        "providers": sorted(
            (squash(module), module, position, project)
            for module, projects in tables.providers.items()
            for position, project in enumerate(projects[:MOST_PROVIDERS])
        ),
        "makers": sorted((account, " ".join(made)) for account, made in sources.makers.items()),
        "claimants": pages(tables.claimants, MOST_PROVIDERS),
        "modules": pages(listed_modules(sources, tables)),
    }
    draft = path.with_suffix(".tmp")
    draft.unlink(missing_ok=True)
    with closing(sqlite3.connect(draft)) as database:
        database.executescript(SCHEMA)
        for table, rows in contents.items():
            for row in rows:
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
        database.commit()
        database.execute("VACUUM")
    draft.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, help="holds the three source tables")
    parser.add_argument("ranks", type=Path, help="a gzipped copy of top-pypi-packages")
    parser.add_argument("--output", type=Path, default=BUNDLED)
    arguments = parser.parse_args()
    try:
        sources = read_sources(arguments.folder, arguments.ranks)
        write(arguments.output, sources, build_tables(sources))
    except (OSError, EOFError, ValueError, sqlite3.Error) as error:
        sys.exit(f"build_data: {error}")
    print(f"{arguments.output}: {arguments.output.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
