"""From what the user typed to a commit. Only object ids reach later git commands."""

from __future__ import annotations

import os
import re
from pathlib import Path
from typing import NamedTuple

from slopguard.collect.tree.git import read_git
from slopguard.core.errors import UsageError
from slopguard.store.config.values import shown

_OBJECT_ID = re.compile(rb"[0-9a-f]{40}|[0-9a-f]{64}")
_UNSHALLOW = "run `git fetch --unshallow`, or check out with `fetch-depth: 0`"


class Revision(NamedTuple):
    commit: str
    label: str


def resolve(root: Path, text: str, flag: str) -> Revision:
    if not text.strip() or text.startswith(("-", "^")) or not text.isprintable():
        raise UsageError(f"{flag}: expected a branch, tag or commit, found {shown(text)}")
    if not os.path.exists(root / ".git"):
        raise UsageError(f"{flag}: {root} is not a git repository; scan a clone, or drop {flag}")
    shallow = read_git(root, "rev-parse", "--is-shallow-repository")
    if shallow is None:
        raise UsageError(f"{flag}: git is missing or cannot read {root}; `git status` says why")
    if len(refs := _refs_called(root, text)) > 1:
        raise UsageError(f"{flag}: {shown(text)} could be {' or '.join(refs)}; write it in full")
    verify = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    named = _object_id(root, *verify, text)
    if commit := named and _object_id(root, *verify, f"{named}^{{commit}}"):
        return Revision(commit, text)
    if shallow.strip() == b"true":
        raise UsageError(f"{flag}: this shallow clone has no commit {shown(text)}; {_UNSHALLOW}")
    raise UsageError(
        f"{flag}: there is no commit {shown(text)}; check the spelling, or `git fetch` it "
        "(a remote's branch is written like origin/main)"
    )


def _refs_called(root: Path, text: str) -> list[str]:
    """Git prefers a tag or local branch called origin/main, and a change's author can name one."""
    name = re.split(r"[~^]|@\{", text)[0]
    if name == "HEAD" or name.startswith("refs/") or _OBJECT_ID.fullmatch(os.fsencode(name)):
        return []
    possible = [f"refs/{kind}/{name}" for kind in ("tags", "heads", "remotes")]
    listing = read_git(root, "for-each-ref", "--format=%(refname)", *possible) or b""
    return [ref for ref in os.fsdecode(listing).split("\n") if ref in possible]


def fork_point(root: Path, revision: Revision) -> Revision | None:
    """None if the histories are unrelated, or cut off before they meet."""
    commit = _object_id(root, "merge-base", revision.commit, "HEAD")
    return revision._replace(commit=commit) if commit else None


def _object_id(root: Path, *arguments: str) -> str | None:
    output = (read_git(root, "--no-replace-objects", *arguments, timeout=60) or b"").strip()
    return output.decode() if _OBJECT_ID.fullmatch(output) else None
