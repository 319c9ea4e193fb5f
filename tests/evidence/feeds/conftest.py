import pytest

from tests.support.server import Response, Server


@pytest.fixture
def source(monkeypatch):
    """Serves `.files` by path, as the source of ranks and malware records."""

    def respond(request):
        found = server.files.get(request.path.partition("?")[0], Response(404))
        return found if isinstance(found, Response) else Response(body=found)

    with Server(respond) as server:
        server.files = {}
        monkeypatch.setenv("SLOPGUARD_RANKS_URL", f"{server.base}/ranks")
        monkeypatch.setenv("SLOPGUARD_MALWARE_URL", f"{server.base}/malware")
        yield server


@pytest.fixture
def user_file(home):
    (home / "slopguard").mkdir()
    return home / "slopguard" / "slopguard.toml"


@pytest.fixture
def data(capsys):
    """Runs `slopguard data ...` in this process, and gives the exit code and all output."""
    from slopguard.cli.main import run

    def call(*arguments):
        code = run(["data", *arguments])
        return code, "".join(capsys.readouterr())

    return call


@pytest.fixture(autouse=True)
def own_catalogue(monkeypatch):
    """The process's catalogue keeps the ranks that it first saw."""
    from slopguard.store import catalogue

    monkeypatch.setattr(catalogue, "_CATALOGUE", catalogue.Catalogue())
