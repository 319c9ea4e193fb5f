"""`check` and `scan` read a list of requirements alike, from the command and from the API."""

import pytest

import slopguard

HASH = "--hash=sha256:" + "a" * 64


def verdicts(document):
    assert not document["problems"]
    return {package["name"]: package["verdict"] for package in document["packages"]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("flask\nimport\n", {"flask": "pass", "import": "block"}),
        ("import  # why\nfrom\n", {"import": "block", "from": "block"}),
        (f"flask>=0 \\\n    {HASH} \\\n    {HASH}\n    # via app\n", {"flask": "pass"}),
        (f"flask>=0 {HASH}", {"flask": "pass"}),
    ],
)
def test_every_way_in_gives_the_same_packages(index, run, text, expected):
    index.add_established("flask")
    for command in ("check", "scan"):
        assert verdicts(run(command, "-", "--format=json", stdin=text).json) == expected
    for function in (slopguard.check, slopguard.scan_text):
        assert verdicts(slopguard.to_dict(function(text))) == expected
