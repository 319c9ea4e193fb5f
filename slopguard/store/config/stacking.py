"""Lays policies and local settings over one another, so that none loosens a policy before it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from slopguard.core.settings import Floor, Settings, Thresholds
from slopguard.store.config import schema
from slopguard.store.config.floor import held_to
from slopguard.store.config.layers import Layer, merge, named, record_origins
from slopguard.store.config.sources import label


class Stack:
    """Add the policies first."""

    def __init__(self) -> None:
        self._merged: dict[str, Any] = {}
        self._policy: dict[str, Any] = {}
        self._policies: list[str] = []
        self._deniers: dict[str, str] = {}
        self._origins: dict[str, tuple[str, ...]] = {}
        self._overruled: list[tuple[str, str]] = []

    def add_policies(self, peers: Sequence[Layer]) -> None:
        """Peers have the same authority, so each one's approvals count under the others."""
        may_approve = self._policy.get("local_approvals", True)
        for layer in peers:
            kept = held_to(self._policy, layer.values)
            if may_approve and "allow" in layer.values:
                kept["allow"] = layer.values["allow"]
            self._note_overruled(layer, kept)
            self._drop_repeats(kept)
            sources = [each.source for each in kept["deny"]]
            sources += map(label, kept.get("deny_lists", ()))
            self._deniers = dict.fromkeys(sources, layer.origin) | self._deniers
            self._policies.append(layer.origin)
            merge(self._policy, kept)
            self._take(Layer(layer.origin, kept))

    def add_local(self, layer: Layer) -> None:
        kept = held_to(self._policy, layer.values)
        if self._policy:
            self._note_overruled(layer, kept)
        self._take(Layer(layer.origin, kept))

    def settings(self, root: Path, stale: str) -> Settings:
        merged = dict(self._merged)
        floor = Floor(
            policies=tuple(self._policies),
            local_approvals=merged.pop("local_approvals", True),
            levels=self._policy.get("rules", {}),
            strict=self._policy.get("strict", False),
            private=self._policy.get("private", ()),
            deniers=self._deniers,
            overruled=tuple(self._overruled),
            stale=stale,
        )
        merged["thresholds"] = Thresholds(**merged.get("thresholds", {}))
        fields = {schema.FIELD_NAMES.get(key, key): value for key, value in merged.items()}
        return Settings(root=root, floor=floor, origins=self._origins, **fields)

    def _take(self, layer: Layer) -> None:
        merge(self._merged, layer.values)
        record_origins(self._origins, layer)

    def _note_overruled(self, layer: Layer, kept: dict[str, Any]) -> None:
        left = dict(named(kept))
        for name, value in named(layer.values):
            if value != () and (name not in left or left[name] != value):
                self._overruled.append((name, layer.origin))

    def _drop_repeats(self, kept: dict[str, Any]) -> None:
        """A server may hand out the very file that this machine has."""
        denied = {(each.name, each.versions) for each in self._policy.get("deny", ())}
        denials = kept.get("deny", ())
        kept["deny"] = tuple(each for each in denials if (each.name, each.versions) not in denied)
        approved = {each._replace(origin="") for each in self._policy.get("allow", ())}
        approvals = kept.get("allow", ())
        kept["allow"] = tuple(a for a in approvals if a._replace(origin="") not in approved)
