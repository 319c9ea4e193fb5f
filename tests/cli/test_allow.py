"""`allow` with several names, --with-dependencies and --from, and the same offer at the gate."""

from pathlib import Path

import pytest

from slopguard.cli.main import run as run_here
from slopguard.readers.manifests.metadata import need_in
from slopguard.session import dependencies
from slopguard.store.config.loading import load_settings
from tests.support.commands import at_terminal

ROOT = "zq-agent"


@pytest.fixture
def allow(capsys):
    """The exit code, and what was said."""

    def allow(*arguments):
        code = run_here(["allow", *arguments, "--reason", "ours"])
        return code, capsys.readouterr().err

    return allow


@pytest.fixture
def family(index):
    requires = ["zq-old-glue", "requests", "zq-win; os_name == 'none'", "zq-gui; extra == 'gui'"]
    index.add(ROOT, requires=requires, extras=["gui"], owners=["ann"])
    index.add_established("zq-old-glue", requires=["zq-core[fast]>=1"])
    core = [ROOT, "zq-fast; extra == 'fast'", "zq-slow; extra == 'slow'"]
    index.add("zq-core", requires=core, extras=["fast", "slow"], owners=["bob"], organisation="zq")
    for name in ("zq-win", "zq-gui", "zq-fast", "zq-slow"):
        index.add(name)
    index.add("zq-vouched", age_days=60)
    index.add_established("requests", age_days=500, requires=["zq-vouched"])
    return {ROOT, "zq-core", "zq-win", "zq-fast"}


def approved():
    return {approval.name: approval for approval in load_settings().approvals}


def lock(*names):
    entries = (f'[[package]]\nname = "{name}"\nversion = "1.0"\n' for name in names)
    Path("poetry.lock").write_text("\n".join([*entries, '[metadata]\nlock-version = "2.0"']))


def test_several_names_are_written_together_or_not_at_all(index, allow):
    index.add("zq-one", owners=["ann"])
    index.add("zq-two", owners=["bob"])
    index.fail(403, path="zq-two")
    assert allow("zq-one", "zq-two")[0] == 3
    assert allow("zq-one", "not a name")[0] == 2
    assert approved() == {}
    index.recover()
    code, said = allow("zq-one", "ZQ_two", "zq-none")
    owners = {name: each.owners for name, each in approved().items()}
    assert (code, owners) == (0, {"zq-one": ("ann",), "zq-two": ("bob",), "zq-none": None})
    assert "zq-none: The index has no such project" in said


def test_one_command_lets_the_install_and_the_lock_through(family, allow, run, make_venv):
    venv = make_venv()
    code, said = allow(ROOT, "--with-dependencies", "--versions", "<2")
    assert (code, set(approved())) == (0, family), said
    listing = "zq-core (organisation zq, owned by bob): new-project, thin; required by zq-old-glue"
    assert said.index(listing) < said.index("Approved")
    assert (approved()[ROOT].owners, approved()[ROOT].versions) == (("ann",), "<2")
    assert (approved()["zq-core"].owners, approved()["zq-core"].versions) == (("bob",), "")
    result = run("pip", "install", ROOT, env=venv.env)
    assert result.code == 0, str(result)
    lock(*family, "zq-old-glue", "requests", "zq-vouched")
    assert run("scan", "poetry.lock").code == 0


def test_a_dependency_that_only_a_sibling_vouches_for_still_installs(index, allow, run, make_venv):
    index.add(ROOT, requires=["zq-cousin", "requests"])
    index.add("zq-cousin", owners=["ann"])
    index.add_established("requests", owners=["ann", "bob"])
    assert (allow(ROOT, "--with-dependencies")[0], set(approved())) == (0, {ROOT})
    result = run("pip", "install", ROOT, env=make_venv().env)
    assert result.code == 0, str(result)


def test_an_extra_adds_its_requirements(family, allow):
    assert allow(f"{ROOT}[GUI]", "--with-dependencies")[0] == 0
    assert set(approved()) == family | {"zq-gui"}


def test_versions_choose_the_release_that_is_followed(index, allow):
    index.add(ROOT, "1.0", requires=["zq-then"])
    index.add(ROOT, "2.0", requires=["zq-now"])
    index.add("zq-then")
    index.add("zq-now")
    assert allow(ROOT, "--with-dependencies", "--versions", "<2")[0] == 0
    assert set(approved()) == {ROOT, "zq-then"}


