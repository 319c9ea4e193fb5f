"""Programs that run another command: known wrappers, shells, and any that may be one."""

import re
from collections.abc import Sequence
from itertools import dropwhile, islice, pairwise, takewhile
from typing import NamedTuple

from slopguard.core.installers import ANY_PROGRAM, PROGRAMS
from slopguard.readers.shell import invocation
from slopguard.readers.shell.installs import (
    VARIABLES,
    arguments_to,
    find_installer,
    parse_argv,
    program_name,
    token_of,
    without_slopguard,
)
from slopguard.readers.shell.lexer import Dialect, Token, join

_SHELLS = ("sh", "bash", "zsh", "dash", "ksh", "ash", "fish", "$shell", "${shell}", "su", "runuser")

# Programs that are given a whole script in one word, and the options that it follows.
_SCRIPT_OPTIONS = {
    **dict.fromkeys(("vagrant", "script", "sg"), ("-c", "--command")),
    "nix-shell": ("--run", "--command"),
    "gcloud": ("--command",),
}

_ENGLISH = re.compile(
    "an|the|and|or|to|for|from|in|into|is|it|its|if|of|on|as|at|by|with|without|will|would|"
    "should|can|does|this|that|these|those|them|then|which|when|your|you|are|was|not|using|via|"
    "command|commands|fails|failed|etc|[\u2013\u2014-]|//|->"
)

# Programs that take their arguments as text, files or packages.
_RUN_NOTHING = """
    : :: [ [[ test true false rem printf cat tee head tail less more man tldr help history alias
    which where whereis type hash command sudo compgen complete read export unset set local declare
    grep egrep fgrep zgrep rg ag ack findstr select-string pgrep pkill killall sed awk jq yq
    ls cp mv ln rm mkdir touch chmod chown install tar zip unzip strip file stat diff curl wget
    git gh glab hg svn jj logger cowsay figlet banner claude codex gemini llm ollama slopguard
    apt apt-get apt-cache apk yum dnf microdnf zypper pacman brew port choco scoop winget pkg
    conda mamba micromamba
"""
_INERT = frozenset(_RUN_NOTHING.split())
# What scripts call the functions that print a message, or look for programs.
_PRINTS_MESSAGE = re.compile(
    r"(?:^|[^a-z])(?:[ce]?echo|print(?:ln)?|log|say|msg|message|info|note|notice|notify|hint|debug"
    r"|warn(?:ing)?|err(?:or)?|die|fail|fatal|abort|usage|write|title|requires?|needs?|has|have)"
    r"(?![a-z])"
)
# As in `log_and_run`, which does both.
_ALSO_RUNS = re.compile(r"run|exec|retry|eval|with|and")
_SENTENCE_START = re.compile(r"[A-Z][a-z]*+,?|.*:")
_NAMES_INSTALLER = re.compile(ANY_PROGRAM, re.IGNORECASE)
# These keep the work on an absurd line linear.
_FURTHEST, _LOOKAHEAD, _MAX_CANDIDATES = 200, 32, 8


class Wrapper(NamedTuple):
    valued: str = ""
    """Its options that take a value."""
    operands: int = 0
    """How many come before the command."""
    folder: str = ""
    inert: str = ""
    """Options with which it runs nothing."""


class Inner(NamedTuple):
    words: Sequence[Token]
    folder: Token | None = None


_CONDA = Wrapper("-n --name -p --prefix -r --root-prefix", folder="--cwd")
_WRAPPERS = {
    "sudo": Wrapper(
        "-u --user -g --group -h --host -p --prompt -C -r -t -T -U -R",
        folder="-D --chdir",
        inert="-l --list -e --edit",
    ),
    "doas": Wrapper("-u -C"),
    "env": Wrapper("-u --unset", folder="-C --chdir"),
    "timeout": Wrapper("-s --signal -k --kill-after", operands=1),
    "time": Wrapper("-f --format -o --output"),
    "nice": Wrapper("-n --adjustment"),
    "ionice": Wrapper("-c -n --class --classdata"),
    "stdbuf": Wrapper("-i -o -e"),
    "exec": Wrapper("-a"),
    "command": Wrapper(inert="-v -V"),
    "xargs": Wrapper("-n -L -P -I -d -a -s -E --max-args --max-procs --delimiter --arg-file"),
    "watch": Wrapper("-n --interval"),
    "flock": Wrapper("-w --timeout -E", operands=1),
    "arch": Wrapper("-arch"),
    **dict.fromkeys(("gosu", "su-exec", "chroot", "taskset"), Wrapper(operands=1)),
    **dict.fromkeys(
        ("nohup", "setsid", "builtin", "call", "noglob", "busybox", "caffeinate", "travis_retry"),
        Wrapper(),
    ),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), _CONDA),
    **dict.fromkeys(("hatch run", "rye run", "pyenv exec", "asdf exec"), Wrapper()),
    **dict.fromkeys(("unbuffer", "chronic", "eatmydata", "fakeroot", "winpty"), Wrapper()),
    **dict.fromkeys(("proxychains", "proxychains4"), Wrapper("-f")),
    **dict.fromkeys(("mise exec", "mise x"), Wrapper("-j --jobs", folder="-C --cd")),
    "direnv exec": Wrapper(operands=1),
    "dotenv run": Wrapper(),
    "xvfb-run": Wrapper("-s --server-args -n -e -f"),
    "strace": Wrapper("-o -e -s"),
    "pixi run": Wrapper("-e --environment --manifest-path"),
}

