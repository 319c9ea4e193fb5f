import json
from pathlib import Path

import pytest

from slopguard.cli.main import run as main
from slopguard.store.config.files import user_path

MINE = '[[allow]]\nname = "My_Kit"\n# why\nreason = "r"\nrules = [\n  "thin",\n]\n'
OTHER = '# Reviewed by Ann\n[[allow]]\nname  = "other" # keep\nreason = "r"\n'
SHARED = MINE.replace("allow", "tool.slopguard.allow")


def listed(capsys, *options):
    capsys.readouterr()
    assert main(["approvals", "list", "--format", "json", *options]) == 0
    return {each["name"]: each for each in json.loads(capsys.readouterr().out)["approvals"]}


def test_origin_lapse_and_use(index, capsys):
    for name in ("ferns", "moss", "reed"):
        index.add(name, age_days=5)
    Path("slopguard.toml").write_text(
        'allow = [{name = "ferns", reason = "r"}, {name = "moss", reason = "r", absent = true}]'
    )
    assert listed(capsys, "--offline")["moss"]["lapsed"] is None
    assert main(["allow", "reed", "--user", "--reason", "r", "--versions", "<2"]) == 0
    assert all(each["unused"] for each in listed(capsys).values())
    Path("requirements.txt").write_text("ferns\nmoss\n")
    assert main(["scan"]) == 1
    found = listed(capsys)
    assert {name: (each["lapsed"], each["unused"]) for name, each in found.items()} == {
        "ferns": (False, False),
        "moss": (True, True),
        "reed": (False, True),
    }
    assert (found["reed"]["origin"], found["reed"]["versions"]) == (str(user_path()), "<2")
    assert main(["approvals", "list"]) == 0
    assert "moss  lapsed: the name did not exist" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "before", "after"),
    [
        ("slopguard.toml", f"# top\nstrict = true\n\n{MINE}", "# top\nstrict = true\n"),
        ("slopguard.toml", f"{MINE}\n{OTHER}\n{MINE}", OTHER),
        (
            "slopguard.toml",
            f"\ufeff{MINE}{OTHER}".replace("\n", "\r\n"),
            f"\ufeff{OTHER}".replace("\n", "\r\n"),
        ),
        ("slopguard.toml", 'allow = [{name = "my-kit", reason = "r"}] # a\n', "allow = [] # a\n"),
        (
            "pyproject.toml",
            f"[project]\n\n{SHARED}\n# b\n[tool.x]\n",
            "[project]\n\n# b\n[tool.x]\n",
        ),
    ],
)
def test_revoking_keeps_the_rest_of_the_file(file, before, after):
    Path(file).write_bytes(before.encode())
    assert main(["approvals", "revoke", "my.kit"]) == 0
    assert Path(file).read_bytes() == after.encode()
    assert main(["approvals", "revoke", "my.kit"]) == 2


def test_revoking_reaches_included_lists_but_not_the_policy(capsys, home, monkeypatch):
    Path("slopguard.toml").write_text('allowlists = ["team.toml"]\n')
    Path("team.toml").write_text(MINE)
    (policy := home / "policy.toml").write_text(MINE)
    monkeypatch.setenv("SLOPGUARD_POLICY", str(policy))
    assert main(["approvals", "revoke", "my-kit"]) == 2
    assert (Path("team.toml").read_text(), policy.read_text()) == ("", MINE)
    assert "cannot be revoked locally" in capsys.readouterr().err


def test_the_list_tells_the_policys_from_those_that_it_overrules(capsys, home, monkeypatch):
    Path("slopguard.toml").write_text(OTHER)
    (policy := home / "policy.toml").write_text(f"local-approvals = false\n{MINE}")
    monkeypatch.setenv("SLOPGUARD_POLICY", str(policy))
    found = listed(capsys, "--offline")
    assert {name: (each["local"], each["ignored"]) for name, each in found.items()} == {
        "my-kit": (False, False),
        "other": (True, True),
    }
