"""What an install command asks for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from slopguard.collect.installs.local_files import LocalFiles
from slopguard.core.model import Name, Problem, Requirement


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a command asks for, as far as can be told without running anything."""

    mentions: tuple[Requirement, ...] = ()
    problems: tuple[Problem, ...] = ()
    indexes: tuple[str, ...] = field(default=(), repr=False)
    own: tuple[Name, ...] = ()
    """Projects that are built from local folders."""
    arguments: Mapping[Name, tuple[int, ...]] = field(default_factory=dict)
    """The positions of the arguments that start with each name."""
    notes: tuple[str, ...] = ()
    local_files: LocalFiles | None = None
    """Local files that are not among the references, but that a downloaded one may require."""
    locked: frozenset[Name] = frozenset()
    """All the projects of its locks, needed or not."""
    toolchain: re.Pattern[str] | None = None
    """File names of what the installer fetches for itself, by address: Python, say."""
    constraints: tuple[Requirement, ...] = ()
    """They install nothing, but may leave only a fresh release to choose."""
    reads_pipe: bool = False
    """Some requirements come through a pipe, which a second run would find empty."""
