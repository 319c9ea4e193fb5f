"""The frozen values that pass between the layers. Times are seconds since the epoch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, StrEnum, auto
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NewType, get_args

from packaging.utils import InvalidName, canonicalize_name

if TYPE_CHECKING:
    from slopguard.core.behaviour import Behaviour, ReleaseReading

DAY = 86_400
BEHAVIOUR_DAYS = 14

Name = NewType("Name", str)
"""A normalised project name."""

Kind = Literal["requirement", "lock", "import", "command", "installed"]
Change = Literal["new", "registered", "quarantined", "new-owners", "unchanged", "resolved"]
"""How something differs from the last pass of `watch`."""

Observed = Literal["", "would-warn", "would-hold", "would-refuse"]
"""What a policy in observe mode would have done, mildest first. Empty for what it enforces."""
WOULD_STOP = ("would-hold", "would-refuse")

Progress = Callable[[int, int], None]
"""Is told how many look-ups are done, and how many there are."""

MAIN_GROUP = "dependencies"
BUILD_GROUP = "build-system"

_LONGEST_NAME = 256


def normalise(spelling: str) -> Name:
    return Name(canonicalize_name(spelling))


def matches_any(name: Name, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, normalise(pattern)) for pattern in patterns)


def is_valid_name(spelling: str) -> bool:
    """Whether an index could hold this name. No other is put into an address."""
    # Some releases of packaging let a final line break or a Kelvin sign through.
    if len(spelling) > _LONGEST_NAME or not spelling.isascii() or spelling.endswith("\n"):
        return False
    try:
        canonicalize_name(spelling, validate=True)
    except InvalidName:
        return False
    return True


class Level(StrEnum):
    PASS = "pass"
    WARN = "warn"
    UNVERIFIED = "unverified"
    BLOCK = "block"

    @property
    def severity(self) -> int:
        return _SEVERITY[self]


REFUSED = (Level.BLOCK, Level.UNVERIFIED)
"""The verdicts on which nothing is installed."""

_SEVERITY = {level: severity for severity, level in enumerate(Level)}


def worst(levels: Iterable[Level]) -> Level:
    return max(levels, key=_SEVERITY.__getitem__, default=Level.PASS)


class Purpose(Flag):
    """Why a check is made. Every difference between the front doors' verdicts follows from it."""

    SCAN = 0
    INSTALL = auto()
    """An installer is about to ask the index: comments do not count, and answers are fresher."""
    AGENT = auto()
    """A coding agent's command or edit. `unproven` waits for the check of its newcomers."""
    UNATTENDED = auto()
    """The agent cannot ask anybody, so `unproven` blocks."""
    BEFORE_GATE = auto()
    """The gate will judge the agent's install too, so what cannot be checked is left to it."""
    UNGUARDED = auto()
    """No gate will: the newest release is taken, and blocks if the cooldown would hold it."""
    NEWCOMERS = auto()
    """The projects that an agent brings into the repository: only `unproven` counts."""
    PRESENT = auto()
    """The releases are installed, and a program is about to start: only known harm counts."""
    SERVED = auto()
    """The team's index has served the releases: known harm counts, even if it was approved."""
    OBSERVING = auto()
    """The policy adds this in observe mode: no cooldown is applied, and only known harm blocks."""
    UNCOOLED = UNGUARDED | OBSERVING
    """With either of the two, the installer takes the newest release."""


# What was read


@dataclass(frozen=True, slots=True)
class Location:
    """Where a name occurs. Lines and columns count characters from 1."""

    path: str
    line: int
    column: int
    kind: Kind
    length: int = 0
    text: str = ""
    """The source line, raw: a report must redact it and make it printable."""
    cell: int | None = None
    """In a notebook, the cell, counted from 1; `line` and `column` are then within it."""
    leads_to: str = ""
    """For a release that was resolved from this line, and does not stand in it: "name==1.0"."""


class Access(NamedTuple):
    """A dotted path that code reaches through an import."""

    path: tuple[str, ...]
    modules: int
    """How many leading parts must be modules."""
    start: int
    """The first part that is this use's own; the import statement answers for those before."""
    location: Location
    through: str | None = None
    """The name in `from module import ...` that selects the project."""
    ignores: frozenset[str] = frozenset()
    excuse: str | None = None
    unread: bool = False
    """Stands for the uses in code that does not parse."""


