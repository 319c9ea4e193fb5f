"""The one table of installers.

Shims and the idle hook load it on every command, so it imports nothing, not even dataclasses.
"""

# What a word can be to an installer. Each is the name of a field of `Install`.
REQUIREMENTS = "requirements"
EDITABLES = "editables"
REQUIREMENT_FILES = "requirement_files"
CONSTRAINT_FILES = "constraint_files"
INDEXES = "indexes"
SOURCES = "sources"
UNKNOWN = "unknown"
DOUBTFUL = "doubtful"
DOUBTFUL_FILES = "doubtful_files"

# The options that change which releases an installer takes, by the names of its flags and settings.
# They travel as "name=value", the weakest first, and engine/transitive/strategy.py interprets them.
_PIP_RESOLVER_OPTIONS = (
    *("pre", "all-releases", "only-final", "no-binary", "only-binary", "prefer-binary"),
    *("uploaded-prior-to", "no-deps", "ignore-requires-python", "python-version", "platform"),
)
_UV_RESOLVER_VARIABLES = (
    *("prerelease", "resolution", "fork-strategy", "exclude-newer", "no-binary", "no-build"),
    *("no-binary-package", "no-build-package", "config-file", "no-config"),
)
RESOLVER_OPTIONS = {
    *_PIP_RESOLVER_OPTIONS,
    *_UV_RESOLVER_VARIABLES,
    *("prerelease-package", "exclude-newer-package", "deps", "binary", "build", "python-platform"),
    *("overrides", "excludes", "build-constraints", "build-constraint", "isolated", "upgrade"),
    *("allow-prereleases", "stable", "strategy", "exclude-newer-override", "override"),
}
RESOLVER_VARIABLES = {
    **{f"PIP_{name.upper().replace('-', '_')}": name for name in _PIP_RESOLVER_OPTIONS},
    **{f"UV_{name.upper().replace('-', '_')}": name for name in _UV_RESOLVER_VARIABLES},
    "UV_OVERRIDE": "overrides",
    "UV_EXCLUDE": "excludes",
    "PDM_NO_BINARY": "no-binary",
    "PDM_ONLY_BINARY": "only-binary",
    "PDM_PREFER_BINARY": "prefer-binary",
    "POETRY_SOLVER_MIN_RELEASE_AGE": "min-release-age",
    "POETRY_SOLVER_MIN_RELEASE_AGE_EXCLUDE": "min-release-age-exclude",
}


def options_in_variables(installer: str, environ: dict[str, str]) -> list[str]:
    return [
        f"{option}={value}"
        for variable, option in RESOLVER_VARIABLES.items()
        if variable.startswith(f"{installer.upper()}_") and (value := environ.get(variable))
    ]


class Grammar:
    """What an installer's command line looks like."""

    def __init__(
        self,
        *,
        options: dict[str, str] | None = None,
        unlisted: str = "",
        groups: tuple[str, ...] = (),
        abbreviations: bool = False,
        operands: dict[str, str] | None = None,
        values: dict[str, str] | None = None,
        variables: dict[str, str] | None = None,
        project_variables: tuple[str, ...] = (),
        version_marks: tuple[str, ...] = ("@",),
        not_from_index: tuple[str, ...] = ("from", "spec", "path"),
        required_option: str = "",
    ) -> None:
        self.options = options or {}
        """Options as `OptionParser` takes them, keyed by the subcommands that have them.

        A key joins subcommands with commas, and "" is the installer itself.
        tests/readers/shell/real_options.py prints these tables from the real programs.
        """
        self.unlisted = unlisted
        """Options that the program accepts, or once did, but does not list."""
        self.groups = groups
        """First words of the subcommands that have two, such as `pip` in `uv pip install`."""
        self.abbreviations = abbreviations
        """Whether the start of a long option stands for the whole."""
        self.operands = operands or {}
        """By subcommand, what its operands are."""
        self.values = values or {}
        """By option, what its value is."""
        self.variables = variables or {}
        """By environment variable, what its words are."""
        self.project_variables = project_variables
        """The environment variables that choose the project that it works on."""
        self.version_marks = version_marks
        """What may join a name to a version besides pip's operators, as in `black@24`."""
        self.not_from_index = not_from_index
        """Options with which the operands are not looked up on an index."""
        self.required_option = required_option
        """The option without which its packages are another ecosystem's."""


class Installer:
    def __init__(
        self,
        name: str,
        *,
        title: str,
        installs: tuple[str, ...],
        is_guarded: bool = False,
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
        self.is_guarded = is_guarded
        """The gate can run it. The commands of the others are only read."""
        self.installs = installs
        """The subcommands that fetch packages. `doctor` tries the first on a package's name."""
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
        is_guarded=True,
        installs=("install", "download", "wheel", "lock"),
        read_only=("list", "show", "freeze", "check", "--version"),
    ),
    Installer(
        "uv",
        title="uv",
        shorthands={"uvx": "tool run"},
        is_guarded=True,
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
        is_guarded=True,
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
        is_guarded=True,
        manifest="pyproject.toml",
        lock="pdm.lock",
        installs=("add", "self add", "install", "sync", "update"),
        whole_project=("install", "sync", "update", "lock"),
        may_fetch=("remove", "run"),
    ),
    Installer(
        "pipx",
        title="pipx",
        is_guarded=True,
        installs=("install", "inject", "run"),
        may_fetch=("run", "runpip", "upgrade"),
    ),
    Installer(
        "pipenv",
        title="Pipenv",
        is_guarded=True,
        manifest="Pipfile",
        lock="Pipfile.lock",
        installs=("install",),
        whole_project=("install", "sync", "update", "upgrade", "lock"),
    ),
    Installer(
        "rye",
        title="Rye",
        installs=("add", "install", "tools install"),
        whole_project=("sync", "lock"),
    ),
    Installer(
        "pixi",
        title="Pixi",
        installs=("add",),
        whole_project=("install", "reinstall", "update", "upgrade", "lock"),
        may_fetch=("add",),
    ),
)

INSTALLERS = {installer.name: installer for installer in _TABLE}

PROGRAMS = {program: installer for installer in _TABLE for program in installer.programs}
"""By the name that is typed, so with `uvx`."""

GUARDED = tuple(installer for installer in _TABLE if installer.is_guarded)

CACHE_OWNERS = (*(each.name for each in GUARDED), "pip-tools")
"""Each has a guarded cache."""

LAUNCHERS = (*(program for each in GUARDED for program in each.programs), "python")
"""What `slopguard PROGRAM ...` runs behind the gate. Python is the way to `python -m pip`."""

ANY_PROGRAM = "|".join(sorted(PROGRAMS, key=len, reverse=True))
"""For regular expressions. Longer names come first, so that `pipx` is not read as `pip`."""

STEMS = tuple(
    program
    for program in PROGRAMS
    if not any(other in program for other in PROGRAMS if other != program)
)
"""A text that holds none of these names no installer."""
