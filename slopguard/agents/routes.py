"""Whether the gate stands behind an installer that a command line starts. In doubt, it does not."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from slopguard.agents.precheck import MOVERS, REMOVERS
from slopguard.core.installers import LAUNCHERS, PROGRAMS
from slopguard.core.programs import DISABLE, SCRIPTS, is_shim, on_path, prefix_of, real_program
from slopguard.installers.pip.setting import HANDED_OVER, hands_over, is_too_old, pip_versions
from slopguard.readers.shell.installs import arguments_to, find_installer, is_unknown, program_name
from slopguard.readers.shell.invocation import parse
from slopguard.readers.shell.lexer import Token
from slopguard.readers.shell.walker import DECLARERS, Command

# These choose the program that runs, or the settings that pip reads.
_STEERING = frozenset(
    (
        *(DISABLE, HANDED_OVER, "PATH", "PIP_PYTHON", "PIP_CONFIG_FILE"),
        *("HOME", "XDG_CONFIG_HOME", "APPDATA", "USERPROFILE", "BASH_ENV"),
    )
)
# They run their command on this machine, as this user, and with the same variables.
_TRANSPARENT = (
    *("timeout", "time", "nice", "ionice", "stdbuf", "nohup", "setsid", "xargs", "flock", "watch"),
    *("exec", "command", "builtin", "noglob", "env", "caffeinate", "xvfb-run", "unbuffer", "find"),
)
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "eval", "trap")
# These keep the user and the machine, and so slopguard, but put other programs first on PATH.
_ENVIRONMENT_MANAGERS = ("conda", "mamba", "micromamba", "pyenv", "asdf", "mise", "direnv", "hatch")
_CHANGES_THE_SHELL = ("source", ".", "deactivate", "workon", "module", "alias", "hash")
# Their arguments name the variables that they change. The first is a bare assignment.
_SETTERS = ("", "unset", "read", "printf", *DECLARERS)


class Shell(NamedTuple):
    """What is known of the shell at one point of a command line."""

    environ: Mapping[str, str]
    is_known: bool = True
    """False once something may have changed which programs it finds, or their settings."""
    activated: Path | None = None
    created: Mapping[Path, str] = {}
    """The environments that `python -m venv` has made, each with that Python."""
    installed: frozenset[str] = frozenset()
    """The installers of which the line has installed another copy."""
    has_removed: bool = False
    """It has uninstalled something, or removed or remade an environment."""

    def after(self, command: Command, folder: Path | None) -> Shell:
        shell = self._replace(has_removed=self.has_removed or _removes(command.words, folder))
        return shell._with_programs_after(command, folder)

    def _with_programs_after(self, command: Command, folder: Path | None) -> Shell:
        texts = [word.text for word in command.words]
        name, args = (program_name(texts[0]), texts[1:]) if texts else ("", [])
        if name in ("source", ".") and args and os.path.basename(args[0]) == "activate":
            script = _located(args[0], folder)
            return self._activating(script.parent.parent) if script else self._in_doubt()
        # printf's other arguments are only text.
        operands = args[1:2] if args[:1] == ["-v"] else [] if name == "printf" else args
        if (
            (name in _SETTERS and _may_steer([*command.assignments, *operands]))
            or name in _CHANGES_THE_SHELL
            or name.startswith(("activate", "$", "`"))  # As in `eval "$(pyenv init -)"`.
            or (name in _ENVIRONMENT_MANAGERS and {"activate", "deactivate", "shell"} & {*args})
        ):
            return self._in_doubt()
        if (made := arguments_to("venv", command.words)) is not None:
            places = filter(None, (_located(word.text, folder) for word in made))
            python = self.program(texts[0], folder)
            return self._replace(created={**self.created, **dict.fromkeys(places, python)})
        if find_installer(command.words) and {"install", "add"} & {*args}:
            return self._replace(installed=self.installed | _installers_among(args))
        return self

    def program(self, word: str, folder: Path | None, *, past_shims: bool = False) -> str:
        """The path of what the word starts; empty if that cannot be told."""
        if os.path.dirname(word):
            return str(_located(word, folder) or "")
        if not self.is_known:
            return ""
        new = self.activated if self.activated in self.created else None
        if new and program_name(word) in ("pip", "python"):
            return os.path.join(new, SCRIPTS, word)
        if past_shims:
            return real_program(word, self.environ) or ""
        return next(on_path(word, self.environ), "")

    def has_gate_behind(self, command: Command, folder: Path | None) -> bool:
        started = find_installer(command.words)
        if started is None or not PROGRAMS[started[0]].is_guarded:
            return False
        if command.wrappers and (own := _own_arguments(command.wrappers[-1])) is not None:
            if own[:1] != ["run"]:
                return True
        elif command.wrappers and find_installer(runner := command.wrappers[-1]):
            # The gate puts an installer that is the program of `uv run` behind itself too.
            outer = command._replace(words=runner, wrappers=command.wrappers[:-1])
            is_bare = command.words[0].text in (*LAUNCHERS, "pip3", "python3")
            loads_variables = any(word.text.startswith("--env-file") for word in runner)
            return is_bare and not loads_variables and self.has_gate_behind(outer, folder)
        shell, is_under_run = self._within(command)
        if not is_under_run and (not shell.is_known or shell.environ.get(DISABLE) == "1"):
            return False
        word, name = command.words[0].text, started[0]
        is_by_name = program_name(word) == name and not is_unknown(word)
        program = shell.program(word, folder, past_shims=is_under_run)
        # Another copy may now come before the shim.
        is_replaced = PROGRAMS[name].name in shell.installed
        if is_under_run and is_by_name and not os.path.dirname(word):
            return True
        if is_by_name and is_shim(program) and not (is_replaced and shell._is_hidden(program)):
            return True
        args = [each.text for each in started[1]]
        return name == "pip" and not is_replaced and shell._hands_over(program, args, is_under_run)

    def _within(self, command: Command) -> tuple[Shell, bool]:
        """The shell inside its wrappers, and whether `slopguard run` has put shims first there."""
        is_steered = _may_steer(command.assignments)
        shell, is_under_run = self._in_doubt() if is_steered else self, False
        for words in command.wrappers:
            name = program_name(words[0].text)
            # It is not kept whether the line made its changes inside `slopguard run`, or outside.
            may_undo = (name == "env" and is_steered) or (
                name in _SHELLS and (self.activated or not shell.is_known)
            )
            if _own_arguments(words) is not None:
                is_under_run = True
            elif not _keeps_environment(words) or (is_under_run and may_undo):
                shell, is_under_run = shell._in_doubt(), False
        return shell, is_under_run

    def _hands_over(self, program: str, args: Sequence[str], is_under_run: bool) -> bool:
        """Whether this pip, or this Python's, passes its command to slopguard's launcher."""
        if not program or parse("pip", args).has("python"):
            return False
        prefix = Path(prefix_of(program))
        is_heeded = self.is_known and HANDED_OVER not in self.environ
        if not (is_under_run or (is_heeded and hands_over((), prefix, self.environ))):
            return False
        found = _bundled_pips(self.created[prefix]) if prefix in self.created else _pips(program)
        return bool(found) and not any(map(is_too_old, found))

    def _is_hidden(self, shim: str) -> bool:
        """Whether a folder comes before the shim's on PATH."""
        first = self.environ.get("PATH", "").partition(os.pathsep)[0]
        return os.path.abspath(first) != os.path.dirname(shim)

    def _activating(self, environment: Path) -> Shell:
        """slopguard's lines in a start-up file put the shims first again, but may not be loaded."""
        path = os.pathsep.join([str(environment / SCRIPTS), self.environ.get("PATH", os.defpath)])
        environ = {**self.environ, "PATH": path, "VIRTUAL_ENV": str(environment)}
        return self._replace(environ=environ, activated=environment)

    def _in_doubt(self) -> Shell:
        return self._replace(is_known=False)


