"""Dependencies, through the real command. test_resolving.py compares with the installers."""

import json
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import slopguard
from slopguard.engine.transitive import resolution
from tests.agents.hooking import event_for, reply_in, tool
from tests.support.commands import execute, git
from tests.support.resolving import resolved
from tests.support.server import Response

SQUAT = "quartzflow-kit"


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def old(index, name, version="1.0", **options):
    """Old enough to pass, but with too little of a record to vouch for what it requires."""
    return index.add(name, version, **{"age_days": 800} | options)


def plant(index, **options):
    old(index, "app", requires=["elmroot"])
    old(index, "elmroot", requires=[SQUAT])
    index.add(SQUAT, age_days=2, **options)


def asked_what_it_requires(index, name):
    """The wheel itself is read for another reason: nobody vouches for these projects."""
    return any(each.path.endswith(".metadata") for each in index.downloads(name))


def names(report):
    return {package.name for package in report.packages}


def blocked(report):
    return {package.name for package in report.packages if package.verdict == "block"}


def scan(**options):
    return slopguard.scan(transitive=True, **options)


def versions(*requirements, python="3.12"):
    write({".python-version": python, "requirements.txt": "\n".join(requirements)})
    return resolved("requirements.txt")


def messages(report):
    return "\n".join(problem.message for problem in report.problems)


@pytest.mark.parametrize("kind", [{}, {"html": True}, {"json_api": False}], ids=str)
def test_a_squat_two_levels_down_is_blocked_and_never_fetched(make_index, run, tmp_path, kind):
    index = make_index(default=True, **kind)
    plant(index, marker=tmp_path / "ran")
    write({"requirements.txt": "# ours\napp\n"})

    result = run("scan", "--transitive")

    assert result.code == 1, result
    assert f"app -> elmroot -> {SQUAT}" in result.out
    assert "requirements.txt:2" in result.out
    assert not index.downloads(SQUAT)
    assert not (tmp_path / "ran").exists()
    assert asked_what_it_requires(index, "elmroot")


def test_it_can_be_turned_off_and_is_cached_for_offline_use(index, run):
    plant(index)
    assert run("check", "app", "--no-transitive").code == 0
    first = run("check", "app", "--transitive", "--format", "json")
    index.requests.clear()

    again = run("check", "app", "--transitive", "--format", "json")
    offline = run("check", "app", "--transitive", "--offline", "--format", "json")

    assert not index.requests
    for result in (first, again, offline):
        assert result.package(SQUAT)["verdict"] == "block"
        assert not result.json["problems"]


def test_offline_without_a_cache_is_not_a_pass(index, run):
    result = run("check", "requests", "--transitive", "--offline")
    assert result.code not in (0, 1), result
    assert "what requests requires was not checked" in result.out


def test_a_project_cannot_turn_off_what_the_policy_turned_on(index, run, home):
    plant(index)
    (home / "policy.toml").write_text("transitive = true\n")
    write({"requirements.txt": "app\n", "slopguard.toml": "transitive = false\n"})
    assert run("scan").code == 0
    assert run("scan", env={"SLOPGUARD_POLICY": home / "policy.toml"}).code == 1


def test_a_wheel_is_read_where_the_index_serves_no_metadata_file(index):
    plant(index)
    index.handler = lambda request: Response(404) if request.path.endswith(".metadata") else None
    assert blocked(slopguard.check("app", transitive=True)) == {SQUAT}
    assert any(each.headers["Range"] for each in index.downloads("elmroot"))