@pytest.mark.parametrize("rule", ["malicious", "quarantined", "denied", "not-found"])
def test_harm_and_missing_names_are_neither_covered_nor_followed(index, allow, rule):
    index.add(ROOT, requires=["zq-bad", "zq-fine"])
    index.add("zq-fine")
    index.add("zq-behind")
    records = [{"id": "MAL-2026-1"}] if rule == "malicious" else []
    index.add("zq-bad", requires=["zq-behind"], vulnerabilities=records)
    if rule == "quarantined":
        index.set_status("zq-bad", "quarantined")
    if rule == "denied":
        Path("slopguard.toml").write_text('deny = ["zq-bad"]\n')
    if rule == "not-found":
        index.remove("zq-bad")
    Path("requirements.txt").write_text(f"zq-bad  # slopguard: ignore[{rule}]\n")
    for arguments in (
        [ROOT, "--with-dependencies"],
        ["zq-bad", "--with-dependencies"],
        ["--from", "requirements.txt"],
    ):
        code, said = allow(*arguments)
        assert (code, set(approved())) == (1, {ROOT, "zq-fine"}), said
        assert f"Not approved: zq-bad [{rule}]" in said
    assert "zq-behind" not in index.asked()


def test_an_outage_among_the_dependencies_writes_nothing(family, index, allow):
    index.fail(403, path="zq-fast")
    assert (allow(ROOT, "--with-dependencies")[0], approved()) == (3, {})


def test_requirements_that_cannot_be_read_are_owned_up_to(make_index, allow):
    make_index(default=True, json_api=False).add(ROOT, sdist=True)
    code, said = allow(ROOT, "--with-dependencies")
    assert (code, set(approved())) == (3, {ROOT})
    assert f"What {ROOT} requires could not be read" in said


def test_too_many_dependencies_write_nothing(family, allow, monkeypatch):
    monkeypatch.setattr(dependencies, "MOST_DEPENDENCIES", 3)
    code, said = allow(ROOT, "--with-dependencies")
    assert (code, approved()) == (2, {})
    assert "write a lock file" in said


def test_from_a_lock_covers_just_what_it_has_blocked(family, allow, run):
    lock(ROOT, "zq-gui", "zq-old-glue", "requests", "zq-vouched")
    assert allow("--from", "poetry.lock")[0] == 0
    assert set(approved()) == {ROOT, "zq-gui"}
    assert run("scan", "poetry.lock").code == 0
    assert allow("--from", "poetry.lock") == (0, "Nothing to approve.\n")


def test_from_requirements_follows_dependencies_at_their_pins(family, index, allow):
    index.add("zq-core", "2.0", requires=["zq-slow"])
    Path("requirements.txt").write_text(f"{ROOT}\nzq-core==1.0\n===\n")
    code, said = allow("--from", "requirements.txt")
    assert (code, set(approved())) == (3, family)
    assert "Not read: requirements.txt:3" in said


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a project"),
        (["a[b]"], "--with-dependencies"),
        (["a", "--with-dependencies", "--rule", "malicious"], "never cover known harm"),
        (["--from", "."], "is a folder"),
        (["--from", "gone.txt"], "no such file"),
        (["--from", "gone.txt", "--versions", "<2"], "none is named"),
    ],
)
def test_bad_usage(index, allow, arguments, cause):
    code, said = allow(*arguments)
    assert (code, cause in said, index.asked()) == (2, True, set()), said


def test_a_first_upload_is_seen_despite_a_cached_miss(index, allow):
    assert run_here(["check", ROOT]) == 1
    index.add(ROOT, age_days=0)
    assert allow(ROOT)[0] == 0
    assert run_here(["check", ROOT]) == 0


@pytest.mark.parametrize(
    ("marker", "needed"),
    [
        ("sys_platform == 'other'", True),
        ("extra == 'b'", False),
        ("'A_a' == extra and python_version < '2'", True),
        ("extra == 'b' or os_name not in 'posix nt'", True),
        ("(os_name == 'nt' or os_name == 'posix') and extra == 'b'", False),
        ("platform_release == 'extra'", True),
    ],
)
def test_only_extras_rule_a_requirement_out(marker, needed):
    assert bool(need_in(f"x; {marker}", ("a-a",))) is needed


def test_a_terminal_is_asked_first(family):
    command = ("allow", ROOT, "--with-dependencies", "--reason", "ours")
    code, shown = at_terminal(*command, typed="\n")
    assert (code, approved()) == (1, {})
    assert shown.index("zq-fast") < shown.index("Approve?")
    assert (at_terminal(*command, typed="y\n")[0], set(approved())) == (0, family)


def test_the_gate_offers_the_dependencies(family, make_venv):
    venv = make_venv()
    code, shown = at_terminal("pip", "install", ROOT, typed="d\nours\n" + "y\n" * 5, env=venv.env)
    assert (code, set(approved())) == (0, family), shown
    assert shown.count("is blocked:") == 1
    assert "zq-fast" in venv.installed()


def test_the_gate_still_approves_one_project(family, make_venv):
    typed = "a\nours\n" + "s\n"
    code, shown = at_terminal("pip", "install", ROOT, typed=typed, env=make_venv().env)
    assert (code, set(approved())) == (1, {ROOT}), shown
