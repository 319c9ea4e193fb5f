"""What an installer reads from the disk, where no proxy can see it."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from slopguard.core.filenames import Claim, claims_of
from slopguard.core.model import Location, Name, Requirement, normalise

_LEADING_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*)\s*(?:\[([^\]]*)\])?")


def local_path(address: str) -> Path | None:
    if address.lower().startswith("file:"):
        from urllib.request import url2pathname

        return Path(url2pathname(urlsplit(address).path))
    return None if "://" in address else Path(address).expanduser()


def archive_requirements(path: Path) -> list[Requirement]:
    return requirements_for(claims_of(path.name), path)


def requirements_for(claims: Iterable[Claim], path: Path) -> list[Requirement]:
    location = Location(str(path), 0, 1, "command")
    return [Requirement(c.name, location, c.specifier, indexes=(str(path.parent),)) for c in claims]


def load_toml(data: bytes) -> dict[str, Any]:
    return tomllib.loads(data.decode("utf-8-sig"))


def project_needs(document: Mapping[str, Any], extras: Sequence[str]) -> set[Name]:
    """The names that a project requires with these extras, through its own extras too."""
    project = document.get("project", {})
    own = normalise(project.get("name", ""))
    tables = {normalise(k): v for k, v in project.get("optional-dependencies", {}).items()}
    pending = list(project.get("dependencies", []))
    for extra in extras:
        pending += tables.pop(normalise(extra.strip()), [])
    names = set()
    while pending:
        if found := _LEADING_NAME.match(pending.pop()):
            names.add(name := normalise(found[1]))
            for extra in (found[2] or "").split(",") if name == own else ():
                pending += tables.pop(normalise(extra.strip()), [])
    return names


def build_needs(document: Mapping[str, Any]) -> set[Name]:
    return _names(document.get("build-system", {}).get("requires", []))


def group_requirements(document: Mapping[str, Any], group: str) -> Iterator[str]:
    tables = {normalise(k): v for k, v in document.get("dependency-groups", {}).items()}
    pending = list(tables.pop(normalise(group), []))
    for item in pending:
        if isinstance(item, str):
            yield item
        else:
            pending += tables.pop(normalise(item.get("include-group", "")), [])


def script_requirements(source: str) -> list[str]:
    """The dependencies in a PEP 723 block."""
    lines = source.splitlines()
    if "# /// script" not in lines:
        return []
    block: list[str] = []
    closed = 0
    for line in lines[lines.index("# /// script") + 1 :]:
        if not line.startswith("#"):
            break
        if line == "# ///":
            closed = len(block)
        block.append(line[2:])
    return list(tomllib.loads("\n".join(block[:closed])).get("dependencies", []))


def installed_in(environment: Path) -> set[Name]:
    layouts = ("lib/*/site-packages/*.*-info", "Lib/site-packages/*.*-info")
    records = (path for layout in layouts for path in environment.glob(layout))
    return {normalise(record.stem.partition("-")[0]) for record in records}


def locked_names(lock: dict[str, Any]) -> frozenset[Name]:
    return frozenset(name for name, _ in locked_versions(lock))


def locked_versions(lock: dict[str, Any]) -> list[tuple[Name, str]]:
    """uv's, Poetry's and PDM's locks have `package`, and pylock.toml has `packages`."""
    listed = lock.get("package", lock.get("packages"))
    packages = listed if isinstance(listed, list) else []
    entries = (each for each in packages if isinstance(each, dict))
    return [(normalise(str(each.get("name"))), str(each.get("version", 0))) for each in entries]


def locked_requirements(document: Mapping[str, Any], folder: Path) -> Iterator[str]:
    """A pylock.toml as requirements. Files at an address are also judged by the proxy."""
    for package in document.get("packages", []):
        files = [package.get(key, {}) for key in ("directory", "archive", "sdist")]
        files += package.get("wheels", [])
        paths = [str(folder.absolute() / file["path"]) for file in files if "path" in file]
        yield from paths + [f["url"] for f in files if f.get("url", "").startswith("file:")]
        if vcs := package.get("vcs"):
            yield f"{package['name']} @ {vcs['type']}+{vcs.get('url') or 'file:' + vcs['path']}"


def _names(requirements: Iterable[str]) -> set[Name]:
    return {normalise(found[1]) for text in requirements if (found := _LEADING_NAME.match(text))}