_SSH = Wrapper("-B -b -c -D -E -e -F -I -i -J -L -l -m -O -o -p -R -S -W -w", operands=1)


def unwrap(name: str, words: Sequence[Token]) -> Inner | None:
    """The command that a wrapper runs. None if this is no wrapper, or it runs nothing."""
    if (guarded := without_slopguard(words)) is not words:
        return Inner(guarded)
    if (own := arguments_to("slopguard", words)) and own[0].text == "run":
        return _after_options("slopguard", Wrapper(), own, 1)
    position = 1
    if name not in _WRAPPERS and len(words) > 1:
        name, position = f"{name} {words[1].text}", 2
    wrapper = _WRAPPERS.get(name)
    return _after_options(name, wrapper, words, position) if wrapper else None


def _after_options(
    name: str, wrapper: Wrapper, words: Sequence[Token], position: int
) -> Inner | None:
    folder = None
    while position < len(words) and words[position].text.startswith("-"):
        word = words[position]
        position += 1
        option, attached = _option(word, f"{wrapper.valued} {wrapper.folder}".split())
        if word.text in wrapper.inert.split():
            return None
        if name == "env" and word.text in ("-S", "--split-string"):
            return Inner([Token.at("eval", word.start), *words[position:]], folder)
        if option and not attached.text and position < len(words):
            attached, position = words[position], position + 1
        if option in wrapper.folder.split():
            folder = attached
    if name.startswith("mise ") and words[position - 1].text != "--":  # Tools come first.
        position = next((i + 1 for i, word in enumerate(words) if word.text == "--"), position)
    return Inner(words[position + wrapper.operands :], folder)


def _option(word: Token, valued: list[str]) -> tuple[str, Token]:
    """The option in this word that takes a value, if any, and what is attached to it."""
    name = word.text.partition("=")[0]
    if name in valued:
        return name, word.cut(len(name) + 1)
    if not name.startswith("--"):
        for end, letter in enumerate(name[1:], 2):
            if f"-{letter}" in valued:
                return f"-{letter}", word.cut(end)
    return "", word


def run_by(words: Sequence[Token]) -> Inner | None:
    """The command that `uv run`, `poetry run`, `find -exec` and the like start."""
    if program_name(words[0].text) == "find":
        from_exec = list(dropwhile(lambda word: word.text not in ("-exec", "-execdir"), words))
        return Inner(list(takewhile(lambda word: word.text not in (";", "+"), from_exec[1:])))
    started = find_installer(words)
    if started is None:
        return None
    installer, args = started
    if installer == "pip":
        return None
    found = [_run(each, args) for each in invocation.programs(installer, [a.text for a in args])]
    # After an unknown option, any of several words may be the program.
    return max(found, key=lambda inner: _may_install(inner.words), default=None)


def _run(command: invocation.Invocation, args: Sequence[Token]) -> Inner:
    assert command.program is not None
    program, *rest = args[command.program.position :]
    if command.subcommand == "runpip":
        program = Token("pip", [program.start] * 3)
    elif command.subcommand == "tool run":
        program = (program.split("@") or [program])[0]
    folders = [token_of(word, args) for word in command.values("directory", "working-dir")]
    return Inner([program, *rest], folders[-1] if folders else None)


def _may_install(words: Sequence[Token]) -> bool:
    name = program_name(words[0].text)
    return name in (*_SHELLS, *_WRAPPERS, "slopguard") or find_installer(words) is not None


