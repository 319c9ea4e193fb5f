"""All that differs between installers. Each has a module that is an `Installer`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from slopguard.index.network import Network
from slopguard.model import Name, Problem, Reference


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a command asks for, as far as can be told without running anything."""

    references: tuple[Reference, ...] = ()
    problems: tuple[Problem, ...] = ()
    indexes: tuple[str, ...] = field(default=(), repr=False)
    own: tuple[Name, ...] = ()
    """Projects that are built from local folders."""
    arguments: Mapping[Name, tuple[int, ...]] = field(default_factory=dict)
    """The positions of the arguments that start with each name."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Entry:
    """A file that the installer would take from the guarded cache without any request."""

    path: Path
    name: Name
    version: str


class Plan(Protocol):
    """One command, read."""

    wanted: Wanted
    network: Network
    """How the installer would reach the network unguarded."""
    lookup_variables: dict[str, str]
    """Variables that make slopguard's own look-ups follow the command's network flags."""

    def ledger(self) -> list[Entry]: ...

    def launch(self, proxy: str, bundle: Path) -> tuple[list[str], dict[str, str]]:
        """The arguments, and the installer's own variables, that leave no way round the proxy."""


class Installer(Protocol):
    def locate(self, environ: Mapping[str, str]) -> list[str]: ...

    def fetches(self, args: Sequence[str]) -> bool: ...

    def plan(
        self, program: Sequence[str], args: Sequence[str], environ: Mapping[str, str]
    ) -> Plan: ...