@dataclass(frozen=True, slots=True)
class Mention:
    """One place that names a third-party project: a `Requirement`, an `Import` or a `Use`.

    An import takes its specifier and its source from the project's declaration.
    """

    name: Name
    location: Location
    specifier: str = ""
    url: str | None = None
    """The VCS or archive address that it comes from, in place of an index."""
    indexes: tuple[str, ...] = ()
    """Indexes and find-links that the file or command names for it. Never contacted."""
    ignores: frozenset[str] = frozenset()
    """Rules quieted by a comment on this line; "*" stands for all."""


class LockedFile(NamedTuple):
    """Either part is empty where the lock does not give it."""

    filename: str
    sha256: str


@dataclass(frozen=True, slots=True)
class Requirement(Mention):
    """A line of a manifest or a lock, an installer's argument, or a file that it asks for."""

    extras: tuple[str, ...] = ()
    declares: bool = True
    """False for a constraint, which is checked but provides no import."""
    marker: str = field(default="", compare=False)
    """The environment marker, as written."""
    file_hosts: tuple[str, ...] = ()
    """Where a lock has its files, as "https://host", other than on the stated index's host."""
    files: tuple[LockedFile, ...] = ()
    """The files that a lock gives for it."""
    hashes: str = field(default="", compare=False)
    """Those of its `--hash` options that are SHA-256, with spaces between them."""
    filename: str = ""
    """In the gate and the server: the very file that is asked for."""
    is_built: bool = False
    """The installer is told to take the sdist, even if there is a wheel."""
    is_locked: bool = False
    """`specifier` is the version in a lock, in place of the range that was written."""
    is_claim: bool = False
    """Not a requirement, but a name that a change newly declares to be the tree's own."""
    may_be_local: bool = False
    """In an audit: it may have been built on the machine, so no index need have it."""
    may_be_value: bool = False
    """It follows an installer's option that we do not know, and may be that option's value."""
    cooled: bool = False
    """Nobody pinned its release, or the gate has left that release's fresh files out."""
    is_public_file: bool = False
    """In the gate: the file that is asked for comes from a public index."""
    homes: tuple[Home, ...] = field(default=(), compare=False)
    """For a public file: what private indexes have told the installer of the same name."""
    is_pooled: bool = False
    """In a hook: an installer with no gate before it will ask every index for the name."""
    group: str = field(default="", compare=False)
    """The list that holds it, in the standard tables of a pyproject.toml."""
    options: tuple[str, ...] = field(default=(), compare=False)
    """The resolver's options in the command that installs it, as "name=value"."""
    chain: tuple[Name, ...] = field(default=(), compare=False)
    """Its requirers, from what the user asked for downwards; empty if it was asked for itself."""


@dataclass(frozen=True, slots=True)
class Import(Mention):
    """An import statement, under the project that provides its module."""

    module: str = ""
    guessed: bool = False
    """Nothing is known to provide `module`; `name` is a guess at the project."""
    excuse: str | None = None
    """Why an unknown import here only warns, as a clause: "the import is optional"."""
    possible_providers: tuple[Name, ...] = ()
    """Declared projects with no bundled import entry that share a word with `module`."""
    sought: tuple[str, ...] = ()
    """For a guess, `module` with each name taken from it, which may be a submodule."""
    doubt: str | None = None
    """For a guess, why a wheel that may provide `module` could not be read."""
    confidential: bool = False
    """For a guess: the project or the machine has private packages, and it may be one's module."""


@dataclass(frozen=True, slots=True)
class Use(Import):
    """Under `deep`: something that code takes from an imported module."""

    access: Access = field(kw_only=True)


def changed(requirement: Requirement, **changes: Any) -> Requirement:
    """As `replace`, which is slow for so many fields, but with no copy if nothing differs."""
    for name, value in changes.items():
        if getattr(requirement, name) != value:
            return replace(requirement, **changes)
    return requirement


def requirements_among(mentions: Iterable[Mention]) -> list[Requirement]:
    return [each for each in mentions if isinstance(each, Requirement)]


def declarations_among(mentions: Iterable[Mention]) -> list[Requirement]:
    """The requirements that install something, which a constraint does not."""
    return [each for each in requirements_among(mentions) if each.declares]


def guesses_among(mentions: Iterable[Mention]) -> list[Import]:
    return [each for each in mentions if isinstance(each, Import) and each.guessed]