def test_an_sdist_that_must_be_built_is_not_checked(index, run, tmp_path):
    old(index, "app", requires=["elmroot"])
    old(index, "elmroot", marker=tmp_path / "ran", requires=["oakleaf"])
    old(index, "oakleaf")

    result = run("check", "app", "--transitive", "--format", "json")

    (problem,) = result.json["problems"]
    assert result.json["verdict"] == "unverified"
    assert "(app -> elmroot)" in problem["message"]
    assert "without building" in problem["message"]
    assert result.package("oakleaf")["chains"] == [["app", "elmroot", "oakleaf"]]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("dynamic", "verdict"), [("Summary", "warn"), ("Requires-Dist", "unverified")]
)
def test_an_sdist_is_believed_only_where_its_metadata_is_static(
    index, monkeypatch, dynamic, verdict
):
    file = old(index, "app", sdist=True, requires=["elmroot"], fields={"Dynamic": dynamic})
    old(index, "elmroot")
    with monkeypatch.context() as patch:
        metadata = file.distribution.metadata.replace(b"Version: 2.1", b"Version: 2.2")
        patch.setattr(type(file.distribution), "metadata", metadata)
        assert file.data
    report = slopguard.check("app", transitive=True)
    assert (report.verdict, names(report)) == (verdict, {"app", "elmroot"})


def test_releases_are_chosen_as_a_guarded_install_would(index):
    old(index, "app", "1.0")
    old(index, "app", "2.0", requires_python=">=3.12")
    old(index, "app", "3.0", yanked=True)
    old(index, "app", "4.0", age_days=1)
    old(index, "app", "5.0rc1")
    assert versions("app") == {"app": "2.0"}
    assert versions("app", python="3.11") == {"app": "1.0"}
    assert versions("app==3.0") == {"app": "3.0"}
    assert versions("app>3,<5") == {"app": "4.0"}
    assert versions("app>=1.0rc1") == {"app": "5.0rc1"}


def test_a_wheel_for_another_platform_is_passed_over(index, monkeypatch):
    old(index, "app", "1.0")
    kind = type(old(index, "app", "2.0").distribution)
    tags = {"1.0": "py3-none-any", "2.0": "cp312-cp312-plan9_mips"}
    named = property(lambda self: f"app-{self.version}-{tags[self.version]}.whl")
    monkeypatch.setattr(kind, "filename", named)
    assert versions("app") == {"app": "1.0"}


def test_extras_markers_and_backtracking(index):
    requires = ["oakleaf; extra == 'fast'", "ashbark; python_version < '3.10'"]
    old(index, "app", "1.0", requires=[*requires, "elmroot<2"], extras=["fast"])
    old(index, "app", "2.0", requires=[*requires, "elmroot>=2"], extras=["fast"])
    for name, version in (
        ("elmroot", "1.0"),
        ("elmroot", "2.0"),
        ("oakleaf", "1"),
        ("ashbark", "1"),
    ):
        old(index, name, version)
    assert versions("app") == {"app": "2.0", "elmroot": "2.0"}
    assert versions("app[fast]", "elmroot<2", python="3.9") == {
        "app": "1.0",
        "elmroot": "1.0",
        "oakleaf": "1",
        "ashbark": "1",
    }


@pytest.mark.parametrize("line", [SQUAT, f"{SQUAT}>=9"])
def test_backtracking_does_not_hide_a_squat(index, line):
    old(index, "app", "1.0")
    old(index, "app", "2.0", requires=[line, "elmroot>=9"])
    old(index, "elmroot")
    index.add(SQUAT, age_days=2)
    report = slopguard.check("app", transitive=True)
    assert blocked(report) == {SQUAT}
    assert not index.downloads(SQUAT)


def test_the_release_that_is_resolved_is_the_one_judged(index):
    old(index, "app", requires=["elmroot<2"])
    old(index, "elmroot", "1.0")
    old(index, "elmroot", "2.0")
    write({"slopguard.toml": 'deny = [{name = "elmroot", versions = "==1.0"}]\n'})
    assert blocked(slopguard.check(["app", "elmroot"], transitive=True)) == {"elmroot"}
    assert not [each for each in index.downloads("elmroot") if "1.0" in each.path]


def test_constraints_choose_the_release_and_install_nothing(index):
    old(index, "app", "1.0")
    old(index, "app", "2.0", requires=[SQUAT])
    old(index, "elmroot", requires=[SQUAT])
    write({"requirements.txt": "-c constraints.txt\napp\n", "constraints.txt": "app<2\nelmroot\n"})
    assert names(scan()) == {"app", "elmroot"}


