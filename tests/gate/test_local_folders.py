"""Of a folder of wheels, only what an install takes or is refused for is reported."""

import pytest

from tests.agents.hooking import shell
from tests.gate.test_uv import SQUAT, Uv, project
from tests.support.distributions import Distribution

THIN = "ledgerkit"
INSTALLS = {"pip": "pip install", "uv": "uv pip install --target site"}


@pytest.fixture
def uv(run, index, dead_url, make_venv, tmp_path):
    uv = Uv(run, index, dead_url)
    links = tmp_path / "links"
    uv.env |= make_venv().env | {"PIP_FIND_LINKS": links, "UV_FIND_LINKS": links}
    index.add(THIN, "0.9", age_days=900)
    index.add(THIN, age_days=899)
    extras = [f"{THIN}; extra == 'data'", f"{SQUAT}; extra == 'bad'", f"{SQUAT}; os_name == 'x'"]
    index.add_established("client", requires=extras)
    index.add_established("picks-bad", requires=["client[bad]"])
    Distribution(THIN, "1.0").write(links)
    Distribution(SQUAT, "1.0", marker=uv.marker).write(links)
    uv.client = Distribution("client", requires=extras)
    return uv


@pytest.mark.parametrize("is_local", [False, True])
@pytest.mark.parametrize("installer", INSTALLS)
@pytest.mark.sample(2)
def test_extras(uv, index, installer, is_local):
    if is_local:
        uv.client.write("links")
    for _ in ("cold", "warm"):
        result = uv.passes(INSTALLS[installer], "client", "--force-reinstall")
        assert not result.found("warn"), str(result)
        assert not index.asked() & {THIN, SQUAT}
    uv.refuses(INSTALLS[installer], "client[bad]")
    uv.refuses(INSTALLS[installer], "client", "picks-bad")
    result = uv.passes(INSTALLS[installer], "client[data]")
    assert result.found("warn") == 1 and THIN in result.err, str(result)


@pytest.mark.parametrize("installer", INSTALLS)
def test_a_build_may_take_any_file_but_none_is_reported_for_that(uv, index, installer, tmp_path):
    index.add_established("source-only", sdist=True)
    uv.refuses(INSTALLS[installer], "source-only")
    next(tmp_path.glob("links/zorblat*")).unlink()
    result = uv.passes(INSTALLS[installer], "source-only")
    assert not result.found("warn"), str(result)


@pytest.mark.parametrize("installer", INSTALLS)
def test_a_version_that_is_ruled_out_stops_nothing(uv, index, installer):
    index.add("harmless", "2.0", age_days=100, requires=[SQUAT])
    Distribution("harmless", "2.0", requires=[SQUAT]).write("links")
    uv.passes(INSTALLS[installer], "harmless<2")
    uv.refuses(INSTALLS[installer], "harmless", "-U")


def test_a_project_and_a_tool(uv, index):
    index.add_established("plain", requires=[f"{THIN}; extra == 'data'"])
    project("plain")
    for line in ("uv sync", "uv run python -V", "uv tool install reporter"):
        assert not uv.passes(line).found("warn")
    assert not index.asked() & {THIN, SQUAT}


@pytest.mark.parametrize("installer", INSTALLS)
def test_the_hook(uv, installer, monkeypatch):
    monkeypatch.setenv("VIRTUAL_ENV", uv.env["VIRTUAL_ENV"])
    uv.client.write("links")
    line = f"{INSTALLS[installer]} -f links"
    assert THIN not in shell(f"{line} client").reason
    assert THIN in shell(f"{line} 'client[data]'").reason
    assert shell(f"{line} 'client[bad]'").decision == "deny"
