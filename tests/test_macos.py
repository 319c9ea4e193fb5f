"""What differs on macOS, simulated: each test stands in for one fact about that system."""

import os
import socket
import sys
import threading
import urllib.request
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import httpcore
import platformdirs.macos
import pytest
from cryptography import x509

import slopguard
from slopguard.agents.precheck import is_everyday
from slopguard.gate.authority import Authority
from slopguard.index import network
from slopguard.installers.pip import caller
from slopguard.store import pip_files, system_folders
from slopguard.store.disk import machine_policies
from tests.agents.hooking import shell, write
from tests.support.commands import execute
from tests.support.server import Response, Server

pytestmark = pytest.mark.skipif(os.name == "nt", reason="macOS has POSIX paths")

FRAMEWORK = "Frameworks/Python.framework/Versions/3.13"


def rules_of(name):
    return {each.rule for each in slopguard.check(name).packages[0].findings}


@pytest.mark.parametrize("folders", ["", "/elsewhere:/further"])
@pytest.mark.parametrize(
    "python",
    [
        f"/Library/{FRAMEWORK}",
        f"/opt/homebrew/opt/python@3.13/{FRAMEWORK}",
        f"/usr/local/Cellar/python@3.13/3.13.7_1/{FRAMEWORK}",
        f"/Users/ann/brew/opt/python@3.13/{FRAMEWORK}",
    ],
)
def test_the_policy_has_one_place_and_earlier_ones_still_count(python, folders, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(sys, "base_prefix", python)
    monkeypatch.setenv("XDG_CONFIG_DIRS", folders)
    places = machine_policies()
    assert places[0] == Path("/Library/Application Support/slopguard/policy.toml")
    assert Path("/opt/homebrew/share/slopguard/policy.toml") in places
    assert platformdirs.macos.MacOS("slopguard").site_config_path / "policy.toml" in places


def test_a_policy_in_homebrews_folder_binds_and_is_protected(index, home, monkeypatch):
    index.add_established("zq-steady")
    assert not rules_of("zq-steady") and is_everyday("rm notes", ".")
    write({f"{home}/brew/share/slopguard/policy.toml": 'deny = ["zq-steady"]'})
    macos = type("Sys", (), {"platform": "darwin", "base_prefix": f"{home}/brew/opt/python/x"})
    monkeypatch.setattr(system_folders, "sys", macos)
    assert rules_of("zq-steady") == {"denied"} and not is_everyday("rm notes", ".")


def test_pips_files_are_read_where_each_pip_looks(home, monkeypatch):
    folders = ("brew/share", "Library/Application Support", "data")
    files = [f"{home}/{folder}/pip/pip.conf" for folder in folders]
    write(dict.fromkeys(files, ""))
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(sys, "base_prefix", f"{home}/brew/opt/python@3.13/{FRAMEWORK}")
    monkeypatch.delenv("PIP_CONFIG_FILE")
    monkeypatch.setenv("XDG_DATA_HOME", f"{home}/data")
    assert [path for path in pip_files.read_all(None) if path.startswith(str(home))] == files


@pytest.fixture
def own_stores(monkeypatch):
    monkeypatch.setattr(network, "_HAS_OWN_STORES", True)
    network._ssl_context.cache_clear()
    yield
    network._ssl_context.cache_clear()


@pytest.fixture
def keychain(own_stores, monkeypatch):
    """CA files that only truststore knows of."""
    if sys.platform != "linux":
        pytest.skip("the real store is not the tests' to change")
    files, configure = [], import_module("truststore._api")._configure_context

    def with_keychain(context):
        for file in files:
            context.load_verify_locations(file)
        return configure(context)

    monkeypatch.setattr(import_module("truststore._api"), "_configure_context", with_keychain)
    return files


def test_a_ca_in_the_keychain_is_trusted(keychain, make_index, monkeypatch):
    index = make_index(tls=True)
    index.add_established("zq-steady")
    monkeypatch.setenv("SLOPGUARD_INDEX_URL", index.url)
    [finding] = slopguard.check("zq-steady").packages[0].findings
    assert "certificate that is not trusted" in finding.message
    keychain.append(index.ca_file)
    assert not rules_of("zq-steady")


def test_a_named_ca_is_still_trusted(own_stores, make_index):
    make_index(tls=True, default=True).add_established("zq-steady")
    assert not rules_of("zq-steady")


def test_a_silent_host_holds_up_no_other_handshake(own_stores, make_index):
    index = make_index(tls=True, default=True)
    context = network.load_network().ssl_context("127.0.0.1", index.port)
    ours, silent = socket.socketpair()

    def greet():
        with suppress(OSError):
            context.wrap_socket(ours, server_hostname="silent.test")

    with silent, httpcore.ConnectionPool(ssl_context=context) as pool:
        ours.settimeout(20)
        (waiting := threading.Thread(target=greet)).start()
        silent.recv(1)
        assert pool.request("GET", f"{index.url}zq-steady/").status == 404
        assert waiting.is_alive()


@pytest.mark.skipif(sys.platform != "linux", reason="others need it")
def test_linux_does_not_load_truststore(make_index):
    make_index(tls=True, default=True).add_established("zq-steady")
    code = "import slopguard, sys; print(slopguard.check('zq-steady').verdict, *sys.modules)"
    verdict, *modules = execute(sys.executable, "-c", code).out.split()
    assert verdict == "pass" and "truststore" not in modules


def test_the_gates_certificates_meet_apples_rules():
    class Context:
        def load_cert_chain(self, path):
            self.certificate = x509.load_pem_x509_certificate(Path(path).read_bytes())

    Authority().configure(context := Context(), "index.test")
    leaf, extension = context.certificate, context.certificate.extensions.get_extension_for_class
    days = (leaf.not_valid_after_utc - leaf.not_valid_before_utc).days
    assert days <= 825 or leaf.not_valid_before_utc.year < 2019
    assert x509.OID_SERVER_AUTH in extension(x509.ExtendedKeyUsage).value
    assert x509.DNSName("index.test") in extension(x509.SubjectAlternativeName).value


def test_the_system_proxys_exceptions_are_honoured(own_stores, index, monkeypatch):
    index.add_established("zq-steady")
    settings = {"exclude_simple": True, "exceptions": []}
    bypass = partial(urllib.request._proxy_bypass_macosx_sysconf, proxy_settings=settings)
    monkeypatch.setattr(urllib.request, "proxy_bypass", bypass)
    with Server(lambda request: Response(404)) as proxy:
        monkeypatch.setattr(urllib.request, "getproxies", lambda: {"http": proxy.base})
        assert rules_of("zq-other") == {"not-found"} and not index.requests
        settings["exceptions"] = ["*.corp.test", "127.0/16"]
        assert not rules_of("zq-steady")
    system, pips = network.load_network({}), network.load_network({"proxy": proxy.base})
    for host in ("mirror.corp.test", "intranet"):
        assert system.proxy_for("http", host, 80) is None
        assert pips.proxy_for("http", host, 80) == proxy.base


def test_a_framework_build_that_hides_its_environment(tmp_path, monkeypatch):
    """Its venv's Python becomes the base one, where an install must not go."""
    base = f"{tmp_path}/{FRAMEWORK}/Resources/Python.app/Contents/MacOS/Python"
    write({base: "", "env/pyvenv.cfg": ""})
    os.chmod(base, 0o755)
    runner = f"{tmp_path}/env/lib/python3.13/site-packages/pip/__pip-runner__.py"
    monkeypatch.setattr(caller, "_caller", lambda _: ([base, "-m", "pip", "list"], {}, base))
    assert caller.same_pip(runner, ["list"]) == [f"{tmp_path}/env/bin/python", "-m", "pip"]


def test_a_guarded_file_is_known_in_any_letter_case(home):
    hook = '{"hooks": {"PreToolUse": [{"hooks": [{"command": "slopguard hook claude"}]}]}}'
    write({".Claude/Settings.JSON": hook, ".GIT/Hooks/Pre-Commit": "slopguard scan"})
    for path in (".Claude/Settings.JSON", ".GIT/Hooks/Pre-Commit", f"{home}/SLOPGUARD/history.db"):
        assert "an agent may not do" in shell(f"rm {path}").reason, path


def test_files_of_attributes_are_passed_over(index):
    """macOS leaves them on shared disks and in archives."""
    index.add_established("zq-steady")
    write({"requirements.txt": "zq-steady\n"})
    for name in ("._requirements.txt", "._app.py", "._README.md", ".DS_Store"):
        Path(name).write_bytes(b"\0\5\26\7\0\2\0\0Mac OS X        \xb0ATTR")
    assert slopguard.scan(["."]).verdict == "pass"
    write({"._requirements.txt": "zq-hidden\n"})
    assert slopguard.scan(["."]).verdict == "block"


def test_the_gate_is_not_held_to_256_open_files(index):
    index.add_established("zq-steady")
    code = (
        "import resource as r; from slopguard.gate import guard\n"
        "r.setrlimit(r.RLIMIT_NOFILE, (256, r.getrlimit(r.RLIMIT_NOFILE)[1]))\n"
        "code = guard('uv', 'pip install zq-steady --target out'.split())\n"
        "print(code, r.getrlimit(r.RLIMIT_NOFILE)[0])"
    )
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": sys.executable}
    assert execute(sys.executable, "-c", code, env=env).out == "0 1024\n"