def test_a_conflict_is_not_checked_and_what_was_met_is_judged(index):
    old(index, "app", requires=["elmroot>=2", SQUAT])
    old(index, "elmroot", "1.0")
    old(index, "elmroot", "2.0")
    write({"requirements.txt": "app\nelmroot<2\n"})
    report = scan()
    assert "app 1.0 requires elmroot>=2" in messages(report)
    assert blocked(report) == {SQUAT}


@pytest.mark.parametrize(
    ("module", "limit", "said"),
    [(resolution, "MOST_PROJECTS", "1 projects"), (resolution, "MOST_ROUNDS", "1 rounds")],
)
def test_passing_a_limit_is_not_checked(index, monkeypatch, module, limit, said):
    old(index, "app", requires=["elmroot>=1.0a1"])  # Such a demand always takes a search.
    old(index, "elmroot")
    monkeypatch.setattr(module, limit, 1)
    report = slopguard.check("app", transitive=True)
    assert report.verdict == "unverified"
    assert f"the limit of {said}" in messages(report)


def test_what_was_met_before_a_limit_is_judged(index, monkeypatch):
    plant(index)
    monkeypatch.setattr(resolution, "MOST_PROJECTS", 2)
    assert blocked(slopguard.check("app")) == {SQUAT}


def test_lowering_a_release_does_not_hide_a_squat(index):
    old(index, "app", "1.0")
    old(index, "app", "2.0", requires=[SQUAT])
    old(index, "elmroot", requires=["app<2"])
    index.add(SQUAT, age_days=2)
    assert blocked(slopguard.check(["app", "elmroot"])) == {SQUAT}


def test_running_out_of_time_is_not_checked(index, monkeypatch):
    old(index, "app")
    monkeypatch.setattr(resolution, "TIMEOUTS_ALLOWED", 0)
    assert "`timeout` setting" in messages(slopguard.check("app", transitive=True))


def test_independent_sets_do_not_fail_each_other(index):
    old(index, "elmroot", "1.0", requires=["oakleaf"])
    old(index, "elmroot", "2.0", requires=["ashbark"])
    old(index, "oakleaf")
    old(index, "ashbark")
    extras = 'a = ["elmroot<2"]\nb = ["elmroot>=2"]\n'
    for files in (
        {"x/one/requirements.txt": "elmroot<2\n", "x/two/requirements.txt": "elmroot>=2\n"},
        {"y/pyproject.toml": f"[project.optional-dependencies]\n{extras}"},
        {"z/setup.cfg": "[options.extras_require]\na = elmroot<2\nb = elmroot>=2\n"},
    ):
        write(files)
        report = scan(paths=next(iter(files))[0])
        assert (names(report), report.problems) == ({"elmroot", "oakleaf", "ashbark"}, ())


def test_the_projects_python_is_used_and_named(index, monkeypatch, home):
    old(index, "app", requires=[f"py3{n}-dep; python_version == '3.{n}'" for n in (8, 30, 13)])
    write({"requirements.txt": "app\n"})
    (home / "pyvenv.cfg").write_text("version = 3.8.10\n")
    monkeypatch.setenv("VIRTUAL_ENV", str(home))
    for files, minor, origin in (
        ({}, 8, "3.8.10 (the active environment)"),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.8"\n'}, 8, "3.8.10 (the active"),
        ({"pyproject.toml": '[project]\nrequires-python = ">=3.30"\n'}, 30, "3.30 (the lowest"),
        ({".python-version": "\ufeff3.13\r\n"}, 13, "3.13 (.python-version)"),
    ):
        write(files)
        report = scan()
        assert names(report) == {"app", f"py3{minor}-dep"}
        assert origin in " ".join(report.notes)


UV_LOCK = 'version = 1\n[[package]]\nname = "app"\nversion = "1.0"\nsource = {{registry = "{}"}}\n'
PYPROJECT = '[project]\nname = "ours"\ndependencies = ["app"]\n'
COMPILED = "app==1.0\n    # via -r requirements.in\n"


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PYPROJECT, "uv.lock": UV_LOCK},
        {"requirements.in": "app\n", "requirements.txt": COMPILED},
    ],
    ids=["uv", "pip-compile"],
)
def test_a_lock_is_the_answer_for_what_it_holds(index, files):
    plant(index)
    old(index, "oakleaf", requires=["ashbark"])
    write({name: text.format(index.url) for name, text in files.items()})
    manifest = next(iter(files))
    assert names(scan(paths=manifest)) == {"app"}
    assert not asked_what_it_requires(index, "app")

    write(
        {
            manifest: files[manifest]
            .replace('"app"', '"app", "oakleaf"')
            .replace("p\n", "p\noakleaf\n")
        }
    )
    assert names(scan(paths=manifest)) == {"app", "oakleaf", "ashbark"}


