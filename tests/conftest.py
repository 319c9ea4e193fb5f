import contextlib
import gc
import os
import random
import socket
import sys
from collections import defaultdict
from unittest import mock

import pytest

from tests.support import commands
from tests.support.environments import Venv
from tests.support.index import FakeIndex
from tests.support.isolation import SITE, home_variables, isolated_environment
from tests.support.site import loopback_only

gc.set_threshold(100_000)  # As in site/sitecustomize.py.


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than there are cores, since tests wait for servers and deadlines."""
    return (os.cpu_count() or 1) + 1


def pytest_itemcollected(item):
    if {"make_venv", "tab", "new_database"} & set(item.fixturenames):
        item.add_marker("external")


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    """Marks the cases outside a test's sample as slow. The sample is the same on every run."""
    cases = defaultdict(list)
    for item in items:
        if marker := item.get_closest_marker("sample"):
            cases[item.path, item.originalname, marker.args[0]].append(item)
    for (_, name, size), (_first, *others) in cases.items():
        random.Random(name).shuffle(others)
        for item in others[size - 1 :]:
            item.add_marker("slow")


@pytest.fixture(scope="session")
def dead_url():
    """An index address that refuses connections. The port is held, so nothing else can take it."""
    with socket.socket() as holder, socket.create_server(("127.0.0.1", 0)) as peer:
        holder.bind(("127.0.0.1", 0))
        holder.connect(peer.getsockname())  # macOS lets a caller wait at a port that is only bound.
        yield f"http://127.0.0.1:{holder.getsockname()[1]}/simple/"


@pytest.fixture(scope="session", autouse=True)
def isolated_session(tmp_path_factory, dead_url):
    """Covers fixtures that outlive one test."""
    home = tmp_path_factory.mktemp("home")
    log = home / "refused-hosts"
    log.touch()
    loopback_only.log = str(log)
    environment = isolated_environment(home, dead_url)
    environment |= {"PYTHONPATH": str(SITE), loopback_only.LOG_VARIABLE: str(log)}
    environment |= {"SLOPGUARD_RANKS_URL": dead_url, "SLOPGUARD_MALWARE_URL": dead_url}
    with mock.patch.dict(os.environ, environment, clear=True):
        yield log


@pytest.fixture(autouse=True)
def refused_hosts(isolated_session):
    """The network guard's record. A test fails unless it is empty at the end."""
    yield isolated_session
    hosts = sorted(set(isolated_session.read_text().split()))
    isolated_session.write_text("")
    if hosts:
        pytest.fail(f"tried to reach beyond loopback: {', '.join(hosts)}", pytrace=False)


@pytest.fixture(autouse=True)
def home(isolated_session, tmp_path, tmp_path_factory, monkeypatch):
    """The test's own home folder, outside its working folder, which is `tmp_path`."""
    folder = tmp_path_factory.mktemp("home")
    for name, value in home_variables(folder).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)
    return folder


@pytest.fixture
def no_whole_readings(home):
    """For tests of other requests for files: an unranked project's is not read for its acts."""
    (home / "slopguard").mkdir(exist_ok=True)
    with (home / "slopguard/slopguard.toml").open("a") as settings:
        settings.write('[rules]\nunasked-code = "off"\n')


@pytest.fixture(scope="session")
def ca():
    import trustme

    return trustme.CA()


@pytest.fixture(scope="session")
def ca_file(ca, tmp_path_factory):
    path = tmp_path_factory.mktemp("ca") / "ca.pem"
    ca.cert_pem.write_to_path(path)
    return path


@pytest.fixture
def make_index(request, monkeypatch):
    """Starts an index. With `default`, slopguard and pip use it and trust its certificate."""
    with contextlib.ExitStack() as running:

        def make(*, tls=False, default=False, **options):
            ca = request.getfixturevalue("ca") if tls else None
            index = running.enter_context(FakeIndex(ca=ca, **options))
            index.ca_file = request.getfixturevalue("ca_file") if tls else None
            if default:
                trust = {"SSL_CERT_FILE": index.ca_file, "PIP_CERT": index.ca_file} if tls else {}
                for name, value in (index.env | trust).items():
                    monkeypatch.setenv(name, str(value))
            return index

        yield make


@pytest.fixture
def index(make_index):
    return make_index(default=True)


@pytest.fixture(scope="session")
def run():
    return commands.slopguard


@pytest.fixture(scope="session")
def make_venv(tmp_path_factory):
    def make(pip="current"):
        if pip == "old" and sys.version_info >= (3, 15):
            pytest.skip("pip 23 does not run on this Python")
        return Venv(tmp_path_factory.mktemp("venv"), pip)

    return make
