"""Tells, without loading the shell parser, that a command is of no concern. It errs one way."""

_QUOTING = str.maketrans("", "", "\"'\\^\r")
_SEPARATORS = str.maketrans(dict.fromkeys(";&|(){}/\\@", " "))
_UNQUOTED = str.maketrans("", "", "\"'")
_INNOCENT = ("pipeline", "pipefail", ">/dev/null", "> /dev/null", ">&1", ">&2")
_TELLING = (
    *("pip", "uv", "poetry", "pdm", "slopguard", "no-v", "hookspath", "pre-commit", "pre_commit"),
    *("apply_patch", ">", "`"),
)

LIST_KEYS = ("allowlists", "deny-lists", "baseline")
REMOVERS = ("rm", "unlink", "rmdir", "shred", "trash", "del", "rd", "ri", "remove-item")
MOVERS = ("mv", "move", "ren", "move-item", "rename-item")
COPIERS = ("cp", "ln", "install", "rsync", "copy", "copy-item")
REWRITERS = ("truncate", "chmod", "sqlite3", "patch", "ed", "ex", "sponge", "vi", "vim", "nano")
CMDLETS = ("set-content", "add-content", "clear-content", "out-file", "new-item")
# These write only when an option says so.
IN_PLACE = ("sed", "gsed", "perl", "ruby", "yq", "awk", "gawk")
DOWNLOADERS = ("curl", "wget", "sort")
_WRITERS = frozenset(
    (*REMOVERS, *MOVERS, *COPIERS, *REWRITERS, *CMDLETS, "tee", "dd", "checkout", "restore")
)


def may_matter(command: str) -> bool:
    lowered = command.lower()
    # Expansions can put a name together from pieces.
    builds = any(mark in lowered for mark in ("=", "$(", "for", "select"))
    if "$'" in lowered or (builds and ("$" in lowered or lowered.count("%") > 1)):
        return True
    plain = lowered.replace("\r", "").replace("\\\n", "").replace("^\n", "").translate(_QUOTING)
    for word in _INNOCENT:
        plain = plain.replace(word, " ")
    if any(word in plain for word in _TELLING):
        return True
    # A backslash is an escape to one shell, and part of a path to another.
    both = f"{plain} {lowered.translate(_UNQUOTED)}".translate(_SEPARATORS).replace("<", " ")
    words = {word.removesuffix(".exe") for word in both.split()}
    letters = {letter for word in words if word[:1] == "-" != word[1:2] for letter in word}
    long = {word[:4] for word in words}
    return (
        not words.isdisjoint(_WRITERS)
        or {"git", "apply"} <= words
        or ("commit" in words and "n" in letters)
        or (not words.isdisjoint(IN_PLACE) and ("i" in letters or "--in" in long))
        or (not words.isdisjoint(DOWNLOADERS) and ("o" in letters or "--ou" in long))
    )