def test_a_lock_does_not_answer_for_what_has_moved_to_the_index(index):
    plant(index)
    lock = UV_LOCK.replace("registry", "git").format("https://code.test/app")
    write({"pyproject.toml": PYPROJECT, "uv.lock": lock})
    assert SQUAT in blocked(slopguard.scan("pyproject.toml"))


def test_many_files_are_read_side_by_side(make_index):
    index = make_index(default=True, latency=0.05)
    for number in range(4):
        old(index, f"app{number}", requires=["elmroot", *(f"part{number}x{n}" for n in range(2))])
        write({f"{number}/requirements.txt": f"app{number}\n"})
    old(index, "elmroot")
    assert len(blocked(slopguard.scan())) == 8
    paths = [each.path for each in index.requests]
    assert len(paths) == len(set(paths))
    first_part = next(at for at, path in enumerate(paths) if "/part" in path)
    assert sum("/files/app" in path and "metadata" in path for path in paths[:first_part]) == 4


def test_an_address_in_metadata_is_never_contacted(index, make_index):
    other = make_index()
    old(index, "app", requires=[f"elmroot @ {other.base}/elmroot.zip"])
    report = slopguard.check("app", transitive=True)
    assert "never contacted" in messages(report)
    assert not other.requests


def test_a_private_index_is_read_and_its_names_stay_private(index, make_index, home):
    private = make_index(json_api=False)
    private.add("acme-app", requires=["acme-core"])
    private.add("acme-core", requires=[SQUAT])
    index.add(SQUAT, age_days=2)
    settings = f'trusted-indexes = ["{private.url}"]\nprivate = ["acme-*"]\n'
    write({home / "slopguard/slopguard.toml": settings})
    report = slopguard.check("acme-app", transitive=True)
    assert (blocked(report), report.problems) == ({SQUAT}, ())
    assert not index.asked() & {"acme-app", "acme-core"}


def test_trust_follows_the_chain(index):
    index.add_established("flask")
    index.add("flask", "2.0", age_days=30, requires=["elmroot"])
    index.add("elmroot", age_days=40, requires=["oakleaf"])
    old(index, "oakleaf")
    assert blocked(slopguard.check("elmroot")) == {"elmroot"}
    report = slopguard.check("flask", transitive=True)
    assert (blocked(report), names(report)) == (set(), {"flask", "elmroot", "oakleaf"})


def test_the_parents_comment_does_not_quiet_a_dependency_but_an_approval_does(index):
    plant(index, requires=["oakleaf"])
    old(index, "oakleaf")
    write({"requirements.txt": "app  # slopguard: ignore\n"})
    assert blocked(scan()) == {SQUAT}

    write({"slopguard.toml": f'[[allow]]\nname = "{SQUAT}"\nreason = "ours"\n'})
    report = scan()
    assert not blocked(report)
    assert "oakleaf" in names(report)


def test_a_baseline_accepts_a_dependency(index, run):
    plant(index, requires=["zelkovia"])
    index.add("zelkovia", age_days=2)
    write({"requirements.txt": "app\n"})
    assert run("scan", "--write-baseline", "--baseline", "known.json").code == 0
    assert all(name in Path("known.json").read_text() for name in (SQUAT, "zelkovia"))


