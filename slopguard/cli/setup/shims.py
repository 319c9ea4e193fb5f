"""Writes, removes and inspects the shims, and the lines that make shells and pip use them."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import platformdirs

from slopguard.cli.setup import pip_config, shim_programs
from slopguard.cli.setup.checks import Check, State, line_end, read_text, write_text
from slopguard.core.errors import UsageError
from slopguard.core.installers import GUARDED
from slopguard.core.programs import (
    DISABLE,
    EXE,
    LAUNCHER,
    TASK_RUNNERS,
    is_shim,
    on_path,
    real_program,
)
from slopguard.store.disk import data_dir, home_dir, write_atomically

# Every `activate` script calls `hash -r` just after changing PATH. That is the one moment between
# the two commands of `source .venv/bin/activate && pip install x`, and it comes in scripts too.
_BOURNE = """\
_slopguard_front() {
    local code=$? shims=@SHIMS@ rest=":${PATH-}:"
    case $rest in
        ":$shims:"*) ;;
        *":$shims:"*)
            rest=${rest%%":$shims:"*}:${rest#*":$shims:"}
            PATH=$shims${rest%:} ;;
    esac
    return $code
}
hash() { _slopguard_front || :; builtin hash "$@"; }
case ":$PATH:" in *:@SHIMS@:*) _slopguard_front || : ;; *) export PATH=@SHIMS@:$PATH ;; esac
"""
_BASH = """\
export -f _slopguard_front hash
case ${PROMPT_COMMAND[*]-} in
    *_slopguard_front*) ;;
    *) PROMPT_COMMAND=${PROMPT_COMMAND:+$PROMPT_COMMAND$'\\n'}_slopguard_front ;;
esac
"""
_ZSH = """\
rehash() { _slopguard_front || :; builtin rehash "$@"; }
autoload -Uz add-zsh-hook
add-zsh-hook preexec _slopguard_front
"""
_FISH = """\
function _slopguard_front --on-variable PATH
    set -l place (contains --index -- @SHIMS@ $PATH); or return 0
    if test $place -gt 1
        set -l rest $PATH
        set -e rest[$place]
        set -gx PATH @SHIMS@ $rest
    end
end
contains -- @SHIMS@ $PATH; or set -gx PATH @SHIMS@ $PATH
_slopguard_front
"""
_POWERSHELL = """\
if (-not (Test-Path variable:global:SlopguardFront)) {
    $global:SlopguardFront = {
        $gap = [IO.Path]::PathSeparator
        $folders = $env:PATH.Split($gap)
        if ($folders[0] -ne @SHIMS@ -and $folders -contains @SHIMS@) {
            $env:PATH = (@(@SHIMS@) + ($folders -ne @SHIMS@)) -join $gap
        }
    }
    $global:SlopguardEarlier = $ExecutionContext.InvokeCommand.PreCommandLookupAction
    $ExecutionContext.InvokeCommand.PreCommandLookupAction = {
        param($name, $lookup)
        $null = $global:SlopguardFront.Invoke()
        if ($global:SlopguardEarlier) { $global:SlopguardEarlier.Invoke($name, $lookup) }
    }
}
if ($env:PATH.Split([IO.Path]::PathSeparator) -notcontains @SHIMS@) {
    $env:PATH = @SHIMS@ + [IO.Path]::PathSeparator + $env:PATH
}
"""

_SOURCE = "if [ -f {0} ]; then . {0}; fi"

SHIM_NAMES = tuple(name for each in GUARDED for name in (*each.programs, *each.spellings))
_VERSIONED = tuple(f"pip3.{minor}" for minor in range(8, 17))
_RECORD = "edits.json"


class Shell(NamedTuple):
    script_name: str
    template: str
    loader: str
    quote: Callable[[str], str]
    startup_files: Callable[[], list[Path]]

    def script(self, shims: Path) -> str:
        return self.template.replace("@SHIMS@", self.quote(str(shims)))

    def line(self, folder: Path) -> str:
        """The line for a start-up file. It does nothing once the script is gone."""
        return self.loader.format(self.quote(str(folder / self.script_name)))


def _quote_bourne(path: str) -> str:
    """Git Bash spells a drive as a folder, since a colon would divide its PATH."""
    if drive := re.match(r"([A-Za-z]):\\", path):
        path = f"/{drive[1].lower()}/" + path[drive.end() :].replace("\\", "/")
    return shlex.quote(path)


def _quote_fish(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _quote_powershell(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _folder(variable: str, default: str = "") -> Path:
    return Path(os.environ.get(variable) or home_dir() / default).absolute()


def _powershell_profile() -> Path:
    if sys.platform == "win32":
        return platformdirs.user_documents_path() / "PowerShell" / "profile.ps1"
    return _folder("XDG_CONFIG_HOME", ".config") / "powershell" / "profile.ps1"


def _bash_files() -> list[Path]:
    """macOS's terminals start login shells, which read the first profile there is, not .bashrc."""
    profiles = [home_dir() / name for name in (".bash_profile", ".bash_login", ".profile")]
    login = next(filter(os.path.exists, profiles), profiles[0])
    return [home_dir() / ".bashrc", *([login] if sys.platform == "darwin" else [])]


