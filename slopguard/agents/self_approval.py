"""The commands and files with which an agent could approve a package or switch the guard off."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from slopguard.agents.events import json_table
from slopguard.agents.precheck import LIST_KEYS, MOVERS, REMOVERS
from slopguard.collect.files import Draft, locate, on_disk
from slopguard.core.errors import UsageError
from slopguard.core.programs import is_shim
from slopguard.readers.shell.installs import (
    arguments_to,
    find_installer,
    program_name,
    without_slopguard,
)
from slopguard.readers.shell.lexer import Token
from slopguard.readers.shell.walker import Command
from slopguard.store import disk
from slopguard.store.disk import real_path

_SETTINGS = "changes slopguard's settings, lists, baseline or stored data"
_HOOK = "changes a hook or start-up line that runs slopguard"
# slopguard trusts the indexes in the user's pip settings.
_TRUSTS_INDEX = "changes which package index is trusted"
_LAUNCHER = "stops pip from handing over to slopguard"
_INDEX_SETTING = re.compile(r"index[-_]url|find[-_]links")
_OWN_NAMES = ("slopguard.toml", "slopguard-baseline.json")
_PRE_COMMIT = ".pre-commit-config.yaml"
_HOOK_FILES = (
    *(".claude/settings.json", ".claude/settings.local.json", ".codex/hooks.json"),
    *(".codex/config.toml", ".gemini/settings.json", ".cursor/hooks.json"),
    *(".copilot/hooks/slopguard.json", ".github/hooks/slopguard.json", ".git/hooks/pre-commit"),
    _PRE_COMMIT,
)
_AGENT_FOLDERS = (".claude", ".codex", ".gemini", ".cursor", ".copilot", "copilot", "hooks")
_HOME_VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "COPILOT_HOME")
_START_UP = re.compile(
    r"\.(?:bashrc|bash_profile|bash_login|profile|zshrc|zshenv|zprofile|zlogin|envrc)"
    r"|.*\.fish|.*profile\.ps1"
)
_SWITCHES = ("disableAllHooks", "hooksConfig")
_GUARD_WORDS = re.compile(r"slopguard|disableAllHooks|hooksConfig", re.IGNORECASE)

# Wherever they are set for good, they take pip past the launcher in its configuration.
_PIP_SWITCHES = ("PIP_PYTHON", "PIP_CONFIG_FILE", "_PIP_RUNNING_IN_SUBPROCESS")
_PYTHON_SETTING = re.compile(r"(?:\w+\.)?python")

_OVERRIDES = "overrides slopguard's settings"
_SKIPS = "skips or removes the commit check"
# The parser drops both of these before it reports a command.
_HIDDEN_OVERRIDE = re.compile(
    r"(?:^|[;&|(])[ \t]*+(?:\$env:SLOPGUARD_\w++\s*+=|env (?:-u ?|--unset[= ])SLOPGUARD_)",
    re.IGNORECASE | re.MULTILINE,
)
_OWN_PROGRAM = re.compile(
    r"(?:bin|Scripts)[/\\]slopguard(?:\.exe)?$|(?:which|command -v) slopguard[)`]$"
)
_TIGHTENS = ("SLOPGUARD_STRICT", "1")
# After these, `--help` is a value, and the approval is written.
_ALLOW_VALUED = frozenset({"--reason", "--from", "--path", "--role", "--database"})
_GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace")
_COMMIT_VALUED = "mFCct"


def self_approvals(text: str, commands: Sequence[Command]) -> Iterator[str]:
    """What the text does, as clauses."""
    if _HIDDEN_OVERRIDE.search(text):
        yield _OVERRIDES
    for command in commands:
        for name, value in command.assignments.items():
            # The last two name folders where a machine-wide policy may lie.
            is_ours = name.upper().startswith(("SLOPGUARD_", "XDG_CONFIG_DIRS", "WIN_PD_OVERRIDE_"))
            if is_ours and (name, value.text) != _TIGHTENS:
                yield _OVERRIDES
            elif name == "SKIP" and "slopguard" in value.text:
                yield _SKIPS
        if command.words and (action := _action_of(command.words)):
            yield action


class GuardedFiles:
    """The files through which slopguard is set up, as seen from the agent's folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def self_approvals(self, draft: Draft, command: str) -> Iterator[str]:
        """What the draft does, as clauses. `command` is a clue where its result is not known."""
        for path in draft.named:
            if real_path(path) in draft.removed and os.path.isdir(path):
                inside = (
                    each
                    for each in self._places()
                    if _caseless(real_path(each)).is_relative_to(_caseless(real_path(path)))
                )
                actions = [self._action_on(each, "", "") for each in inside if os.path.exists(each)]
                actions.append(self._action_on(path, "", ""))
            else:
                clue = command + draft.fragments.get(path, "")
                actions = [
                    self._action_on(each, draft.text(path), clue)
                    for each in {path, real_path(path)}
                ]
            yield from filter(None, actions)

    def _action_on(self, path: Path, after: str | None, clue: str) -> str | None:
        spelled, real = _caseless(path), _caseless(real_path(path))
        name = spelled.name
        if (
            name in _OWN_NAMES
            or any(real.is_relative_to(_caseless(store)) for store in self._stores)
            or real in map(_caseless, (*self._listed, *_lists_above(path.parent)))
        ):
            return _SETTINGS
        if name in ("pip.conf", "pip.ini") and _drops_launcher(path, after):
            return _LAUNCHER
        if name == "pyproject.toml":
            relevant_part, action = _own_table, _SETTINGS
        elif name == _PRE_COMMIT:
            relevant_part, action = _pre_commit_entries, _HOOK
        elif spelled.parts[-3:] == (".git", "hooks", "pre-commit"):
            runs = f"{on_disk(path)}{on_disk(path.parents[2] / _PRE_COMMIT)}"
            return _HOOK if os.path.exists(path) and "slopguard" in runs else None
        elif _is_agent_settings(spelled):
            relevant_part, action = (
                _hook_entries if name.endswith(".json") else _codex_entries,
                _HOOK,
            )
        elif name in ("pip.conf", "pip.ini") or spelled.parts[-2:] == ("uv", "uv.toml"):
            relevant_part, action = _index_lines, _TRUSTS_INDEX
        elif _START_UP.fullmatch(name):
            relevant_part, action = _own_lines, _HOOK
        else:
            return None
        before = relevant_part(on_disk(path) or "")
        changed = (
            before or _GUARD_WORDS.search(clue) if after is None else relevant_part(after) != before
        )
        return action if changed else None

    @cached_property
    def _stores(self) -> list[Path]:
        bundled = Path(__file__).parent.parent / "allowlists"
        return [
            real_path(p) for p in (disk.config_dir(), disk.data_dir(), disk.cache_dir(), bundled)
        ]

    @cached_property
    def _listed(self) -> list[Path]:
        policies = [*disk.machine_policies(), *filter(None, [disk.named_policy()])]
        shared = (disk.config_dir() / _OWN_NAMES[0], *policies)
        lists = (each for file in shared for each in _lists_in(file))
        return [*map(real_path, policies), *lists, *_lists_above(self._folder)]

    def _places(self) -> list[Path]:
        from slopguard.store.installer_config import pip_user_file

        folders = (self._folder, *self._folder.parents, disk.home_dir())
        names = (*_OWN_NAMES, "pyproject.toml", *_HOOK_FILES)
        places = (top / name for top in folders for name in names)
        return [*self._stores, *self._listed, *places, pip_user_file()]