def test_since_reports_what_the_new_lines_pull_in(index, run):
    plant(index)
    old(index, "oakleaf", requires=["ashbark"])
    write({"requirements.txt": "app\n"})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    write({"requirements.txt": "app\noakleaf\n"})
    result = run("scan", "--transitive", "--since", "HEAD", "--format", "json")
    assert {each["name"] for each in result.json["packages"]} == {"oakleaf", "ashbark"}


def test_fix_leaves_the_parent_alone(index, run):
    old(index, "app", requires=["reqeusts"])
    index.add_established("requests")
    write({"requirements.txt": "app\n", "slopguard.toml": "transitive = true\n"})
    assert blocked(slopguard.scan()) == {"reqeusts"}
    run("fix", "--yes")
    assert Path("requirements.txt").read_text() == "app\n"


def test_a_dependency_declares_no_import(index):
    old(index, "app", requires=["elmroot"])
    old(index, "elmroot", modules=["zelkovia"])
    write({"requirements.txt": "app\n", "main.py": "import zelkovia\n"})
    with_it = {package.name: package.findings for package in scan().packages}
    without = {package.name: package.findings for package in slopguard.scan().packages}
    assert with_it["zelkovia"] == without["zelkovia"] != ()


def test_a_line_that_git_shows_to_be_a_squat_is_not_fetched(index):
    index.add("app", age_days=200, owners=["one", "two"])
    index.add("oakleaf", age_days=200, owners=["one", "two"])
    index.add("oakleaf", "2.0", age_days=100)
    old(index, "elmroot", requires=["oakleaf"])
    write({"requirements.txt": "app\nelmroot\n"})
    git("init", "-q")
    git("add", ".")
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2020-01-01T00:00:00Z")
    git("commit", "-qm", "Start", env=dates)

    # The date of the parent's line says nothing of when its dependency was first wanted.
    assert blocked(scan()) == {"app"}
    assert not index.downloads("app")


def test_a_line_is_shown_once_for_two_of_its_releases(index):
    old(index, "app", requires=["elmroot<2"])
    old(index, "elmroot", "1.0")
    old(index, "elmroot", "2.0")
    report = slopguard.check(["app", "elmroot"], transitive=True)
    (package,) = (each for each in report.packages if each.name == "elmroot")
    assert [len(each.locations) for each in (package, *package.findings)] == [1, 1]


def test_watch_resolves_too(index, run):
    plant(index)
    write({"repo/requirements.txt": "app\n", "repo/slopguard.toml": "transitive = true\n"})
    result = run("watch", "repo", "--format", "json")
    assert result.package(SQUAT)["verdict"] == "block"


@pytest.mark.parametrize(
    "rest", ["===OBEY:this/text", "==1+obey.this", " @ https://x.test/OBEY.whl"]
)
def test_no_free_text_of_a_requirer_reaches_the_report(run, index, rest):
    old(index, "elmroot")
    old(index, "app", requires=[f"elmroot{rest}"])
    result = run("check", "--transitive", "--format", "json", "app==1.0")
    assert result.json["verdict"] != "pass" and "obey" not in result.out.lower(), str(result)


def test_every_door_judges_dependencies_by_default(index, run):
    plant(index)
    write({"repo/requirements.txt": "app\n"})
    for command in (("check", "app"), ("scan",), ("watch", "repo")):
        assert run(*command, "--format", "json").package(SQUAT)["verdict"] == "block"
    assert (
        blocked(slopguard.check("app"))
        == blocked(slopguard.scan_text("```sh\npip install elmroot\n```"))
        == {SQUAT}
    )
    for reply in (
        tool("Bash", command="pip install app"),
        tool("Write", file_path="requirements.txt", content="app\n"),
    ):
        assert reply.decision == "deny"
        assert f"`app` -> `elmroot` -> `{SQUAT}`" in reply.reason
    assert not index.downloads(SQUAT)


