"""The commands with which an agent could approve a package or switch the guard off."""

import re
from collections.abc import Iterator, Sequence

from slopguard.agents.guarded_files import DROPS_LAUNCHER, INDEX_SETTING, TRUSTS_INDEX, has_launcher
from slopguard.agents.precheck import MOVERS, REMOVERS
from slopguard.readers.shell.installs import (
    arguments_to,
    find_installer,
    program_name,
    without_slopguard,
)
from slopguard.readers.shell.lexer import Token
from slopguard.readers.shell.walker import Command

_OVERRIDES = "overrides slopguard's settings"
_SKIPS = "skips or removes the commit check"
# The parser drops both of these before it reports a command.
_HIDDEN_OVERRIDE = (
    r"(?im)(?:^|[;&|(])[ \t]*+(?:\$env:SLOPGUARD_\w++\s*+=|env (?:-u ?|--unset[= ])SLOPGUARD_)"
)
_OWN_PROGRAM = r"(?:bin|Scripts)[/\\]slopguard(?:\.exe)?$|(?:which|command -v) slopguard[)`]$"
_PYTHON_SETTING = r"(?:\w+\.)?python"
_TIGHTENS = ("SLOPGUARD_STRICT", "1")
# After these, `--help` is a value, and the approval is written.
_ALLOW_VALUED = frozenset({"--reason", "--from", "--path", "--role", "--database"})
# The second names the program that the plain git hook runs, as does the variable SLOPGUARD.
_HOOK_KEYS = ("core.hookspath", "slopguard.path")
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_COMMIT_VALUED = "mFCct"


def self_approvals(text: str, commands: Sequence[Command]) -> Iterator[str]:
    """What the text does, as clauses."""
    if "SLOPGUARD_" in text.upper() and re.search(_HIDDEN_OVERRIDE, text):
        yield _OVERRIDES
    for command in commands:
        for name, value in command.assignments.items():
            # The last two name folders where a machine-wide policy may lie.
            is_ours = name.upper().startswith(("SLOPGUARD_", "XDG_CONFIG_DIRS", "WIN_PD_OVERRIDE_"))
            if is_ours and (name, value.text) != _TIGHTENS:
                yield _OVERRIDES
            elif name == "SLOPGUARD" or (name == "SKIP" and "slopguard" in value.text):
                yield _SKIPS
        if command.words and (action := _action_of(command.words)):
            yield action


def _action_of(words: Sequence[Token]) -> str | None:
    name, args = program_name(words[0].text), [word.text for word in words[1:]]
    if name == "git":
        return _SKIPS if _skips_hooks(args) else None
    if name in ("unset", "setx", "remove-item") or (name == "set" and args[:1] != []):
        return _OVERRIDES if any("SLOPGUARD_" in arg.upper() for arg in args) else None
    if name in (*REMOVERS, *MOVERS) and any(re.search(_OWN_PROGRAM, arg) for arg in args):
        return "uninstalls slopguard"
    if args[-1:] in (["--help"], ["-h"]) and _ALLOW_VALUED.isdisjoint(args[-2:-1]):
        return None
    if started := find_installer(without_slopguard(words)):
        texts = [word.text.lower() for word in started[1]]
        if started[0] == "pip" and "config" in texts:
            changes = not {"set", "unset"}.isdisjoint(texts)
            if changes and any(re.search(INDEX_SETTING, text) for text in texts):
                return TRUSTS_INDEX
            is_python = any(re.fullmatch(_PYTHON_SETTING, text) for text in texts)
            if ("edit" in texts or (is_python and changes)) and has_launcher():
                return DROPS_LAUNCHER
        removes = {"uninstall", "remove", "uninject"} & {*texts} and "run" not in texts[:2]
        named = any(re.match(r"slopguard(?![\w.-])", text) for text in texts)
        everything = "uninstall-all" in texts or texts[:3] == ["tool", "uninstall", "--all"]
        return "uninstalls slopguard" if (removes and named) or everything else None
    if (own := arguments_to("slopguard", words)) is not None:
        return _own_action([word.text for word in own])
    hooks = arguments_to("pre-commit", words)
    return _SKIPS if hooks and hooks[0].text == "uninstall" else None


def _own_action(args: list[str]) -> str | None:
    operands = [arg for arg in args if not arg.startswith("-")]
    options = {arg.partition("=")[0] for arg in args}
    if operands[:1] == ["allow"]:
        return "approves a package"
    if operands[:1] == ["request"]:  # A reviewer takes the reason for a colleague's own word.
        return "asks for an approval in the user's name"
    if operands[:1] == ["explain"] and "--contents" in options:
        return "fetches the files of a project that may be blocked"
    if operands[:2] == ["server", "token"]:
        return "manages the team server's tokens"
    if operands[:1] == ["uninstall"] and "--dry-run" not in options:
        return "uninstalls slopguard"
    if "--write-baseline" in options:
        return "accepts findings into the baseline"
    if operands[:2] == ["shims", "remove"]:
        return "removes slopguard's shims"
    if operands[:1] == ["data"] and options & {"--ranks-url", "--malware-url"}:
        return "replaces slopguard's data from another source"
    return None


def _skips_hooks(args: list[str]) -> bool:
    at = 0
    while at < len(args) and args[at].startswith("-"):
        at += 1 + (args[at] in _GIT_VALUED)
    subcommand, *rest = args[at:] or [""]
    if subcommand == "config":
        keys = [arg.lower() for arg in rest]
        unsets = not {"--unset", "--unset-all", "unset"}.isdisjoint(keys)
        return any(key in _HOOK_KEYS for key in (keys if unsets else keys[:-1]))
    if subcommand not in ("commit", "push", "merge", "pull", "am", "rebase"):
        return False
    if any(arg.lower().startswith(_HOOK_KEYS) for arg in args[:at]):
        return True
    remaining = iter(rest)
    for arg in remaining:
        if arg == "--":
            break
        if len(arg) >= len("--no-veri") and "--no-verify".startswith(arg):
            return True
        if arg in ("--message", "--file", "--author", "--date"):
            next(remaining, None)
        elif short := re.match(rf"-([a-zA-Z]*?)(?:([{_COMMIT_VALUED}uS])(.?)|$)", arg):
            if subcommand == "commit" and "n" in short[1]:
                return True
            if short[2] and short[2] in _COMMIT_VALUED and not short[3]:
                next(remaining, None)
    return False
