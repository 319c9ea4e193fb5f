"""Applies the file changes of a shell command to a draft, as far as its text tells them."""

import os
import re
from glob import glob
from itertools import chain, filterfalse, pairwise
from pathlib import Path

from slopguard.agents import precheck
from slopguard.agents.edits import apply_diff, apply_patch
from slopguard.agents.inline_code import own_files_written
from slopguard.collect.tree.draft import Draft, locate
from slopguard.core.installers import INSTALLERS
from slopguard.readers.shell.programs import program_name
from slopguard.readers.shell.walker import Command

_OUTPUT_OPTIONS = ("-o", "-O", "--output", "--output-file", "--output-document")
_IN_PLACE = re.compile(r"-[A-Za-z0-9]{0,6}?i|--in-?place")
# The substitutions that mean the same to sed and to Python.
_SUBSTITUTION = re.compile(
    r"""s([/|#,@])(\^?(?:[\w ="'<>~!:-]|\.(?!\*)|\\[.\[\]])++(?:\.\*["']?)?\$?)"""
    r"\1([^\\&\n]*?)\1(g?)"
)
_INSPECTING = frozenset(("--check", "--stat", "--numstat", "--dry-run"))
_OWN_NAME = re.compile(r"slopguard(?:\.toml|-baseline\.json)")
_BRACES = re.compile(r"(?<!\$)\{([^{},]*+,[^{}]*+)\}")
_EXPANSION = re.compile(r"\$[\w{(]|`")


def apply_command(command: Command, folder: Path, draft: Draft) -> None:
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
    for path in _paths(own_files_written(command), folder):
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


def _apply_program(name: str, args: list[str], fed: str | None, folder: Path, draft: Draft) -> None:
    operands = [arg for arg in args if not arg.startswith("-")]
    if removed := _removed(name, args, operands):
        for path in _paths(removed, folder):
            draft.remove(path)
    elif name == "touch":  # An empty settings file hides those further up.
        for path in filterfalse(draft.has, _paths(operands, folder)):
            draft.write(path, "")
    elif name in precheck.MOVERS or name in precheck.COPIERS:
        paths = _paths(operands, folder)
        if len(paths) == 1 and operands[0].startswith("/dev/"):
            draft.write(paths[0], "" if operands[0] == "/dev/null" else fed)
        _copy(paths, draft, move=name in precheck.MOVERS)
    elif name == "tee":
        for path in _paths(operands, folder):
            (draft.append if {"-a", "--append"} & {*args} else draft.write)(path, fed)
    elif name in precheck.IN_PLACE and any(map(_IN_PLACE.match, args)):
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
        return list(filter(_OWN_NAME.fullmatch, names))
    return operands if name in precheck.REMOVERS else []


def _overwritten(name: str, args: list[str], operands: list[str]) -> list[str]:
    if name == "chmod" and operands and "+" in operands[0]:
        return []
    if name in (*precheck.REWRITERS, *precheck.CMDLETS, "restore", "checkout"):
        return operands
    if name == "dd":
        return [arg[3:] for arg in args if arg.startswith("of=")]
    exports = name in INSTALLERS and INSTALLERS[name].lock
    if not exports and name not in (*precheck.DOWNLOADERS, "pip-compile"):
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
    if len(word) > 1024 or not (found := _BRACES.search(word)):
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
    if any(map(_EXPANSION.search, args)):
        return None
    if name in ("echo", "write-output"):
        words = args[1:] if args[:1] in (["-e"], ["-n"]) else args
        return " ".join(words).replace("\\n", "\n") + "\n" * (args[:1] != ["-n"])
    if name == "printf" and args and "%" not in args[0].replace("%s", "", 1):
        format = args[0].replace("\\n", "\n")
        return "".join(format.replace("%s", arg) for arg in args[1:] or [""])
    return None


def _substituted(text: str | None, scripts: list[str]) -> str | None:
    for script in scripts or [""]:
        found = _SUBSTITUTION.fullmatch(script) if len(script) < 500 else None
        if text is None or found is None or found[1] in found[3]:
            return None
        pattern, count = re.compile(found[2]), 0 if found[4] else 1
        text = "\n".join(pattern.sub(found[3], line, count) for line in text.split("\n"))
    return text
