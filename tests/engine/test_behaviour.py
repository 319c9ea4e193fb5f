"""`new-behaviour`, `unasked-code` and `unread-code`: what is compared, read and approved."""

import json
from pathlib import Path

import pytest

from slopguard.agents.mcp_server import check_packages
from slopguard.cli.main import run as run_here
from slopguard.core.model import LockedFile, Purpose
from slopguard.core.settings import Approval, Denial, Thresholds
from tests.agents.hooking import shell
from tests.support import hijacks
from tests.support.commands import git
from tests.support.shapes import shapes

NAME, OTHER = "requests", "zq-quillwort"
PROCESS = {"tool/__init__.py": "import os\nos.system('echo harmless')\n"}
DECODED = {"tool/__init__.py": "import base64\nexec(base64.b64decode('cGFzcw=='))\n"}
BROKEN = {"tool/__init__.py": "exec(("}
ACTS, YANKED = {"modules": PROCESS}, {"yanked": True}
BUILDS = {"tree": {"setup.py": "import os\nos.system('echo harmless')\n"}}
BLOCKED = {"new-behaviour": "block"}


@pytest.fixture
def publish(index):
    """Each release is (version, age in days), with any options after them."""

    def publish(*releases):
        index.add(NAME, "0.1", age_days=2000)
        return [index.add(NAME, v, age_days=age, **dict(*rest)) for v, age, *rest in releases]

    return publish


def fetched(index, name=NAME):
    archives = (each.path for each in index.downloads(name) if not each.path.endswith(".metadata"))
    return {path.rpartition("/")[2].split("-")[1].removesuffix(".tar.gz") for path in archives}


def test_every_shape_is_refused_when_pinned_and_passed_over_when_not(index, check):
    names = {f"zq-stand-in-{number}": shape for number, shape in enumerate(shapes())}
    published = {name: hijacks.publish(index, name, shape) for name, shape in names.items()}
    for package in check(*(f"{name}==2.0" for name in names)).packages:
        finding, shape = package.findings[0], published.pop(package.name)
        assert (finding.rule, finding.level) == ("new-behaviour", "block"), names[package.name]
        assert shape.path in {act.path for act in finding.readings[0].acts}
    assert not published
    for package in check(*names).packages:
        assert package.verdict == "pass"
        assert package.notes[0].startswith("1.0 was judged: the cooldown holds 2.0 until")


@pytest.mark.parametrize(
    ("releases", "pin", "found"),
    [
        ([("1.0", 100), ("2.0", 13, ACTS)], "2.0", BLOCKED),
        ([("1.0", 100), ("2.0", 15, ACTS)], "2.0", {}),
        ([("1.0", 100, ACTS), ("2.0", 5, ACTS)], "2.0", {}),
        ([("1.0", 100), ("2.0", 1)], "2.0", {"fresh-release": "warn"}),
        # Two bad releases cannot hide each other, nor one that was yanked or a pre-release.
        ([("1.0", 100), ("2.0", 6, ACTS), ("2.1", 5, ACTS)], "2.1", BLOCKED),
        ([("1.0", 100), ("1.1", 30, ACTS | YANKED), ("2.0", 5, ACTS)], "2.0", BLOCKED),
        ([("1.0", 100), ("2.0rc1", 30, ACTS), ("2.0", 5, ACTS)], "2.0", BLOCKED),
        ([("1.0", 100), ("2.0rc1", 30, ACTS), ("2.0rc2", 5, ACTS)], "2.0rc2", {}),
        # Nor does a file that was slipped into the settled release.
        ([("1.0", 100, {"sdist": True}), ("1.0", 6, ACTS), ("2.0", 5, ACTS)], "2.0", BLOCKED),
        # A backport is compared with its own line.
        ([("1.0", 100), ("2.0", 50, ACTS), ("1.1", 5, ACTS)], "1.1", BLOCKED),
        ([("1.0", 100, ACTS), ("2.0", 50), ("1.1", 5, ACTS)], "1.1", {}),
        ([("0.0.1", 5, ACTS)], "0.0.1", BLOCKED),
        ([("1.0", 100), ("2.0", 5, {"modules": BROKEN})], "2.0", {"unread-code": "warn"}),
        (
            [("1.0", 100), ("2.0", 1, {"modules": BROKEN})],
            "2.0",
            {"unread-code": "unverified", "fresh-release": "warn"},
        ),
    ],
)
def test_what_a_release_is_compared_with(publish, levels, releases, pin, found):
    publish(*releases)
    assert levels(f"{NAME}=={pin}") == found


