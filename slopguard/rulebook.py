"""The name and meaning of every rule."""

RULES = {
    "not-found": "The index has no such project.",
    "unknown-import": "Nothing provides the import.",
    "no-files": "The name is registered, with nothing to install.",
    "quarantined": "The index's administrators have quarantined the project.",
    "new-project": "Nobody vouches for the project, and it is new.",
    "young-project": "Nobody vouches for the project, and it is young.",
    "thin": "Nobody vouches for the project, and it has next to no history.",
    "lookalike": "The name is a slip or disguise of a popular one.",
    "unknown-version": "No release satisfies the specifier.",
    "foreign-source": "The package comes from a VCS, a URL or an untrusted index.",
    "age-unknown": "The index gives no upload dates.",
    "unreachable": "The index gave no answer.",
}

# What the gate asks about at a terminal, and what a team's own names are spared.
AGE_AND_NAME_RULES = frozenset({"new-project", "young-project", "thin", "lookalike", "age-unknown"})
