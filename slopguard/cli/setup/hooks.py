"""Finds out whether commits are checked, and edits slopguard's entry in pre-commit's file."""

import hashlib
import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml

from slopguard.cli.setup.checks import Check, State, line_end, read_text
from slopguard.collect.git import find_git
from slopguard.core.errors import UsageError
from slopguard.core.programs import real_program

CONFIG = ".pre-commit-config.yaml"
_UNSAFE = f"{CONFIG}: its layout cannot be edited safely"
_RUNS_SLOPGUARD = re.compile(r"""slopguard["'}]* scan\b""")
_SEVERAL_COMMANDS = re.compile(r"[&|;\n]")
# Digests of each release's hooks/pre-commit, without comments. The wheel does not hold the file.
_SHIPPED_HOOKS = frozenset({"db825f77371da2e1", "88d92a6b4bfc5061", "59a5adc21194737f"})
_LOCAL_ENTRY = """\
- repo: local
  hooks:
    - id: slopguard
      name: slopguard
      entry: slopguard scan --known-formats
      args: [--]
      language: system
      stages: [pre-commit, pre-merge-commit, pre-push, manual]
      require_serial: true
      verbose: true
"""


def check(root: Path) -> Check:
    if (hook := git_hook(root)) is None:
        return Check(State.OK, "commits", "this is no git repository, so no hook is needed")
    try:
        script = active_script(hook)
        if is_plain_hook(script):
            return Check(State.OK, "commits", f"checked by {hook}")
        entry = find_entry(read_text(root / CONFIG) or "")
    except UsageError as error:
        return Check(State.FAULT, "commits", str(error), "correct the file")
    if entry is None:
        return Check(State.WARN, "commits", "no hook checks them", "run `slopguard init`")
    if not runs_pre_commit(script):
        detail = f"{CONFIG} lists slopguard, but git does not run pre-commit"
        return Check(State.FAULT, "commits", detail, "run `pre-commit install`")
    by_name = entry.get("language") == "system" and str(entry.get("entry")).startswith("slopguard ")
    if by_name and not real_program("slopguard"):
        detail = "the hook runs `slopguard`, which is not on PATH"
        return Check(State.FAULT, "commits", detail, "put slopguard on PATH")
    return Check(State.OK, "commits", "checked by pre-commit")


def git_hook(root: Path) -> Path | None:
    """Where git looks for the pre-commit hook; None outside a repository."""
    if (program := find_git()) is None:
        return None
    # Not read_git, which hides core.hooksPath. rev-parse runs nothing that a repository names.
    command = [program, "rev-parse", "--git-path", "hooks/pre-commit"]
    done = subprocess.run(command, cwd=root, capture_output=True)
    return root / os.fsdecode(done.stdout).rstrip("\r\n") if done.returncode == 0 else None


def active_script(hook: Path) -> str:
    return (read_text(hook) or "") if os.access(hook, os.X_OK) else ""


def is_plain_hook(script: str) -> bool:
    return bool(_RUNS_SLOPGUARD.search(script))


def is_only_ours(script: str) -> bool:
    """Whether it is a copy of hooks/pre-commit, with no command added or changed."""
    lines = map(str.strip, script.splitlines())
    commands = "\n".join(line for line in lines if line and not line.startswith("#"))
    return hashlib.sha256(commands.encode(errors="replace")).hexdigest()[:16] in _SHIPPED_HOOKS


def runs_pre_commit(script: str) -> bool:
    return "hook-impl" in script or "pre-commit run" in script


def find_entry(text: str) -> dict[str, Any] | None:
    return next(_entries(text), None)


def _entries(text: str) -> Iterator[dict[str, Any]]:
    for repo in _load(text).get("repos") or ():
        listed = repo.get("hooks") if isinstance(repo, dict) else None
        for hook in listed if isinstance(listed, list) else ():
            if _is_ours(hook):
                yield dict(hook)


def _is_ours(hook: object) -> bool:
    if not isinstance(hook, dict):
        return False
    return hook.get("id") == "slopguard" or is_plain_hook(str(hook.get("entry")))