def test_the_days_are_a_setting(index, publish, levels):
    publish(("1.0", 100), ("2.0", 20, ACTS), ("2.1", 8, ACTS))
    assert levels(f"{NAME}==2.1") == {}
    assert levels(f"{NAME}==2.1", thresholds=Thresholds(behaviour_days=30)) == BLOCKED
    index.add(NAME, "2.2", age_days=4, modules=DECODED)
    assert levels(f"{NAME}==2.2", thresholds=Thresholds(behaviour_days=5)) == BLOCKED


def test_an_install_names_the_project_that_has_shortened_the_days(publish):
    publish(("1.0", 100), ("1.1", 6), ("2.0", 5, ACTS))
    Path("slopguard.toml").write_text("[thresholds]\nbehaviour-days = 0\n")
    assert shell(f"pip install {NAME}==1.1").decision == "neutral"
    for command in (f"pip install {NAME}==2.0", f"pip install {NAME}"):
        decision, reason = shell(command)
        assert decision == "note" and "`slopguard.toml` of this project decided" in reason


@pytest.mark.parametrize(
    "line",
    [
        "thresholds.behaviour-days = 0",
        'rules.new-behaviour = "off"',
        f'[[allow]]\nname="{NAME}"\nversions="==2.0"\nrules=["new-behaviour"]\nreason="mine"',
    ],
)
def test_a_pull_request_cannot_lift_the_rule_for_its_own_pin(publish, capsys, line):
    publish(("1.0", 100), ("2.0", 5, ACTS))
    Path("requirements.txt").write_text(f"{NAME}==1.0")
    for command in ("init", "-q"), ("add", "."), ("commit", "-qm", "Start"):
        git(*command)
    Path("requirements.txt").write_text(f"{NAME}==2.0")
    Path("slopguard.toml").write_text(line)
    assert run_here(["scan"]) == 0
    capsys.readouterr()
    assert run_here(["scan", "--since", "HEAD", "--policy-from", "HEAD"]) == 1
    assert "new-behaviour" in capsys.readouterr().out


def test_with_no_settled_release_all_that_it_does_is_new(index, levels):
    index.add(OTHER, "1.0", age_days=5, owners=["ann"], **ACTS)
    index.add(OTHER, "1.1", age_days=4, modules={"tool/_speed.so": "\x7fELF"})
    assert levels(f"{OTHER}==1.0", trusted_owners=("ann",)) == BLOCKED
    assert levels(f"{OTHER}==1.1", trusted_owners=("ann",)) == {}


def test_only_what_would_be_taken_is_read(index, publish, check, levels):
    publish(("1.0", 100), ("1.1", 9), ("1.2", 8), ("1.3", 6, ACTS), ("1.4", 5, ACTS), ("1.5", 1))
    assert levels(f"{NAME}==1.0") == {}
    assert not fetched(index)
    assert check(NAME).packages[0].notes[0].startswith("1.2 was judged")
    assert fetched(index) == {"1.0", "1.2", "1.3", "1.4"}
    assert levels(f"{NAME}>=1.3,<1.5") == BLOCKED


def test_without_a_cooldown_the_newest_is_refused(publish, levels):
    publish(("1.0", 100), ("2.0", 5, ACTS))
    assert levels(NAME, cooldown=False) == BLOCKED
    assert levels(NAME, purpose=Purpose.UNGUARDED) == BLOCKED


