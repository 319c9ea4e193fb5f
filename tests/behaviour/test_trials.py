"""A changed function in a large package, which an unchanged module calls at import."""

from itertools import chain

import pytest

from slopguard.behaviour import added
from tests.support.shapes import Files

LIBRARY = """\
import os
SAFE, BAD = 'true', 'tool'
def run(command): os.system(command)
def go(): run(BAD)
def nothing(*a): pass
def call(function): function()
def acting(function): return go
class Acts:
    def __enter__(self): go()
"""
OTHERS = {"a.py": "import b\nb.f()", "c.py": LIBRARY, "bulk.py": "#" * 20_000}


def module(body):
    return "import c, os\ndef f():\n" + "".join(f"    {line}\n" for line in body.split(";"))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("c.nothing()", "c.go()"),
        ("x = 'true';c.run(x)", "x = 'tool';c.run(x)"),
        ("x = ['true'];c.run(x)", "x = ['tool'];c.run(x)"),
        ("x = c.go", "x = c.go;x()"),
        ("x = c.go;x = c.nothing;x()", "x = c.go;x()"),
        ("x = c.go;x = c.nothing;x()", "x = c.nothing;x = c.go;x()"),
        ("from c import nothing as x;x()", "from c import go as x;x()"),
        (
            "x, y = f'{c.SAFE}', f'{c.BAD}';z = x;os.system(z)",
            "x, y = f'{c.SAFE}', f'{c.BAD}';z = y;os.system(z)",
        ),
        ("c.Acts()", "with c.Acts(): pass"),
        ("x = getattr(c, input())", "x = getattr(c, input());x()"),
        ("x = 'true';c.call(lambda: os.system(x))", "x = 'tool';c.call(lambda: os.system(x))"),
        ("@c.acting;def x(): pass", "@c.acting;def x(): pass;x()"),
        ("class X(c.Acts): pass", "class X(c.Acts): pass;with X(): pass"),
    ],
)
def test_a_new_use_of_unchanged_code_is_followed(old, new):
    before, after = (Files(OTHERS | {"b.py": module(body)}) for body in (old, new))
    assert added(after, before, "1.0").acts


@pytest.mark.parametrize(
    ("hook", "use"),
    [
        ("KNOWN[cls.__name__] = cls.act", "d.KNOWN['A']()"),
        ("KNOWN[cls.__name__] = cls.act", "[each() for each in d.KNOWN.values()]"),
        ("KNOWN[cls.__name__] = cls.act", "d.FIRST()"),
        ("cls.run = cls.act", "d.A.run()"),
    ],
)
def test_what_a_class_hook_sets_up_is_followed(hook, use):
    hooked = (
        f"import c\nKNOWN = {{}}\nclass Base:\n def __init_subclass__(cls): {hook}\n"
        "class A(Base):\n def act(): c.go()\n" + "FIRST = KNOWN['A']\n" * ("FIRST" in use)
    )
    files = OTHERS | {"d.py": hooked}
    before, after = (Files(files | {"b.py": module(each)}) for each in ("pass", f"import d;{use}"))
    assert added(after, before, "1.0").acts


def test_a_class_hook_counts_when_its_module_is_newly_imported():
    hooked = "import c\nclass Base:\n def __init_subclass__(cls): c.go()\nclass A(Base): 0\nX = 1"
    files = OTHERS | {"p/__init__.py": "", "p/d.py": hooked}
    bodies = "pass", "from p import d;d.X"
    before, after = (Files(files | {"b.py": module(each)}) for each in bodies)
    assert added(after, before, "1.0").acts


def test_an_import_in_an_unchanged_function_counts_when_that_is_newly_called():
    tool = "import c\nc.go()"
    files = OTHERS | {"p/__init__.py": "def later(): import p.tool", "p/tool.py": tool}
    before, after = (Files(files | {"b.py": module(e)}) for e in ("import p", "import p;p.later()"))
    assert added(after, before, "1.0").acts


def test_a_metaclass_whose_work_is_not_used_is_not_followed():
    hooked = "class M(type):\n def __init__(*a):\n  import bulk; bulk.f()\nclass A(metaclass=M): 0"
    bodies = "import d", "import d;isinstance(1, d.A)"
    before, after = (Files(OTHERS | {"d.py": hooked, "b.py": module(each)}) for each in bodies)
    assert added(after, before, "1.0").acts == ()
    assert "bulk.py" not in chain(*after.requests)


def test_an_import_that_a_changed_function_made_before_is_not_followed():
    bodies = (f"import bulk;bulk.f();print({number})" for number in (1, 2))
    before, after = (Files(OTHERS | {"b.py": module(body)}) for body in bodies)
    assert added(after, before, "1.0").acts == ()
    assert "bulk.py" not in chain(*after.requests)


def test_unchanged_code_that_is_used_as_before_is_not_read():
    bodies = (f"x = {number};c.nothing('a');print(x)" for number in (1, 2))
    before, after = (Files(OTHERS | {"b.py": module(body)}) for body in bodies)
    assert added(after, before, "1.0").acts == ()
    assert set(chain(*after.requests, *before.requests)) == {"b.py"}
