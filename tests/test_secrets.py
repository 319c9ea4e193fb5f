"""No secret reaches a report, a stored file, a process's arguments or another user."""

import json
import os
import re
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest

from slopguard.collect.memory import SETTLING_NS, WORTH_STORING
from slopguard.core.text import redact
from slopguard.report import REPORT_FORMATS
from slopguard.report.text import excerpt
from tests.agents.hooking import shell
from tests.gate.managed import app
from tests.support.environments import INSTALLERS
from tests.support.server import Response, Server

TOKEN = "Zq7hush9Xw2k"
LINES = [
    "API_TOKEN=hush pip install ghostlib",
    "API_TOKEN='a hush' TOKEN_2=\"b hush\" pip install ghostlib",
    "STRIPE=hush1 pip install ghostlib",
    "export db_password=hush; pip install ghostlib",
    "pip install ghostlib --proxy me:hush@proxy.test",
    f"pip install ghostlib -i https://index.test/{TOKEN}/team/simple/",
    "pip install ghostlib --extra-index-url https://index.test/hush2/",
    f"pip install ghostlib https://index.test/{TOKEN}/files/other-1.0.tar.gz",
    "curl -H 'X-Signed: hush' -u me:hush https://a.test && pip install ghostlib",
    "poetry config http-basic.team me hush && poetry add ghostlib",
    "uv run --with ghostlib app.py -H 'Authorization: Bearer hush' --api-key hush",
]


def holding(folder, secret=b"hush"):
    return [path for path in folder.rglob("*") if path.is_file() and secret in path.read_bytes()]


def test_scanned_secrets_are_not_shown_sent_or_stored(run, index, home):
    for number, line in enumerate(LINES):
        Path(f"Dockerfile.{number}").write_text(f"FROM python\nRUN {line}\n")
    server = {"command": "uvx", "args": ["ghostlib", "--token", "hush"], "env": {"API_KEY": "hush"}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"a": server}}))
    Path("requirements.txt").write_text("ghostlib\nAPI_TOKEN=hush\n")
    for number in range(WORTH_STORING):
        Path(f"module{number}.py").write_text("import json  # worth caching\n")
    time.sleep(SETTLING_NS / 1e9)  # The scan caches no file that is newer.
    for format in REPORT_FORMATS:
        result = run("scan", "--format", format, "--verbose")
        assert result.code == 1 and "hush" not in str(result), str(result)
    assert len(run("scan", "--format=json").package("ghostlib")["locations"]) == len(LINES) + 2
    with Server(lambda request: Response(200)) as chat:
        run("watch", ".", "--webhook", chat.base)
        assert chat.requests and not any(b"hush" in each.body for each in chat.requests)
    for line in LINES:
        reply = shell(line)
        assert reply.decision in ("deny", "ask") and "hush" not in reply.reason
    assert holding(home, b"module7.py") and holding(home) == []


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("RUN echo hush | login && pip install ghostlib; go hush", "... pip install ghostlib..."),
        ("RUN A_TOKEN=$A PIP_PRE=true pip install ghostlib", None),
        ("PACKAGES='flask ghostlib'", None),
        ("pip install \"ghostlib; python_version < '4'\"", None),
        ("import os; import ghostlib", None),
    ],
)
def test_a_quoted_line_keeps_what_bears_on_the_install(line, shown):
    assert excerpt(line, line.index("ghostlib") + 1, 8).line == (shown or line)


@pytest.mark.parametrize(
    "text",
    [
        'authlib = "^1.0" keyring = "*" flask-auth = { version = "1" } "tiktoken": "0.5"',
        "- django-auth-ldap=4.1=py_0 token==1.0 oauth>=1 sk-learn-extra-estimators",
        "-i https://index.test/artifactory/api/pypi/pypi-local/simple/Name2x3y/",
        "-f https://index.test/whl/cu121 -i https://index.test/${TOKEN}/simple",
        "https://code.test/Dao-AILab/fa2/releases/download/v2.5/fa2-2.5-py3-none-any.whl",
        "git+https://code.test/Web3x2Team9/Repo.git@0123456789abcdef0123 pipx:black@24",
        "https://records.test/vulnerability/GHSA-x7q2-9f4j-m3v8",
    ],
)
def test_what_is_no_secret_stays(text):
    assert redact(text) == text


def test_a_token_in_the_indexs_path_is_not_shown_or_stored(run, make_index, home, make_venv):
    index = make_index(default=True, tls=True)

    def behind_token(request):
        if not request.path.startswith(f"/{TOKEN}/"):
            return None
        reply = index.serve(replace(request, path=request.path.removeprefix(f"/{TOKEN}")))
        body = reply.body if isinstance(reply.body, bytes) else reply.body.encode()
        inside = f"{index.base}/{TOKEN}/files/".encode()
        return replace(reply, body=body.replace(f"{index.base}/files/".encode(), inside))

    index.handler = behind_token
    index.add_established("flask")
    url = f"{index.base}/{TOKEN}/simple/"
    env = make_venv().env | {"SLOPGUARD_INDEX_URL": url, "PIP_INDEX_URL": url}
    env |= {"SLOPGUARD_LOG": "debug"}
    Path("requirements.txt").write_text(f"-i {url}\nflask\nflaks\n")
    Path("app.py").write_text("import flask\nflask.nothing()\n")
    for arguments, code in [
        (["scan", "--deep", "--transitive"], 1),
        (["watch", "."], 1),
        (["explain", "flask"], 0),
        (["pip", "install", "-q", "-i", url, "flaks"], 1),
        (["pip", "install", "-q", "-i", url, "flask"], 0),
        (["log"], 0),
    ]:
        result = run(*arguments, env=env)
        assert result.code == code and "hush" not in str(result), str(result)
    assert holding(home / "slopguard") == []


