"""What a wheel or an sdist does unasked. Nothing here runs code or does I/O."""

import ast
from collections.abc import Iterator

from slopguard.core.behaviour import Act, Behaviour, Contents, Effect, Trigger, Unread
from slopguard.readers.python.syntax import dotted, parse

VERSION = 0
"""Raise it whenever an archive could be read differently: caches hold it."""

_EFFECTS = {
    "exec": Effect.COMPUTED_CODE,
    "subprocess": Effect.PROCESS,
    "system": Effect.PROCESS,
    "urlopen": Effect.NETWORK,
}


def read(contents: Contents) -> Behaviour:
    acts: list[Act] = []
    unread = []
    paths = [path for path in contents.members if path.endswith((".py", ".pth"))]
    for path, data in contents.read(paths).items():
        if tree := parse(data):
            acts += _acts(path, tree)
        elif path.endswith(".py"):
            unread.append(Unread(path, "it is not valid Python"))
    if not contents.filename.endswith(".whl"):
        acts = [a._replace(trigger=Trigger.BUILD) if "/" not in a.path else a for a in acts]
    acts += [Act(Effect.NATIVE_CODE, path) for path in contents.members if path.endswith(".so")]
    acts.sort(key=lambda act: list(Effect).index(act.effect))
    return Behaviour(contents.filename, tuple(acts), tuple(unread))


def added(new: Contents, old: Contents, since: str) -> Behaviour:
    before, after = read(old), read(new)
    known = {(act.effect, act.text) for act in before.acts}
    acts = [act for act in after.acts if (act.effect, act.text) not in known]
    if old.filename.endswith(".whl") and not new.filename.endswith(".whl"):
        acts.append(Act(Effect.NO_WHEEL, new.filename))
    unread = [each for each in after.unread if old.members.get(each[0]) != new.members[each[0]]]
    return Behaviour(new.filename, tuple(acts), tuple(unread), since)


def _acts(path: str, tree: ast.Module) -> Iterator[Act]:
    named = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    trigger = Trigger.START if path.endswith(".pth") else Trigger.IMPORT
    for statement in tree.body:
        if isinstance(statement, ast.FunctionDef) and statement.name not in named:
            continue
        for node in ast.walk(statement):
            if isinstance(node, ast.Call):
                text = ast.unparse(node)[:160]
                for effect in {_EFFECTS[word] for word in dotted(node.func) if word in _EFFECTS}:
                    if effect is Effect.COMPUTED_CODE and "decode" in text:
                        effect = Effect.DECODED_CODE
                    yield Act(effect, path, node.lineno, text, trigger)