def is_guess(mention: Mention) -> bool:
    return isinstance(mention, Import) and mention.guessed


def is_confidential(mention: Mention) -> bool:
    return isinstance(mention, Import) and mention.guessed and mention.confidential


@dataclass(frozen=True, slots=True)
class Problem:
    """A file or line that could not be read. Line 0 stands for the whole file."""

    path: str
    line: int
    message: str
    level: Level = Level.UNVERIFIED
    column: int = 1
    text: str = ""
    rule: str = "unreadable"
    cell: int | None = None
    target: str | None = None
    change: Change | None = None
    observed: Observed = ""


def place_order(at: Location | Problem) -> tuple[str, int, int, int]:
    return at.path, at.cell or 0, at.line, at.column


class ImportStatement(NamedTuple):
    """An absolute import, not yet resolved to a project."""

    module: str
    location: Location
    names: tuple[str, ...] = ()
    """What `from module import ...` takes."""
    excuse: str | None = None
    ignores: frozenset[str] = frozenset()
    uses: tuple[Access, ...] = ()
    """Read only under `deep`."""


class Include(NamedTuple):
    """A requirements file that another file or a command pulls in."""

    target: str
    location: Location
    constraint: bool = False
    optional: bool = False
    """Named by a command in a document, which may run anywhere: no problem if it is not found."""
    folder: str = ""
    """Where that command's `cd` or WORKDIR leads, as written."""
    options: tuple[str, ...] = ()
    """The resolver's options in that command."""


COMPUTED = "computed"
"""Among a reading's `unchecked`: names or files that only running the command would tell."""

UNKNOWN_FOLDER = "*"
"""Among a reading's `import_roots`: a folder that only running the code would tell."""


class Reading(NamedTuple):
    """All that a reader found in one text."""

    mentions: tuple[Requirement, ...] = ()
    imports: tuple[ImportStatement, ...] = ()
    problems: tuple[Problem, ...] = ()
    includes: tuple[Include, ...] = ()
    indexes: tuple[str, ...] = ()
    """Index options of a requirements file; pip applies them across its includes."""
    options: tuple[str, ...] = ()
    """Likewise the resolver's options, such as `--pre`, as "name=value"."""
    local_paths: tuple[str, ...] = ()
    """Folders and archives required by path, as written."""
    own_projects: tuple[Name, ...] = ()
    """The projects that this manifest defines."""
    import_roots: tuple[str, ...] = ()
    """Folders, relative to this file's, that it puts on the import path."""
    local_projects: tuple[Name, ...] = ()
    """The names that it takes from a path or from its workspace."""
    conda_packages: tuple[Name, ...] = ()
    """Not projects of a Python index, but they may provide imports."""
    unchecked: tuple[str, ...] = ()
    """What else it installs, for a note: other ecosystems, such as "npm", or `COMPUTED`."""
    workspace_members: tuple[str, ...] = ()
    """Patterns for folders, relative to this file's; one that starts with "!" excludes."""
    workspace_sources: tuple[Requirement, ...] = ()
    """The addresses and indexes that members inherit; the name "*" stands for all others."""
    code: tuple[tuple[str, Location], ...] = ()
    """Under `deep`: the lines of Python in any file but a .py one, and where each begins."""


# What an index says


class Release(NamedTuple):
    """A version with at least one file. A tuple, since projects have thousands."""

    version: str
    first_upload: float | None
    last_upload: float | None
    yanked: bool
    """Every file is yanked."""
    has_wheel: bool
    digests: str = ""
    """The first 16 hex digits of each file's SHA-256, joined by spaces."""
    attested_file: str = ""
    """The name of one file that has provenance; empty if none has."""
    name_digests: str = ""
    """Like `digests`, of the files' names."""


class Advisory(NamedTuple):
    """A vulnerability that the index holds against a release, and has not withdrawn."""

    id: str
    fixed_in: tuple[str, ...]


class Metadata(NamedTuple):
    """What one release declares. The uploader wrote it."""

    version: str
    requires: tuple[Name, ...] = ()
    extras: tuple[str, ...] | None = None
    """Normalised; None where the index does not say."""
    summary: str = ""
    repository: str = ""
    malware_record: str = ""
    """The id of one that the index itself holds against this release."""
    requirements: tuple[str, ...] = ()
    """The lines behind `requires`, with their specifiers, extras and markers."""
    advisories: tuple[Advisory, ...] = ()
    """Empty once cached: ask `Evidence.advisories`."""