def _zsh_files() -> list[Path]:
    """Scripts read .zshenv too. macOS's profiles then reorder PATH, and .zlogin follows them."""
    names = [".zshenv", ".zlogin"] if sys.platform == "darwin" else [".zshenv"]
    return [_folder("ZDOTDIR") / name for name in names]


SHELLS = {
    "bash": Shell("setup.bash", _BOURNE + _BASH, _SOURCE, _quote_bourne, _bash_files),
    "zsh": Shell("setup.zsh", _BOURNE + _ZSH, _SOURCE, _quote_bourne, _zsh_files),
    "fish": Shell(
        "setup.fish",
        _FISH,
        "if test -f {0}; source {0}; end",
        _quote_fish,
        lambda: [_folder("XDG_CONFIG_HOME", ".config") / "fish" / "config.fish"],
    ),
    "powershell": Shell(
        "setup.ps1",
        "\ufeff" + _POWERSHELL,  # Without this mark, Windows PowerShell reads a legacy code page.
        "if (Test-Path -LiteralPath {0}) {{ . {0} }}",
        _quote_powershell,
        lambda: [_powershell_profile()],
    ),
}


class _Edit(NamedTuple):
    """What was added to a file of the user's, so that exactly that can be taken out."""

    path: str
    added: str
    created: list[str]
    """The file and folders that did not exist, deepest first."""


def folder() -> Path:
    return data_dir() / "shims"


def bin_folder() -> Path:
    return folder() / "bin"


def _setting_that_names(launcher: Path) -> str:
    if launcher.parent != bin_folder():
        return "the variable PIP_PYTHON"
    places = " and ".join(map(str, pip_config.files()))
    return f"the line `python = {launcher}` from {places}"


def _holds(path: Path, program: bytes) -> bool:
    return os.path.isfile(path) and path.read_bytes() == program


def write_shims(target: Path, names: Sequence[str] | None = None) -> Path:
    """Writes every shim, or those named, and pip's launcher, whose path is returned."""
    names = _names() if names is None else names
    launcher = target / LAUNCHER
    wanted = {target / f"{name}{EXE}": shim_programs.shim(name) for name in names}
    for path in wanted:
        if os.path.lexists(path) and not is_shim(path):
            raise UsageError(f"{path}: is not one of slopguard's shims; move it away first")
    wanted[launcher] = shim_programs.launcher(_setting_that_names(launcher))
    for path, program in wanted.items():
        # Windows cannot replace a program while it runs.
        if not (_holds(path, program) and os.access(path, os.X_OK)):
            write_atomically(path, program, mode=0o755)
    for path in set(filter(is_shim, target.iterdir())) - wanted.keys():
        _delete(path)
    return launcher


def install(shells: Sequence[str] = (), *, found_only: bool = False) -> Iterator[str]:
    """Yields a sentence for each change, as it is made."""
    if os.pathsep in str(bin_folder()):
        raise UsageError(f"{bin_folder()}: a folder with {os.pathsep!r} in it cannot go on PATH")
    names = [name for name in _names() if not found_only or real_program(name)]
    launcher = write_shims(bin_folder(), names)
    for shell in SHELLS.values():
        write_text(folder() / shell.script_name, shell.script(bin_folder()))
    yield f"Shims in {bin_folder()}: {', '.join(names) or 'none'}"
    for shell in (SHELLS[name] for name in shells):
        yield from (_add_line(path, shell.line(folder())) for path in shell.startup_files())
    yield from (_add_pip_line(path, launcher) for path in pip_config.files())


def remove() -> Iterator[str]:
    # These first: every pip would fail if its configuration named a launcher that has gone.
    for edit in reversed(_all_edits()):
        yield from _undo(edit)
    shims = list(filter(is_shim, bin_folder().glob("*")))
    for path in (*shims, folder() / _RECORD, *(folder() / s.script_name for s in SHELLS.values())):
        _delete(path)
    for path in (bin_folder(), folder(), data_dir()):
        with suppress(OSError):  # It holds something else.
            path.rmdir()
    yield f"Removed the shims from {bin_folder()}" if shims else "No shims were installed."
    copies = (path for name in _names() for path in on_path(name, os.environ) if is_shim(path))
    yield from (f"A copy that you made is still on PATH: {path}" for path in dict.fromkeys(copies))


def edited_files() -> list[Path]:
    return list(dict.fromkeys(Path(edit.path) for edit in _all_edits()))


def status(names: Sequence[str] = ()) -> list[Check]:
    """What these names, or all the installers', lead to on this PATH."""
    checks = [check for name in dict.fromkeys(names or _names()) if (check := _status_of(name))]
    if os.environ.get(DISABLE) == "1":
        checks.append(Check(State.FAULT, DISABLE, "is set, so no shim guards", f"unset {DISABLE}"))
    checks = checks or [Check(State.WARN, "shims", "there is no installer on PATH")]
    launcher = bin_folder() / LAUNCHER
    return [*checks, pip_config.check(launcher, shim_programs.is_own_launcher(launcher))]


