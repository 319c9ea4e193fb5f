"""Records and removes approvals in a settings file, leaving the rest of the file as it was."""

import os
import re
import time
import tomllib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, date, datetime
from itertools import count
from math import ceil
from pathlib import Path
from typing import Any

from slopguard.core.errors import UsageError
from slopguard.core.model import Answer, Name, Outcome
from slopguard.core.settings import Approval, Settings
from slopguard.core.text import day_of
from slopguard.core.versions import chosen_release, pinned_version
from slopguard.store.config import files, layers, schema
from slopguard.store.config.values import InvalidSetting
from slopguard.store.disk import PRIVATE, make_private_folder, real_path, write_atomically

_BOM = "\ufeff"
_LOCK_SECONDS = 10
_OF_CODE = frozenset({"new-behaviour", "unread-code"})


class Unconfirmed(UsageError):
    """The index did not say who holds the name, so there is nothing to tie an approval to."""


def approve(
    answers: Mapping[Name, Answer],
    reason: str,
    settings: Settings,
    *,
    user: bool = False,
    versions: Mapping[Name, str] | None = None,
    paths: Sequence[str] = (),
    rules: Sequence[str] = (),
    expires: date | None = None,
) -> Path:
    """Record all of them or none. Each replaces only an approval of the same name and scope."""
    entries = []
    for name, answer in answers.items():
        specifier = (versions or {}).get(name, "")
        scope = {"versions": specifier, "paths": paths, "rules": rules, "expires": expires}
        entries.append(entry_for(name, answer, reason, **scope))
    path = files.user_path() if user else _project_path(settings.root)
    _rewrite(path, lambda before: _edited(before, _prefix(path), entries))
    return path


def entry_for(name: str, answer: Answer, reason: str, **scope: Any) -> dict[str, Any]:
    """An entry of `allow`, tied to whoever holds the name now. `scope` is as for `terms`."""
    entry = terms(name, reason, **scope)
    entry |= _identity(confirmed(entry["name"], answer))
    return entry | _files_seen(entry, answer)


def terms(
    name: str,
    reason: str,
    *,
    versions: str = "",
    paths: Sequence[str] = (),
    rules: Sequence[str] = (),
    expires: date | None = None,
) -> dict[str, Any]:
    """The user's part of an entry, checked as loading it would."""
    scope = {"versions": versions, "paths": list(paths), "rules": list(rules), "expires": expires}
    entry = {"name": name, "reason": reason.strip()} | {k: v for k, v in scope.items() if v}
    try:
        checked = schema.approval(entry)
    except InvalidSetting as fault:
        raise UsageError(f"{fault.path[0]}: {fault}") from None
    if "new-behaviour" in rules and not pinned_version(versions):
        raise UsageError("new-behaviour is approved for one release: give its version, as ==1.2.3")
    if expires and expires < date.today():
        raise UsageError(f"expires: {expires} has already passed")
    return entry | {"name": checked.name}


def confirmed(name: str, answer: Answer) -> Answer:
    """The answer, if an approval can be tied to it."""
    project = answer.project
    trouble = answer.reason or (project.details_error if project else None)
    if trouble or answer.outcome is Outcome.UNKNOWN:
        raise Unconfirmed(
            f"nothing was approved: an approval records who holds {name} now, "
            f"and the index could not be asked ({trouble or 'no answer'})"
        )
    return answer


def local_approvals(root: Path) -> list[Approval]:
    """Those in the user's file, the project's files, and the lists that these include."""
    own = [(files.read_file(files.user_path()), None)] if os.path.exists(files.user_path()) else []
    found: list[Approval] = []
    for file, within in [*own, *((each, root) for each in files.project_files(Path.cwd(), root))]:
        keys = schema.project_settings if within else schema.user_settings
        found += layers.layer_of(file, keys, within=within).values.get("allow", ())
    return found