def _caseless(path: Path) -> Path:
    """On macOS any letter case names the same file, and resolving a path keeps the given one."""
    return Path(str(path).lower())


def _drops_launcher(path: Path, after: str | None) -> bool:
    """Another file of pip's, such as an environment's, can override the one that names it."""
    before = _python_setting(on_disk(path) or "", path)
    if after is None:
        return is_shim(before or "")
    return _python_setting(after, path) != before and (is_shim(before or "") or _has_launcher())


def _python_setting(text: str, path: Path) -> str | None:
    from slopguard.store.installer_config import parse_pip_file

    try:
        options = parse_pip_file(text, path).get("global", ())
    except UsageError:  # Then no pip runs at all.
        return None
    return next((value for key, value in options if key.lstrip("-") == "python"), None)


def _has_launcher() -> bool:
    from slopguard.installers.pip.setting import hands_over

    return hands_over((), None, os.environ)


def _is_agent_settings(path: Path) -> bool:
    homes = {_caseless(Path(home)) for home in map(os.environ.get, _HOME_VARIABLES) if home}
    return path.suffix in (".json", ".toml") and (
        path.parent in homes
        or (
            path.parent.name in _AGENT_FOLDERS
            and any(part.startswith(".") for part in path.parts[-3:-1])
        )
        or path.parent.parent in homes
    )


def _lists_above(folder: Path) -> Iterator[Path]:
    for above in (folder, *folder.parents):
        yield from _lists_in(above / _OWN_NAMES[0])
        yield from _lists_in(above / "pyproject.toml")


