"""The manual says what the code does: its examples run, and its tables match."""

import json
import re
import tomllib
from collections import defaultdict
from pathlib import Path
from urllib.parse import urlsplit
from xml.etree import ElementTree

import pytest
import typer

from scripts import build_docs
from slopguard.cli.app import build_app
from slopguard.core.installers import LAUNCHERS
from slopguard.core.rules import RULES
from slopguard.core.settings import Settings, Thresholds
from slopguard.evidence.names.borrowed import find_borrowed
from slopguard.evidence.names.lookalike import find_lookalike
from slopguard.evidence.names.targets import Targets
from slopguard.store import baseline, cache, datasets, history
from slopguard.store.config import schema
from tests.support.commands import execute, git
from tests.support.isolation import CHECKOUT

DOCS = CHECKOUT / "docs"
PAGES = [CHECKOUT / "README.md", *sorted(DOCS.rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return (DOCS / page).read_text(encoding="utf-8")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text_of(page), re.MULTILINE | re.DOTALL)


def publish_the_guides_projects(index):
    send_file = "def send_file(path, download_name=None): ...\n"
    index.add_established("flask", modules={"flask/__init__.py": send_file})
    for name in ("requests", "scikit-learn", "leafy"):
        index.add_established(name)
    index.add("leafy", "2.0", age_days=1)
    index.add("reqeusts", age_days=5, owners=["mallory"])
    index.add_established("elmroot", requires=["quartzflow-kit"])
    index.add("quartzflow-kit", age_days=2)
    for name, requires in (("tidewater", ["tidewater-core"]), ("tidewater-core", [])):
        index.add(
            name, age_days=21, owners=["ann"], organisation="tidewater-labs", requires=requires
        )


def test_the_guides_examples_run_as_shown(index, make_venv, tmp_path):
    publish_the_guides_projects(index)
    server, venv, project = make_venv(pip=None), make_venv(), tmp_path / "project"
    venv.pip("install", "--target", server.site_packages, "elmroot", check=True)
    git("init", project)
    for block in blocks("guide.md", "console"):
        for command, *shown in (step.splitlines() for step in f"\n{block}".split("\n$ ")[1:]):
            script = f"exec 2>&1; {command.replace('/srv', str(server.path))}"
            printed = execute("bash", "-c", script, cwd=project, env=venv.env).out
            printed = printed.replace(index.base, "https://index.test")
            lines = iter(printed.replace(urlsplit(index.base).netloc, "index.test").splitlines())
            assert shown or "error" not in printed, f"$ {command}\n{printed}"
            for line in shown:
                pattern = ".*".join(map(re.escape, line.split("…")))
                assert any(re.fullmatch(pattern, each) for each in lines), f"{line}\n\n{printed}"


def test_the_picture_shows_the_guides_example():
    drawn = "".join("".join(ElementTree.parse(DOCS / "refusal.svg").getroot().itertext()).split())
    assert all("".join(line.split()) in drawn for line in build_docs.pictured_lines())


def all_commands(group=None, words=()):
    group = group or typer.main.get_command(build_app())
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from all_commands(command, (*words, name))
        elif name not in LAUNCHERS:
            yield " ".join((*words, name)), command


def options_of(command):
    names = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    return {name for name in names if name.startswith("-")}


def options_in(text):
    return set(re.findall(r"`(--?[a-z][a-z-]*)", text))


def test_every_command_is_listed_with_its_options():
    page = text_of("reference/commands.md")
    sections = dict(each.split("\n", 1) for each in page.split("\n## ")[1:])
    assert all(f"`{name}`" in sections["Installers"] for name in LAUNCHERS)

    own = {name: options_of(command) for name, command in all_commands()}
    for options, names in re.findall(
        r"^\| (`.*?) \|.*\| (.*) \|", sections["Shared options"], re.M
    ):
        for name in names.split(", "):
            assert options_in(options) <= own[name], name
            own[name] -= options_in(options)

    by_section = defaultdict(set)
    for name, options in own.items():
        assert f"`{name}" in sections[name.split()[0]], name
        by_section[name.split()[0]] |= options
    for heading, options in by_section.items():
        items = re.findall(r"^- .*", sections[heading], re.M)
        assert options_in("\n".join(items)) == options, heading


@each_page
def test_commands_in_examples_exist_with_their_options(page):
    commands = dict(all_commands())
    groups = {name.split()[0] for name in commands}
    for line in re.findall(r"(?:^|^\$ |`)slopguard ([a-z][^`#|<\n]*)", text_of(page), re.M):
        words = line.split()
        name = next((each for each in commands if words[: each.count(" ") + 1] == each.split()), "")
        if not name:  # Prose, or an installer's command line.
            assert words[0] not in groups or not words[1:], line
            continue
        known = options_of(commands[name])
        assert {word for word in words if word.startswith("--")} <= known | {"--"}, line


@each_page
def test_settings_in_examples_are_valid(page):
    for block in blocks(page, "toml"):
        assert schema.policy(tomllib.loads(block))
    for block in blocks(page, "json"):
        assert json.loads(block)


def test_every_setting_is_listed_with_its_default():
    tables = text_of("reference/configuration.md").partition("## Keys")[2].partition("\n## ")[0]
    listed = {}
    for keys, defaults in re.findall(r"^\| (`.*?`) \|(.*?)\|", tables, re.MULTILINE):
        names = [key.strip("[]") for key in re.findall(r"`(.*?)`", keys)]
        values = re.findall(r"`(true|false|\d+|\[\])`", defaults) or [None]
        listed |= {name: values[min(at, len(values) - 1)] for at, name in enumerate(names)}
    thresholds = {each.replace("_", "-") for each in Thresholds._fields}
    assert listed.keys() == schema.POLICY_KEYS.keys() | thresholds
    for name, shown in listed.items():
        holder = Thresholds() if name in thresholds else Settings()
        default = getattr(holder, name.replace("-", "_"), None)
        if shown and default is not None:
            assert (json.loads(shown) if shown != "[]" else ()) == default, name


def test_every_rule_has_one_entry_with_its_level():
    listed = []
    for heading in re.findall(r"^### (.*)", text_of("reference/rules.md"), re.MULTILINE):
        listed += re.findall(r"`([a-z-]+)`(?=[^(]*\((\w+))", heading)
    assert sorted(listed) == sorted((name, rule.level or "off") for name, rule in RULES.items())


def names_under(rule):
    entry = text_of("reference/rules.md").partition(f"### `{rule}`")[2].partition("\n#")[0]
    return re.findall(r"`(.*?)`", entry)


def test_the_rules_on_names_treat_their_examples_as_told():
    target, *lookalikes = names_under("lookalike")
    assert lookalikes and all(find_lookalike(each, Targets({target: 1})) for each in lookalikes)
    *borrowed, everyday = names_under("borrowed-name")
    assert borrowed and all(map(find_borrowed, borrowed)) and not find_borrowed(everyday)


def test_stored_files_are_listed_with_their_formats():
    rows = re.findall(r"^\| `(\S+)` \|[^|]+\| (\d+) \|", text_of("reference/data.md"), re.M)
    migrations = CHECKOUT.glob("slopguard/server/database/migrations/versions/v*.py")
    assert {name: int(number) for name, number in rows} == {
        "history.db": history.FORMAT,
        "server.db": len(list(migrations)),
        "datasets/": datasets.FORMAT,
        "cache.db": cache.FORMAT,
        "slopguard-baseline.json": baseline.VERSION,
    }


def test_the_readme_lists_every_page():
    table = text_of(PAGES[0]).partition("## Manual")[2]
    assert {CHECKOUT / each for each in re.findall(r"\((docs/.*?)\)", table)} == set(PAGES[1:])


@each_page
def test_make_targets_exist(page):
    rules = re.findall(r"^([\w -]+):", text_of(CHECKOUT / "Makefile"), re.MULTILINE)
    targets = " ".join(rules).split()
    named = re.findall(r"(?:^|`)make ([\w-]+)(?=`| ARGS| +#)", text_of(page), re.MULTILINE)
    assert set(named) <= set(targets)


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", text_of(page), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]


@each_page
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", text_of(page)):
        path, _, anchor = link.partition("#")
        target = Path(page.parent, path) if path else page
        assert target.exists(), link
        assert not anchor or anchors(target).count(anchor) == 1, link
