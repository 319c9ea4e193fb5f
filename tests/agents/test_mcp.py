import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters


def converse(*calls):
    async def talk():
        server = StdioServerParameters(
            command=sys.executable, args=["-P", "-m", "slopguard", "mcp"], env=dict(os.environ)
        )
        async with Client(server) as client:
            tools = (await client.list_tools()).tools
            return tools, await asyncio.gather(*(client.call_tool(*call) for call in calls))

    return asyncio.run(talk())


def test_the_reports_are_those_of_the_command_line(index, run):
    index.add_established("requests")
    text = "```sh\npip install requests reqeusts\n```\n"
    tools, (checked, scanned, deep) = converse(
        ("check_packages", {"requirements": ["requests", "reqeusts"]}),
        ("scan_code", {"text": text}),
        ("scan_code", {"text": "from requests import fetch", "deep": True}),
    )
    assert deep.structured_content["packages"][0]["findings"][0]["rule"] == "unknown-name"
    assert checked.structured_content == run("check", "requests", "reqeusts", "--format=json").json
    assert scanned.structured_content == run("scan", "-", "--format=json", stdin=text).json
    assert scanned.structured_content["verdict"] == "block"
    assert {tool.name for tool in tools} == {
        *("check_packages", "scan_code", "resolve_import", "find_package", "describe")
    }
    assert all(tool.annotations.read_only_hint and tool.output_schema for tool in tools)


def test_no_answer_advises_an_approval_that_the_policy_forbids(index, home, monkeypatch):
    index.add_established("requests")
    index.add("quillwort", age_days=5)
    index.add("ledgerkit", age_days=900)
    (home / "policy.toml").write_text("local-approvals = false\n")
    monkeypatch.setenv("SLOPGUARD_POLICY", str(home / "policy.toml"))
    _, answers = converse(
        ("check_packages", {"requirements": ["quillwort", "ledgerkit", "reqeusts", "requests==9"]}),
        ("scan_code", {"text": "import quillwort, zzinvented"}),
        ("resolve_import", {"name": "quillwort"}),
    )
    texts = [str(each.structured_content) for each in answers]
    assert ["no local approvals" in each for each in texts] == [True, True, False]
    assert "slopguard allow" not in "".join(texts)


def test_resolving_imports_and_finding_projects(index):
    index.add_established("opencv-python")
    index.add_established("pyyaml")
    index.add("quillwort", age_days=5)
    Path("ours.py").touch()
    expected = {
        "cv2": ("project", "opencv-python", "pass"),
        "os.path": ("standard-library", None, None),
        "ours": ("local", None, None),
        "google.cloud": ("namespace", None, None),
        "quillwort": ("guess", "quillwort", "block"),
        "zzinvented": ("unknown", None, None),
    }
    _, (*resolved, bad, found, nothing) = converse(
        *(("resolve_import", {"name": name}) for name in [*expected, "os; import x"]),
        ("find_package", {"query": "a YAML library"}),
        ("find_package", {"query": "?!"}),
    )
    answers = [each.structured_content for each in resolved]
    assert {
        each["module"]: (each["kind"], *map((each["project"] or {}).get, ("name", "verdict")))
        for each in answers
    } == expected
    assert bad.is_error
    assert "expected a module's name" in bad.content[0].text
    # The other matches are not on this index.
    assert [each["name"] for each in found.structured_content["projects"]] == ["pyyaml"]
    assert nothing.structured_content["projects"] == []


def test_without_the_extra_the_command_says_what_to_install(run, tmp_path):
    (tmp_path / "mcp.py").write_text("raise ImportError('No module named mcp')\n")
    result = run("mcp", env={"PYTHONPATH": f"{tmp_path}{os.pathsep}{os.environ['PYTHONPATH']}"})
    assert result.code == 2
    assert "`mcp` extra" in result.err