class Project(NamedTuple):
    """One index's page on a name, with what its JSON API adds."""

    name: Name
    releases: tuple[Release, ...] = ()
    """Lowest version first."""
    status: str = "active"
    first_upload: float | None = None
    last_upload: float | None = None
    upload_weeks: int = 0
    """In how many different calendar weeks files were uploaded."""
    owners: tuple[str, ...] | None = None
    """Sorted user names of owners and maintainers; None where unknown."""
    organisation: str | None = None
    latest: Metadata | None = None
    details_error: str | None = None
    """Why the JSON API failed, if it did. An index without one is no failure."""
    file_hosts: str = ""
    """Where the page says that its files are, as "https://host", joined by spaces."""


class Hold(NamedTuple):
    """Why a release is held for longer than others."""

    rule: str
    reason: str
    """It starts with the release's version."""


class Cooldown(NamedTuple):
    """What installers pass over in one project, as long as something older will do."""

    file_seconds: float
    """Any file is held for this long after its upload."""
    releases: Mapping[str, float]
    """By version, until when a whole release is held."""
    approved: frozenset[str] = frozenset()
    """Versions of which no file is held, since an approval covers them or they are `fixes`."""
    firm: Mapping[str, Hold] = {}
    """Those of `releases` that only the user can ask for, and no dependency."""
    late: Mapping[str, float] = {}
    """By version, a longer `file_seconds` for a settled release whose new files add behaviour."""
    fixes: Mapping[str, str] = {}
    """By version, the id of the advisory for which a fresh release is let through."""


class Outcome(StrEnum):
    FOUND = "found"
    ABSENT = "absent"
    UNKNOWN = "unknown"


class Answer(NamedTuple):
    """What one index says about one name."""

    outcome: Outcome
    project: Project | None = None
    checked_at: float | None = None
    """When the index last confirmed this."""
    reason: str | None = None
    """Why there is no fresh answer: set if unknown, and if an expired entry stands in."""


class Home(NamedTuple):
    """A private index that has a project of the name, or that gave an installer no answer."""

    label: str
    url: str
    answer: Answer
    is_folder: bool = False


# What the name itself says


class Resemblance(NamedTuple):
    target: Name
    rank: int
    how: str
    """A phrase for people: "two letters swapped"."""


class WrongName(NamedTuple):
    """The name of something else, given as a project's."""

    kind: Literal["mix-up", "standard-library", "import", "command", "namesake"]
    meant: Name | None
    """None for a standard-library module, which needs no install."""


# What others and earlier runs know


class Listing(NamedTuple):
    """An entry in the malware records or in a deny list."""

    source: str
    """The record's id, or the list's name."""
    specifiers: tuple[str, ...] = ()
    """It covers the versions that satisfy any of these; empty covers all."""
    reason: str = ""


class Owners(NamedTuple):
    owners: tuple[str, ...]
    organisation: str | None


class Past(NamedTuple):
    """What the history holds on a name."""

    missing_at: float | None = None
    """When it was first seen missing."""
    earlier_holders: Owners | None = None
    holders_changed_at: float | None = None
    held_since: float | None = None
    """The oldest upload seen while the project had its present owners."""
    upload_before_change: float | None = None
    """The newest upload seen before any change of owners was."""


class TrustLink(NamedTuple):
    """A release that passes trust on. With no version, a project that shares its owners."""

    name: Name
    version: str

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class Requirer(NamedTuple):
    """A release that requires the name, of a project that is vouched for."""

    release: TrustLink
    released: float
    chain: tuple[TrustLink, ...] = ()
    """The releases through which its own project is trusted."""
    firm: bool = True
    """Its own project is firmly vouched for."""


class Inquiry(NamedTuple):
    """Evidence that costs more requests, and is sought only for a name under suspicion."""

    relatives: tuple[Project, ...] = ()
    """Established projects that the name resembles or is named after."""
    peers: tuple[Project, ...] = ()
    """The established projects of the run."""
    requirers: tuple[Requirer, ...] = ()
    unanswered: tuple[Name, ...] = ()
    """Relatives whose owners the index failed to give."""
    committed: tuple[float, Location] | None = None
    """The earliest date that git gives for a line with the name."""
    ignored_since: float | None = None
    """A time by which a line with the name had a comment that ignores every rule."""


