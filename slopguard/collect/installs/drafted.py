"""What an install command asks for: in its arguments, and in the files that they lead to."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from slopguard.collect.installs.steps import InstallStep
from slopguard.collect.tree.draft import locate, real
from slopguard.collect.tree.drafted_files import DraftedFiles, Wanted
from slopguard.collect.tree.includes import Inclusion
from slopguard.core.model import Name, Problem, Reading, normalise
from slopguard.readers import formats
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.readers.shell.operands import is_unknown
from slopguard.store.disk import UnreadableError, display

_PYPROJECT = "pyproject.toml"
_BUILD_FILES = (_PYPROJECT, "setup.cfg", "setup.py")
_LOCKS = {"uv": "uv.lock", "poetry": "poetry.lock", "pdm": "pdm.lock", "pipenv": "Pipfile.lock"}
_SELECTING = ("all-extras", "all-groups", "group", "only-group", "all-packages", "package")


class Wants:
    def __init__(self, step: InstallStep) -> None:
        self._step, self._draft = step, step.draft
        self._files = DraftedFiles(step.draft)
        self._wanted = Wanted()
        self._visited: set[Path] = set()

    def read(self) -> Wanted:
        step, install, wanted = self._step, self._step.install, self._wanted
        wanted.incomplete = bool(install.unknown)
        wanted.indexes += [index.text for index in install.indexes]
        named = [word.text for word in install.requirements]
        named += [_as_editable(word.text) for word in install.editables]
        self._absorb(read_arguments(named, kind="command"), step.folder, named)
        for file in install.requirement_files:
            if path := self._path(file.text, step.folder):
                format = formats.format_of(path.name)
                is_typed = formats.is_manifest(format) or format == "python"
                self._read_file(path, format if is_typed else "requirements")
        for file in install.constraint_files:
            if path := self._path(file.text, step.folder):
                self._read_file(path, "requirements", lambda name: False)
        if install.installer == "pip" or install.subcommand.startswith("pip "):
            self._read_groups()
        if step.takes_project or step.is_uv_run:
            self._read_project()
        elif install.subcommand == "add" or install.installer == "pipenv":
            self._read_project_indexes()
        indexes = tuple(dict.fromkeys(wanted.indexes))
        from_disk = install.no_index and not any("://" in index for index in indexes)
        wanted.mentions = [
            replace(each, indexes=tuple(dict.fromkeys(each.indexes + indexes)))
            for each in wanted.mentions
            if each.url or not (from_disk or each.name in wanted.own)
        ]
        if step.is_uv_run and not (wanted.mentions or step.names_something):
            return Wanted(incomplete=wanted.incomplete)
        wanted.indexes += [index for each in wanted.mentions for index in each.indexes]
        return wanted

    def _path(self, written: str, folder: Path | None) -> Path | None:
        if written.lower().startswith("file:"):
            from slopguard.collect.installs.local import local_path

            written = str(local_path(written))
        if "://" in written or (folder is None and not written.startswith(("/", "~"))):
            self._wanted.incomplete = True
            return None
        return locate(folder or Path(), written)

    def _read_file(
        self, path: Path, format: str | None, keep: Callable[[Name], bool] | None = None
    ) -> None:
        try:
            reading = self._files.read(real(path), format or formats.format_of(path.name))
        except UnreadableError as error:
            self._wanted.problems.append(Problem(display(path), 0, f"cannot read it: {error}"))
            return
        if format == "python":  # Only its inline metadata is installed.
            declared = (each for each in reading.mentions if each.location.kind != "command")
            reading = replace(reading, mentions=tuple(declared), includes=())
        reading = Inclusion(self._files).follow(reading, path.parent, real(path))
        self._wanted.own.update(reading.own_projects, reading.local_projects)
        if keep:
            kept = (each for each in reading.mentions if keep(each.name))
            reading = replace(reading, mentions=tuple(kept))
        # pip takes a requirements file's paths from where it runs.
        self._absorb(reading, self._step.folder if format == "requirements" else path.parent)
        for pattern in reading.workspace_members:
            if pattern.strip("./") and not pattern.startswith(("!", "/")):
                for member in path.parent.glob(f"{pattern}/{_PYPROJECT}"):
                    if self._is_new(member.parent):
                        self._read_file(member, None, keep)

    def _is_new(self, folder: Path) -> bool:
        seen = real(folder) in self._visited
        self._visited.add(real(folder))
        return not seen

    def _absorb(self, reading: Reading, folder: Path | None, named: Iterable[str] = ()) -> None:
        self._wanted.mentions += [each for each in reading.mentions if each.declares]
        self._wanted.problems += reading.problems
        self._wanted.indexes += reading.indexes
        for written in reading.local_paths:
            if is_unknown(written):  # A manifest's name for its own folder, such as {root:uri}.
                continue
            if (path := self._path(written, folder)) and self._is_new(path):
                lists = [text[len(written) + 1 :] for text in named if text.startswith(written)]
                extras = [extra for text in lists for extra in text.rstrip("]").split(",")]
                self._read_local(path, extras if lists else None)

    def _read_local(self, path: Path, extras: list[str] | None) -> None:
        from slopguard.collect.installs import local

        manifests = [path / name for name in _BUILD_FILES if self._draft.has(path / name)]
        if not manifests:
            archive = [] if os.path.isdir(path) else local.archive_requirements(path)
            self._wanted.mentions += archive
            self._wanted.incomplete |= not archive
        for manifest in manifests:
            document = self._document(manifest) if manifest.name == _PYPROJECT else {}
            needed = None if extras is None else _needs(document, extras)
            self._read_file(manifest, None, None if needed is None else needed.__contains__)

    def _document(self, path: Path) -> dict[str, Any]:
        import tomllib

        with suppress(ValueError, RecursionError):
            return tomllib.loads(self._draft.text(path) or "")
        return {}

    def _read_groups(self) -> None:
        for group in self._step.values("group"):
            from slopguard.collect.installs.local import group_requirements

            written, _, name = group.rpartition(":")
            if path := self._path(written or _PYPROJECT, self._step.folder):
                listed = []
                with suppress(TypeError, AttributeError):
                    listed = list(group_requirements(self._document(path), name))
                self._wanted.incomplete |= not listed
                self._absorb(read_arguments(listed, display(path)), path.parent)

    def _read_project(self) -> None:
        step, installer = self._step, self._step.install.installer
        folder = step.folder
        for written in step.values("project"):
            folder = None if is_unknown(written) else self._path(written, folder)
        if folder is None:
            self._wanted.incomplete |= not step.is_uv_run
            return
        if installer == "uv" and self._read_script():
            return
        name = "Pipfile" if installer == "pipenv" else _PYPROJECT
        above = [each for each in (folder, *folder.parents) if self._draft.has(each / name)]
        if not above:
            self._wanted.incomplete |= not step.is_uv_run
        elif step.is_uv_run:
            self._read_missing(above)
        else:
            self._is_new(above[0])
            self._read_file(above[0] / name, None)
            homes = above if installer == "uv" else above[:1]
            locks = (home / _LOCKS[installer] for home in homes)
            if lock := next(filter(self._draft.has, locks), None):
                self._read_file(lock, None)

    def _read_project_indexes(self) -> None:
        """Those that the manifest makes `add` search, or that the command picks from it."""
        installer, folder = self._step.install.installer, self._step.folder
        name = "Pipfile" if installer == "pipenv" else _PYPROJECT
        above = (each / name for each in ((folder, *folder.parents) if folder else ()))
        manifest = next(filter(self._draft.has, above), None)
        table: Any = self._document(manifest) if manifest else {}
        picked = {source.text.lower() for source in self._step.install.sources} - {"pypi"}
        try:
            table = table if installer == "pipenv" else table.get("tool", {}).get(installer, {})
            addresses = [table.get("index-url"), *table.get("extra-index-url", ())]
            for source in table.get("index" if installer == "uv" else "source", ()):
                is_explicit = source.get("explicit") or source.get("priority") == "explicit"
                if source.get("name", "").lower() in picked or not is_explicit:
                    addresses.append(source.get("url"))
                    picked.discard(source.get("name", "").lower())
        except (TypeError, AttributeError):
            self._wanted.incomplete = True
            return
        self._wanted.indexes += [each for each in addresses if isinstance(each, str)]
        self._wanted.incomplete |= bool(picked)

    def _read_script(self) -> bool:
        program = getattr(self._step.parsed, "program", None)
        named = self._step.values("script") or ([program.text] if program else [])
        if not named or not (named[0].endswith((".py", ".pyw")) or self._step.parsed.has("script")):
            return False
        path = self._path(named[0], self._step.folder)
        if path is None or "# /// script" not in (self._draft.text(path) or ""):
            return False
        self._read_file(path, "python")
        return True

    def _read_missing(self, projects: list[Path]) -> None:
        """`uv run` first installs what the environment lacks, which is mostly nothing."""
        if self._step.parsed.has("no-sync", "no-project"):
            return
        installed = {
            normalise(found.name.partition("-")[0])
            for project in projects
            for layout in ("lib/*", "Lib")
            for found in project.glob(f".venv/{layout}/site-packages/*.dist-info")
        }
        manifest = projects[0] / _PYPROJECT
        needed = None
        if not self._step.parsed.has(*_SELECTING):
            needed = _needs(self._document(manifest), self._step.values("extra"), running=True)
        self._is_new(projects[0])
        mentions, start = self._wanted.mentions, len(self._wanted.mentions)
        self._read_file(manifest, None, None if needed is None else needed.__contains__)
        mentions[start:] = [each for each in mentions[start:] if each.name not in installed]


def _as_editable(text: str) -> str:
    return text if ":" in text or text.startswith((".", "/", "~")) else f"./{text}"


def _needs(document: dict[str, Any], extras: list[str], running: bool = False) -> set[Name] | None:
    """None where the standard tables do not tell, so that everything in the file counts."""
    from slopguard.collect.installs import local

    try:
        if "project" not in document or any(
            "dependencies" in field for field in document["project"].get("dynamic", ())
        ):
            return None
        needed = local.project_needs(document, extras)
        if not running:
            return needed | local.build_needs(document)
        tools = [*local.group_requirements(document, "dev")]
        tools += document.get("tool", {}).get("uv", {}).get("dev-dependencies", [])
        return needed | local.project_needs({"project": {"dependencies": tools}}, [])
    except (TypeError, AttributeError):
        return None
