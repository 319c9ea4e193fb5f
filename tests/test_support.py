"""The other tests prove nothing unless the stand-in index and the isolation work."""

import os
import sys

import httpx
import pytest
from pypi_simple import ProjectPage

from tests.support.commands import execute
from tests.support.index import SIMPLE_JSON
from tests.support.isolation import CHECKOUT

# None of these could send a packet even without the guard: the look-up may not use DNS, the socket
# is closed, and the last one only raises the event.
LOOK_UP = "import socket; socket.getaddrinfo('outside.test', 80, flags=socket.AI_NUMERICHOST)"
CONNECT = "import socket; s = socket.socket(); s.close(); s.connect(('192.0.2.1', 80))"
RESOLVE = "import sys; sys.audit('socket.gethostbyname', 'outside.test')"


def take(log):
    hosts = log.read_text().split()
    log.write_text("")
    return hosts


@pytest.mark.parametrize(
    ("code", "host"),
    [(LOOK_UP, "outside.test"), (CONNECT, "192.0.2.1"), (RESOLVE, "outside.test")],
    ids=["look-up", "connect", "resolve"],
)
def test_guard_refuses_here_and_in_children(code, host, refused_hosts, make_venv):
    with pytest.raises(PermissionError):
        exec(code)
    assert "only use loopback" in execute(sys.executable, "-c", code).err
    assert "only use loopback" in execute(make_venv(pip=None).python, "-I", "-c", code).err
    assert take(refused_hosts) == [host] * 3


def test_guard_reaches_into_pips_isolated_build(make_venv, refused_hosts, tmp_path):
    (tmp_path / "backend.py").write_text(LOOK_UP)
    (tmp_path / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    assert make_venv().pip("install", ".").code != 0
    assert set(take(refused_hosts)) == {"outside.test"}


def test_a_swallowed_refusal_still_fails_the_test(tmp_path):
    (tmp_path / "test_quiet.py").write_text(
        f"def test_quiet():\n    try:\n        {LOOK_UP}\n    except OSError:\n        pass\n"
    )
    result = execute(
        sys.executable, "-m", "pytest", "-p", "tests.conftest", env={"PYTHONPATH": CHECKOUT}
    )
    assert result.code == 1
    assert "tried to reach beyond loopback: outside.test" in result.out


def test_pip_sees_no_settings_but_a_dead_index(make_venv, dead_url):
    listed = make_venv().pip("config", "list", check=True).out.splitlines()
    assert f":env:.index-url='{dead_url}'" in listed
    assert all(line.startswith(":env:") for line in listed)
    assert not [name for name in os.environ if "proxy" in name.lower()]


@pytest.mark.parametrize(("pip", "options"), [("old", {"html": True}), ("current", {"tls": True})])
def test_pip_installs_wheels_and_builds_sdists(pip, options, make_index, make_venv, tmp_path):
    index = make_index(default=True, password="p@ss", **options)
    index.add("Top.Level", requires=["built>=2"])
    index.add("built", "2.0", marker=tmp_path / "ran", build_requires=["tool"])
    index.add_established("tool")
    environment = make_venv(pip)
    environment.pip("install", "top-level", check=True)
    assert environment.installed() == {"top-level": "1.0", "built": "2.0"}
    assert (tmp_path / "ran").exists()
    assert index.downloads("tool")


def test_pages_parse_in_both_forms_and_revalidate(index):
    file = index.add("demo", yanked="broken")
    url = f"{index.url}demo/"
    with httpx.Client() as client:
        as_html = client.get(url)
        as_json = client.get(url, headers={"Accept": f"{SIMPLE_JSON}, text/html;q=0.01"})
        again = client.get(url, headers={"If-None-Match": as_html.headers["ETag"]})
        tail = client.get(file.url, headers={"Range": "bytes=-22"})
    for page in (
        ProjectPage.from_html("demo", as_html.text),
        ProjectPage.from_json_data(as_json.json()),
    ):
        assert [(p.url, p.yanked_reason) for p in page.packages] == [(file.url, "broken")]
    assert again.status_code == 304
    assert (tail.status_code, tail.content) == (206, file.data[-22:])
    assert index.connections == 1


def test_a_quarantined_project_has_an_empty_page_and_no_json(index):
    index.add("demo")
    index.set_status("demo", "quarantined")
    page = httpx.get(f"{index.url}demo/", headers={"Accept": SIMPLE_JSON}).json()
    assert (page["project-status"], page["files"]) == ({"status": "quarantined"}, [])
    assert httpx.get(f"{index.base}/pypi/demo/json").status_code == 404
