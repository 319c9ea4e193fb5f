"""Builds `Settings`: policies, the user's file, the project's files, the environment, flags."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from slopguard.core.errors import PolicyError, UsageError
from slopguard.core.settings import Settings
from slopguard.store.config import organisation, schema, values
from slopguard.store.config.files import project_files, read_file, user_path
from slopguard.store.config.layers import Layer, Stack, layer_of
from slopguard.store.config.organisation import Served, ServerCopy
from slopguard.store.disk import find_root, machine_policies

AskServer = Callable[[str, str | None], Served]
"""Is given the team server's address and the token."""


def _switch(value: str) -> bool:
    word = value.lower()
    if word not in ("1", "true", "yes", "on", "0", "false", "no", "off"):
        raise values.expected("1 or 0", value)
    return word in ("1", "true", "yes", "on")


_ENVIRONMENT: dict[str, tuple[str, values.Converter]] = {
    "SLOPGUARD_INDEX_URL": ("index_url", values.address),
    "SLOPGUARD_SERVER_URL": ("server_url", values.server_address),
    "SLOPGUARD_WEBHOOK_URL": ("webhook_url", values.address),
    "SLOPGUARD_TOKEN": ("token", values.token),
    "SLOPGUARD_RANKS_URL": ("ranks_url", schema.source_from_here),
    "SLOPGUARD_MALWARE_URL": ("malware_url", schema.source_from_here),
    "SLOPGUARD_AUTO_UPDATE": ("auto_update", _switch),
    "SLOPGUARD_COOLDOWN": ("cooldown", _switch),
    "SLOPGUARD_STRICT": ("strict", _switch),
    "SLOPGUARD_OFFLINE": ("offline", _switch),
}


def load_settings(
    start: Path | None = None,
    *,
    index_url: str | None = None,
    ranks_url: str | None = None,
    malware_url: str | None = None,
    offline: bool = False,
    strict: bool = False,
    deep: bool = False,
    transitive: bool | None = None,
    project: bool = True,
    policy: Mapping[str, Any] | None = None,
    ask_server: AskServer | None = None,
) -> Settings:
    """With `project` false, the project's own file is not even opened.

    `policy` is a team server's own, and stands in for asking one. Front doors call this through
    `evidence.settings`, which supplies `ask_server`; without it, the last copy is used.
    """
    folder = Path(os.path.abspath(start or _working_folder()))
    if not os.path.isdir(folder):
        folder = folder.parent
    root = find_root(folder)
    if not folder.is_relative_to(root):
        folder = folder.resolve()

    user = []
    if os.path.exists(user_path()):
        user.append(layer_of(read_file(user_path()), schema.user_settings, within=None))
    projects = [
        layer_of(own, schema.project_settings, within=root)
        for own in (project_files(folder, root) if project else ())
    ]
    given = _variables()
    for flag, convert, value in (
        ("index-url", values.address, index_url),
        ("ranks-url", schema.source_from_here, ranks_url),
        ("malware-url", schema.source_from_here, malware_url),
    ):
        if value is not None:
            given.append(_given(f"--{flag}", flag.replace("-", "_"), convert, value))
    flags = {"offline": offline, "strict": strict, "deep": deep, "transitive": transitive}
    given += [Layer(f"--{flag}", {flag: True}) for flag, on in flags.items() if on]
    given += [Layer("--no-transitive", {"transitive": False})] if transitive is False else []

    # No project has a say in which policies hold, or in whether the server is asked.
    ranks, stale = _policies([*user, *given], policy, ask_server)

    def stacked(personal: Settings | None = None) -> Settings:
        """With the project's files once the `personal` settings, their floor, are known."""
        stack = Stack()
        for peers in ranks:
            stack.add_policies(peers)
        for layer in user:
            stack.add_personal(layer)
        if personal:
            for layer in projects:
                stack.add_project(layer, personal)
        for layer in given:
            stack.add_personal(layer)
        return stack.settings(root, stale)

    settings = stacked(stacked()) if projects else stacked()
    if offline and not settings.offline:
        raise UsageError("--offline: the organisation's policy says `offline = false`")
    if transitive is False and settings.transitive is not False:
        raise UsageError("--no-transitive: the organisation's policy has dependencies judged")
    return settings


def start_for(targets: Sequence[str]) -> Path:
    """Where to look for settings: here, unless the one target is a project elsewhere or below."""
    here = _working_folder()
    if len(targets) == 1 and targets[0] != "-" and os.path.exists(targets[0]):
        target = Path(os.path.abspath(targets[0]))
        if not target.is_relative_to(here):
            return target
        # Not another repository's checkout that lies here: nobody has chosen its settings.
        if os.path.isdir(target) and find_root(target) == find_root(here):
            return target
    return here


def _variables() -> list[Layer]:
    return [
        _given(variable, field, convert, value)
        for variable, (field, convert) in _ENVIRONMENT.items()
        if (value := os.environ.get(variable, "").strip())
    ]


def _given(origin: str, field: str, convert: values.Converter, value: str) -> Layer:
    return Layer(origin, {field: values.given(origin, convert, value)})


def _policies(
    personal: Sequence[Layer], document: Mapping[str, Any] | None, ask_server: AskServer | None
) -> tuple[list[list[Layer]], str]:
    """Groups of equal authority, the highest first, and a note if the server's is a copy."""
    ranks = [[organisation.from_file(path)] for path in organisation.policy_files()]
    files = [peers[0] for peers in ranks]
    if document is not None:
        own = [organisation.from_document(document, "the team server")] if document else []
        return [[*files, *own]], ""

    chosen = {key: value for layer in personal for key, value in layer.values.items()}
    naming = next((peers for peers in ranks if "server_url" in peers[0].values), None)
    address = naming[0].values["server_url"] if naming else chosen.get("server_url")
    if address is None:
        return ranks, ""
    if chosen.get("server_url", address) != address:  # The token is the other server's.
        raise PolicyError(f"server-url: the organisation's policy names another one, {address}")
    stated = (layer.values["offline"] for layer in files if "offline" in layer.values)
    if next(stated, chosen.get("offline")):
        served = ServerCopy(address).instead("was not asked in an offline run")
    elif ask_server is None:
        served = ServerCopy(address).instead("was not asked")
    else:
        served = ask_server(address, chosen.get("token"))

    # A server has the authority of whoever named it: a policy, or else the user.
    if naming is None:
        if not files or Path(files[-1].origin) in machine_policies():
            ranks.append([])
        naming = ranks[-1]
    naming.append(organisation.from_server(served, address))
    return ranks, served.note


def _working_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:
        raise UsageError("the working folder no longer exists") from None