def without_entry(text: str) -> str:
    """Only deletes lines, so comments and layout stay. The result is parsed to prove it."""
    if not find_entry(text):
        return text
    if any(_SEVERAL_COMMANDS.search(str(each.get("entry")).strip()) for each in _entries(text)):
        raise UsageError(f"{CONFIG}: the entry runs other commands too")
    config, lines = _load(text), text.splitlines(keepends=True)
    nodes = _value_of(yaml.compose(text, yaml.SafeLoader), "repos").value
    repos, doomed = [], []
    for repo, node in zip(config["repos"], nodes, strict=True):
        listed = repo.get("hooks") if isinstance(repo, dict) else None
        if not isinstance(listed, list) or not any(map(_is_ours, listed)):
            repos.append(repo)
        elif all(map(_is_ours, listed)):
            doomed.append(node)
        else:
            repos.append(repo | {"hooks": [each for each in listed if not _is_ours(each)]})
            pairs = zip(listed, _value_of(node, "hooks").value, strict=True)
            doomed += (each for hook, each in pairs if _is_ours(hook))
    for node in reversed(doomed):
        del lines[node.start_mark.line : _last_line(node) + 1]
    draft = "".join(lines)
    if not repos:  # The git hook stays, and pre-commit fails without a list.
        draft = re.sub(r"(?m)^repos:(?=[ \t]*(?:#|\r?$))", "repos: []", draft)
    if _load(draft) != config | {"repos": repos}:
        raise UsageError(_UNSAFE)
    return draft


def _value_of(mapping: Any, wanted: str) -> Any:
    found = [value for key, value in mapping.value if key.value == wanted]
    if not found:  # It comes by a merge key.
        raise UsageError(_UNSAFE)
    return found[-1]


def _last_line(node: Any) -> int:
    """A block's own end mark is at whatever follows it, beyond any comment."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return int(node.end_mark.line - (node.end_mark.column == 0))


def new_entry() -> str:
    """The git URL that slopguard came from, else a local hook: a path would suit one machine."""
    try:
        origin = json.loads(metadata.distribution("slopguard").read_text("direct_url.json") or "{}")
        return entry_for(origin)
    except (metadata.PackageNotFoundError, ValueError):
        return _LOCAL_ENTRY


def entry_for(origin: dict[str, Any]) -> str:
    vcs, url = origin.get("vcs_info", {}), urlsplit(origin.get("url", ""))
    if vcs.get("vcs") != "git" or url.scheme == "file" or "subdirectory" in origin:
        return _LOCAL_ENTRY
    user = f"{url.username}@" if url.scheme == "ssh" and url.username else ""
    address = f"{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}"
    repo, rev = json.dumps(address), json.dumps(vcs["commit_id"])
    return f"- repo: {repo}\n  rev: {rev}\n  hooks:\n    - id: slopguard\n"


def with_entry(text: str, entry: str) -> str:
    """Only inserts, so comments and layout stay. The result is parsed to prove what it means."""
    config = _load(text)
    wanted = config | {"repos": [*(config.get("repos") or ()), *yaml.safe_load(entry)]}
    draft = _inserted(text, entry, line_end(text))
    with suppress(yaml.YAMLError):
        if yaml.safe_load(draft) == wanted:
            return draft
    raise UsageError(f"{_UNSAFE}; add under `repos`:\n{entry}")


def _inserted(text: str, entry: str, end: str) -> str:
    def block(at: int, indent: int, heading: str = "") -> str:
        gap = end if at and text[at - 1] != "\n" else ""
        rows = "".join(f"{' ' * indent}{row}{end}" for row in entry.splitlines())
        return f"{text[:at]}{gap}{heading}{rows}{text[at:]}"

    top = yaml.compose(text, yaml.SafeLoader)
    pairs = top.value if isinstance(top, yaml.MappingNode) else ()
    repos = next((value for key, value in pairs if key.value == "repos"), None)
    if repos is None:
        return block(len(text), 2, f"repos:{end}")
    start = repos.start_mark.index
    if not isinstance(repos, yaml.SequenceNode):
        return block(text.find("\n", start) + 1 or len(text), 2)
    if repos.flow_style:
        item = json.dumps(yaml.safe_load(entry)[0])
        if repos.value:
            at = repos.value[-1].end_mark.index
            return f"{text[:at]}, {item}{text[at:]}"
        return f"{text[: start + 1]}{item}{text[start + 1 :]}"
    # The list's end mark is at the next key, so step back over the comments that belong to that.
    at = repos.end_mark.index
    for row in reversed(text[:at].splitlines(keepends=True)):
        if row.strip() and not row.startswith("#"):
            break
        at -= len(row)
    return block(at, repos.start_mark.column)


def _load(text: str) -> dict[str, Any]:
    try:
        config = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{CONFIG}:{mark.line + 1}" if mark else CONFIG
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        raise UsageError(f"{place}: is not valid YAML: {cause}") from None
    if config is None:
        return {}
    if not isinstance(config, dict) or not isinstance(config.get("repos"), list | None):
        raise UsageError(f"{CONFIG}: must be a mapping with a list under `repos`")
    return config