def remove(name: Name, path: Path) -> int:
    """Take the name's approvals out of one file. Returns how many there were."""
    places: list[int] = []

    def change(before: str) -> str:
        text, prefix = _plain(before), _prefix(path)
        wanted = tomllib.loads(text)
        entries = _descend(wanted, prefix).get("allow", [])
        places.extend(at for at, each in enumerate(entries) if schema.approval(each).name == name)
        for place in reversed(places):
            del entries[place]
        for draft in _drafts_without(text, prefix, places):
            with suppress(tomllib.TOMLDecodeError):
                if _without_empty(tomllib.loads(draft)) == _without_empty(wanted):
                    return _styled_like(before, draft)
        raise ValueError(f"its layout cannot be edited safely; remove {name} by hand")

    _rewrite(path, change)
    return len(places)


def _identity(answer: Answer) -> dict[str, Any]:
    project = answer.project
    if project is None:
        return {"absent": True}
    first = project.first_upload
    found = {
        "first-upload": None if first is None else day_of(first),
        "owners": None if project.owners is None else list(project.owners),
        "organisation": project.organisation or None,
    }
    return {key: value for key, value in found.items() if value is not None}


def _files_seen(entry: Mapping[str, Any], answer: Answer) -> dict[str, str]:
    """An approval of one release's code says nothing of a file that is added later."""
    versions = entry.get("versions", "")
    if not pinned_version(versions) or _OF_CODE.isdisjoint(entry.get("rules", ())):
        return {}
    release = chosen_release(answer.project, versions) if answer.project else None
    if release is None:
        raise UsageError(f"nothing was approved: the index has no {entry['name']}{versions}")
    if release.last_upload is None:
        return {}
    return {"last-upload": datetime.fromtimestamp(ceil(release.last_upload), UTC).isoformat()}


def _project_path(root: Path) -> Path:
    found = files.find_project_file(Path.cwd(), root)
    path = found.path if found else root / files.FILE_NAME
    if not files.stays_inside(path, root):
        raise UsageError(f"{files.short_path(path)}: is a link that leads out of the project")
    return path


def _prefix(path: Path) -> tuple[str, ...]:
    return files.PYPROJECT_TABLE if path.name == "pyproject.toml" else ()


def _rewrite(path: Path, change: Callable[[str], str]) -> None:
    target = real_path(path)
    try:
        make_private_folder(target.parent)
        with _locked(target):
            before = ""
            # Opened for writing too, so that a read-only file is refused.
            with suppress(FileNotFoundError), target.open("r+b") as file:
                before = file.read().decode()
            mode = PRIVATE if path == files.user_path() else None
            write_atomically(Path(files.short_path(path)), change(before).encode(), mode=mode)
    except OSError as error:
        raise UsageError(f"{files.short_path(path)}: cannot be written: {error.strerror}") from None
    except (ValueError, InvalidSetting) as error:
        raise UsageError(f"{files.short_path(path)}: was left as it is: {error}") from None


@contextmanager
def _locked(target: Path) -> Iterator[None]:
    """So that two runs cannot lose each other's entry."""
    lock = target.with_name(target.name + ".lock")
    deadline = time.monotonic() + _LOCK_SECONDS
    while True:
        try:
            lock.touch(exist_ok=False)
            break
        except FileExistsError:
            if time.monotonic() > deadline:
                message = "another slopguard is editing the settings; if not, delete this file"
                raise UsageError(f"{files.short_path(lock)}: {message}") from None
            time.sleep(0.05)
    try:
        yield
    finally:
        lock.unlink(missing_ok=True)