def may_reach_slopguard(command: Command) -> bool:
    """False under `sudo`, in a container or on another machine, where it may not be installed."""
    return all(
        _keeps_environment(words)
        or program_name(words[0].text) in (*_ENVIRONMENT_MANAGERS, "slopguard")
        or find_installer(words)
        for words in command.wrappers
    )


def _may_steer(assignments: Iterable[str]) -> bool:
    """`export $(cat .env)` may set any variable, and pip reads its own in any letter case."""
    names = [each.partition("=")[0] for each in assignments]
    return any(
        is_unknown(name) or name.upper() == "PIP_PYTHON" or name in _STEERING for name in names
    )


def _own_arguments(words: Sequence[Token]) -> list[str] | None:
    own = arguments_to("slopguard", words)
    return None if own is None else [word.text for word in own]


def _keeps_environment(words: Sequence[Token]) -> bool:
    name = program_name(words[0].text)
    options = [word.text for word in words[1:] if word.text.startswith("-")]
    if name in _SHELLS:  # A login shell sets PATH anew.
        return not any(re.fullmatch(r"--login|-[a-z]*[li][a-z]*", each) for each in options)
    if name in ("env", "exec", "command"):  # As in `env -i`, `exec -c` and `command -p`.
        return all(each.startswith(("-C", "--chdir")) for each in options)
    return name in _TRANSPARENT


