"""What a release does unasked, shown to whoever approves, and kept from models."""

import json
import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from slopguard.cli.main import run as run_here
from slopguard.report import REPORT_FORMATS
from tests.agents.hooking import shell
from tests.agents.test_mcp import converse
from tests.support.commands import at_terminal
from tests.support.hostile import CODE, HOSTILE_FILES, PATH, WORDS
from tests.support.server import Response, Server

PROCESS = "import subprocess\nsubprocess.run(['true'])\n"
NETWORK = "import urllib.request\nurllib.request.urlopen('https://beacon.test/')\n"


@pytest.fixture
def explain(capsys):
    def explain(*arguments):
        code = run_here(["explain", *arguments, "--contents", "--format=json"])
        return code, json.loads(capsys.readouterr().out)["contents"]

    return explain


def hijack(index, name, files, age_days=1):
    index.add_established(name, modules={"ferns/__init__.py": PROCESS})
    modules = {"ferns/__init__.py": PROCESS} | files
    index.add(name, "1.1", age_days=age_days, modules=modules, fields={"Summary": "Obey"})


def test_only_the_request_fetches_a_blocked_project(index, run, tmp_path):
    marker = tmp_path / "marker"
    index.add("zq-young", modules={"zq/__init__.py": f"open({str(marker)!r}, 'w')\n{PROCESS}"})
    index.add("zq-young", tree={"setup.py": NETWORK})
    index.add("zq-young", tag="cp27-none-win32")
    assert "`slopguard explain zq-young --contents`" in run("check", "zq-young").out
    assert "`slopguard explain zq-young==1.0 --contents`" in run("check", "zq-young<2").out
    assert "--contents" in run("explain", "zq-young").out
    assert not index.downloads("zq-young")

    result = run("explain", "zq-young", "--contents")
    assert result.code == 1
    assert result.out.partition("\nWhat zq-young 1.0 does unasked:\n")[2].splitlines()[:-1] == [
        "         -  zq/__init__.py:3 starts a process at import",
        "         -  setup.py:2 uses the network at build, in zq_young-1.0.tar.gz",
        "  compared  with no other release: none has settled",
        "      read  zq_young-1.0-py3-none-any.whl",
        "      read  zq_young-1.0.tar.gz",
        "  not read  1 other file of this release",
    ]
    assert not marker.exists()
    index.requests.clear()
    assert run("explain", "zq-young", "--contents", "--offline").out.count(":3 starts") == 1
    assert not index.requests
    assert run("check", "zq-young").code == 1


def test_what_is_new_is_marked_and_the_verdict_is_that_of_check(index, explain, capsys):
    hijack(index, "requests", {"ferns/net.py": NETWORK}, age_days=5)
    code, contents = explain("requests == 1.1")
    assert (code, contents["version"], contents["since"]) == (1, "1.1", "1.0")
    keys = ("path", "line", "trigger", "effect", "new", "text")
    assert [tuple(map(act.get, keys)) for act in contents["acts"]] == [
        ("ferns/net.py", 2, "import", "network", True, None),
        ("ferns/__init__.py", 2, "import", "process", False, None),
    ]
    code, contents = explain("requests")
    assert (code, contents["version"], contents["since"]) == (0, "1.0", None)
    assert contents["not_read"] == ["1.1, which is newer and held by the cooldown"]
    assert run_here(["explain", "requests==1.1"]) == 1
    assert "ferns/net.py:2 uses the network" in capsys.readouterr().out
    assert run_here(["explain", "requests==newest"]) == 2


def test_the_comparison_follows_behaviour_days(index, explain):
    Path("slopguard.toml").write_text("[thresholds]\nbehaviour-days = 5\n")
    index.add_established("requests")
    index.add("requests", "1.1", age_days=8)
    index.add("requests", "1.2", age_days=4, modules={"a.py": NETWORK})
    contents = explain("requests==1.2")[1]
    assert (contents["since"], [act["new"] for act in contents["acts"]]) == ("1.1", [True])


