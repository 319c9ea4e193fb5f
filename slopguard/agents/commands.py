"""Reads an agent's command line, and applies it to a draft of the files. Nothing is run.

Where the result cannot be told, the draft gets None as the file's text.
"""

import os
import re
from collections.abc import Sequence
from glob import glob
from itertools import chain, filterfalse, pairwise, takewhile
from pathlib import Path

from slopguard.agents.edits import apply_diff, apply_patch
from slopguard.agents.events import HOLD, HookEvent, Ruling
from slopguard.agents.guarded_files import OWN_NAMES
from slopguard.agents.precheck import (
    CMDLETS,
    COPIERS,
    DOWNLOADERS,
    IN_PLACE,
    MOVERS,
    REMOVERS,
    REWRITERS,
)
from slopguard.agents.self_approval import self_approvals
from slopguard.collect.files import Draft, locate
from slopguard.core.installers import ANY_PROGRAM, INSTALLERS
from slopguard.readers.shell.installs import find_installer, program_name
from slopguard.readers.shell.lexer import Token
from slopguard.readers.shell.script import find_commands
from slopguard.readers.shell.walker import Command

_INTERPRETERS = ("python", "node", "perl", "ruby")
# Patterns are compiled when first used: most commands need none, and the agent waits meanwhile.
_INSTALLS = (
    r"""\b(?:system|run|call|check_call|check_output|Popen|execSync)\(\s{0,40}[\[f"']"""
    r"""(?:sys\.executable|[\s"',]|-m|python3?|\{sys\.executable\}){0,40}"""
    rf"(?:{ANY_PROGRAM})3?"
    r"""[\s"',]{1,40}(?:(?:pip|tool)[\s"',]{1,40})?(?:install|add)\b"""
    r"""|\bpip\.main\(\s{0,40}\[\s{0,40}["']install"""
)
_OWN_FILE = r"""["']([^"'\s]{0,200}?slopguard(?:\.toml|-baseline\.json))["']"""
_WRITES = (
    r""",\s{0,9}(?:mode=)?["'](?:[wa]b?|r\+)["']|\.open\(["'][wa]"""
    r"|\b(?:write_text|write_bytes|unlink|remove|rename|(?:write|append)File\w{0,4})\("
)

_OUTPUT_OPTIONS = ("-o", "-O", "--output", "--output-file", "--output-document")
_IN_PLACE = r"-[A-Za-z0-9]{0,6}?i|--in-?place"
# The substitutions that mean the same to sed and to Python.
_SUBSTITUTION = (
    r"""s([/|#,@])(\^?(?:[\w ="'<>~!:-]|\.(?!\*)|\\[.\[\]])++(?:\.\*["']?)?\$?)"""
    r"\1([^\\&\n]*?)\1(g?)"
)
_INSPECTING = frozenset(("--check", "--stat", "--numstat", "--dry-run"))
_BRACES = r"(?<!\$)\{([^{},]*+,[^{}]*+)\}"
_EXPANSION = r"\$[\w{(]|`"


def parse(event: HookEvent, found: Ruling) -> list[Command]:
    """Notes what the text alone shows, before any file is touched."""
    commands = find_commands(event.command, event.dialect)
    found.forbid(self_approvals(event.command, commands))
    if any(command.too_complex for command in commands):
        found.add(
            HOLD, "This command is nested too deeply to check.", "Split it into simpler ones."
        )
    if any(re.search(_INSTALLS, code) for code in map(_inline_code, commands) if code):
        found.add(
            HOLD, "This code starts an installer unchecked.", "Run the installer as a command."
        )
    return [command for command in commands if not command.too_complex]


def installer_in(command: Command) -> tuple[str, Sequence[Token]] | None:
    """The installer that it starts, and the arguments."""
    words = command.words
    if not words or program_name(words[0].text) != "pip-sync":
        return find_installer(words)
    # `uv pip sync` takes the same files and index options.
    texts = ["pip", "sync"]
    if not any(word.text.endswith((".txt", ".in")) for word in words[1:]):
        texts.append("requirements.txt")
    return "uv", [*(Token.at(text, words[0].start) for text in texts), *words[1:]]


