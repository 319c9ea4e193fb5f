"""The name and meaning of every rule."""

RULES = {
    "not-found": "The index has no such project.",
    "unknown-import": "Nothing provides the import.",
    "no-files": "The name is registered, with nothing to install.",
    "unknown-version": "No release satisfies the specifier.",
    "unknown-module": "The project has no such submodule.",
    "unknown-name": "The module has no such name.",
    "unreachable": "The index gave no answer.",
    "new-project": "Nobody vouches for the project, and it is new.",
    "young-project": "Nobody vouches for the project, and it is young.",
    "thin": "Nobody vouches for the project, and it has next to no history.",
    "unproven": "Nobody vouches for the project, however old it is.",
    "age-unknown": "The index gives no upload dates.",
    "lookalike": "The name is a slip or disguise of a popular one.",
    "borrowed-name": "The name is built from a popular one.",
    "wrong-name": "The name is a known mix-up, or that of a module or command.",
    "was-absent": "The name was wanted before it existed.",
    "owner-changed": "The project's owners differ from the last look.",
    "quarantined": "The index's administrators have quarantined the project.",
    "malicious": "A malware record covers this version.",
    "denied": "A deny list holds the project.",
    "dependency-confusion": "A private name also exists on the public index.",
    "foreign-source": "The package comes from a VCS, a URL or an untrusted index.",
    "unknown-extra": "The project has no such extra.",
    "yanked": "Only yanked files match.",
    "fresh-release": "The chosen release is only days old.",
    "provenance-lost": "Earlier releases were attested, and this one is not, or not alike.",
    "unmaintained": "The project is archived, or unranked and long silent.",
    "unpinned": "The requirement is not pinned to one version.",
}

OFF_BY_DEFAULT = frozenset({"unpinned", "unproven"})
DEEP_RULES = frozenset({"unknown-module", "unknown-name"})

# What a vouch excuses, and what the gate asks about at a terminal.
AGE_AND_NAME_RULES = frozenset(
    {
        "new-project",
        "young-project",
        "thin",
        "age-unknown",
        "lookalike",
        "borrowed-name",
        "wrong-name",
        "was-absent",
    }
)
