"""Install commands in Python source: magics, shell escapes and calls with literal arguments."""

import re
from collections.abc import Iterator

from slopguard.readers import documents
from slopguard.readers.documents.install_lines import INSTALLER, read_script, read_shebang
from slopguard.readers.python.literals import Expression, Literals
from slopguard.readers.python.syntax import matches_in_code
from slopguard.readers.source import UNKNOWN, Excerpt, Piece, Source, command_line, substitute

# IPython runs a bare `pip install` too; Databricks exports its magics as comments.
_MAGIC = (
    r"^[ \t]*+(?:(?:# MAGIC )?(?:\w++ *+= *+(?=!))?(?:!!?(?!=)|%(?:sx|system|sh) |%(?=pip |uv ))"
    r"|(?=pip3? ++install ))(?P<line>(?:\\\n|[^\n])*+)"
)
_CALL = (
    r"(?<![\w.])(?:(?:subprocess|sp)\.\w++|os\.(?:system|popen)|(?:asyncio\.)?create_subprocess_\w++"
    r"|run|call|check_call|check_output|Popen|system|get_ipython\(\)\.(?:system|getoutput)"
    r"|(?P<pip>pip\.(?:_internal\.)?main)|(?P<magic>get_ipython\(\)\.run_line_magic)"
    r"|(?P<owner>\w++)\.(?P<method>install|run(?:_install|_always)?|sudo|local"
    r"|(?:check_)?call|check_output|Popen))"
    r"\("
)
_START = re.compile(f"{_MAGIC}|{_CALL}", re.MULTILINE)
_FIELD = re.compile(r"(?<!\$)\{[^{}\n]*+\}|%(?:\(\w++\))?s\b")
_NOX = r"(?m)^[ \t]*+(?:import|from) nox"
_INVOKE = r"(?m)^[ \t]*+(?:import|from) (?:invoke|fabric)\b"
_FIRST_PARAMETER = r"(?:\bdef \w++\(\s*+(?:self,\s*+)?+|\blambda )(?!self\b)(\w++)"
_TYPED_SESSION = r"""\b(\w++): *+["']?(?:\w++\.){0,2}Session\b"""
_MAX_CALL, _MAX_IMAGE_CALL = 5_000, 20_000

# The methods of Modal's `Image`, and the options of pip that their keywords stand for.
_IMAGE_CALL = (
    r"\.((?:uv_)?pip_install|pip_install_from_requirements|run_commands|dockerfile_commands)\("
)
_IMAGE_OPTIONS = {
    "index_url": "--index-url",
    "extra_index_url": "--extra-index-url",
    "find_links": "--find-links",
    "requirements": "-r",
    "requirements_txt": "-r",
}


def read_commands(source: Source) -> None:
    text = source.text
    if "install(" not in text and not INSTALLER.search(text):
        return
    read_shebang(source)
    # Test suites have helpers of the same names, for packages that they make up.
    if ("pip_install" in text or "_commands(" in text) and re.search("modal|(?i:image)", text):
        _read_images(source)
    if ".conda_install(" in text and any(matches_in_code(r"\.conda_install\(", text)):
        source.unchecked.append("conda")
    sessions = _sessions(text)
    runners = sessions | _runners(text)
    end, literals = 0, Literals(text, _MAX_CALL)
    for found in matches_in_code(_START, text):
        if found.start() < end or (found["owner"] and found["owner"] not in runners):
            continue
        if found["line"] is not None:
            pieces = [(found["line"], found.start("line"))]
        else:
            arguments, end = literals.arguments(found.end())
            given = [each for keyword, each in arguments if keyword in ("", "args", "command")]
            pieces = _command(found, given, literals, is_nox=found["owner"] in sessions)
        read_script(substitute(Excerpt(source, pieces), _FIELD, UNKNOWN), into=source)


def _sessions(text: str) -> set[str]:
    """The names of nox's sessions, which a function may call anything."""
    patterns = (_FIRST_PARAMETER, _TYPED_SESSION) if "nox" in text and re.search(_NOX, text) else ()
    return {"session", *(name for each in patterns for name in re.findall(each, text))}


def _runners(text: str) -> set[str]:
    """The names of other objects whose methods run commands."""
    found = set(re.findall(r"import subprocess as (\w++)", text))
    if ("invoke" in text or "fabric" in text) and re.search(_INVOKE, text):
        found.update(re.findall(_FIRST_PARAMETER, text))
    return found


def _command(
    call: re.Match[str], arguments: list[Expression], literals: Literals, *, is_nox: bool
) -> list[Piece]:
    takes_words = is_nox or "subprocess_exec" in call[0]
    values = map(literals.value, arguments if takes_words or call["magic"] else arguments[:1])
    strings = []
    for value in values:
        strings += value.strings
        takes_words |= value.is_list
    if call["magic"]:
        return [piece for string in strings[:2] for piece in (*string, (" ", call.end()))]
    if not takes_words:
        return strings[0] if strings else []
    implied = ["pip"] if call["pip"] else []
    if is_nox and call["method"] == "install":
        implied = ["pip", "install"]
    return list(command_line([*((word, call.start()) for word in implied), *map(_word, strings)]))


def _word(string: list[Piece]) -> Piece:
    return _FIELD.sub(UNKNOWN, "".join(text for text, _ in string)), string[0][1]


def _read_images(source: Source) -> None:
    """Each call on a Modal image is read as the command that it runs."""
    end, literals = 0, Literals(source.text, _MAX_IMAGE_CALL)
    for call in matches_in_code(_IMAGE_CALL, source.text):
        if call.start() < end:
            continue
        arguments, end = literals.arguments(call.end())
        words = [
            (keyword, _word(string))
            for keyword, argument in arguments
            if keyword in ("", "extra_options", *_IMAGE_OPTIONS)
            for string in literals.value(argument).strings
        ]
        if call[1].endswith("commands"):
            lines = [each for keyword, word in words if not keyword for each in (word, ("\n", 0))]
            script = Excerpt(source, lines)
        else:
            script = Excerpt(source, command_line(_pip_words(call, words)))
        if call[1] == "dockerfile_commands":
            documents.scripts.read_dockerfile(script)
        else:
            read_script(script)
        source.absorb(script)


def _pip_words(call: re.Match[str], words: list[tuple[str, Piece]]) -> Iterator[Piece]:
    yield from (("pip", call.start()), ("install", call.start()))
    for keyword, (text, start) in words:
        if keyword in _IMAGE_OPTIONS:
            yield from ((_IMAGE_OPTIONS[keyword], start), (text, start))
        elif keyword == "extra_options":
            yield from ((word[0], start + word.start()) for word in re.finditer(r"\S++", text))
        elif call[1] == "pip_install_from_requirements":
            yield from (("-r", start), (text, start))
        else:
            yield text.partition(";")[0], start  # A marker's quotes would not survive the shell's.