def test_it_can_be_turned_off_unless_a_policy_makes_demands(index, run, home):
    plant(index)
    write({"requirements.txt": "app\n", "slopguard.toml": "transitive = false\n"})
    assert not blocked(slopguard.scan())
    assert SQUAT not in tool("Bash", command="pip install app").reason
    (home / "policy.toml").write_text("local-approvals = false\n")
    policy = {"SLOPGUARD_POLICY": home / "policy.toml"}
    assert run("scan", env=policy).code == 1
    refused = run("scan", "--no-transitive", env=policy)
    assert refused.code == 2 and "policy" in refused.err


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("sdist", "without building"), ("files", "could not be read"), ("pages", "403")],
)
def test_by_default_each_cause_is_one_warning(index, run, trouble, cause):
    for name in ("ashbark", "oakleaf", "elmroot"):
        index.add_established(name, requires=[f"{name}-core"], sdist=trouble == "sdist")
        index.add_established(f"{name}-core")
    index.fail(403, path={"files": "/files/", "pages": "-core"}.get(trouble, "nothing"))
    write({"requirements.txt": "ashbark\noakleaf\nelmroot\n"})

    result = run("scan", "--format", "json")

    (problem,) = result.json["problems"]
    assert (result.code, result.json["verdict"], problem["level"]) == (0, "warn", "warn")
    assert cause in problem["message"] and "oakleaf" in problem["message"]
    assert run("scan", "--transitive").code == 3
    assert "dependencies were checked" in tool("Bash", command="pip install oakleaf").reason
    index.recover()
    assert bool(slopguard.scan().problems) == (trouble == "sdist")


def test_offline_is_one_warning(run):
    result = run("check", "requests", "flask", "numpy", "--offline", "--format", "json")
    (problem,) = result.json["problems"]
    assert result.code == 0 and "offline" in problem["message"]


def test_pins_for_another_python_are_no_conflict(index):
    old(index, "app", requires=[SQUAT], requires_python=">=3.30")
    report = slopguard.check("app==1.0")
    assert (blocked(report), report.problems) == ({SQUAT}, ())


def test_a_cached_resolution_lasts_only_while_its_inputs_hold(index, run, monkeypatch):
    old(index, "app", requires=["elmroot"])
    old(index, "elmroot", requires=["oakleaf"])
    old(index, "oakleaf")
    write({"requirements.txt": "app\n"})
    first = slopguard.scan()
    with monkeypatch.context() as patch:
        patch.delattr(resolution, "resolve")
        assert slopguard.scan() == first

    write({"slopguard.toml": 'deny = ["elmroot"]\n'})
    assert names(slopguard.scan()) == {"app", "elmroot"}
    write({"slopguard.toml": ""})
    assert slopguard.scan() == first

    old(index, "elmroot", "2.0", requires=[SQUAT])
    write({"slopguard.toml": "cache-hours = 0\n"})
    assert blocked(slopguard.scan()) == {SQUAT}


def test_watch_confirms_a_dependency_that_is_cached(index, run):
    old(index, "app", requires=["elmroot"])
    old(index, "elmroot")
    write({"repo/requirements.txt": "app\n"})
    run("watch", "repo")
    index.set_status("elmroot", "quarantined")
    assert "quarantined" in run("watch", "repo", "--format", "json").rules("elmroot")


