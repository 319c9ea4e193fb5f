"""Real pip, guarded, on the networks that companies have."""

import base64
import contextlib
import select
import shutil
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import pytest

from tests.support.commands import git
from tests.support.distributions import BACKEND, Distribution
from tests.support.server import Response

SECRET = "hunter2-s3cret"


class Corporate(socketserver.StreamRequestHandler):
    """A proxy with a password, which tunnels to the ports that it has been given."""

    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline().rstrip(b"\r\n"), b""))
        if base64.b64encode(f"staff:{SECRET}".encode()) not in head:
            self.wfile.write(
                b"HTTP/1.1 407 Who\r\nProxy-Authenticate: Basic\r\nContent-Length: 0\r\n\r\n"
            )
            return
        port = urlsplit("//" + head.split()[1].decode()).port
        assert port in self.server.ports
        self.server.tunnels.append(port)
        with socket.create_connection(("127.0.0.1", port)) as far, contextlib.suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.request, self.request: far}
            while data := (end := select.select(list(other), [], [])[0][0]).recv(65536):
                other[end].sendall(data)


@pytest.fixture
def corporate():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Corporate) as server:
        server.daemon_threads, server.tunnels, server.ports = True, [], set()
        server.url = f"http://staff:{SECRET}@127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def venv(make_venv):
    return make_venv()


def assert_secret_kept(result, home):
    assert SECRET not in result.out + result.err
    tokens = [base64.b64encode(f"{user}:{SECRET}".encode()) for user in ("user", "staff")]
    files = [path for path in home.rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert not any(each in path.read_bytes() for each in (SECRET.encode(), *tokens)), path


def test_a_corporate_proxy_and_authority(make_index, corporate, run, venv, home):
    index = make_index(default=True, tls=True)
    corporate.ports.add(index.port)
    index.add_established("harmless")
    env = venv.env | {"HTTPS_PROXY": corporate.url, "SSL_CERT_FILE": None, "PIP_CERT": None}
    untrusted = run("pip", "install", "harmless", env=env)
    assert untrusted.code == 3 and "not trusted" in untrusted.err, str(untrusted)
    corporate.tunnels.clear()
    result = run("pip", "install", "--cert", index.ca_file, "harmless", env=env)
    assert (result.code, venv.installed()) == (0, {"harmless": "1.0"}), str(result)
    assert len(corporate.tunnels) == index.connections > 0
    assert not any("Proxy-Authorization" in request.headers for request in index.requests)
    assert_secret_kept(untrusted, home)
    assert_secret_kept(result, home)


@pytest.mark.parametrize("setting", ["NO_PROXY", "https_proxy", "pip.conf", "--proxy"])
def test_the_users_route_is_no_way_round(make_index, corporate, run, venv, tmp_path, setting):
    index = make_index(default=True, tls=True)
    corporate.ports.add(index.port)
    index.add("zorblat-kit", age_days=2)
    index.add_established("needs-it", requires=["zorblat-kit"])
    (tmp_path / "pip.conf").write_text(f"[install]\nproxy = {corporate.url}\n")
    env = {
        "NO_PROXY": {"HTTPS_PROXY": corporate.url, "NO_PROXY": "127.0.0.1"},
        "https_proxy": {"https_proxy": corporate.url},
        "pip.conf": {"PIP_CONFIG_FILE": "pip.conf"},
    }.get(setting, {})
    flags = [] if env else ["--proxy", corporate.url]
    result = run("pip", "install", *flags, "needs-it", env=venv.env | env)
    assert (result.code, index.downloads("zorblat-kit")) == (1, []), str(result)
    assert result.found("block", "new-project")
    assert len(corporate.tunnels) == (0 if setting == "NO_PROXY" else index.connections)


def test_a_mirror_without_dates(make_index, run, venv):
    index = make_index(default=True, html=True, dates=False, json_api=False)
    index.add("requests", requires=["flask", "click"])
    index.add("flask")
    index.add("click")
    result = run("pip", "install", "requests", env=venv.env)
    assert (result.code, len(venv.installed())) == (0, 3), str(result)
    assert result.err.count("slopguard:") == 1, str(result)
    assert run("pip", "install", "zorblat-kit", env=venv.env).code == 1


def test_a_private_index_that_redirects_to_storage(index, make_index, run, venv, home):
    private, storage = make_index(password=SECRET), make_index()
    for each in (private, storage):
        each.add("acme-core", requires=["harmless"])
    index.add_established("harmless")

    def redirect(request):
        if request.path.startswith("/files/") and request.headers["Authorization"]:
            return Response(302, headers={"Location": storage.base + request.path})
        return None

    private.handler = redirect
    env = venv.env | {"PIP_EXTRA_INDEX_URL": private.url_with_password}
    result = run("pip", "install", "acme-core", env=env)
    assert (result.code, set(venv.installed())) == (0, {"acme-core", "harmless"}), str(result)
    assert not result.found("warn") and storage.downloads("acme-core")
    assert not any(each.headers["Authorization"] for each in index.requests + storage.requests)
    assert_secret_kept(result, home)


@pytest.mark.parametrize("configured", [False, True])
def test_a_bucket_with_local_versions(index, make_index, run, venv, configured):
    bucket = make_index(html=True, dates=False, json_api=False)
    bucket.add("torch", "2.1.0+cpu", requires=["harmless"])
    index.add_established("torch", "2.1.0")
    index.add_established("harmless")
    bucket.handler = lambda request: Response(403) if bucket.serve(request).status == 404 else None
    flags = [] if configured else ["--extra-index-url", bucket.url]
    env = venv.env | {"PIP_EXTRA_INDEX_URL": bucket.url if configured else None}
    result = run("pip", "install", *flags, "torch==2.1.0+cpu", env=env)
    assert (result.code, venv.installed().get("torch")) == (0, "2.1.0+cpu"), str(result)


def test_a_large_wheel_arrives_whole(index, run, venv, tmp_path):
    file = index.add_established("harmless", modules={"blob.txt": "0123456789" * 2_000_000})
    result = run("pip", "download", "--no-cache-dir", "harmless", env=venv.env)
    assert result.code == 0, str(result)
    assert (tmp_path / file.filename).read_bytes() == file.data


def test_git_goes_round_the_proxy(index, make_index, run, venv, tmp_path):
    source = tmp_path / "source"
    wheel = Distribution("inhouse-thing").write(source)
    (source / "backend.py").write_text(BACKEND.format(marker=None, wheel=wheel.name))
    (source / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    for command in (["init"], ["add", "."], ["commit", "-m", "one"], ["update-server-info"]):
        git(*command, cwd=source)
    shutil.move(source / ".git", tmp_path / "thing.git")
    host = make_index(tls=True)

    def serve(request):
        path = tmp_path / urlsplit(request.path).path.lstrip("/")
        return Response(200, path.read_bytes()) if path.is_file() else Response(404)

    host.handler = serve
    # git trusts only the server's own authority, so a clone through the proxy would fail.
    env = venv.env | {"GIT_ALLOW_PROTOCOL": "https", "GIT_SSL_CAINFO": host.ca_file}
    wanted = f"inhouse-thing @ git+{host.base}/thing.git"
    result = run("pip", "install", "--no-build-isolation", wanted, env=env)
    assert (result.code, venv.installed()) == (0, {"inhouse-thing": "1.0"}), str(result)
    assert result.found("warn", "foreign-source")