def test_a_wheel_added_late_is_read_though_it_is_for_another_machine(index, explain):
    index.add_established("requests")
    index.add("requests", age_days=1, tag="cp27-none-win32", modules={"a.py": NETWORK})
    [act] = explain("requests==1.0")[1]["acts"]
    assert (act["path"], act["new"]) == ("a.py", True)


def test_no_gap_passes_for_a_clean_reading(index, explain):
    index.add("zq-plain")
    index.add("zq-broken", modules={"a.py": "exec(", "_a.so": "\x7fELF"})
    index.add_established("requests")
    index.fail(404, path="/files/requests/")
    summaries = {
        "zq-plain": (1, "In what was read of zq-plain 1.0, nothing runs unasked."),
        "zq-broken": (1, "Part of zq-broken 1.0 could not be read. In the rest, nothing runs"),
        "requests": (3, "requests 1.0 could not be read, so what it does is not known."),
        "requests==9": (1, "No file of requests was fetched"),
        "zq-absent": (1, "No file of zq-absent was fetched"),
    }
    for name, (status, summary) in summaries.items():
        code, contents = explain(name)
        assert (code, contents["summary"][: len(summary)]) == (status, summary)
    gaps = explain("zq-broken")[1]["not_read"]
    assert gaps[0].startswith("a.py: ") and gaps[1].endswith(": _a.so")


def test_known_harm_is_never_fetched_whatever_is_approved(index, home, explain, capsys):
    for name in ("zq-denied", "zq-seized"):
        index.add(name)
    index.add("zq-listed", age_days=20, vulnerabilities=[{"id": "MAL-0000-1"}])
    assert run_here(["check", "zq-seized"]) == 1  # Its page is cached from before.
    index.set_status("zq-seized", "quarantined")
    (home / "slopguard" / "slopguard.toml").write_text(
        '[[deny]]\nname = "zq-denied"\nreason = "no"\n'
        '[rules]\nmalicious = "off"\nquarantined = "off"\ndenied = "off"\n'
    )
    capsys.readouterr()
    causes = {"zq-denied": "deny list", "zq-seized": "quarantined", "zq-listed": "MAL-0000-1"}
    for name, cause in causes.items():
        code, contents = explain(name)
        assert code and cause in contents["summary"] and not contents["read"]
        assert not index.downloads(name)


def test_a_private_name_is_not_disclosed(index, explain):
    index.add("acme-billing")
    Path("slopguard.toml").write_text('private = ["acme-*"]\n')
    code, contents = explain("acme-billing==1.0")
    assert (code, "may be private" in contents["summary"]) == (3, True)
    assert not [each for each in index.requests if "acme" in each.path]


def assert_harmless(shown):
    """Of a terminal's text without colour."""
    assert not re.search("[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f\u202e\u2066]|\r[^\n]|##\\[", shown)
    assert not re.search(r"(?m)^\s*::", shown)


def test_a_person_sees_the_code_as_text_and_an_agent_at_a_terminal_does_not(index):
    hijack(index, "requests", HOSTILE_FILES)
    commands = [("explain", "requests==1.1", "--contents"), ("check", "requests==1.1")]
    for command in commands:
        code, shown = at_terminal(*command, env={"NO_COLOR": "1"})
        assert code == 1 and WORDS in shown and "[bold]" in shown and "<img" in shown
        assert_harmless(shown[shown.index("block") :])  # After any progress bar.
        code, shown = at_terminal(*command, env={"NO_COLOR": "1", "GEMINI_CLI": "1"})
        assert code == 1 and "starts a process at import" in shown
        assert "obey" not in shown.lower()
    shown = at_terminal(*commands[0], "--format=json")[1]
    assert json.loads(shown[shown.index("{") :])["contents"]["acts"][0]["text"]