def _edited(before: str, prefix: tuple[str, ...], entries: Sequence[dict[str, Any]]) -> str:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    text = _plain(before)
    wanted = tomllib.loads(text)
    approvals = _descend(wanted, prefix).setdefault("allow", [])
    all_new = not any(_places(approvals, entry) for entry in entries)
    for entry in entries:
        _put(approvals, entry, dict)

    drafts = []
    if all_new:
        header = ".".join((*prefix, "allow"))
        gap = "" if not text or text.endswith("\n\n") else "\n" if text[-1] == "\n" else "\n\n"
        tables = "\n".join(f"[[{header}]]\n{tomlkit.dumps(entry)}" for entry in entries)
        drafts.append(f"{text}{gap}{tables}")
    with suppress(TOMLKitError, ValueError):
        document = tomlkit.parse(text)
        approvals = _descend(document, prefix).setdefault("allow", tomlkit.array())
        inline = isinstance(approvals, tomlkit.items.Array)
        for entry in entries:
            _put(approvals, entry, tomlkit.inline_table if inline else tomlkit.table)
        drafts.append(tomlkit.dumps(document))

    # TOML has many layouts; keep the first draft that means exactly what is wanted.
    for draft in drafts:
        with suppress(tomllib.TOMLDecodeError):
            if tomllib.loads(draft) == wanted:
                return _styled_like(before, draft)
    raise ValueError("its layout cannot be edited safely; write approvals as [[allow]] tables")


def _drafts_without(text: str, prefix: tuple[str, ...], places: list[int]) -> Iterator[str]:
    import tomlkit
    from tomlkit.exceptions import TOMLKitError

    # By lines first: tomlkit would take the comments after a table away with it.
    dotted = r"\s*\.\s*".join(rf"""["']?{key}["']?""" for key in (*prefix, "allow"))
    header = rf"^[ \t]*\[\[\s*{dotted}\s*\]\].*(?:\n|\Z)"
    # Up to its last key, and any blank lines. A comment after that may be about what follows.
    body = r"(?:(?:[ \t]*(?:#.*)?\r?\n)*[ \t]*[^\s#\[].*(?:\n|\Z))*(?:[ \t]*\r?\n)*"
    numbers = count()
    cut = re.sub(header + body, lambda t: "" if next(numbers) in places else t[0], text, flags=re.M)
    # At the end of the file, the blank line before the table has nothing left to set apart.
    yield cut[:-1] if cut.endswith("\n\n") and not text.endswith("\n\n") else cut
    with suppress(TOMLKitError, ValueError):
        document = tomlkit.parse(text)
        for place in reversed(places):
            del _descend(document, prefix)["allow"][place]
        yield tomlkit.dumps(document)


def _without_empty(table: dict[str, Any]) -> dict[str, Any]:
    """The last `[[allow]]` takes the list with it, and the tables that only it implied."""
    inner = {k: _without_empty(v) if isinstance(v, dict) else v for k, v in table.items()}
    return {key: value for key, value in inner.items() if value not in ([], {})}


def _is_windows(text: str) -> bool:
    return 0 < text.count("\n") == text.count("\r\n")


def _plain(text: str) -> str:
    return (text.replace("\r\n", "\n") if _is_windows(text) else text).removeprefix(_BOM)


def _styled_like(before: str, plain: str) -> str:
    mark = _BOM if before.startswith(_BOM) else ""
    return mark + (plain.replace("\n", "\r\n") if _is_windows(before) else plain)


def _descend(table: Any, prefix: tuple[str, ...]) -> Any:
    for key in prefix:
        table = table[key]
    return table


def _places(entries: Any, entry: Mapping[str, Any]) -> list[int]:
    return [place for place, old in enumerate(entries) if _scope(old) == _scope(entry)]


def _scope(entry: Mapping[str, Any]) -> tuple[object, ...]:
    """What an approval covers, however it is spelled. Its last day is not part of that."""
    approval = schema.approval(entry.unwrap() if hasattr(entry, "unwrap") else entry)
    clauses = set("".join(approval.versions.split()).split(","))
    return approval.name, clauses, set(approval.paths), set(approval.rules)


def _put(entries: Any, entry: dict[str, Any], new_table: Any) -> None:
    places = _places(entries, entry)
    if not places:
        table = new_table()
        table.update(entry)
        entries.append(table)
        return
    for place in reversed(places[1:]):
        del entries[place]
    # Key by key, which keeps the comments inside the entry.
    table = entries[places[0]]
    for key in [key for key in table if key not in entry]:
        del table[key]
    for key, value in entry.items():
        if table.get(key) != value:
            table[key] = value
