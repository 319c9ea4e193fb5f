import pytest

from slopguard.cli import shortcut, verdicts
from slopguard.cli.app import app


@pytest.mark.parametrize(
    "arguments",
    [
        ["a.py", "-", "--strict", "b.txt"],
        ["--format=json", "-v", "-o", "out.json", "a.py"],
        ["--offline", "--index-url", "https://index.test/simple/", "--", "--strict", "-x"],
        ["--format", "text", "--format", "json", "--output", "-", "a.py"],
    ],
)
@pytest.mark.parametrize("command", ["scan", "check"])
def test_the_shortcut_reads_arguments_as_typer_does(monkeypatch, command, arguments):
    defaults = getattr(verdicts, command).__kwdefaults__
    calls = []
    monkeypatch.setattr(verdicts, command, lambda *given, **options: calls.append((given, options)))
    with pytest.raises(SystemExit):
        app([command, *arguments])
    operands, options = shortcut.parse(command, arguments)
    assert calls == [((operands,), defaults | options)]


@pytest.mark.parametrize("arguments", [["-h"], ["--format"], ["--strict=1"], ["--form", "json"]])
def test_other_forms_are_left_to_typer(arguments):
    assert shortcut.parse("scan", arguments) is None