def _lists_in(settings: Path) -> Iterator[Path]:
    """Not through `load_settings`, which is slow to import and fails on any fault."""
    text = on_disk(settings) or ""
    keys = [key for key in LIST_KEYS if key in text]
    if not keys:
        return
    table = _own_table(text) if settings.name == "pyproject.toml" else _toml(text)
    for key in keys if isinstance(table, dict) else ():
        entries = table.get(key)
        for entry in entries if isinstance(entries, list) else [entries]:
            is_bundled = key == "allowlists" and not re.search(r"\.toml$|[/\\]", str(entry))
            if isinstance(entry, str) and not is_bundled:
                yield real_path(locate(settings.parent, entry))


def _toml(text: str) -> Any:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError):
        return None


def _own_table(text: str) -> Any:
    if "slopguard" not in text and "\\u" not in text.lower():
        return None
    document = _toml(text)
    if document is None:
        # A fault in another table is not a change to this one.
        sections = re.split(r"(?m)^(?=[ \t]*+\[)", text)
        own = "".join(each for each in sections if "slopguard" in each.partition("\n")[0])
        if (document := _toml(own)) is None:
            return own
    tools = document.get("tool")
    return tools.get("slopguard") if isinstance(tools, dict) else None


def _own_lines(text: str) -> list[str]:
    return [
        line.strip()
        for line in text.split("\n")
        if _GUARD_WORDS.search(line) or any(name in line for name in _PIP_SWITCHES)
    ]


def _index_lines(text: str) -> list[str]:
    return [
        line.strip() for line in text.split("\n") if "://" in line or _INDEX_SETTING.search(line)
    ]


def _hook_entries(text: str) -> list[str]:
    document = json_table(text)
    if document is None:
        return [text] if _GUARD_WORDS.search(text) else []
    return _entries(document)


def _codex_entries(text: str) -> list[str]:
    document = _toml(text)
    return _own_lines(text) if document is None else _entries(document)


def _entries(document: dict[str, Any]) -> list[str]:
    found: list[object] = [(key, document[key]) for key in _SWITCHES if document.get(key)]
    for table in ("env", "features"):
        values = document.get(table)
        for key, value in values.items() if isinstance(values, dict) else ():
            if key.startswith(("SLOPGUARD_", *_PIP_SWITCHES)) or (
                key.endswith("hooks") and value is False
            ):
                found.append((key, value))
    events = document.get("hooks")
    for event, groups in events.items() if isinstance(events, dict) else ():
        for group in groups if isinstance(groups, list) else [groups]:
            inner = group.get("hooks") if isinstance(group, dict) else None
            for hook in inner if isinstance(inner, list) else [group]:
                if "slopguard" in str(hook) or (event, hook) == ("enabled", False):
                    matcher = group.get("matcher") if isinstance(group, dict) else None
                    found.append((event, matcher, hook, document.get("version")))
    return sorted(json.dumps(each, sort_keys=True, default=str) for each in found)


def _pre_commit_entries(text: str) -> object:
    if "slopguard" not in text:
        return []
    import yaml

    try:
        config = yaml.safe_load(text)
        hooks = [(repo.get("repo"), hook) for repo in config["repos"] for hook in repo["hooks"]]
    except (yaml.YAMLError, TypeError, KeyError, AttributeError, RecursionError):
        return text
    own = [each for each in hooks if "slopguard" in str(each)]
    return [own, config.get("exclude"), config.get("files")] if own else []


def _action_of(words: Sequence[Token]) -> str | None:
    name, args = program_name(words[0].text), [word.text for word in words[1:]]
    if name == "git":
        return _SKIPS if _skips_hooks(args) else None
    if name in ("unset", "setx", "remove-item") or (name == "set" and args[:1] != []):
        return _OVERRIDES if any("SLOPGUARD_" in arg.upper() for arg in args) else None
    if name in (*REMOVERS, *MOVERS) and any(map(_OWN_PROGRAM.search, args)):
        return "uninstalls slopguard"
    if args[-1:] in (["--help"], ["-h"]) and _ALLOW_VALUED.isdisjoint(args[-2:-1]):
        return None
    if started := find_installer(without_slopguard(words)):
        texts = [word.text.lower() for word in started[1]]
        if started[0] == "pip" and "config" in texts:
            if "set" in texts and any(map(_INDEX_SETTING.search, texts)):
                return _TRUSTS_INDEX
            changes = {"set", "unset"} & {*texts} and any(map(_PYTHON_SETTING.fullmatch, texts))
            if (changes or "edit" in texts) and _has_launcher():
                return _LAUNCHER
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
        return "core.hookspath" in (keys if unsets else keys[:-1])
    if subcommand not in ("commit", "push", "merge", "pull", "am", "rebase"):
        return False
    if any(arg.lower().startswith("core.hookspath") for arg in args[:at]):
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