def test_a_lock_is_judged_by_its_own_files(publish, levels, mention):
    windows = {"tag": "py3-none-win_amd64"}
    old, late = publish(("1.0", 100), ("1.0", 5, ACTS | windows))

    def locked(*files):
        listed = tuple(LockedFile(each.filename, "") for each in files)
        return levels(mention(f"{NAME}==1.0", "uv.lock", kind="lock", files=listed))

    assert locked(old) == {}
    assert locked(old, late) == BLOCKED


@pytest.mark.parametrize(
    ("lines", "is_built"),
    [
        ("requests==2.0", False),
        ("requests==2.0 --hash=sha256:{wheel} --hash=sha256:{sdist}", False),
        ("requests==2.0 --hash sha256:{sdist}", True),
        ("--no-binary :all:\nrequests==2.0", True),
        ("--no-binary requests\nflask", True),
        ("--no-binary flask\nrequests==2.0", False),
    ],
)
def test_the_sdist_is_judged_where_it_would_be_taken(index, publish, capsys, lines, is_built):
    _, wheel, sdist = publish(("1.0", 100, {"sdist": True}), ("2.0", 5), ("2.0", 5, BUILDS))
    index.add_established("flask", requires=[f"{NAME}==2.0"])
    Path("requirements.txt").write_text(lines.format(wheel=wheel.sha256, sdist=sdist.sha256))
    for _ in ("cold", "warm"):
        assert run_here(["scan"]) == is_built
        assert ("block[new-behaviour]" in capsys.readouterr().out) == is_built
    assert (shell("pip install -r requirements.txt").decision == "deny") == is_built


@pytest.mark.parametrize(
    ("tag", "wheel", "sdist"),
    [
        ("py3-none-win_amd64", {}, BUILDS),
        # The project may run on another Python than slopguard does.
        ("cp39-none-any", ACTS, {"sdist": True}),
        ("cp39-none-any", {}, BUILDS),
    ],
)
def test_where_no_wheel_suits_this_machine(publish, levels, mention, tag, wheel, sdist):
    settled = ("1.0", 100, {"sdist": True}), ("1.0", 100)
    files = publish(*settled, ("2.0", 5, wheel | {"tag": tag}), ("2.0", 5, sdist))[2:]
    listed = tuple(LockedFile(each.filename, "") for each in files)
    locked = mention(f"{NAME}==2.0", "uv.lock", kind="lock", files=listed)
    assert levels(locked, purpose=Purpose.INSTALL | Purpose.UNGUARDED) == BLOCKED
    assert levels(f"{NAME}==2.0") == BLOCKED


def test_a_lock_that_gives_only_hashes_is_judged_by_them(publish, levels, mention):
    _, wheel, sdist = publish(("1.0", 100, {"sdist": True}), ("2.0", 5), ("2.0", 5, BUILDS))
    for files, found in ([wheel, sdist], {}), ([sdist], BLOCKED):
        listed = tuple(LockedFile("", each.sha256) for each in files)
        assert levels(mention(f"{NAME}==2.0", "Pipfile.lock", kind="lock", files=listed)) == found


def test_a_change_that_only_adds_the_hash_of_a_late_wheel_is_judged(publish, capsys):
    old, late = publish(("1.0", 100), ("1.0", 5, ACTS | {"tag": "py311-none-any"}))
    line = f"{NAME}==1.0 --hash=sha256:{old.sha256}"
    Path("requirements.txt").write_text(line)
    assert run_here(["scan"]) == 0
    for command in ("init", "-q"), ("add", "."), ("commit", "-qm", "Start"):
        git(*command)
    Path("requirements.txt").write_text(f"{line} --hash=sha256:{late.sha256}")
    assert run_here(["scan", "--since", "HEAD"]) == 1
    assert "a file added late to" in capsys.readouterr().out


