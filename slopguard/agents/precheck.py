"""Clears most commands without loading the shell parser, which costs more than the hook's start.

These are only short cuts: whatever they do not know well goes to the parser.
"""

import os
import re

from slopguard.core.installers import INSTALLERS, STEMS
from slopguard.store.system_folders import policy_places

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

_LONGEST = 2000
# Compiled when first used, which most commands never need.
_TOKEN = (
    r"""(\d?>&[12](?![^ ;&|\n])|[\d&]?>>?|&&|\|\||[;|\n]|[\w./:,=+@*~-]++|'[^']*+'|"[^"$`\\]*+")"""
    r"""(?:(?<=[>&|;\n])|(?![^ >&|;\n])) *+"""
)
_PATH = r"[\w./][\w./-]*+"
_READERS = (
    *("grep", "rg", "cat", "head", "tail", "wc", "ls", "which", "echo", "diff", "cut", "uniq"),
    *("git status", "git log", "git diff", "git show", "git grep", "git add"),
    *(f"{name} {words}" for name, each in INSTALLERS.items() for words in each.read_only),
)
# What they print is known, so it is judged as an edit.
_PRINTERS = ("echo", "printf", "cat", "tee", "write-output")
_RUNNERS = ("python", "python3", "pytest", "ruff", "mypy", "make", "npm", "node", "cargo", "git")
_BUILT = ("build", "dist", "__pycache__", ".pytest_cache", ".mypy_cache", "htmlcov", "node_modules")
_SETTINGS_SUFFIXES = (".toml", ".json", ".fish", ".ps1", ".conf", ".ini")


def may_matter(command: str) -> bool:
    """Goes by single words. It may say yes to a harmless command, but never no to an install."""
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


def is_everyday(command: str, start: str) -> bool:
    """True of plain commands that `may_matter` stops at, such as `pip list` and `pytest > log`."""
    command = command.strip()
    if os.name == "nt" or len(command) > _LONGEST:
        return False
    tokens, at, pattern = [], 0, re.compile(_TOKEN)
    while found := pattern.match(command, at):
        tokens.append(found[1])
        at = found.end()
    if at < len(command):
        return False
    folder = start = os.path.abspath(start)
    words: list[str] = []
    outputs: list[str] = []
    piped, remaining = False, iter([*tokens, ";"])
    for token in remaining:
        if token.endswith(">"):
            outputs.append(next(remaining))
        elif token in (";", "\n", "&&", "||", "|"):
            changed = _changed(words, outputs, piped)
            if changed is None or not all(_is_unguarded(p, folder, start) for p in changed):
                return False
            if words[0] == "cd":
                folder = os.path.abspath(os.path.join(folder, words[1]))
            words, outputs, piped = [], [], token == "|"
        elif token.lstrip("0123456789") not in (">&1", ">&2"):
            words.append(token)
    return not words and not outputs


def _changed(words: list[str], outputs: list[str], piped: bool) -> list[str] | None:
    """The paths that a simple command writes or removes. None if it may do more."""
    if not words:
        return None
    name, operands = words[0].rpartition("/")[2], [w for w in words[1:] if w[0] != "-"]
    line = " ".join([name, *words[1:], ""]).removeprefix("python -m ").removeprefix("python3 -m ")
    outputs = [each for each in outputs if each != "/dev/null"]
    if name == "tee":
        outputs += operands
    if name in _PRINTERS and not all(each.endswith(".log") for each in outputs):
        return None
    if "=" in words[0]:
        return None
    if name == "cd":
        is_plain = words == ["cd", *operands[:1]] and operands and re.fullmatch(_PATH, operands[0])
        return outputs if is_plain else None
    if name == "rm":
        return outputs + operands
    if name == "tee" or line.startswith(tuple(f"{each} " for each in _READERS)):
        # An option can make a project manager fetch or write, as in `poetry show --latest`.
        manages_projects = name in INSTALLERS and INSTALLERS[name].manifest
        has_options = " -" in line.removeprefix(f"{name} ")
        return None if manages_projects and has_options else outputs
    if name in _RUNNERS and not piped and not may_matter(line):
        return outputs
    return None


def _is_unguarded(written: str, folder: str, start: str) -> bool:
    """Never true of what `GuardedFiles` protects."""
    if not re.fullmatch(_PATH, written):
        return False
    path = os.path.abspath(os.path.join(folder, written))
    parts = path.lower().split("/")
    visible = parts[-3:-1] if parts[-1] in _BUILT else parts[-3:]
    own = os.path.realpath(os.path.expanduser(os.environ.get("SLOPGUARD_HOME") or os.devnull))
    if (
        os.path.islink(path)
        or (os.path.isdir(path) and parts[-1] not in _BUILT)
        or path.lower().endswith(_SETTINGS_SUFFIXES)
        or any(part.startswith(".") for part in visible)
        or "slopguard" in (*parts, *(real := os.path.realpath(path)).lower().split("/"))
        or os.path.commonpath([real, own]) in (real, own)
        or f"{start}/".startswith(f"{path}/")
        or real.split("/")[-3:] != path.split("/")[-3:]
        or _may_have_policy()
    ):
        return False
    return not any(map(_names_lists, {*_above(path), *_above(f"{start}/."), *_user_folders(own)}))


def _may_have_policy() -> bool:
    """An organisation's policy, and the lists that it names, can have any name."""
    return bool(os.environ.get("SLOPGUARD_POLICY")) or any(map(os.path.lexists, policy_places()))


def _above(path: str) -> list[str]:
    return [path[: at + 1] for at, letter in enumerate(path) if letter == "/"]


def _user_folders(own: str) -> list[str]:
    """Where platformdirs, which is slow to import, may put the user's settings."""
    homes = (os.environ.get("XDG_CONFIG_HOME"), "~/.config", "~/Library/Application Support")
    return [own, *(os.path.expanduser(f"{home}/slopguard") for home in homes if home)]


def _names_lists(folder: str) -> bool:
    for name in ("slopguard.toml", "pyproject.toml"):
        if os.path.isfile(path := os.path.join(folder, name)):
            with open(path, "rb") as file:
                data = file.read().replace(b"\0", b"")
            if any(key.encode() in data for key in LIST_KEYS):
                return True
    return False