def apply_command(command: Command, start: Path, draft: Draft) -> None:
    """`start` is the folder in which the command line starts."""
    folder = locate(start, command.folder or "")
    name = program_name(command.words[0].text) if command.words else ""
    args = [word.text for word in command.words[1:]]
    fed = command.stdin.text.removesuffix("\n") + "\n" if command.stdin else None
    printed = _printed(name, args, fed, folder, draft)
    for operator, target in command.redirections:
        if ">" in operator and not (operator == ">&" and target.text in ("1", "2", "-")):
            for path in _paths([target.text], folder):
                (draft.append if ">>" in operator else draft.write)(path, printed)
    if name == "git" and args[:1] == ["-C"] and len(args) > 2:
        folder, args = locate(folder, args[1]), args[2:]
    if name == "git" and args[:1] in (["rm"], ["mv"], ["restore"], ["checkout"], ["apply"]):
        name, *args = args
        if name == "restore" and {arg for arg in args if arg[:1] == "-"} - {"--"} == {"--staged"}:
            return
    for path in _paths(_own_files_written(command), folder):
        draft.write(path, None)
    if name in ("apply", "patch") and _INSPECTING.isdisjoint(args):
        inputs = [target.text for operator, target in command.redirections if operator == "<"]
        files = _paths([*inputs, *(a for a in args if a.endswith((".patch", ".diff")))], folder)
        for diff in [fed, *map(draft.text, files)]:
            apply_diff(diff or "", folder, draft, reverse=bool({"-R", "--reverse"} & {*args}))
    if name == "apply_patch":
        apply_patch(fed or "".join(args), folder, draft)
    else:
        _apply_program(name, args, fed, folder, draft)


def _inline_code(command: Command) -> str:
    if not command.words or program_name(command.words[0].text) not in _INTERPRETERS:
        return ""
    args = [word.text for word in command.words[1:]]
    for position, arg in enumerate(args):
        if arg in ("-c", "-e"):
            return "".join(args[position + 1 : position + 2])
        if arg == "-":
            break
        if arg == "-m" or not arg.startswith("-"):
            return ""
    return command.stdin.text if command.stdin else ""


def _own_files_written(command: Command) -> list[str]:
    code = _inline_code(command)
    return re.findall(_OWN_FILE, code) if code and re.search(_WRITES, code) else []


def _apply_program(name: str, args: list[str], fed: str | None, folder: Path, draft: Draft) -> None:
    operands = [arg for arg in args if not arg.startswith("-")]
    if removed := _removed(name, args, operands):
        for path in _paths(removed, folder):
            draft.remove(path)
    elif name == "touch":  # An empty settings file hides those further up.
        for path in filterfalse(draft.has, _paths(operands, folder)):
            draft.write(path, "")
    elif name in MOVERS or name in COPIERS:
        paths = _paths(operands, folder)
        if len(paths) == 1 and operands[0].startswith("/dev/"):
            draft.write(paths[0], "" if operands[0] == "/dev/null" else fed)
        _copy(paths, draft, move=name in MOVERS)
    elif name == "tee":
        for path in _paths(operands, folder):
            (draft.append if {"-a", "--append"} & {*args} else draft.write)(path, fed)
    elif name in IN_PLACE and any(re.match(_IN_PLACE, arg) for arg in args):
        scripts = [each for each in operands if each and not _names_files(each, folder, draft)]
        for path in _paths([each for each in operands if each not in scripts], folder):
            is_plain = "sed" in name and not any(re.match(r"-[a-zA-Z]*n", arg) for arg in args)
            draft.write(path, _substituted(draft.text(path), scripts) if is_plain else None)
    else:
        for path in _paths(_overwritten(name, args, operands), folder):
            if not os.path.isdir(path):
                draft.write(path, None)


