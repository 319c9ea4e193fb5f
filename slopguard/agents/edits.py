"""Applies an agent's editing tools and patches to a draft of the files.

Where the result cannot be told, the draft gets None as the file's text.
"""

import json
import re
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from slopguard.agents.events import json_table, text_in
from slopguard.collect.files import Draft, locate

_PATCH_START = "*** Begin Patch"
_PATCH_HEADER = r"(?m)^[ \t]*+\*\*\* (Add File|Update File|Delete File): (.*)\n"
_DIFF_HEADER = r"(?m)^--- ([^\t\n]++).*+\n\+\+\+ ([^\t\n]++).*+\n"
_MOVE = "*** Move to: "


def apply_tool(tool: str, arguments: dict[str, Any], folder: Path, draft: Draft) -> None:
    if isinstance(replacements := arguments.get("replacements"), list):
        for each in replacements:
            apply_tool("replace", each if isinstance(each, dict) else {}, folder, draft)
        return
    written = text_in(arguments, "file_path", "path", "notebook_path", "filePath", "target_file")
    if not written:
        apply_patch(text_in(arguments, "command", "input", "patch"), folder, draft)
        return
    path = locate(folder, _without_scheme(written))
    whole = [arguments[key] for key in ("content", "contents", "file_text") if key in arguments]
    if arguments.get("command") == "view":
        return
    if tool == "delete":
        draft.remove(path)
    elif tool == "notebookedit":
        _add_cell(path, arguments, draft)
    elif tool == "editnotebookfile":
        _add_cell(path, _as_notebook_edit(arguments), draft)
    elif tool == "inserteditintofile":  # A second model decides where the code goes.
        draft.misfit(path, text_in(arguments, "code"))
    elif whole and isinstance(whole[0], str):
        draft.write(path, whole[0])
    elif isinstance(line := arguments.get("insert_line"), int):
        lines = (draft.text(path) or "").split("\n")
        lines.insert(line, text_in(arguments, "new_str", "insert_text"))
        draft.write(path, "\n".join(lines))
    else:
        edits = arguments.get("edits")
        for edit in edits if isinstance(edits, list) else [arguments]:
            _replace(path, edit if isinstance(edit, dict) else {}, draft)


def _without_scheme(written: str) -> str:
    """VS Code's tools also take a file's URI."""
    if not written.startswith("file://"):
        return written
    path = unquote(written.removeprefix("file://"))
    return path[1:] if path[2:3] == ":" else path  # file:///c:/work


def _as_notebook_edit(arguments: dict[str, Any]) -> dict[str, Any]:
    """VS Code's arguments under Claude Code's names."""
    code = arguments.get("newCode")
    return {
        "edit_mode": arguments.get("editType"),
        "cell_type": "markdown" if arguments.get("language") == "markdown" else "code",
        "new_source": "\n".join(map(str, code)) if isinstance(code, list) else code,
    }


def _replace(path: Path, edit: dict[str, Any], draft: Draft) -> None:
    old = text_in(edit, "old_string", "old_str", "oldString").replace("\r\n", "\n")
    new = text_in(edit, "new_string", "new_str", "newString")
    text = draft.text(path)
    if text == "" == old:
        draft.write(path, new)
    elif text is None or not old:
        draft.misfit(path, new)
    elif old in text:
        # Where the text occurs twice, a tool either replaces both or fails.
        draft.write(path, text.replace(old, new))
    else:
        _splice(path, old.strip("\n").split("\n"), new.strip("\n").split("\n"), 0, draft)


def _splice(path: Path, old: list[str], new: list[str], start: int, draft: Draft) -> int:
    """Replaces whole lines, whatever their indentation. Returns the line after them."""
    text = draft.text(path)
    lines = (text or "").split("\n")
    bare = "".join(f"\n{line.strip()}" for line in lines[start:]) + "\n"
    found = bare.find("".join(f"\n{line.strip()}" for line in old) + "\n")
    if text is None or found < 0:
        draft.misfit(path, "\n".join(new))
        return 0
    at = start + bare.count("\n", 0, found) if old else len(lines) - (lines[-1] == "")
    lines[at : at + len(old)] = new
    draft.write(path, "\n".join(lines))
    return at + len(new) if old else start


def _add_cell(path: Path, arguments: dict[str, Any], draft: Draft) -> None:
    """Only additions are judged, so the cell that it replaces may as well stay."""
    if arguments.get("edit_mode") == "delete":
        return
    notebook = json_table(draft.text(path) or "") or {"nbformat": 4, "metadata": {}}
    cells = notebook.get("cells")
    cells = [cell for cell in cells if isinstance(cell, dict)] if isinstance(cells, list) else []
    replaced = (cell for cell in cells if cell.get("id", "") == arguments.get("cell_id"))
    kind = text_in(arguments, "cell_type") or text_in(next(replaced, {}), "cell_type") or "code"
    cell = {"cell_type": kind, "metadata": {}, "source": text_in(arguments, "new_source")}
    draft.write(path, json.dumps(notebook | {"cells": [*cells, cell]}, indent=1))


def apply_patch(patch: str, folder: Path, draft: Draft) -> None:
    """In the format of Codex's `apply_patch`."""
    if _PATCH_START not in patch:
        return
    parts = re.split(_PATCH_HEADER, patch.replace("\r\n", "\n").rstrip() + "\n")
    for action, written, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        path, lines = locate(folder, written.strip()), body.split("\n")[:-1]
        if action == "Delete File":
            draft.remove(path)
        elif action == "Add File":
            draft.write(path, "".join(f"{line[1:]}\n" for line in lines if line[:1] == "+"))
        else:
            _update(path, lines, draft)
            if lines and lines[0].startswith(_MOVE):
                text, target = draft.text(path), locate(folder, lines[0][len(_MOVE) :].strip())
                draft.remove(path)
                draft.write(target, text)
                draft.origins[target] = path
                if path in draft.fragments:
                    draft.fragments[target] = draft.fragments.pop(path)


def apply_diff(diff: str, folder: Path, draft: Draft, *, reverse: bool = False) -> None:
    """A unified diff, as `git apply` and `patch` take."""
    parts = re.split(_DIFF_HEADER, diff.replace("\r\n", "\n"))
    for old, new, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        written = (old if new == "/dev/null" else new).strip()
        path = locate(folder, written[2:] if written.startswith(("a/", "b/")) else written)
        lines = [line for line in body.split("\n") if line[:1] in ("", " ", "+", "-", "@")]
        if reverse:
            old, new = new, old
            lines = [{"+": "-", "-": "+"}.get(line[:1], line[:1]) + line[1:] for line in lines]
        if new == "/dev/null":
            draft.remove(path)
        else:
            _update(path, ["@@" if line[:1] == "@" else line for line in lines], draft)


def _update(path: Path, lines: list[str], draft: Draft) -> None:
    hunks: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        if line.startswith("@@"):
            hunks.append((line[2:].strip(), []))
        elif not line.startswith("***"):
            hunks[-1][1].append(line)
    start = 0
    for anchor, body in hunks:
        if anchor:
            following = [line.strip() for line in (draft.text(path) or "").split("\n")[start:]]
            start += following.index(anchor) if anchor in following else 0
        while body and not body[-1]:
            body.pop()
        if body:
            old = [line[1:] for line in body if line[:1] != "+"]
            new = [line[1:] for line in body if line[:1] != "-"]
            start = _splice(path, old, new, start, draft)
