"""Which names a scan tells the public index."""

from pathlib import Path

import pytest

from slopguard.store.config.files import user_path

OWN, LISTED, SQUAT = "acme-billing", "leafy", "zorblat-kit"


@pytest.fixture
def private(index, make_index, monkeypatch):
    private = make_index()
    private.add(OWN, requires=["acme-core"])
    private.add("acme-core")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    return private


def scan(run, *options):
    return run("scan", "--format", "json", *options)


@pytest.mark.parametrize(
    "command",
    [
        "scan",
        "scan --transitive",
        "scan --deep",
        f"check {OWN}",
        f"explain {OWN}",
        f"allow {OWN} --reason ours --with-dependencies",
        "watch .",
        "fix",
    ],
)
@pytest.mark.sample(3)
def test_a_name_that_a_private_index_has_stays_there(index, private, run, command):
    Path("requirements.txt").write_text(f"{OWN}==1.0\n")
    Path("app.py").write_text("import acme_billing, acme_core\n")
    for _ in ("cold", "warm"):
        result = run(*command.split())
        assert result.code == 0, str(result)
    assert OWN in private.asked()
    assert index.asked() <= {"acme"}  # A ranked project, which `explain` shows beside it.


def test_a_private_index_with_a_copy_of_a_public_release_is_no_mirror(index, private, run):
    index.add_established("requests")
    private.add("requests", "1.0")
    assert run("check", OWN).code == 0
    assert OWN not in index.asked()


def test_a_private_index_that_is_down_may_have_the_name(index, private, run):
    private.fail(403, headers={"WWW-Authenticate": "Basic"})
    index.add_established(LISTED)
    assert (run("check", OWN).code, run("check", LISTED).code) == (3, 0)
    assert index.asked() == {LISTED}


def test_other_declared_names_are_still_judged(index, private, run):
    index.add(SQUAT, age_days=1)
    result = run("check", "--format", "json", SQUAT, "zorblat-missing")
    assert "new-project" in result.rules(SQUAT)
    assert result.rules("zorblat-missing") == {"not-found"}


@pytest.mark.parametrize("role", ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "trusted-indexes"])
def test_a_mirror_hides_no_squat_and_no_quarantine(index, make_index, run, monkeypatch, role):
    mirror = make_index(dates=False, json_api=False)
    for each in (index, mirror):
        each.add_established("requests")
        each.add(SQUAT, age_days=1)
        each.add_established("quillwort-ferns")
    index.set_status("quillwort-ferns", "quarantined")
    if role.isupper():
        monkeypatch.setenv(role, mirror.url)
    else:
        user_path().parent.mkdir(parents=True, exist_ok=True)
        user_path().write_text(f'{role} = ["{mirror.url}"]\n')
    Path("requirements.txt").write_text("quillwort-ferns\n")
    Path("app.py").write_text("import zorblat_kit\n")
    result = scan(run)
    assert "new-project" in result.rules(SQUAT)
    assert "quarantined" in result.rules("quillwort-ferns")


UV_INDEX = '[[tool.uv.index]]\nname = "team"\nurl = "https://packages.acme.test/simple/"\n'
PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["requests"]\n'
SIGNS = {
    "a private index": {},
    "private names": {"slopguard.toml": 'private = ["other-*"]\n'},
    "a checkout": {"requirements.txt": "tools @ git+https://git.acme.test/tools\n"},
    "a nameless checkout": {"requirements.txt": "-e git+https://git.acme.test/tools\n"},
    "an index in a file": {"requirements.txt": "-i https://acme.test/simple/\nrequests\n"},
    "an index of uv's": {"pyproject.toml": PROJECT + UV_INDEX},
    "an index for one package": {
        "pyproject.toml": f"{PROJECT}{UV_INDEX}explicit = true\n"
        '[tool.uv.sources]\nrequests = { index = "team" }\n'
    },
}


@pytest.mark.parametrize("sign", SIGNS)
@pytest.mark.parametrize("command", ["scan", "scan app.py", "scan --deep", "watch ."])
@pytest.mark.sample(10)
def test_an_unknown_import_is_told_only_if_it_is_listed(index, request, run, sign, command):
    if not SIGNS[sign]:
        request.getfixturevalue("private")
    for name, text in SIGNS[sign].items():
        Path(name).write_text(text)
    index.add_established(LISTED)
    index.add_established("requests")
    Path("app.py").write_text(f"import {LISTED}\nimport acme_payroll\nacme_payroll.pay()\n")
    result = run(*command.split(), "--format", "json")
    assert result.rules("acme-payroll") == {"unknown-import"}
    assert "was not asked" in result.package("acme-payroll")["findings"][0]["message"]
    assert index.asked() - {"requests"} == {LISTED}


def test_with_nothing_private_an_unknown_import_is_asked_for(index, run):
    Path("pyproject.toml").write_text(PROJECT)
    index.add(SQUAT, age_days=1)
    Path("app.py").write_text("import zorblat_kit\n")
    assert "new-project" in scan(run).rules(SQUAT)