def _removed(name: str, args: list[str], operands: list[str]) -> list[str]:
    if name == "find" and ("-delete" in args or {"-exec", "rm"} <= {*args}):
        names = (value for key, value in pairwise(args) if key in ("-name", "-iname"))
        return [each for each in names if each in OWN_NAMES]
    return operands if name in REMOVERS else []


def _overwritten(name: str, args: list[str], operands: list[str]) -> list[str]:
    if name == "chmod" and operands and "+" in operands[0]:
        return []
    if name in (*REWRITERS, *CMDLETS, "restore", "checkout"):
        return operands
    if name == "dd":
        return [arg[3:] for arg in args if arg.startswith("of=")]
    exports = name in INSTALLERS and INSTALLERS[name].lock
    if not exports and name not in (*DOWNLOADERS, "pip-compile"):
        return []
    pairs = pairwise(args)
    return [
        *(value for key, value in pairs if re.fullmatch(r"-[a-zA-Z]{0,8}[oO]|--output[\w-]*", key)),
        *(arg.partition("=")[2] for arg in args if arg.partition("=")[0] in _OUTPUT_OPTIONS),
    ]


def _names_files(word: str, folder: Path, draft: Draft) -> bool:
    return any(map(draft.has, _paths([word], folder)))


def _alternatives(word: str) -> list[str]:
    """`a.txt` and `b.txt` for `{a,b}.txt`."""
    if "{" not in word or len(word) > 1024 or not (found := re.search(_BRACES, word)):
        return [word]
    return [word[: found.start()] + each + word[found.end() :] for each in found[1].split(",")]


def _paths(words: list[str], folder: Path) -> list[Path]:
    paths = []
    for word in chain.from_iterable(map(_alternatives, words)):
        word = os.path.expanduser(os.path.expandvars(re.sub(r"(?i)\$env:", "$", word)))
        word = word.replace("$PWD", ".").replace("\\", "/").replace("\0", "")
        if not word or word.startswith("/dev/") or word == "$null" or len(word) > 1024:
            continue
        matches = glob(word, root_dir=folder) if re.search(r"[*?\[]", word) else []
        paths += [locate(folder, each) for each in matches or [word]]
    return paths


def _copy(paths: list[Path], draft: Draft, move: bool) -> None:
    for source in paths[:-1]:
        target = paths[-1] / source.name if os.path.isdir(paths[-1]) else paths[-1]
        draft.write(target, draft.text(source) if draft.has(source) else None)
        draft.origins[target] = draft.origins.get(source, source)
        if move:
            draft.remove(source)


def _printed(name: str, args: list[str], fed: str | None, folder: Path, draft: Draft) -> str | None:
    if name in ("", ":", "true"):
        return ""
    if name == "tee" or (name == "cat" and args in ([], ["-"])):
        return fed
    if name == "cat":
        texts = [draft.text(path) if draft.has(path) else None for path in _paths(args, folder)]
        return None if None in texts else "".join(filter(None, texts))
    if any(re.search(_EXPANSION, arg) for arg in args):
        return None
    if name in ("echo", "write-output"):
        flags = list(takewhile(lambda arg: re.fullmatch("-[neE]+", arg), args))
        end = "" if "n" in "".join(flags) else "\n"
        return " ".join(args[len(flags) :]).replace("\\n", "\n") + end
    if name == "printf" and args and "%" not in args[0].replace("%s", "", 1):
        format = args[0].replace("\\n", "\n")
        return "".join(format.replace("%s", arg) for arg in args[1:] or [""])
    return None


def _substituted(text: str | None, scripts: list[str]) -> str | None:
    for script in scripts or [""]:
        found = re.fullmatch(_SUBSTITUTION, script) if len(script) < 500 else None
        if text is None or found is None or found[1] in found[3]:
            return None
        pattern, count = re.compile(found[2]), 0 if found[4] else 1
        text = "\n".join(pattern.sub(found[3], line, count) for line in text.split("\n"))
    return text