def script_of(
    name: str, words: Sequence[Token], stdin: Token | None, dialect: Dialect
) -> tuple[Token, Dialect] | None:
    """The text that a shell is given to run."""
    args = words[1:]
    if name in ("eval", "iex", "invoke-expression"):
        script = join(args, " ") if args else stdin
        return (script, dialect) if script else None
    if name == "ssh":
        script = _remote_script(words) or stdin
        return (script, "posix") if script else None
    for option, value in pairwise(args if name in _SCRIPT_OPTIONS else ()):
        if option.text in _SCRIPT_OPTIONS[name]:
            return value, "posix"
    if name == "trap":
        return (args[0], dialect) if len(args) > 1 and args[0].text[:1] != "-" else None
    if name == "start-process":
        given = [part for arg in args if not _is_start_option(arg) for part in arg.split(",")]
        return (join(given, " "), dialect) if given else None
    if name in ("cmd", "powershell", "pwsh"):
        for position, arg in enumerate(args, 1):
            if arg.text.lower() in ("/c", "//c", "/k", "-c", "-command"):
                return join(args[position:], " "), "cmd" if name == "cmd" else "powershell"
        return (join(args, " "), "powershell") if name == "powershell" else None
    if name not in _SHELLS:
        return None
    script = _shell_script(args, stdin, takes_user=name in ("su", "runuser"))
    return (script, "posix") if script else None


def _remote_script(words: Sequence[Token]) -> Token | None:
    """ssh joins the words after the host, and hands them to a shell."""
    remote = _after_options("ssh", _SSH, words, 1)
    given = list(dropwhile(lambda word: word.text in ("--", "-t"), remote.words if remote else ()))
    if not given or (program_name(given[0].text) in _SHELLS and len(given) < 3):
        return None
    return join(given, " ")


def _is_start_option(arg: Token) -> bool:
    return arg.text.lower() in ("-filepath", "-argumentlist", "-args", "-wait", "-nonewwindow")


def _shell_script(args: Sequence[Token], stdin: Token | None, takes_user: bool) -> Token | None:
    letters: set[str] = set()
    remaining = iter(args)
    for arg in remaining:
        if arg.text in ("--rcfile", "--init-file"):
            next(remaining, None)
        elif arg.text.startswith("--"):
            if arg.text == "--command":
                letters.add("c")
        elif arg.text.startswith(("-", "+")):
            letters.update(arg.text)
            if arg.text.endswith(("o", "O")):
                next(remaining, None)
        elif "c" in letters:
            return arg
        elif not takes_user and "s" not in letters:
            return None
    return stdin


def command_within(name: str, words: Sequence[Token], prose: bool) -> Inner | None:
    """An install among the arguments of a program, `name`, that is not known to be a wrapper.

    `retry`, `docker exec web` and a script's own functions cannot all be listed. So any program may
    run its arguments, unless it is known not to. With `prose`, the words may be a sentence.
    """
    texts = [word.text for word in words[:_FURTHEST]]
    if not _NAMES_INSTALLER.search(" ".join(texts[1:])) or _runs_nothing(name, texts):
        return None
    if find_installer(words):
        return None
    rests = ((at, words[at : at + _LOOKAHEAD]) for at in range(1, len(texts)))
    candidates = ((at, rest) for at, rest in rests if _names_runner(rest))
    for position, rest in islice(candidates, _MAX_CANDIDATES):
        if _starts_command(rest) and _may_run(texts[:position], prose):
            # Such as `docker run -e PIP_INDEX_URL=...`.
            settings = [w for w in words[1:position] if w.text.partition("=")[0] in VARIABLES]
            return Inner([*settings, *words[position:]])
    return None


def _runs_nothing(name: str, texts: list[str]) -> bool:
    if name in _INERT:
        return texts[1:3] not in (["mcp", "add"], ["bisect", "run"], ["submodule", "foreach"])
    if _SENTENCE_START.fullmatch(texts[0]):
        return True
    return _PRINTS_MESSAGE.search(name) is not None and not _ALSO_RUNS.search(name)


def _names_runner(words: Sequence[Token]) -> bool:
    first = words[0].text
    if first.startswith("-") or "=" in first:
        return False
    return program_name(first) in _SHELLS or find_installer(words) is not None


def _starts_command(words: Sequence[Token]) -> bool:
    """An installer with a subcommand that may fetch, or a shell with a script."""
    started = find_installer(words)
    if started is None:
        name = program_name(words[0].text)
        return script_of(name, words, None, "posix") is not None
    name, args = started
    if (is_install := parse_argv(words) is not None) or name == "pip":
        return is_install
    installer = PROGRAMS[name]
    subcommand = invocation.parse(name, [arg.text for arg in args]).subcommand
    return subcommand in (
        *installer.installs,
        *installer.whole_project,
        *installer.may_fetch,
        "run",
    )


def _may_run(before: list[str], prose: bool) -> bool:
    if before[-1] == "--":
        return True
    # A module's name or a message, or else a list of packages, as in `tool install pip wheel`.
    if before[-1] == "-m" or "install" in before[1:3]:
        return False
    if any(text in ("echo", "printf", "grep", "which") for text in before):
        return False
    return not (prose and any(map(_ENGLISH.fullmatch, before)))
