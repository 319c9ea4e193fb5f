"""Install commands in Python source: magics, shell escapes and calls with literal arguments."""

import re
from collections.abc import Iterator
from importlib import import_module

from slopguard.readers.documents.excerpt import UNKNOWN, Excerpt, Piece, command_line, substitute
from slopguard.readers.documents.install_lines import INSTALLER, read_script
from slopguard.readers.documents.shebang import read_shebang
from slopguard.readers.python.lexer import STRING, Lexer
from slopguard.readers.source import Source

# IPython runs a bare `pip install` too; Databricks exports its magics as comments.
_MAGIC = (
    r"^[ \t]*+(?:(?:# MAGIC )?(?:\w++ *+= *+(?=!))?(?:!!?(?!=)|%(?:sx|system|sh) |%(?=pip |uv ))"
    r"|(?=pip3? ++install ))(?P<line>(?:\\\n|[^\n])*+)"
)
_CALL = (
    r"(?<![\w.])(?:(?:subprocess|sp)\.\w++|os\.(?:system|popen)|(?:asyncio\.)?create_subprocess_\w++"
    r"|run|call|check_call|check_output|Popen|system|get_ipython\(\)\.(?:system|getoutput)"
    r"|(?P<nox>session\.(?:install|run(?:_install|_always)?))"
    r"|(?P<pip>pip\.(?:_internal\.)?main)|(?P<magic>get_ipython\(\)\.run_line_magic))"
    r"\(\s*+(?:args *+= *+)?(?:shlex\.split\(\s*+)?(?P<list>[\[(])?"
)
_START = re.compile(f"{_MAGIC}|{_CALL}", re.MULTILINE)
_TOKEN = re.compile(rf"(\s++|#.*+)|([rRbBuUfF]{{0,2}})({STRING})|[\w.]++|.")
_FIELD = re.compile(r"(?<!\$)\{[^{}\n]*+\}|%(?:\(\w++\))?s\b")
_ESCAPED_LINE_END = re.compile(r"\\n")
_INTERPRETER = re.compile(r"sys\.executable|(?i:(?=\w*python)\w*+)")
_IMAGE_METHODS = (".pip_install", ".uv_pip_install(", ".run_commands(", ".dockerfile_commands(")
_MAX_CALL = 5_000


def read_commands(source: Source, lexer: Lexer | None = None) -> None:
    text = source.text
    if not INSTALLER.search(text) and "session.install(" not in text:
        return
    lexer = lexer or Lexer(text)
    if text.startswith("#!"):
        read_shebang(source)
    if any(method in text for method in _IMAGE_METHODS):
        # Loaded on demand, since its patterns take long to compile.
        import_module("slopguard.readers.documents.modal").read_images(source, lexer)
    end = 0
    for found in _START.finditer(text):
        if found.start() < end or not lexer.in_code(found.start()):
            continue
        if found["line"] is not None:
            pieces = [(found["line"], found.start("line"))]
        else:
            arguments, end = _arguments(text, found.end())
            pieces = _command(found, arguments)
        script = substitute(Excerpt(source, pieces), _FIELD, _field)
        read_script(script)
        source.absorb(script)


def _field(found: re.Match[str]) -> str:
    return "python" if _INTERPRETER.fullmatch(found[0][1:-1][:50]) else UNKNOWN


def _command(call: re.Match[str], arguments: list[list[Piece]]) -> list[Piece]:
    if call["magic"]:
        return [piece for argument in arguments[:2] for piece in (*argument, (" ", call.end()))]
    if not (call["list"] or call["nox"]) and "subprocess_exec" not in call[0]:
        return arguments[0] if arguments else []
    words = [("".join(text for text, _ in each), each[0][1]) for each in arguments if each]
    words = [(_FIELD.sub(_field, text), start) for text, start in words]
    implied = ["pip"] if call["pip"] else []
    if call["nox"] == "session.install":
        implied = ["pip", "install"]
    return list(command_line([*((word, call.start()) for word in implied), *words]))


def _arguments(text: str, start: int) -> tuple[list[list[Piece]], int]:
    """The comma-separated expressions up to the closing bracket, and where that is."""
    arguments: list[list[Piece]] = [[]]
    depth = 0
    formatting = False
    end = start
    for token in _TOKEN.finditer(text, start, start + _MAX_CALL):
        word, end = token[0], token.end()
        if word in ")]}":
            if not depth:
                break
            depth -= 1
        elif word in "([{":
            depth += 1
        elif depth or token[1] or word == "+":
            continue
        elif word == "=":  # A keyword argument is no word of the command.
            arguments[-1], formatting = [], True
        elif word == ",":
            arguments.append([])
            formatting = False
        elif word in ("%", ".format", ".split"):
            formatting = True
        elif not formatting:
            arguments[-1] += _value(token)
    return arguments, end


def _value(token: re.Match[str]) -> Iterator[Piece]:
    if literal := token[3]:
        quotes = 3 if literal[:3] in ('"""', "'''") else 1
        body = literal[quotes:-quotes].replace('\\"', ' "').replace("\\'", " '")
        yield _ESCAPED_LINE_END.sub(" \n", body), token.start(3) + quotes
    else:
        yield "python" if _INTERPRETER.fullmatch(token[0][:50]) else UNKNOWN, token.start()
