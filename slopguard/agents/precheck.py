"""Tells, without loading the shell parser, whether a command may concern the hook.

It may say yes to a harmless command, but never no to an install.
"""

from slopguard.core.installers import STEMS

_QUOTING = str.maketrans("", "", "\"'\\^\r")
_SEPARATORS = str.maketrans(dict.fromkeys(";&|(){}/\\@", " "))
_UNQUOTED = str.maketrans("", "", "\"'")
_INNOCENT = ("pipeline", "pipefail", ">/dev/null", "> /dev/null", ">&1", ">&2")
_TELLING = (
    *STEMS,
    *("slopguard", "no-v", "hookspath", "pre-commit", "pre_commit"),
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
    if "{" in lowered and any("{" in word and "," in word for word in lowered.split()):
        return True
    plain = lowered.replace("\r", "").replace("\\\n", "").replace("^\n", "").translate(_QUOTING)
    for word in _INNOCENT:
        plain = plain.replace(word, " ")
    if any(word in plain for word in _TELLING):
        return True
    # A backslash is an escape to one shell, and part of a path to another.
    both = f"{plain} {lowered.translate(_UNQUOTED)}".translate(_SEPARATORS).replace("<", " ")
    words = {word.removesuffix(".exe") for word in both.split()}
    short_options = [word for word in words if word.startswith("-") and not word.startswith("--")]
    letters = set("".join(short_options))
    starts = {word[:4] for word in words}  # Long options may be abbreviated.
    return (
        not words.isdisjoint(_WRITERS)
        or {"git", "apply"} <= words
        or ("commit" in words and "n" in letters)
        or (not words.isdisjoint(IN_PLACE) and ("i" in letters or "--in" in starts))
        or (not words.isdisjoint(DOWNLOADERS) and ("o" in letters or "--ou" in starts))
    )
