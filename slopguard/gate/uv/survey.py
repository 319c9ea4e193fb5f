"""Where a uv command finds its Python, and the versions that it has already."""

from pathlib import Path

from slopguard.collect.installs.uv.command import UvCommand
from slopguard.collect.installs.uv.project import MANIFEST, Script, Workspace
from slopguard.collect.installs.uv.selection import leading_names
from slopguard.collect.installs.wanted import Wanted
from slopguard.core.model import normalise
from slopguard.gate.cooldown.survey import Survey, take_survey


def survey(
    command: UvCommand, workspace: Workspace | None, script: Script | None, wanted: Wanted
) -> Survey:
    action = command.subcommand
    locks: list[Path] | None = None
    if workspace:
        locks = [workspace.lock]
    elif script and script.block:
        locks = [script.lock] if script.lock else []
    elif action == "pip compile":
        locks = [command.path(each) for each in command.values("output-file")]
    upgrades_all = command.parsed.has("upgrade") or action == "tool upgrade"
    no_sdists = command.is_on("no-build") or ":all:" in command.values("only-binary")
    return take_survey(
        _places(command, workspace, wanted),
        locks=locks,
        manifests=[folder / MANIFEST for folder in workspace.members] if workspace else [],
        upgraded=None if upgrades_all else leading_names(command.values("upgrade-package")),
        python=command.value("python-version"),
        universal=command.parsed.has("universal") or bool(workspace or (script and script.block)),
        wheels_only=no_sdists,
    )


def _places(command: UvCommand, workspace: Workspace | None, wanted: Wanted) -> list[Path | str]:
    places: list[Path | str] = []
    if workspace:
        places.append(workspace.root / (command.value("project-environment") or ".venv"))
    if command.subcommand in ("tool install", "tool upgrade"):
        names = leading_names(word.text for word in command.parsed.operands)
        names |= {mention.name for mention in wanted.mentions}
        tools = Path(command.ask("tool", "dir")).glob("*/")
        everything = command.parsed.has("all")
        places += (each for each in tools if everything or normalise(each.name) in names)
    request = [f"--directory={command.folder}", *filter(None, [command.value("python")])]
    if command.subcommand.startswith("pip "):
        request.append("--no-project")
    if command.subcommand.startswith("tool ") or command.is_on("system", "system-python"):
        request.append("--system")
    places.append(command.ask("python", "find", "--offline", *request))
    return [*places, *map(command.path, command.values("target", "prefix"))]
