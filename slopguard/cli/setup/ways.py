"""The ways to install that pass no shim: those that pip's launcher guards, and those left open."""

import os
import re
import subprocess
import sys
import venv
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path

from slopguard.cli.setup.checks import Check, State
from slopguard.cli.setup.proof import Way, prove
from slopguard.core.installers import GUARDED, INSTALLERS
from slopguard.core.programs import (
    DISABLE,
    PYTHON,
    TASK_RUNNERS,
    is_shim,
    on_path,
    prefix_of,
    real_program,
    script_of,
)
from slopguard.installers.pip.setting import (
    FIRST_TO_HAND_OVER,
    HANDED_OVER,
    is_too_old,
    pip_versions,
)
from slopguard.installers.startup import REROUTE
from slopguard.store.disk import find_root

_WHERE_PIP_IS = "import importlib.util as u; print(u.find_spec('pip').origin)"
_KNOWN_TO_CRON = (
    *("HOME", "LOGNAME"),
    *("USERPROFILE", "APPDATA", "WIN_PD_OVERRIDE_APPDATA", "PROGRAMDATA", "SYSTEMROOT"),
)
_OTHER_MANAGERS = ("conda", "mamba", "micromamba")
_WITHIN_RUN = "start the work with `slopguard run --`"


def pip_proofs(scratch: Path) -> Iterator[Callable[[], Check]]:
    """One for each way to start pip past the shims. None if there is no pip to try."""
    pythons = (real_program(name) for name in ("python", "python3"))
    candidates = [*filter(None, pythons), *(str(each / PYTHON) for each in _environments())]
    found = ((python, _ask(python, "-c", _WHERE_PIP_IS)) for python in candidates)
    python, pip = next((each for each in found if each[1]), ("", ""))
    if not python:
        return
    yield partial(_prove_pip, "python -m pip", python, os.environ, needs_control=True)
    own = next((each for each in _environments() if pip_versions(each)), None)
    inside = str((own or _environment_with(Path(pip).parent, python, scratch)) / PYTHON)
    yield partial(_prove_pip, "an environment's pip", inside, os.environ)
    bare = {name: os.environ[name] for name in _KNOWN_TO_CRON if name in os.environ}
    yield partial(_prove_pip, "pip from an editor or cron", inside, bare | {"PATH": os.defpath})


def _prove_pip(
    title: str, python: str, environ: Mapping[str, str], *, needs_control: bool = False
) -> Check:
    # pip itself says what it is set to. The attempt takes nothing else from the user's settings.
    listing = _ask(python, "-m", "pip", "config", "list", environ=environ)
    found = dict(re.findall(r"""(?m)^(global|:env:)\.python=['"](.*)['"]\r?$""", listing))
    # pip prints it as a Python literal.
    setting = re.sub(r"\\(.)", r"\1", found.get(":env:") or found.get("global", ""))
    if is_shim(setting):
        fix = f"only pip {FIRST_TO_HAND_OVER} or later hands over: {python} -m pip install -U pip"
        fix = f"unset {DISABLE}" if environ.get(DISABLE) == "1" else fix
    elif setting:
        fix = f"pip's `python` setting names {setting}: `slopguard shims status` says what to do"
    elif environ.get("PIP_CONFIG_FILE"):
        fix = "PIP_CONFIG_FILE hides your pip configuration: unset it, or " + _WITHIN_RUN
    else:
        fix = "run `slopguard shims install`, even if you have before: it now sets pip up too"
    command = [python, "-m", "pip"]
    return prove(Way(title, "pip", command, fix, setting, environ.get("PATH", ""), needs_control))


def _ask(python: str, *args: str, environ: Mapping[str, str] = os.environ) -> str:
    """Its output; empty if it fails."""
    variables = {**environ, HANDED_OVER: "1", REROUTE: "", "PYTHONDONTWRITEBYTECODE": "1"}
    # Windows' Python would print a path in the locale's code page.
    variables["PYTHONIOENCODING"] = f"{sys.getfilesystemencoding()}:surrogateescape"
    try:
        # Not in the working folder, where a pip.py would run.
        done = subprocess.run(
            [python, *args],
            env=variables,
            cwd=os.path.dirname(python),
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        return ""
    return "" if done.returncode else os.fsdecode(done.stdout).strip()


def _environment_with(pip: Path, python: str, scratch: Path) -> Path:
    """A new one that borrows this pip: to install one would take seconds."""
    if not _ask(python, "-c", "import venv, sys; venv.create(sys.argv[1]); print(1)", str(scratch)):
        venv.create(scratch)
    for packages in (*scratch.glob("lib/*/site-packages"), *scratch.glob("Lib/site-packages")):
        # In ASCII, since Pythons differ in how they decode this file.
        line = f"import sys; sys.path.append({str(pip.parent)!a})"
        (packages / "borrowed.pth").write_text(line, encoding="ascii")
    return scratch


def _environments(*patterns: str) -> list[Path]:
    """The active one first, then the project's."""
    root = find_root(Path.cwd())
    active = [Path(each) for each in [os.environ.get("VIRTUAL_ENV")] if each]
    places = [*active, root / ".venv", root / "venv"]
    places += (each for pattern in patterns for each in root.glob(pattern))
    return [each for each in dict.fromkeys(places) if (each / PYTHON).exists()]


def open_ways() -> Iterator[Check]:
    """What this machine has that no shim or launcher stands in front of."""
    pythons = [path for name in ("python", "python3") for path in on_path(name, os.environ)]
    prefixes = [
        *_environments(".[tn]ox/*"),
        *(Path(prefix_of(str(Path(path).parent.resolve() / "python"))) for path in pythons),
    ]
    for prefix in dict.fromkeys(prefixes):
        for version in filter(is_too_old, pip_versions(prefix)):
            detail = f"in {prefix} is too old to hand over, so only its shim guards it"
            yield Check(State.WARN, f"pip {version}", detail, f"upgrade it, or {_WITHIN_RUN}")
    folders = [str((each / PYTHON).parent) for each in _environments()]
    everywhere = {**os.environ, "PATH": os.pathsep.join([*folders, *os.get_exec_path()])}
    others = (each.name for each in GUARDED if each.name != "pip")
    for name in (*others, "pip-compile", *TASK_RUNNERS):
        if path := real_program(name, everywhere):
            detail = f"when started by its path, as by an editor or cron: {path}"
            if name in TASK_RUNNERS and not script_of(path).startswith(b"#!"):
                yield Check(State.WARN, name, f"{path} is a binary, so its own uv is not seen")
                continue
            fix = f"start it as `slopguard run -- {name}`"
            if name == "uv":
                fix += "; in a Makefile or shell script, even under `run`, write `slopguard uv`"
            yield Check(State.WARN, name, detail, fix)
    for name in (*_OTHER_MANAGERS, *(n for n, each in INSTALLERS.items() if not each.is_guarded)):
        if path := real_program(name):
            detail = f"{path} fetches packages by itself"
            yield Check(State.WARN, name, detail, "check its files with `slopguard scan`")
    detail = "gives pip --python, so what the build requires is not checked"
    yield Check(State.WARN, "python -m build", detail, _WITHIN_RUN)
    detail = "with --python, or under another PIP_CONFIG_FILE, unless it is started by its name"
    yield Check(State.WARN, "pip", detail, _WITHIN_RUN)
    yield Check(State.WARN, "other users", "sudo and containers have their own set-up", _WITHIN_RUN)
