"""The gate cannot run these two, so the hook is all that sees what their projects install."""

import pytest

from tests.agents.hooking import shell, stock, write

PROJECT = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["{}"]\n'
SOUND = PROJECT.format("flask")
RYE = {"app/pyproject.toml": PROJECT.format("NAME")}
PIXI = {"app/pixi.toml": '[dependencies]\nzzchem = "*"\n[pypi-dependencies]\nNAME = "*"\n'}
PIXI_LOCK = (
    "version: 6\npackages:\n- pypi: INDEX/NAME-1.0-py3-none-any.whl\n  name: NAME\n  index: INDEX\n"
)


@pytest.fixture(autouse=True)
def projects(index):
    stock(index)


@pytest.mark.parametrize(("name", "decision"), [("reqeusts", "deny"), ("requests", "neutral")])
@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("cd app && rye sync", RYE),
        ("cd app/src && rye add flask", RYE),
        ("rye lock --pyproject app/pyproject.toml", RYE),
        ("rye sync", {"pyproject.toml": SOUND + '[tool.rye]\ndev-dependencies = ["NAME"]\n'}),
        ("rye sync --no-lock", {"pyproject.toml": SOUND, "requirements.lock": "-e file:.\nNAME\n"}),
        ("cd app && pixi install", PIXI),
        ("cd app && pixi add cudnn", PIXI),
        ("cd app/lib && pixi update", PIXI | {"app/lib/pyproject.toml": SOUND}),
        ("pixi install -e test --manifest-path app", PIXI),
        ("pixi install", {"pyproject.toml": SOUND + '[tool.pixi.pypi-dependencies]\nNAME = "*"\n'}),
        ("pixi install --frozen", {"pixi.toml": "", "pixi.lock": PIXI_LOCK}),
    ],
)
def test_the_project_is_judged(index, command, files, name, decision):
    files = {path: text.replace("INDEX", index.url) for path, text in files.items()}
    write({path: text.replace("NAME", name) for path, text in files.items()})
    reply = shell(command)
    assert reply.decision == decision, reply.reason
    assert ("`reqeusts` does not exist" in reply.reason) == (decision == "deny")


@pytest.mark.parametrize("command", ["rye install ruff", "pixi global install git", "pixi list"])
def test_other_commands_leave_the_project_alone(command):
    write({"pyproject.toml": PROJECT.format("reqeusts") + "[tool.pixi.workspace]\nname = 'a'\n"})
    assert shell(command).decision == "neutral"


@pytest.mark.parametrize("command", ["rye sync", "pixi install"])
def test_a_project_that_is_not_found_is_not_a_pass(command):
    assert "cannot be told" in shell(command).reason