# What a wheel shows


class Inspection(NamedTuple):
    """A request to read what some files of a release do unasked."""

    project: Project
    release: Release
    settled: Release | None = None
    """With it, only what is added to that release counts. It may be `release` itself."""
    filenames: tuple[str, ...] = ()
    """With none, the file that this machine would install."""
    among: tuple[str, ...] = ()
    """With no `filenames`: it takes only a file that has one of these names or hashes."""
    is_built: bool = False
    """With no `filenames`: it takes the sdist."""
    is_broad: bool = False
    """With no `filenames`: also the sdist, and a file that came long after the others."""
    settled_days: int = BEHAVIOUR_DAYS
    """The least age of a file with which another is compared."""

    def __hash__(self) -> int:
        return hash((self.project.name, self.release, self.filenames))  # Not every release.


class Coverage(NamedTuple):
    """How the uses fared under `deep`."""

    present: int = 0
    absent: int = 0
    unchecked: int = 0
    """Of a project that is blocked or unverified, or whose wheel could not be fetched."""
    doubts: tuple[tuple[str, int], ...] = ()
    """The reasons for "cannot tell", with their counts, commonest first."""
    calls_checked: bool = False

    @property
    def cannot_tell(self) -> int:
        return sum(count for _, count in self.doubts)


# What was decided


@dataclass(frozen=True, slots=True)
class Finding:
    """What one rule says of a package."""

    rule: str
    level: Level
    message: str
    locations: tuple[Location, ...] = ()
    """The mentions that it applies to."""
    change: Change | None = None
    symbol: str = ""
    """Under `deep`: what the project lacks, such as "pandas.DataFrame.append"."""
    release: str = ""
    """Its version, if only an approval of that one release covers it."""
    readings: tuple[Behaviour, ...] = ()
    """The lines in question. They are for people, and no model may see them."""
    observed: Observed = ""

    @property
    def refuses_if_enforced(self) -> bool:
        return self.level in REFUSED or self.observed == "would-refuse"


def gravest_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: -finding.level.severity)


def observed_in(findings: Iterable[Finding | Problem]) -> Observed:
    """The gravest thing that observe mode has let pass."""
    return max((each.observed for each in findings), key=get_args(Observed).index, default="")


def rules_to_record(findings: Sequence[Finding | Problem]) -> tuple[str, ...]:
    """For an event. If observe mode alone let the release in, one of `WOULD_STOP` comes first."""
    rules, observed = [each.rule for each in findings], observed_in(findings)
    if observed in WOULD_STOP and worst(each.level for each in findings) not in REFUSED:
        rules.insert(0, observed)
    return tuple(dict.fromkeys(rules))


@dataclass(frozen=True, slots=True)
class Package:
    """One name of a report, with its verdict."""

    name: Name
    verdict: Level
    findings: tuple[Finding, ...] = ()
    suggestions: tuple[Name, ...] = ()
    locations: tuple[Location, ...] = ()
    notes: tuple[str, ...] = ()
    """What qualifies the verdict: an approval, a guess, an old answer."""
    target: str | None = None
    """In a pass of `watch`, the repository; paths are then relative to it."""
    change: Change | None = None
    resolved: tuple[Finding, ...] = ()
    """Findings of the last pass that are gone."""
    organisation: str | None = None
    """The organisation that holds the project on the index."""
    own: bool = False
    """A manifest of the scanned tree defines a project of this name."""
    chains: tuple[tuple[Name, ...], ...] = ()
    """For a dependency: the ways to it from what the user asked for. Each ends with its name."""
    headline: str = ""
    """Its findings on age and name, in one sentence."""
    background: tuple[tuple[str, str], ...] = ()
    """For a project that nobody vouches for, what a person needs to decide, with labels."""
    decided_by: str = ""
    """In an install, the project's settings file, if that changed the verdict."""
    approval_reasons: tuple[str, ...] = ()
    """Of the approvals that cover one of its findings."""
    release: str = ""
    """The version to review, where its gravest finding is on a pin or a range."""
    fixes: tuple[str, ...] = ()
    """A sentence for each of its releases that skips the cooldown as a security fix."""
    link: str = ""
    """If it is refused, its page on the team server."""
    may_approve: bool = True
    """The policy leaves approvals to the user."""

    @property
    def observed(self) -> Observed:
        """Empty if it is refused all the same."""
        return "" if self.verdict in REFUSED else observed_in(self.findings)