def _status_of(name: str) -> Check | None:
    if (real := real_program(name)) is None:
        return None
    found = list(on_path(name, os.environ))
    if is_shim(found[0]):
        if _holds(Path(found[0]), shim_programs.shim(name)):
            return Check(State.OK, name, f"shim, then {real}")
        detail = f"{found[0]} was written by another installation of slopguard"
        return Check(State.WARN, name, detail, "run `slopguard shims install`")
    if any(map(is_shim, found)):
        fix = "load the set-up line in this shell: `slopguard shims install` prints it"
        return Check(State.FAULT, name, f"{real} comes before the shim on PATH", fix)
    if is_shim(bin_folder() / f"{name}{EXE}"):
        fix = "run `slopguard shims install --shell NAME`, then open a new shell"
        return Check(State.FAULT, name, f"the shim is not on PATH, so {real} runs", fix)
    return Check(State.FAULT, name, f"no shim, so {real} runs", "run `slopguard shims install`")


def _names() -> list[str]:
    # A script that asks `command -v tox` must get a true answer.
    names = [*SHIM_NAMES, "pip-compile", *_VERSIONED, *filter(real_program, TASK_RUNNERS)]
    for place in os.get_exec_path():
        with suppress(OSError):
            found = (re.fullmatch(r"(pip3\.\d+t?)(\.exe)?", entry) for entry in os.listdir(place))
            names += sorted(match[1] for match in found if match)
    return list(dict.fromkeys(names))


def _delete(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"{path}: cannot be removed: {error.strerror}") from None


def _add_line(path: Path, line: str) -> str:
    text = read_text(path) or ""
    if any(row.strip().startswith(line) for row in text.splitlines()):
        return f"{path} already has the set-up line"
    if "\0" in text:
        raise UsageError(f"{path}: is not UTF-8, so add this line yourself: {line}")
    end = line_end(text)
    added = f"{line}  # slopguard{end}"
    if text and not text.endswith(end[-1]):
        added = end + added
    _record(path, added)
    write_text(path, text + added)
    return f"Added to {path}: {line}"


def _add_pip_line(path: Path, launcher: Path) -> str:
    text = read_text(path) or ""
    earlier = next((each for each in _edits() if each.path == str(path)), None)
    if pip_config.is_in_force(text, launcher, path):
        return f"{path} already has the line that makes pip hand over"
    # An earlier line may name another launcher, or stand before a setting that overrides it.
    text = pip_config.without_line(text, earlier.added if earlier else "")
    text = pip_config.set_aside(text)
    place, added = pip_config.addition(text, launcher, path)
    _record(path, added, earlier)
    write_text(path, text[:place] + added + text[place:])
    line = added.splitlines()[-1].strip().replace(pip_config.spelled(launcher), str(launcher))
    return f"Added to {path}, so that every pip hands over: {line}"


def _record(path: Path, added: str, replaced: _Edit | None = None) -> None:
    """Before the edit is made: one that is not listed could never be undone."""
    created = [str(each) for each in (path, *path.parents) if not os.path.lexists(each)]
    edit = _Edit(str(path), added, replaced.created if replaced else created)
    others = [each for each in _edits() if each != replaced]
    write_text(folder() / _RECORD, json.dumps([*others, edit]))


def _undo(edit: _Edit) -> Iterator[str]:
    path = Path(edit.path)
    text = read_text(path) or ""
    if pip_config.has_line(edit.added):
        rest = pip_config.without_line(text, edit.added)
    else:
        # The line end that was added before the line must stay if more has been written since.
        added = edit.added if text.endswith(edit.added) else edit.added.lstrip("\r\n")
        before, _, after = text.rpartition(added)
        rest = before + after
    if rest == text:
        if str(folder()) in text:
            yield f"{path} has a changed set-up line, which was left"
        return
    write_text(path, rest)
    if edit.created and not rest:
        _delete(path)
        for parent in edit.created[1:]:
            with suppress(OSError):
                os.rmdir(parent)
    yield f"Removed the set-up line from {path}"


def _all_edits() -> list[_Edit]:
    """With any line for pip that was added by hand, or whose record is lost."""
    edits, launcher = _edits(), bin_folder() / LAUNCHER
    for path in pip_config.files():
        is_listed = any(each.path == str(path) for each in edits)
        if not is_listed and pip_config.spelled(launcher) in (read_text(path) or ""):
            edits.append(_Edit(str(path), f"python = {launcher}", []))
    return edits


def _edits() -> list[_Edit]:
    path = folder() / _RECORD
    try:
        return [_Edit(*entry) for entry in json.loads(read_text(path) or "[]")]
    except (ValueError, TypeError):
        raise UsageError(
            f"{path}: is damaged; delete it, and any start-up line that ends in `# slopguard`"
        ) from None