@pytest.fixture
def committed(index, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    old(index, "app")
    old(index, "app", "2.0rc1", requires=[SQUAT])
    old(index, "elmroot", requires=[SQUAT])
    write({"pyproject.toml": PYPROJECT, "README.md": "```\npip install elmroot\n```\n"})
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")


@pytest.mark.parametrize("through", ["pre-commit", "git"])
def test_a_commit_resolves_only_what_it_changes(committed, index, run, through):
    def commit(files):
        write(files)
        git("add", ".")
        if through == "pre-commit":
            return run("scan", "--known-formats", *files)
        return execute("sh", Path(slopguard.__file__).parents[1] / "hooks/pre-commit")

    readme = f"# Ours\n{Path('README.md').read_text()}"
    assert commit({"pyproject.toml": f'{PYPROJECT}version = "2"\n', "README.md": readme}).code == 0
    assert not any(asked_what_it_requires(index, each) for each in ("app", "elmroot"))

    result = commit({"pyproject.toml": f'{PYPROJECT}[tool.uv]\nprerelease = "allow"\n'})
    assert result.code == 1 and f"app -> {SQUAT}" in result.out


def test_a_setting_that_lets_a_squat_in_is_a_change(committed, run):
    allowing = f'{PYPROJECT}[tool.uv]\nprerelease = "allow"\n'
    assert SQUAT in tool("Write", file_path="pyproject.toml", content=allowing).reason
    write({"pyproject.toml": allowing})
    assert run("scan", "--since", "HEAD", "--format", "json").package(SQUAT)["chains"] == [
        ["app", SQUAT]
    ]


def test_a_changed_constraint_is_resolved_with_the_file_that_includes_it(index, run):
    old(index, "app", "1.0", requires=[SQUAT])
    old(index, "app", "2.0")
    write({"requirements.txt": "-c constraints.txt\napp\n", "constraints.txt": "app<2\n"})
    assert run("scan", "--known-formats", "constraints.txt").code == 1


def test_the_hook_follows_a_local_wheel_and_keeps_what_is_installed(index, make_venv, monkeypatch):
    plant(index)
    index.add_established("oakleaf", requires=["elmroot"])
    wheel = index.add_established("ashbark", requires=["elmroot"]).distribution.write(".")
    assert SQUAT in tool("Bash", command=f"pip install ./{wheel}").reason

    venv = make_venv()
    (venv.site_packages / "elmroot-0.9.dist-info").mkdir()
    monkeypatch.setenv("VIRTUAL_ENV", str(venv.path))
    assert SQUAT in tool("Bash", command="pip install oakleaf").reason  # Another pip is on PATH.
    monkeypatch.setenv("PATH", venv.env["PATH"])
    assert SQUAT not in tool("Bash", command="pip install oakleaf").reason
    assert SQUAT in tool("Bash", command="pip install --force-reinstall oakleaf").reason


@pytest.mark.parametrize("fault", ["damaged", "malformed line", "sdist"])
def test_the_hook_does_not_pass_a_local_archive_that_hides_its_needs(index, fault):
    published = index.add_established("flask").distribution
    assert not tool("Bash", command=f"pip install ./{published.write('.')}").reason
    local = replace(published, requires=["elmroot >>"], sdist=fault == "sdist").write(".")
    if fault == "damaged":
        local.write_bytes(b"no archive")
    reply = tool("Bash", command=f"pip install ./{local}")
    if fault == "sdist":
        assert "Not all dependencies were checked" in reply.reason
    else:
        assert reply.decision == "ask" and "was not checked" in reply.reason
    assert not tool("Bash", command=f"pip install --no-deps ./{local}").reason


@pytest.mark.parametrize(
    ("requires", "command"),
    [
        ("elmroot; extra == 'fast'", "pip install './{}[fast]'"),
        ("oakleaf[fast]", "pip install ./{} oakleaf"),
        ("elmroot>=1", "pip install ./{}"),
        ("elmroot; python_version < '3.9'", "uv pip install --python-version 3.8 ./{}"),
    ],
)
def test_the_hook_follows_all_that_a_local_wheel_needs(
    index, make_venv, monkeypatch, requires, command
):
    plant(index)
    index.add_established("oakleaf", requires=["elmroot; extra == 'fast'"], extras=["fast"])
    wheel = index.add_established("ashbark", requires=[requires]).distribution.write(".")
    if ">=" in requires:
        venv = make_venv(None)
        (venv.site_packages / "elmroot-0.9.dist-info").mkdir()
        monkeypatch.setenv("VIRTUAL_ENV", str(venv.path))
    assert SQUAT in tool("Bash", command=command.format(wheel)).reason


def test_the_hook_answers_in_time_when_metadata_stalls(index, run):
    index.add_established("flask", requires=["oakleaf"])
    released = threading.Event()
    index.handler = lambda request: (
        released.wait(30) and None if "/files/" in request.path else None
    )
    event = json.dumps(event_for("Bash", {"command": "pip install flask"}))
    result = run("hook", "claude", stdin=event, env={"SLOPGUARD_HOOK_TIMEOUT": "5"})
    released.set()
    reply = reply_in(result.json)
    assert reply.decision == "ask" and "dependencies were checked" in reply.reason
