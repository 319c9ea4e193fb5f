"""Commands in YAML and JSON settings: CI jobs, dev containers and MCP servers."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from slopguard.core.installers import RESOLVER_VARIABLES
from slopguard.readers.documents.install_lines import INDEX_VARIABLE, INSTALLER, read_script
from slopguard.readers.documents.scripts import dialect_of
from slopguard.readers.source import (
    UNKNOWN,
    Excerpt,
    Piece,
    Source,
    aligned,
    command_line,
    cut,
    substitute,
)
from slopguard.readers.yaml_document import Node, load_json, load_yaml

_SCRIPT_KEY = re.compile(
    r"run|sh|bash|ps|pwsh|powershell|cmds?|commands?|inlineScript|(?:[a-z]++_)?script"
    r"|init|install|finally|(?:before|after|pre|post|on)[_-][\w-]++|\.[\w-]++"
    r"|create_environment|html|htmlzip|pdf|epub"  # Jobs of Read the Docs.
)
_TEMPLATE = re.compile(r"\$?\{\{[^{}\n]*+\}\}|<< ?(?:parameters|pipeline)\.[\w.-]++ ?>>")
_LINE = re.compile(
    rf"^[ \t]*+(?:- ++)?(?:(?:{_SCRIPT_KEY.pattern}): ++)?((?:\\\n|[^\n])++)", re.MULTILINE
)
_FOLDED = re.compile(r"(?<=:)[^\S\n]++>[+-]? *+\n(([ \t]++).*+(?:\n\2.*+)*+)")

_DEVCONTAINER_STAGES = (
    "initialize",
    "onCreate",
    "updateContent",
    "postCreate",
    "postStart",
    "postAttach",
)
_FEATURE_OPTIONS = {"python": ("toolsToInstall",), "pipx-package": ("package", "injections")}

_MCP_TOKEN = re.compile(
    r"""(?://|#).*+|(?:"((?:[^"\\\n]|\\.)*+)"?|'([^'\n]*+)'|([\w-]++))(\s*+[:=])?|[{}]|^\[""",
    re.MULTILINE,
)
_CONTAINER = re.compile(r"""command["']? *+[:=][ \[]*+["'](?:docker|podman)\b""")


class _StepContext(NamedTuple):
    """What a step takes from itself, its job and its file."""

    shell: str = ""
    folder: str = ""
    indexes: tuple[str, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()

    def within(self, node: Node) -> "_StepContext":
        defaults = node.get("defaults").get("run")
        folders = (
            node.get("workingDirectory"),
            *(n.get("working-directory") for n in (node, defaults)),
        )
        blocks = ("env", "variables", "environment")
        variables = ((k.text, v.text) for block in blocks for k, v in node.get(block).pairs)
        values = _index_values(node, *blocks)
        indexes = [index for each in values for index in _TEMPLATE.sub(UNKNOWN, each).split()]
        return _StepContext(
            node.get("shell").text or defaults.get("shell").text or self.shell,
            next((folder.text for folder in folders if folder.text), self.folder),
            tuple(dict.fromkeys((*self.indexes, *indexes))),
            (*self.variables, *(each for each in variables if each[0] in RESOLVER_VARIABLES)),
        )


def read_workflow(source: Source) -> None:
    if not INSTALLER.search(source.text):
        return
    trial = Source(source.path, source.text)
    root = load_yaml(trial)
    if trial.problems:
        # Templated or cut-off YAML: its lines still show what would run.
        lines = substitute(source, _FOLDED, _on_one_line)
        for line in _LINE.finditer(lines.text):
            if INSTALLER.search(line[1]):
                _read_step(source, cut(lines, *line.span(1)), _StepContext())
        return
    pending, seen = [(root, "", _StepContext())], set()
    while pending:
        node, key, context = pending.pop()
        is_script = _SCRIPT_KEY.fullmatch(key) is not None
        if (node, is_script) in seen:
            continue
        seen.add((node, is_script))
        if node.pairs:
            context = context.within(node)
            pending += [(value, name.text, context) for name, value in reversed(node.pairs)]
        pending += [(item, key, context) for item in reversed(node.items)]
        if is_script and INSTALLER.search(node.text):
            script = Excerpt(source, aligned(source, node.text, node.start, node.end))
            _read_step(source, script, context._replace(shell=context.shell or key))


def _on_one_line(folded: re.Match[str]) -> Piece:
    return "\n" + folded[1].replace("\n", " "), folded.start(1) - 1


def _read_step(source: Source, raw: Source, context: _StepContext) -> None:
    script = substitute(raw, _TEMPLATE, UNKNOWN)
    read_script(
        script,
        dialect_of(context.shell),
        indexes=context.indexes,
        variables=context.variables,
        folder=context.folder,
        into=source,
    )


def read_devcontainer(source: Source) -> None:
    if not INSTALLER.search(source.text) and "toolsToInstall" not in source.text:
        return
    # Comments and trailing commas are allowed here, so the problems are dropped.
    root = load_json(Source(source.path, source.text))
    indexes = " ".join(_index_values(root, "containerEnv", "remoteEnv")).split()
    for feature, options in root.get("features").pairs:
        name = feature.text.rpartition("/")[2].partition(":")[0]
        for option in _FEATURE_OPTIONS.get(name, ()):
            value = options.get(option)
            names = aligned(source, value.text.replace(",", " "), value.start, value.end)
            script = Excerpt(source, [("pip install ", value.start), *names])
            read_script(script, indexes=indexes, into=source)
    for stage in _DEVCONTAINER_STAGES:
        setting = root.get(f"{stage}Command")
        # An object holds named commands that run side by side.
        for command in [value for _, value in setting.pairs] or [setting]:
            read_script(_script(source, command), indexes=indexes, into=source)


def _index_values(node: Node, *blocks: str) -> list[str]:
    """Of the variables in these blocks that name indexes."""
    pairs = (pair for block in blocks for pair in node.get(block).pairs)
    return [value.text for name, value in pairs if INDEX_VARIABLE.fullmatch(name.text)]


def _script(source: Source, command: Node) -> Excerpt:
    """A string goes to a shell; an array is a program and its arguments."""
    if command.items:
        return Excerpt(source, command_line((word.text, word.start + 1) for word in command.items))
    return Excerpt(source, aligned(source, command.text, command.start, command.end))


def read_mcp(source: Source) -> None:
    """A server's `command` and `args`, in JSON with comments or in TOML.

    No parser is used, since these are pasted as fragments as often as they are whole files.
    """
    if _CONTAINER.search(source.text):
        source.unchecked.append("container images")
    if "command" not in source.text or not INSTALLER.search(source.text):
        return
    tables: list[dict[str, list[Piece]]] = [{}]
    values: list[Piece] = []
    for token in _MCP_TOKEN.finditer(source.text):
        group = next((number for number in (1, 2, 3) if token[number] is not None), None)
        if token[0] == "{":
            tables.append({})
        elif token[0] == "}" or (token[0] == "[" and len(tables) == 1):
            _read_server(source, tables.pop())
            tables, values = tables or [{}], []
        elif group and token[4]:
            values = tables[-1][token[group]] = []
        elif group in (1, 2):
            text = token[group].lstrip()
            values.append((text.rstrip().replace("\\\\", "/"), token.end(group) - len(text)))
    for table in tables:
        _read_server(source, table)


def _read_server(source: Source, table: Mapping[str, list[Piece]]) -> None:
    command = table.get("command") or (table.get("path") if "args" in table else None)
    if command:
        words = command + table.get("args", [])
        script = Excerpt(source, words if len(words) == 1 else command_line(words))
        read_script(script, into=source)