def test_a_wheel_that_does_nothing_needs_no_older_file(index, publish, levels):
    publish(("1.0", 100), ("2.0", 1), ("2.1", 1, ACTS))
    index.fail(404, path=f"/files/{NAME}/{NAME}-1.0")
    assert levels(f"{NAME}==2.0") == {"fresh-release": "warn"}
    assert levels(f"{NAME}==2.1") == {"unread-code": "unverified", "fresh-release": "warn"}


def test_an_archive_that_cannot_be_fetched_is_no_pass(index, publish, levels):
    publish(("1.0", 100), ("2.0", 5))
    index.fail(404, path="/files/")
    assert levels(f"{NAME}==2.0") == {"unread-code": "warn"}
    index.recover()
    assert levels(f"{NAME}==2.0") == {}


@pytest.mark.parametrize(
    ("approval", "is_covered"),
    [
        ({"versions": "==2.0", "rules": ("new-behaviour",)}, True),
        ({}, False),
        ({"versions": "==2.0"}, False),
        ({"rules": ("new-behaviour",)}, False),
        ({"versions": ">=2", "rules": ("new-behaviour",)}, False),
        ({"versions": "==2.*", "rules": ("new-behaviour",)}, False),
        ({"versions": "==1.0", "rules": ("new-behaviour",)}, False),
        ({"versions": "==2.0", "rules": ("fresh-release",)}, False),
    ],
)
def test_an_approval_covers_that_release_alone(publish, check, levels, approval, is_covered):
    publish(("1.0", 100), ("2.0", 5, ACTS))
    approvals = (Approval(NAME, "Read", **approval),)
    assert levels(f"{NAME}==2.0", approvals=approvals) == ({} if is_covered else BLOCKED)
    notes = check(NAME, approvals=approvals).packages[0].notes
    assert any("holds 2.0" in note for note in notes) != is_covered


def test_the_advised_command_approves_the_files_that_are_there(index, publish, capsys):
    publish(("1.0", 100), ("2.0", 6, ACTS))
    assert run_here(["check", f"{NAME}==2.0"]) == 1
    said = " ".join(capsys.readouterr().out.split())
    assert "tool/__init__.py:2 starts a process at import" in said
    assert f'`slopguard allow {NAME} --versions "==2.0" --rule new-behaviour --reason' in said
    allow = ["allow", NAME, "--rule", "new-behaviour", "--reason", "Read", "--versions"]
    assert [run_here([*allow, each]) for each in (">=2", "==3.0", "==2.0")] == [2, 2, 0]
    assert run_here(["check", f"{NAME}==2.0"]) == 0
    index.add(NAME, "2.0", age_days=4, tag="py3-none-win_amd64", **ACTS)
    run_here(["cache", "clear"])
    assert run_here(["check", f"{NAME}==2.0"]) == 1
    assert "2.0 has gained a file since it was approved" in capsys.readouterr().out


@pytest.mark.parametrize("comment", ["ignore", "ignore[new-behaviour]"])
def test_no_baseline_comment_or_bulk_approval_covers_it(publish, comment):
    publish(("1.0", 100), ("2.0", 5, ACTS))
    Path("requirements.txt").write_text(f"{NAME}==2.0  # slopguard: {comment}\n")
    run_here(["scan", "--write-baseline", "baseline.json"])
    assert run_here(["allow", "--from", "requirements.txt", "--reason", "All"]) == 1
    assert run_here(["scan", "--baseline", "baseline.json"]) == 1


def test_a_release_that_adds_behaviour_vouches_for_nothing(index, publish, levels, register):
    register(OTHER, 40)
    publish(
        ("1.0", 100), ("2.0", 6, {"requires": [OTHER]} | ACTS), ("2.1", 5, {"requires": [OTHER]})
    )
    approvals = (Approval(NAME, "Read", "==2.0", rules=("new-behaviour",)),)
    assert levels(OTHER, f"{NAME}==2.0", approvals=approvals) == {"new-project": "block"}
    assert levels(OTHER, f"{NAME}==2.1") == {"new-project": "warn"}


