"""The one table of installers.

Shims and the idle hook load it on every command, so it imports nothing, not even dataclasses.
"""


class Installer:
    def __init__(
        self,
        name: str,
        *,
        title: str,
        grammar: str,
        launcher: str | None,
        installs: tuple[str, ...],
        collector: str | None = None,
        spellings: tuple[str, ...] = (),
        shorthands: dict[str, str] | None = None,
        manifest: str | None = None,
        lock: str | None = None,
        whole_project: tuple[str, ...] = (),
        may_fetch: tuple[str, ...] = (),
        read_only: tuple[str, ...] = (),
    ) -> None:
        self.name = name
        self.title = title
        """Its name in a sentence."""
        self.grammar = grammar
        """The module that describes its command line."""
        self.launcher = launcher
        """The module that runs it behind the gate. Without one, its commands are only read."""
        self.installs = installs
        """The subcommands that fetch packages. `doctor` tries the first on a package's name."""
        self.collector = collector
        """The module that reads its settings and projects. Without one, only arguments count."""
        self.spellings = spellings
        """Other names of the same program. Each gets a shim."""
        self.shorthands = shorthands or {}
        """Programs that stand for one of its subcommands."""
        self.manifest = manifest
        """The file that marks a project's folder, if it works on projects."""
        self.lock = lock
        self.whole_project = whole_project
        """The subcommands that take all of a project's dependencies, given no package's name."""
        self.may_fetch = may_fetch
        """Further subcommands that the hook looks into, since they can lock or prepare first."""
        self.read_only = read_only
        """Common subcommands that fetch and write nothing. The hook passes them unparsed."""

    @property
    def programs(self) -> tuple[str, ...]:
        return (self.name, *self.shorthands)


_TABLE = (
    Installer(
        "pip",
        title="pip",
        spellings=("pip3",),
        grammar="slopguard.readers.shell.pip",
        collector="slopguard.collect.installs.pip",
        launcher="slopguard.gate.pip",
        installs=("install", "download", "wheel", "lock"),
        read_only=("list", "show", "freeze", "check", "--version"),
    ),
    Installer(
        "uv",
        title="uv",
        shorthands={"uvx": "tool run"},
        grammar="slopguard.readers.shell.grammars.uv",
        collector="slopguard.collect.installs.uv.requested",
        launcher="slopguard.gate.uv",
        manifest="pyproject.toml",
        lock="uv.lock",
        installs=(
            *("pip install", "pip sync", "pip compile", "add", "run", "sync", "lock"),
            *("tool install", "tool upgrade", "tool run"),
        ),
        whole_project=("sync", "lock"),
        may_fetch=("run", "remove", "export", "tree", "check", "build"),
        read_only=("pip list", "pip show", "pip freeze", "--version"),
    ),
    Installer(
        "poetry",
        title="Poetry",
        grammar="slopguard.readers.shell.grammars.poetry",
        collector="slopguard.collect.installs.poetry",
        launcher="slopguard.gate.poetry",
        manifest="pyproject.toml",
        lock="poetry.lock",
        installs=("add", "self add", "install", "sync", "update"),
        whole_project=("install", "sync", "update", "lock"),
        may_fetch=("remove",),
        read_only=("show",),
    ),
    Installer(
        "pdm",
        title="PDM",
        grammar="slopguard.readers.shell.grammars.pdm",
        collector="slopguard.collect.installs.pdm",
        launcher="slopguard.gate.pdm",
        manifest="pyproject.toml",
        lock="pdm.lock",
        installs=("add", "self add", "install", "sync", "update"),
        whole_project=("install", "sync", "update", "lock"),
        may_fetch=("remove", "run"),
    ),
    Installer(
        "pipx",
        title="pipx",
        grammar="slopguard.readers.shell.grammars.pipx",
        collector="slopguard.collect.installs.pipx",
        launcher="slopguard.gate.pipx",
        installs=("install", "inject", "run"),
        may_fetch=("run", "runpip"),
    ),
    Installer(
        "pipenv",
        title="Pipenv",
        grammar="slopguard.readers.shell.grammars.pipenv",
        collector="slopguard.collect.installs.pipenv",
        launcher=None,
        manifest="Pipfile",
        lock="Pipfile.lock",
        installs=("install",),
        whole_project=("install", "sync", "update", "lock"),
    ),
    Installer(
        "rye",
        title="Rye",
        grammar="slopguard.readers.shell.grammars.rye",
        launcher=None,
        installs=("add", "install", "tools install"),
    ),
    Installer(
        "pixi",
        title="Pixi",
        grammar="slopguard.readers.shell.grammars.pixi",
        launcher=None,
        installs=("add",),
    ),
)

INSTALLERS = {installer.name: installer for installer in _TABLE}

PROGRAMS = {program: installer for installer in _TABLE for program in installer.programs}
"""By the name that is typed, so with `uvx`."""

GUARDED = tuple(installer for installer in _TABLE if installer.launcher)

LAUNCHERS = {program: each.launcher for program, each in PROGRAMS.items() if each.launcher}
"""What `slopguard PROGRAM ...` runs behind the gate."""
LAUNCHERS["python"] = "slopguard.gate.python"  # No installer, but the way to `python -m pip`.

ANY_PROGRAM = "|".join(sorted(PROGRAMS, key=len, reverse=True))
"""For regular expressions. Longer names come first, so that `pipx` is not read as `pip`."""

STEMS = tuple(
    program
    for program in PROGRAMS
    if not any(other in program for other in PROGRAMS if other != program)
)
"""A text that holds none of these names no installer."""
