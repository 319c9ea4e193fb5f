"""What a program that is written out in the command, as for `python -c`, plainly does."""

import re

from slopguard.core.installers import ANY_PROGRAM
from slopguard.readers.shell.programs import program_name
from slopguard.readers.shell.walker import Command

_INTERPRETERS = ("python", "node", "perl", "ruby")
_INSTALLS = re.compile(
    r"""\b(?:system|run|call|check_call|check_output|Popen|execSync)\(\s{0,40}[\[f"']"""
    r"""(?:sys\.executable|[\s"',]|-m|python3?|\{sys\.executable\}){0,40}"""
    rf"(?:{ANY_PROGRAM})3?"
    r"""[\s"',]{1,40}(?:(?:pip|tool)[\s"',]{1,40})?(?:install|add)\b"""
    r"""|\bpip\.main\(\s{0,40}\[\s{0,40}["']install"""
)
_OWN_FILE = re.compile(r"""["']([^"'\s]{0,200}?slopguard(?:\.toml|-baseline\.json))["']""")
_WRITES = re.compile(
    r""",\s{0,9}(?:mode=)?["'](?:[wa]b?|r\+)["']|\.open\(["'][wa]"""
    r"|\b(?:write_text|write_bytes|unlink|remove|rename|(?:write|append)File\w{0,4})\("
)


def _code(command: Command) -> str:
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


def starts_installer(command: Command) -> bool:
    return bool(_INSTALLS.search(_code(command)))


def own_files_written(command: Command) -> list[str]:
    code = _code(command)
    return _OWN_FILE.findall(code) if _WRITES.search(code) else []