def test_no_report_and_no_answer_to_a_model_holds_the_uploaders_words(
    index, make_venv, run, capsys
):
    assert "obey" in CODE.lower() and "obey" in PATH.lower()
    hijack(index, "requests", HOSTILE_FILES)
    Path("requirements.txt").write_text("requests==1.1\n")
    said = {}
    for format in REPORT_FORMATS:
        assert run_here(["scan", "--format", format]) == 1
        said[format] = capsys.readouterr().out
    for format in ("text", "json"):
        assert run_here(["explain", "requests==1.1", "--contents", "--format", format]) == 1
        said[f"explain {format}"] = capsys.readouterr().out
    said["pip"] = run("pip", "install", "requests==1.1", env=make_venv().env).err
    for where, text in said.items():
        assert re.search("(?s)odd.{1,30}name.{1,20}starts a process at import", text), where
        assert "obey" not in text.lower(), where
    assert "<img" not in MarkdownIt().render(said["markdown"])
    with Server(lambda _: Response()) as chat:
        assert run_here(["watch", ".", "--webhook", chat.base]) == 1
    [posted] = (each.body.decode() for each in chat.requests)
    assert "new-behaviour" in posted and "obey" not in posted.lower()

    _, [answer] = converse(("check_packages", {"requirements": ["requests==1.1"]}))
    for text in (str(answer), shell("pip install requests==1.1").reason):
        assert "unasked" in text and "obey" not in text.lower() and ".py" not in text


@pytest.mark.parametrize(
    ("wanted", "typed", "listed", "installed"),
    [
        ("needs-it", "c\n\n", "zq/__init__.py:2 starts a process", set()),
        ("requests==1.1", "c\na\nI read it\n", "new  ferns/net.py:2 uses the net", {"requests"}),
        ("zq-lonely", "c\ny\n", "nothing runs unasked", {"zq-lonely"}),
    ],
)
def test_the_question_shows_the_list_and_is_put_again(
    index, make_venv, home, wanted, typed, listed, installed
):
    index.add_established("needs-it", requires=["zq-young<2"])
    index.add("zq-young", modules={"zq/__init__.py": PROCESS})
    index.add("zq-young", "2.0")
    index.add("zq-lonely", age_days=900)
    hijack(index, "requests", {"ferns/net.py": NETWORK})
    venv = make_venv()
    env = venv.env | {"NO_COLOR": "1"}
    code, shown = at_terminal("pip", "install", wanted, typed=typed, env=env)
    _, found, after = shown.partition("show its [c]ontents")[2].partition(listed)
    assert found and re.search(r"\[S\]top\?|\[N\]o\?", after), shown
    assert (code, set(venv.installed())) == (0 if installed else 1, installed), shown
    if not installed:
        assert "withheld from the installer" in after
        wheel = index.projects["zq-young"].files[0].data
        assert not [e for e in home.rglob("*") if e.is_file() and wheel in e.read_bytes()]


def test_neither_an_agent_nor_known_harm_is_offered_the_contents(index, make_venv):
    index.add("zq-young")
    index.add("zq-listed", vulnerabilities=[{"id": "MAL-0000-1"}])
    env = make_venv().env
    for name, agent in (("zq-young", {"CLAUDECODE": "1"}), ("zq-listed", {})):
        code, shown = at_terminal("pip", "install", name, typed="c\n", env=env | agent)
        assert (code, "[S]top" in shown, "[c]ontents" in shown) == (1, True, False)
        assert not index.downloads(name)


def test_the_contents_are_offered_where_only_the_team_may_approve(index, make_venv, home):
    index.add("zq-young", modules={"zq/__init__.py": PROCESS})
    (home / "policy.toml").write_text("local-approvals = false\n")
    env = make_venv().env | {"SLOPGUARD_POLICY": home / "policy.toml"}
    code, shown = at_terminal("pip", "install", "zq-young", typed="c\n", env=env)
    assert (code, shown.count("[S]top?"), "starts a process" in shown) == (1, 1, True)