def test_a_baseline_tells_addresses_apart_without_their_tokens(run, index):
    address, baseline = f"https://files.test/{TOKEN}/main.zip", Path("slopguard-baseline.json")
    Path("requirements.txt").write_text(f"ferns @ {address}\n")
    run("scan", "--write-baseline", check=True)
    assert "hush" not in baseline.read_text() and not run("scan").found("warn")
    as_released, count = re.subn(r'https://[^"]+', address, baseline.read_text())
    baseline.write_text(as_released)
    assert count == 1 and not run("scan").found("warn")
    Path("requirements.txt").write_text(f"ferns @ {address.replace('hush', 'else')}\n")
    assert run("scan").found("warn", "foreign-source")


def test_the_gate_logs_no_argument_of_the_program(run, index, home):
    index.add_established("ferns")
    Path("app.py").write_text("import ferns, sys; print(sys.argv[2])")
    env = {"UV_OFFLINE": None, "UV_DEFAULT_INDEX": index.url, "UV_PYTHON": sys.executable}
    words = ["uv", "run", "--no-project", "--with", "ferns", "python"]
    result = run(*words, "app.py", "-H", "hush", env=env, check=True)
    (event,) = run("log", "--format=json").json["events"]
    assert (result.out, event["command"]) == ("hush\n", " ".join([*words, "..."]))
    assert holding(home) == []


def own_command_lines(folder):
    """Of the processes that work in this folder."""
    for process in Path("/proc").glob("[0-9]*"):
        try:
            if (process / "cwd").resolve().is_relative_to(folder):
                yield (process / "cmdline").read_text().replace("\0", " ")
        except OSError:
            continue


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("tls", [False, True])
@pytest.mark.parametrize(
    ("release", "command"),
    [
        *((release, "pip install") for release in ("old", "current")),
        *((release, "pip install --isolated -i {url}") for release in ("old", "current")),
        ("current", "pipx install"),
    ],
)
@pytest.mark.sample(2)
def test_the_proxys_password_is_in_no_arguments(
    run, make_index, make_venv, tmp_path, release, command, tls
):
    index, venv, seen = make_index(default=True, tls=tls), make_venv(release), []
    index.add_established("backend")
    index.add_established("harmless", build_requires=["backend"], modules=app("harmless"))
    index.handler = lambda request: seen.extend(own_command_lines(tmp_path))
    env = {
        "PATH": f"{venv.env['PATH']}{os.pathsep}{INSTALLERS}",
        "PIPX_HOME": tmp_path / "pipx",
        "PIPX_SHARED_LIBS": venv.path,
        "PIPX_DISABLE_SHARED_LIBS_AUTO_UPGRADE": "1",
        "PIPX_DEFAULT_BACKEND": "pip",
    }
    words = command.format(url=index.url).split()
    run(*words, "harmless", "--verbose", env=venv.env | env, check=True)
    assert any("--prefix" in line and "backend" in line for line in seen), "the build's own pip"
    assert not [line for line in seen if re.search(r"@127\.0\.0\.1", line)]
    agents = {request.headers["User-Agent"] for request in index.requests}
    assert any(map(re.compile("pip/").match, agents)) and "user_data" not in str(agents)


def open_to_others(folder):
    """The files that another user can reach and read."""
    for path in folder.iterdir():
        if path.stat().st_mode & 0o077:
            yield from (
                open_to_others(path) if path.is_dir() else [path.name] * bool(path.stat().st_size)
            )


@pytest.mark.skipif(os.name == "nt", reason="has no modes")
def test_stored_files_are_private_and_earlier_ones_become_so(run, index, home, make_venv):
    folder = home / "slopguard"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o755)
    index.add_established("flask")
    run("allow", "flask", "--user", "--reason", "read it", check=True)
    run("pip", "install", "flask", env=make_venv().env, check=True)
    run("server", "token", "create", "ann", "--role", "admin", check=True)
    assert set(open_to_others(folder)) == set()

    settings = folder / "slopguard.toml"
    settings.write_text(f'token = "hush"\n{settings.read_text()}')
    for name in ("history.db.damaged-1", "crash.log", "server.db-wal"):
        (folder / name).write_text("hush")
    for path in folder.iterdir():
        path.chmod(0o755 if path.is_dir() else 0o644)
    (folder / "theirs.txt").write_text("x")
    (folder / "theirs.txt").chmod(0o644)
    run("check", "flask", check=True)
    assert set(open_to_others(folder)) == {"theirs.txt"}
    assert folder.stat().st_mode & 0o777 == 0o755
