from pathlib import Path

import pytest

from slopguard.core.errors import UsageError
from slopguard.core.model import Level
from slopguard.store.config.files import user_path
from slopguard.store.config.layers import bundled, lists_holding
from slopguard.store.config.loading import load_settings, start_for


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_each_layer_overrides_the_last_and_lists_add_up(monkeypatch):
    write(user_path(), 'timeout = 5\nprivate = ["A_*"]\n[thresholds]\nnew-days = 7')
    write(
        "slopguard.toml",
        'timeout = 9\nstrict = true\nprivate = ["b"]\nthresholds.thin-weeks = 4\n'
        'rules = {thin = "off", lookalike = "warn"}',
    )
    monkeypatch.setenv("SLOPGUARD_STRICT", "0")
    settings = load_settings(index_url="https://flag.test/simple/")
    assert (settings.timeout, settings.strict, settings.private) == (9, False, ("a-*", "b"))
    assert (settings.thresholds.new_days, settings.thresholds.thin_weeks) == (7, 4)
    assert settings.levels == {"thin": None, "lookalike": Level.WARN}
    assert settings.index_url == "https://flag.test/simple/"
    assert load_settings(strict=True).strict


def test_the_team_server_takes_its_webhook_from_the_variable(monkeypatch):
    monkeypatch.setenv("SLOPGUARD_WEBHOOK_URL", "https://chat.test/variable")
    settings = load_settings(project=False, policy={"webhook-url": "https://chat.test/policy"})
    assert settings.webhook_url == "https://chat.test/variable"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# strct\nstrct = true", ':2: unknown key "strct"; the nearest known one is "strict"'),
        ('[rules]\n\nlookalik = "off"', ':3: unknown rule "lookalik".*"lookalike"'),
        ('rules.unreachable = "off"', ":1: rules.unreachable: .* must not pass"),
        ('allowlists = [\n"ros",\n"blendr"]', ':3: unknown list "blendr".*"blender"'),
        ('allowlists = ["../x.toml"]', ":1: .*outside the project"),
        ("timeout = true", ":1: timeout: expected a number"),
        ("timeout = nan", ":1: timeout: expected a number"),
        ('exclude = "docs"', ":1: exclude: expected a list"),
        ('[[allow]]\nname = "a"\nreason = "r"\n[[allow]]\nname = "b"', ':4: allow: "reason" is'),
        ('index-url = "https://x.test/simple/"', ":1: index-url: .* cannot name a host"),
        ('trusted-indexes = ["https://x.test/"]', ":1: trusted-indexes: .* cannot name a host"),
        ("\nstrict = = 1\n", ":2: is not valid TOML"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(text, message):
    write("slopguard.toml", text)
    with pytest.raises(UsageError, match="^slopguard.toml" + message):
        load_settings()


def test_a_broken_pyproject_stops_a_scan_only_if_it_holds_settings():
    write("pyproject.toml", '[project\ndependencies = ["slopguard"]')
    assert not load_settings().strict
    write("pyproject.toml", "[project\n[tool.slopguard]\nstrict = true")
    with pytest.raises(UsageError, match=r"pyproject\.toml:1"):
        load_settings()


def test_the_nearest_settings_win_and_an_outside_target_brings_its_own(monkeypatch):
    write("one/.git/HEAD", "")
    write("one/slopguard.toml", "timeout = 1")
    write("one/sub/pyproject.toml", "[tool.slopguard]\ntimeout = 2")
    write("one/other/pyproject.toml", "[project]")
    assert load_settings(Path("one/other")).timeout == 1
    monkeypatch.chdir("one/other")
    assert load_settings(start_for(["../sub"])).timeout == 2


def test_every_shipped_list_loads_and_only_a_team_list_approves():
    write("slopguard.toml", f"allowlists = {list(bundled())}")
    assert "bpy" in load_settings().host_modules
    assert load_settings().approvals == ()
    write("team.toml", (bundled()["ros"].parent / "examples/team.toml").read_text())
    write("slopguard.toml", 'allowlists = ["team.toml"]')
    assert [approval.name for approval in load_settings().approvals] == ["acme-example-client"]


def test_finding_the_list_that_holds_a_module():
    assert lists_holding("FreeCAD.Base") == ("freecad",)
    assert lists_holding("google-colab") == lists_holding("google.colab.auth") == ("colab",)
    assert lists_holding("google") == ()


def test_a_project_may_trust_an_organisation_or_a_user_but_no_bare_name(tmp_path):
    settings = tmp_path / "slopguard.toml"
    settings.write_text('trusted-owners = ["org:acme", "User: Ann"]\n')
    assert load_settings().trusted_owners == ("org:acme", "user:Ann")
    for entry in ("acme", "org:", "team:acme"):
        settings.write_text(f'trusted-owners = ["{entry}"]\n')
        with pytest.raises(UsageError, match='expected "org:NAME" or "user:NAME"'):
            load_settings()


def test_settings_merge_from_the_repositorys_root_down(tmp_path):
    (tmp_path / ".git").mkdir()
    (tmp_path / "svc").mkdir()
    root = 'timeout = 5\nstrict = true\n[[allow]]\nname = "ferns"\nreason = "Read"\n'
    (tmp_path / "slopguard.toml").write_text(root)
    (tmp_path / "svc/pyproject.toml").write_text("[tool.slopguard]\ntimeout = 7\n")
    settings = load_settings(tmp_path / "svc")
    assert (settings.timeout, settings.strict) == (7, True)
    assert [each.name for each in settings.approvals] == ["ferns"]