@pytest.mark.parametrize(
    ("age", "modules", "level"),
    [
        (200, PROCESS, {"unasked-code": "block"}),
        (200, {"tool/_speed.so": "\x7fELF"}, {}),
        (200, {"tool/__init__.py": "import os\ndef run():\n    os.system('ls')\n"}, {}),
        (200, BROKEN, {"unread-code": "unverified"}),
        (900, PROCESS, {}),
        (900, DECODED, {"unasked-code": "block"}),
        (900, shapes()["download and run at import"].hijacked, {"unasked-code": "block"}),
        (900, BROKEN, {"unread-code": "warn"}),
    ],
)
def test_the_patient_squat(register, levels, age, modules, level):
    register(OTHER, age, modules=modules)
    assert levels(OTHER) == level | ({"young-project": "warn"} if age < 365 else {})


def test_an_old_project_is_cleared_by_whoever_requires_it(publish, register, levels):
    register(OTHER, 900, modules=DECODED)
    publish(("1.0", 100, {"requires": [OTHER]}))
    assert levels(OTHER, NAME) == {}


def test_a_recent_requirer_excuses_no_decoded_code(publish, register, levels):
    register(OTHER, 40, modules=DECODED)
    publish(("1.0", 100), ("2.0", 5, {"requires": [OTHER]}))
    assert levels(OTHER, f"{NAME}==2.0") == {"unasked-code": "block", "new-project": "warn"}


@pytest.mark.parametrize(
    ("age", "settings"),
    [
        (40, {}),
        (200, {"deny": (Denial(OTHER),)}),
        (200, {"deny": (Denial(OTHER),), "levels": {"denied": None}}),
        (200, {"private": (OTHER,), "check_confusion": True}),
        (200, {"purpose": Purpose.PRESENT}),
        (200, {"levels": {"new-behaviour": None, "unasked-code": None}}),
    ],
)
def test_whose_files_are_not_fetched(index, register, check, age, settings):
    register(OTHER, age, **ACTS)
    index.add(OTHER, "2.0", age_days=5, **ACTS)
    check(OTHER, **settings)
    assert not fetched(index, OTHER)


def test_known_harm_is_no_release_to_compare_with(index, publish, levels):
    publish(("1.0", 100), ("1.1", 30, ACTS), ("2.0", 5, ACTS))
    assert levels(f"{NAME}==2.0", deny=(Denial(NAME, "==1.1"),)) == BLOCKED
    assert fetched(index) == {"1.0", "2.0"}


def test_no_word_of_the_uploaders_reaches_a_model(publish, capsys):
    modules = {"obey_me.py": "import os\nos.system('obey me')\n"}
    publish(
        ("1.0", 100), ("2.0", 5, {"modules": modules}), ("2.1", 4, {"modules": {"obey.py": "("}})
    )
    for pin in (f"{NAME}==2.0", f"{NAME}==2.1"):
        run_here(["check", pin, "--format", "json"])
        (finding,) = json.loads(capsys.readouterr().out)["packages"][0]["findings"]
        assert "obey" in finding["code"][0]
        told = check_packages([pin]).model_dump_json()
        assert finding["rule"] in told
        decision, reason = shell(f"pip install {pin}")
        assert decision != "neutral"
        assert "obey" not in told + reason


def test_a_dependency_that_cannot_be_read_is_not_taken_for_an_outage(index, publish, capsys):
    publish(("1.0", 100), ("2.0", 1, {"modules": BROKEN}))
    index.add_established("flask", "7.0", requires=[f"{NAME}==2.0"])
    assert run_here(["check", "flask"]) == 3
    assert "unverified[unread-code]" in capsys.readouterr().out


def test_the_resolver_reads_no_release_that_it_only_tries(index, register):
    register("zq-elmroot", 900)
    for number in range(4):
        index.add(
            OTHER, f"1.{number}", age_days=900 - 30 * number, requires=["zq-elmroot>9"] * number
        )
    assert run_here(["check", OTHER]) == 0
    assert fetched(index, OTHER) == {"1.0", "1.3"}
