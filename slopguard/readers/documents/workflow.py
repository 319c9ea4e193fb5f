"""The scripts in CI configuration: GitHub, GitLab, Azure, CircleCI, Travis and their like."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from slopguard.readers.documents.excerpt import UNKNOWN, Excerpt, Piece, aligned, cut, substitute
from slopguard.readers.documents.install_lines import INDEX_VARIABLE, INSTALLER, read_script
from slopguard.readers.documents.shell import dialect_of
from slopguard.readers.source import Source
from slopguard.readers.yaml_document import Node, load_yaml

_SCRIPT_KEY = re.compile(
    r"run|bash|pwsh|powershell|cmds?|commands?|inlineScript|install|(?:build|test)_script"
    r"|(?:before_|after_)?script|before_(?:install|deploy)|after_(?:success|failure)"
    r"|(?:pre|post)_(?:install|build|create_environment)|\.[\w-]++"
)
_TEMPLATE = re.compile(r"\$?\{\{[^{}\n]*+\}\}|<< ?(?:parameters|pipeline)\.[\w.-]++ ?>>")
_LINE = re.compile(
    rf"^[ \t]*+(?:- ++)?(?:(?:{_SCRIPT_KEY.pattern}): ++)?((?:\\\n|[^\n])++)", re.MULTILINE
)
_FOLDED = re.compile(r"(?<=:)[^\S\n]++>[+-]? *+\n(([ \t]++).*+(?:\n\2.*+)*+)")


class _Setting(NamedTuple):
    """What a step takes from itself, its job and its file."""

    shell: str = ""
    folder: str = ""
    indexes: tuple[str, ...] = ()

    def within(self, node: Node) -> "_Setting":
        defaults = node.get("defaults").get("run")
        folders = (
            node.get("workingDirectory"),
            *(n.get("working-directory") for n in (node, defaults)),
        )
        indexes = [
            index
            for block in ("env", "variables", "environment")
            for name, value in node.get(block).pairs
            if INDEX_VARIABLE.fullmatch(name.text)
            for index in _TEMPLATE.sub(UNKNOWN, value.text).split()
        ]
        return _Setting(
            node.get("shell").text or defaults.get("shell").text or self.shell,
            next((folder.text for folder in folders if folder.text), self.folder),
            tuple(dict.fromkeys((*self.indexes, *indexes))),
        )


def read(source: Source, environ: Mapping[str, str]) -> None:
    if not INSTALLER.search(source.text):
        return
    trial = Source(source.path, source.text)
    root = load_yaml(trial)
    if trial.problems:
        # Templated or cut-off YAML: its lines still show what would run.
        lines = substitute(source, _FOLDED, _on_one_line)
        for line in _LINE.finditer(lines.text):
            if INSTALLER.search(line[1]):
                _run(source, cut(lines, *line.span(1)), _Setting())
        return
    pending, seen = [(root, "", _Setting())], set()
    while pending:
        node, key, setting = pending.pop()
        is_script = _SCRIPT_KEY.fullmatch(key) is not None
        if (node, is_script) in seen:
            continue
        seen.add((node, is_script))
        if node.pairs:
            setting = setting.within(node)
            pending += [(value, name.text, setting) for name, value in reversed(node.pairs)]
        pending += [(item, key, setting) for item in reversed(node.items)]
        if is_script and INSTALLER.search(node.text):
            script = Excerpt(source, aligned(source, node.text, node.start, node.end))
            _run(source, script, setting._replace(shell=setting.shell or key))


def _on_one_line(folded: re.Match[str]) -> Piece:
    return "\n" + folded[1].replace("\n", " "), folded.start(1) - 1


def _run(source: Source, raw: Source, setting: _Setting) -> None:
    script = substitute(raw, _TEMPLATE, lambda _: UNKNOWN)
    read_script(script, dialect_of(setting.shell), indexes=setting.indexes, folder=setting.folder)
    source.absorb(script)
