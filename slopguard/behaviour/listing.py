"""What shows in an archive's list of files, or in its manifest."""

import posixpath
import re
from collections.abc import Collection

from slopguard.behaviour.layout import Layout
from slopguard.behaviour.sources import MAX_FILE
from slopguard.core.behaviour import Act, Contents, Effect, Trigger, Unread

_NATIVE = re.compile(r"\.(?:so(?:\.[\d.]+)?|pyd|dylib|dll|node)$", re.IGNORECASE)
_NATIVE_SOURCE = (".c", ".cc", ".cpp", ".pyx", ".rs")
_TEXT = re.compile(r"\.(?:py[iwx]?|sh|txt|md|rst|json|js|toml|ya?ml|cfg)$|\.(?:dist|egg)-info/")
_MAGIC = re.compile(rb"\x7fELF|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe\0\0\0[\1-\7]|MZ[\s\S]*?PE\0\0")
# Honest projects often move among these, which run nothing of the project's that is not read.
_PLAIN_BACKEND = re.compile(
    r"setuptools\.build_meta|hatchling\.build|flit_core\.buildapi|poetry\.core\.masonry\.api"
    r"|pdm\.backend|uv_build"
)
# Settings that a build runs or fetches: the patterns of the key and of its text.
_RUN_SETTINGS = {
    Effect.DOWNLOAD_AND_RUN: ("requires|dependencies", r"[^;]*://"),
    Effect.COMPUTED_CODE: ("expression", r"(?s).*\("),
    Effect.PROCESS: (r"(?:\w+[_-])?(?:commands?|cmd)", r"(?!git describe [^;&|`$<>\n]*\Z)"),
}
_CACHE = re.compile(r"__pycache__/([^/.]*)\.[^/]*$|\.pyc$")
# Smaller files without a suffix are notices, time zones and the like.
_MIN_PROGRAM = 8 * 1024
_MAX_LISTED = 20


def native_code(contents: Contents, layout: Layout) -> list[Act]:
    paths = (
        path
        for path in contents.members
        if (_NATIVE.search(path) or (not layout.is_wheel and path.endswith(_NATIVE_SOURCE)))
        and layout.is_installed(path)
    )
    return [Act(Effect.NATIVE_CODE, path) for path in paths][:_MAX_LISTED]


def programs(contents: Contents, layout: Layout, known: frozenset[str] = frozenset()) -> list[Act]:
    """Compiled ones, except those with a `known` digest."""
    found, doubtful, room = [], [], MAX_FILE
    for path, member in contents.members.items():
        is_other = member.digest in known or _NATIVE.search(path) or _TEXT.search(path)
        if is_other or not layout.is_installed(path):
            continue
        suffix = posixpath.splitext(path)[1].lower()
        is_likely = member.is_executable or (not suffix and "bin/" in path)
        is_possible = suffix in ("", ".bin", ".dat") and member.size >= _MIN_PROGRAM
        is_assumed = member.size > room and not suffix and (is_likely or member.size > MAX_FILE)
        if suffix == ".exe" or is_assumed:
            found.append(path)
        elif (is_likely or is_possible) and member.size <= room:
            doubtful.append(path)
            room -= member.size
    data = contents.read(doubtful) if doubtful else {}
    found += [path for path in data if _MAGIC.match(data[path], 0, 1024)]
    return [Act(Effect.PROGRAM, path) for path in found[:_MAX_LISTED]]


def settings(layout: Layout) -> list[Act]:
    return [
        Act(effect, "pyproject.toml", text=text, trigger=Trigger.BUILD)
        for key, text in layout.build_settings()
        for effect, (keys, texts) in _RUN_SETTINGS.items()
        if re.fullmatch(keys, key) and re.match(texts, text)
    ]


def new_build(contents: Contents, new: Layout, old: Layout) -> list[Act]:
    if new.is_wheel:
        return []
    if old.is_wheel:
        return [Act(Effect.NO_WHEEL, contents.filename)]
    known = set(settings(old))
    acts = [act for act in settings(new) if act not in known]
    module, is_inside = new.backend
    if new.backend == old.backend or (not is_inside and _PLAIN_BACKEND.fullmatch(module)):
        return acts
    return [*acts, Act(Effect.BUILD_BACKEND, "pyproject.toml", text=module)]


def bytecode(contents: Contents, layout: Layout, settled: Collection[str]) -> list[Unread]:
    """Python runs it if there is no source, or in the source's place if it holds no timestamp."""
    members = contents.members
    compiled = (path for path in members if path.endswith(".pyc"))
    paths = [path for path in compiled if layout.is_installed(path) and path not in settled]
    cached = [path for path in paths if _CACHE.sub(r"\1.py", path) in members]
    is_small = 0 < sum(members[path].size for path in cached) <= MAX_FILE
    files = contents.read(cached) if is_small else {}
    stale = {path for path, data in files.items() if data[4:8] == bytes(4)}
    return [Unread(path, "it is bytecode") for path in paths if path not in stale]
