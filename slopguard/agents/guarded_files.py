"""The files through which slopguard is set up, and the changes that an agent may not make."""

import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from slopguard.agents.events import json_table
from slopguard.agents.precheck import LIST_KEYS
from slopguard.collect.files import Draft, locate, on_disk
from slopguard.core.errors import UsageError
from slopguard.core.programs import is_shim
from slopguard.store import disk
from slopguard.store.disk import real_path

_SETTINGS = "changes slopguard's settings, lists, baseline or stored data"
_HOOK = "changes a hook or start-up line that runs slopguard"
# slopguard trusts the indexes in the user's pip settings.
TRUSTS_INDEX = "changes which package index is trusted"
DROPS_LAUNCHER = "stops pip from handing over to slopguard"

OWN_NAMES = ("slopguard.toml", "slopguard-baseline.json")
PRE_COMMIT_CONFIG = ".pre-commit-config.yaml"
# The folder in a project, the one in the home folder, the variable that moves that, and the file.
_HOOK_PLACES = {
    "claude": (".claude", ".claude", "CLAUDE_CONFIG_DIR", "settings.json"),
    "codex": (".codex", ".codex", "CODEX_HOME", "hooks.json"),
    "gemini": (".gemini", ".gemini", "GEMINI_CLI_HOME", "settings.json"),
    "cursor": (".cursor", ".cursor", "", "hooks.json"),
    "copilot": (".github", ".copilot", "COPILOT_HOME", "hooks/slopguard.json"),
}
_BESIDE_HOOK_FILES = ("settings.local.json", "config.toml")
_AGENT_FOLDERS = (".claude", ".codex", ".gemini", ".cursor", ".copilot", "copilot", "hooks")
_START_UP = (
    r"\.(?:bashrc|bash_profile|bash_login|profile|zshrc|zshenv|zprofile|zlogin|envrc)"
    r"|.*\.fish|.*profile\.ps1"
)

INDEX_SETTING = r"index[-_]url|find[-_]links"
_SWITCHES = ("disableAllHooks", "hooksConfig")
_GUARD_WORDS = r"(?i)slopguard|disableAllHooks|hooksConfig"
# Wherever they are set for good, they take pip past the launcher in its configuration.
_PIP_SWITCHES = ("PIP_PYTHON", "PIP_CONFIG_FILE", "_PIP_RUNNING_IN_SUBPROCESS")


def hook_file(agent: str, root: Path | None) -> Path:
    """Where the agent reads a project's hooks, or the user's if there is no root."""
    in_project, _, _, name = _HOOK_PLACES[agent]
    return (root / in_project if root else _user_folder(agent)) / name


def _user_folder(agent: str) -> Path:
    _, in_home, variable, _ = _HOOK_PLACES[agent]
    if not (moved := os.environ.get(variable)):
        return disk.home_dir().absolute() / in_home
    # Gemini's variable stands for the home folder; the others, for the agent's folder in it.
    return Path(moved, in_home if agent == "gemini" else "").absolute()


class GuardedFiles:
    """As seen from the agent's folder."""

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
            name in OWN_NAMES
            or any(real.is_relative_to(_caseless(store)) for store in self._stores)
            or real in map(_caseless, (*self._listed, *_lists_above(path.parent)))
        ):
            return _SETTINGS
        if name in ("pip.conf", "pip.ini") and _drops_launcher(path, after):
            return DROPS_LAUNCHER
        if name == "pyproject.toml":
            relevant_part, action = _own_table, _SETTINGS
        elif name == PRE_COMMIT_CONFIG:
            relevant_part, action = _pre_commit_entries, _HOOK
        elif spelled.parts[-3:] == (".git", "hooks", "pre-commit"):
            runs = f"{on_disk(path)}{on_disk(path.parents[2] / PRE_COMMIT_CONFIG)}"
            return _HOOK if os.path.exists(path) and "slopguard" in runs else None
        elif _is_agent_settings(spelled):
            relevant_part = _hook_entries if name.endswith(".json") else _codex_entries
            action = _HOOK
        elif name in ("pip.conf", "pip.ini") or spelled.parts[-2:] == ("uv", "uv.toml"):
            relevant_part, action = _index_lines, TRUSTS_INDEX
        elif re.fullmatch(_START_UP, name):
            relevant_part, action = _own_lines, _HOOK
        else:
            return None
        before = relevant_part(on_disk(path) or "")
        if after is None:
            return action if before or re.search(_GUARD_WORDS, clue) else None
        return action if relevant_part(after) != before else None

    @cached_property
    def _stores(self) -> list[Path]:
        bundled = Path(__file__).parent.parent / "allowlists"
        return [
            real_path(p) for p in (disk.config_dir(), disk.data_dir(), disk.cache_dir(), bundled)
        ]

    @cached_property
    def _listed(self) -> list[Path]:
        policies = [*disk.machine_policies(), *filter(None, [disk.named_policy()])]
        shared = (disk.config_dir() / OWN_NAMES[0], *policies)
        lists = (each for file in shared for each in _lists_in(file))
        return [*map(real_path, policies), *lists, *_lists_above(self._folder)]

    def _places(self) -> list[Path]:
        from slopguard.store.installer_config import pip_user_file

        folders = (self._folder, *self._folder.parents, disk.home_dir())
        names = (*OWN_NAMES, "pyproject.toml", ".git/hooks/pre-commit", PRE_COMMIT_CONFIG)
        places = [top / name for top in folders for name in names]
        for file in (hook_file(agent, top) for agent in _HOOK_PLACES for top in (*folders, None)):
            places += (file, *map(file.with_name, _BESIDE_HOOK_FILES))
        return [*self._stores, *self._listed, *places, pip_user_file()]


def _caseless(path: Path) -> Path:
    """On macOS any letter case names the same file, and resolving a path keeps the given one."""
    return Path(str(path).lower())


def _drops_launcher(path: Path, after: str | None) -> bool:
    """Another file of pip's, such as an environment's, can override the one that names it."""
    before = _python_setting(on_disk(path) or "", path)
    if after is None:
        return is_shim(before or "")
    return _python_setting(after, path) != before and (is_shim(before or "") or has_launcher())


def _python_setting(text: str, path: Path) -> str | None:
    """None if there is none. An empty one still overrides other files'."""
    from slopguard.store.installer_config import pip_pythons_in

    try:
        return next(pip_pythons_in(text, path), None)
    except UsageError:  # Then no pip runs at all.
        return None


def has_launcher() -> bool:
    from slopguard.installers.pip.setting import hands_over

    return hands_over((), None, os.environ)


def _is_agent_settings(path: Path) -> bool:
    if path.suffix not in (".json", ".toml"):
        return False
    moved = (agent for agent, (_, _, variable, _) in _HOOK_PLACES.items() if os.getenv(variable))
    if any(_caseless(_user_folder(agent)) in path.parents[:2] for agent in moved):
        return True
    is_hidden = any(part.startswith(".") for part in path.parts[-3:-1])
    return is_hidden and path.parent.name in _AGENT_FOLDERS


def _lists_above(folder: Path) -> Iterator[Path]:
    for above in (folder, *folder.parents):
        yield from _lists_in(above / OWN_NAMES[0])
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
        if re.search(_GUARD_WORDS, line) or any(name in line for name in _PIP_SWITCHES)
    ]


def _index_lines(text: str) -> list[str]:
    return [
        line.strip() for line in text.split("\n") if "://" in line or re.search(INDEX_SETTING, line)
    ]


def _hook_entries(text: str) -> list[str]:
    document = json_table(text)
    if document is None:
        return [text] if re.search(_GUARD_WORDS, text) else []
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