class Totals(NamedTuple):
    """How many findings were open after one pass of `watch`."""

    time: float
    block: int
    unverified: int
    warn: int


@dataclass(frozen=True, slots=True)
class Report:
    """The result of a run."""

    packages: tuple[Package, ...] = ()
    problems: tuple[Problem, ...] = ()
    notes: tuple[str, ...] = ()
    """Sentences for the summary, such as which names passed on bundled data alone."""
    ignored: int = 0
    """Findings quieted by comments."""
    approved: int = 0
    """Packages with a finding that an approval covers."""
    files: int | None = None
    """How many files were read; None if names were given directly."""
    baselined: int = 0
    """Findings that a baseline accepts."""
    targets: tuple[str, ...] = ()
    passes: tuple[Totals, ...] = ()
    """For `watch`, oldest first, this one included."""
    deep: Coverage | None = None
    not_judged: tuple[tuple[str, int], ...] | None = None
    """For an audit: by origin, how many installed releases are not the index's."""

    @property
    def verdict(self) -> Level:
        levels = [package.verdict for package in self.packages]
        return worst(levels + [problem.level for problem in self.problems])


@dataclass(frozen=True, slots=True)
class Explanation:
    """All the evidence on one project."""

    package: Package
    index: str
    answer: Answer
    rank: int | None
    evidence_for: tuple[str, ...]
    evidence_against: tuple[str, ...]
    now: float
    resembles: Resemblance | None = None
    resembled: Project | None = None
    contents: ReleaseReading | None = None


@dataclass(frozen=True, slots=True)
class Facts:
    """All that the rules may know about one name."""

    name: Name
    index: str
    """The reference index's label."""
    answer: Answer | None
    """None if the reference index was not asked: the name is private, or comes from a URL."""
    rank: int | None = None
    ranked_at: float = 0.0
    public_by: float | None = None
    """Where the index gives no dates: a time at which the bundled listing shows that it existed."""
    private: bool = False
    """The name matches a `private` pattern."""
    trusted_index: str = ""
    trusted_url: str = field(default="", repr=False)
    may_be_mirrored: bool = False
    """That index may keep copies of public projects, and the user has not vouched for it."""
    dates_are_copies: bool = False
    """The reference index dates files by the day on which it copied them."""
    trusted_answer: Answer | None = None
    """The most telling answer of the trusted indexes; None if none was asked."""
    homes: tuple[Home, ...] = ()
    """The trusted indexes that have the name, other than mirrors."""
    untrusted: frozenset[str] = frozenset()
    """The indexes and URLs named for it that the user has not configured."""
    lookalike: Resemblance | None = None
    borrowed: Resemblance | None = None
    wrong_name: WrongName | None = None
    malware: tuple[Listing, ...] = ()
    denials: tuple[Listing, ...] = ()
    past: Past = Past()
    metadata: Mapping[str, Metadata | None] = field(default_factory=dict)
    """By version, for the releases whose extras or advisories are asked for; None if unreadable."""
    unread_advisories: Mapping[str, str] = field(default_factory=dict)
    """By version, why the index gave none for a release that the malware records may not cover."""
    publishers: Mapping[str, str | None] = field(default_factory=dict)
    """By version, the repository that an attestation names. None if the index gave no answer."""
    added: Mapping[str, tuple[Behaviour, ...]] = field(default_factory=dict)
    """By version, what the recent files that would be installed add to the last settled release."""
    behaviour: Mapping[str, tuple[Behaviour, ...]] = field(default_factory=dict)
    """By version, all that those files do unasked, where nobody vouches for the project."""
    fixes: Mapping[str, str] = field(default_factory=dict)
    """By version, an advisory that a fresh release fixes in the one that would stand in for it."""
    cooldown: Cooldown | None = None
    inquiry: Inquiry = Inquiry()

    @property
    def project(self) -> Project | None:
        return self.answer.project if self.answer else None

    @property
    def is_outage(self) -> bool:
        """The reference index was asked, and gave no answer."""
        return self.answer is not None and self.answer.outcome is Outcome.UNKNOWN

    @property
    def trusted_project(self) -> Project | None:
        return self.trusted_answer.project if self.trusted_answer else None
