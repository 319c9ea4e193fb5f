"""For each shell: the script that keeps the shims first on PATH, and the line that loads it."""

import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from slopguard.store.paths import home_dir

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


class Shell(NamedTuple):
    script_name: str
    template: str
    loader: str
    quote: Callable[[str], str]
    startup_file: Callable[[], Path]

    def script(self, shims: Path) -> str:
        return self.template.replace("@SHIMS@", self.quote(str(shims)))

    def line(self, folder: Path) -> str:
        """It does nothing once the script is gone."""
        return self.loader.format(self.quote(str(folder / self.script_name)))


def _quote_fish(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _quote_powershell(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _folder(variable: str, default: str = "") -> Path:
    return Path(os.environ.get(variable) or home_dir() / default).absolute()


def _powershell_profile() -> Path:
    if sys.platform == "win32":
        import platformdirs

        return platformdirs.user_documents_path() / "PowerShell" / "profile.ps1"
    return _folder("XDG_CONFIG_HOME", ".config") / "powershell" / "profile.ps1"


_SOURCE = "if [ -f {0} ]; then . {0}; fi"
SHELLS = {
    "bash": Shell(
        "setup.bash", _BOURNE + _BASH, _SOURCE, shlex.quote, lambda: home_dir() / ".bashrc"
    ),
    # Unlike .zshrc, scripts read .zshenv too.
    "zsh": Shell(
        "setup.zsh", _BOURNE + _ZSH, _SOURCE, shlex.quote, lambda: _folder("ZDOTDIR") / ".zshenv"
    ),
    "fish": Shell(
        "setup.fish",
        _FISH,
        "if test -f {0}; source {0}; end",
        _quote_fish,
        lambda: _folder("XDG_CONFIG_HOME", ".config") / "fish" / "config.fish",
    ),
    "powershell": Shell(
        "setup.ps1",
        _POWERSHELL,
        "if (Test-Path -LiteralPath {0}) {{ . {0} }}",
        _quote_powershell,
        _powershell_profile,
    ),
}
