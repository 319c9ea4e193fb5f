"""Starting a server takes seconds, so a module's tests share one, and use names of their own."""

from contextlib import ExitStack, closing

import pytest

from tests.server import running
from tests.support.index import FakeIndex
from tests.support.tools import require


@pytest.fixture(scope="session")
def new_postgresql():
    require(running.POSTGRES / "postgres")
    with running.postgresql() as create:
        yield create


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def new_database(request, tmp_path_factory):
    """Makes an empty database, and gives its address."""
    if request.param == "postgresql":
        return request.getfixturevalue("new_postgresql")
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/server.db"


@pytest.fixture(scope="module")
def upstream(new_database):
    with FakeIndex() as index:
        yield index


@pytest.fixture(scope="module")
def start_cluster(new_database, upstream, tmp_path_factory):
    """Takes options of `server run`, and the text of a policy file."""
    with ExitStack() as stack:

        def start(*options, policy=None, env=None):
            folder = tmp_path_factory.mktemp("cluster")
            if policy is not None:
                (folder / "policy.toml").write_text(policy)
                options = (*options, "--policy", folder / "policy.toml")
            cluster = running.Cluster(
                new_database(), folder, *options, env=upstream.env | (env or {})
            )
            return stack.enter_context(closing(cluster))

        yield start


@pytest.fixture(scope="module")
def cluster(start_cluster):
    return start_cluster()