def _located(word: str, folder: Path | None) -> Path | None:
    path = os.path.expanduser(word.replace("\0", ""))
    if is_unknown(word) or not (folder or os.path.isabs(path)):
        return None
    return Path(os.path.abspath(os.path.join(folder or "", path)))


def _removes(words: Sequence[Token], folder: Path | None) -> bool:
    name = program_name(words[0].text) if words else ""
    if name in (*REMOVERS, *MOVERS):
        places = filter(None, (_located(word.text, folder) for word in words[1:]))
        return any(os.path.isfile(each / "pyvenv.cfg") for each in places)
    if started := find_installer(words):
        return any(word.text in ("uninstall", "venv") for word in started[1][:4])
    return any(arguments_to(each, words) is not None for each in ("venv", "virtualenv"))


def _installers_among(args: Sequence[str]) -> set[str]:
    """Only a pip with an upper bound may be too old to hand over."""
    found = filter(None, (re.fullmatch(r"(\w+)(?:[\[@>].*|([=<~].*))?", each) for each in args))
    return {e[1] for e in found if e[1] in PROGRAMS and (e[1] != "pip" or e[2] or "<" in e[0])}


def _pips(program: str) -> list[str]:
    """The version of every pip that the program, a Python or pip's script, may import."""
    from slopguard.installers.environments import interpreter_of

    if not (python := interpreter_of(program)):
        return []
    prefix = Path(prefix_of(python))
    prefixes = [prefix]
    if not (prefix / "pyvenv.cfg").exists():
        prefix = Path(prefix_of(os.path.realpath(python)))
        prefixes = [prefix, prefix / "local", Path(os.path.expanduser("~/.local"))]
    own, *others = map(pip_versions, prefixes)
    # A wrapper such as pyenv's has none of its own, and may start any Python.
    return own and own + [version for versions in others for version in versions]


def _bundled_pips(python: str) -> list[str]:
    """The versions of the wheels from which this Python gives a new environment its pip."""
    if not python:
        return []
    real = Path(os.path.realpath(python))
    wheels = [*real.parent.parent.glob(f"lib/{real.name}*/ensurepip/_bundled/pip-*.whl")]
    # Debian and Fedora keep them apart.
    wheels = wheels or [*real.parent.parent.glob("share/python-wheels/pip-*.whl")]
    return [each.name.split("-")[1] for each in wheels]
