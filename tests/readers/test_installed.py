"""SBOMs and pip's lists. `sboms/README.md` says which generators wrote the samples."""

import base64
import json
from pathlib import Path
from urllib.parse import quote

import pytest

from slopguard.audit.lists import is_listing, read
from slopguard.cli.main import run
from tests.support.commands import Result, execute
from tests.support.distributions import Distribution

SAMPLES = Path(__file__).with_name("sboms")
NAMES = sorted(path.name for path in SAMPLES.iterdir() if path.suffix != ".md")
SQUAT = "quartzflow-kit"
CHAIN = ["house-app", "elmroot", SQUAT]
LOCAL = {"house-app": "local", "house-fork": "local", "house-wheel": "file"}
PACKAGED = {"house-conda": "conda", "house-deb": "system", "house-owned": "system"}
ORIGINS = {
    "cyclonedx-py": LOCAL,
    "syft": LOCAL | PACKAGED,
    "spdx-python-model": {"house-app": "local"},
    # It leaves out what dpkg owns, and records no other origin.
    "trivy": dict.fromkeys([*LOCAL, "house-conda"], "index"),
}


@pytest.fixture
def audit(index, capsys, tmp_path):
    index.add_established("elmroot", requires=[SQUAT])
    index.add(SQUAT, age_days=1)
    index.set_status(SQUAT, "quarantined")

    def audit(data):
        (tmp_path / "listing").write_bytes(data.encode() if isinstance(data, str) else data)
        return Result(run(["audit", "--format", "json", "listing"]), *capsys.readouterr())

    return audit


def assert_only_the_squat_is_blocked(result, chain=None):
    troubled = {each["name"] for each in result.json["packages"] if each["verdict"] != "pass"}
    assert (result.code, troubled, result.json["problems"]) == (1, {SQUAT}, []), str(result)
    if chain:
        assert result.package(SQUAT)["chains"] == [chain]


def origins(text):
    holdings = read("listing", text.encode() if isinstance(text, str) else text)
    assert holdings.problems == []
    return {each.name: each.origin for each in holdings.releases}


def bom(*components, **more):
    return json.dumps({"bomFormat": "CycloneDX", "components": components, **more}, indent=1)


def library(name, purl=None, **more):
    return {"type": "library", "name": name, "purl": purl or f"pkg:pypi/{name}@1.0", **more}


@pytest.mark.parametrize("sample", NAMES)
def test_a_generators_sbom(sample, index, audit):
    generator, data = sample.partition(".")[0], (SAMPLES / sample).read_bytes()
    expected = {"elmroot": "index", SQUAT: "index", **ORIGINS[generator]}
    if sample.startswith("syft.spdx"):  # It says that they have a direct_url.json, and no more.
        expected |= dict.fromkeys(["house-app", "house-wheel"], "unknown")
    assert origins(data) == expected
    judged = {name for name, origin in expected.items() if origin in ("index", "file", "unknown")}
    for name in judged - {"elmroot", SQUAT}:
        index.add_established(name)
    result = audit(data)
    assert_only_the_squat_is_blocked(result, None if generator == "trivy" else CHAIN)
    assert index.asked() & {*expected, "house-js"} == judged
    assert ("1 npm" in result.out) == (generator != "cyclonedx-py")
    (place,) = result.package(SQUAT)["locations"]
    line = data.decode().splitlines()[place["line"] - 1]
    assert line[place["column"] - 1 :].startswith(f"{SQUAT}@1.0")


@pytest.mark.parametrize("sample", NAMES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_on_windows(sample, encoding):
    clean = (SAMPLES / sample).read_text("utf-8")
    saved = clean.replace("\n", "\r\n").encode(encoding)
    assert is_listing(saved)
    assert read("x", saved) == read("x", clean.encode())


@pytest.mark.parametrize("sample", [name for name in NAMES if not name.endswith(".spdx")])
def test_one_that_is_cut_short_is_reported_with_its_place(sample):
    data = (SAMPLES / sample).read_bytes()[:-40]
    (problem,) = read("x", data).problems
    assert "not valid" in problem.message
    assert problem.line >= data.rstrip().count(b"\n")


def test_what_pip_and_uv_write(audit, index, make_venv, tmp_path):
    wheels, venv = tmp_path / "wheels", make_venv()
    Distribution("elmroot", requires=[f"{SQUAT}>=1", "absent; extra == 'x'"]).write(wheels)
    Distribution("Quartzflow_Kit").write(wheels)
    local = Distribution("house-wheel").write(wheels)
    app = Distribution("house-app", requires=["elmroot"]).write(tmp_path / "app")
    (app.parent / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    )
    (app.parent / "backend.py").write_text(
        "import shutil\ndef build_editable(folder, *_, **__):\n"
        f"    shutil.copy({app.name!r}, folder)\n    return {app.name!r}\n"
    )
    install = ("install", "--no-index", "-f", wheels, local, "-e", app.parent)
    execute("uv", "pip", *install, env=venv.env, check=True)
    judged = {"elmroot": "index", SQUAT: "index"}
    without_pip = ("--exclude", "pip")
    for command, own in {
        ("pip", "list", "--format=json", *without_pip): {"house-wheel": "index"},
        ("pip", "list", *without_pip): {"house-wheel": "index"},
        ("pip", "list", "-v", *without_pip): {"house-wheel": "index"},
        ("pip", "freeze", *without_pip): {"house-wheel": "file"},
        ("uv", "pip", "list", "--format=json", *without_pip): {"house-wheel": "index"},
        ("uv", "pip", "list", *without_pip): {"house-wheel": "index"},
    }.items():
        text = execute(*command, env=venv.env, check=True).out
        assert origins(text) == {**judged, "house-app": "editable", **own}, command
    frozen = execute("uv", "pip", "freeze", *without_pip, env=venv.env, check=True).out
    assert origins(frozen) == {**judged, "app": "editable", "house-wheel": "file"}
    index.add_established("house-wheel")
    assert_only_the_squat_is_blocked(audit(frozen.encode("utf-16")))
    inspected = json.loads(venv.pip("inspect", check=True).out)
    inspected["installed"] = [x for x in inspected["installed"] if x["metadata"]["name"] != "pip"]
    assert_only_the_squat_is_blocked(audit(json.dumps(inspected)), CHAIN)


@pytest.mark.parametrize("options", [(), ("--all-packages",)])
def test_what_uv_exports(index, audit, tmp_path, options):
    (tmp_path / "app" / "lib").mkdir(parents=True)
    (tmp_path / "app/lib/pyproject.toml").write_text('[project]\nname="house-lib"\nversion="1"\n')
    wheel = Distribution("house-wheel").write(tmp_path / "app")
    index.add_established("house-wheel")
    (tmp_path / "app/pyproject.toml").write_text(
        '[project]\nname = "house-app"\nversion = "1"\n'
        'dependencies = ["elmroot", "house-lib", "house-wheel"]\n'
        '[tool.uv.workspace]\nmembers = ["lib"]\n[tool.uv.sources]\n'
        f'house-lib = {{ workspace = true }}\nhouse-wheel = {{ path = "{wheel.name}" }}\n'
    )
    index.set_status(SQUAT, "active")
    env = {"UV_DEFAULT_INDEX": index.url, "UV_OFFLINE": None}
    command = ("uv", "export", "--format", "cyclonedx1.5", *options)
    text = execute(*command, cwd="app", env=env, check=True).out
    index.set_status(SQUAT, "quarantined")
    own = {"house-app": "local", "house-lib": "local", "house-wheel": "unknown"}
    assert origins(text) == {"elmroot": "index", SQUAT: "index", **own}
    assert_only_the_squat_is_blocked(audit(text), CHAIN)


def test_the_lines_of_a_freeze():
    text = (
        "plain==1.0\nlegacy===0.23ubuntu1\n"
        "forge @ file:///home/conda/feedstock_root/build_artifacts/forge_1700000000000/work\n"
        "main @ file:///C:/b/abs_12/croot/main_1700000000000/work\n"
        "mine @ file:///src/mine\nclone @ git+file:///src/clone@abc\n"
        "fork @ git+https://code.test/fork@abc\n-e git+https://code.test/dev@abc#egg=dev\n"
    )
    assert origins(text) == {
        "plain": "index",
        "legacy": "index",
        "forge": "conda",
        "main": "conda",
        "mine": "local",
        "clone": "local",
        "fork": "address",
        "dev": "editable",
    }


@pytest.mark.parametrize("version", ["0.23ubuntu1", "UNKNOWN", "1.0 beta", ""])
def test_an_odd_version_hides_no_name(audit, version):
    result = audit(json.dumps([{"name": SQUAT, "version": version}]))
    assert (result.code, result.package(SQUAT)["verdict"]) == (1, "block")


def test_nested_components_and_qualifiers():
    inner = library("fork", "pkg:pypi/fork@1%2Blocal?vcs_url=git%2Bhttps://code.test/fork%40abc")
    text = bom(library("outer", components=[library("middle", components=[inner])]))
    found = [(each.name, each.version, each.url) for each in read("x", text.encode()).releases]
    assert found == [
        ("outer", "1.0", None),
        ("middle", "1.0", None),
        ("fork", "1+local", "git+https://code.test/fork@abc"),
    ]


def test_the_subject_is_the_users_own_unless_it_is_all_there_is():
    metadata = {"component": library("app")}
    assert origins(bom(library("six"), metadata=metadata)) == {"app": "local", "six": "index"}
    assert origins(bom(metadata=metadata)) == {"app": "index"}


def test_a_link_that_the_uploader_wrote_excuses_nothing():
    links = [{"type": "vcs", "url": "file:///src", "comment": "from packaging metadata"}]
    assert origins(bom(library(SQUAT, externalReferences=links))) == {SQUAT: "index"}


def test_a_component_without_a_package_url_is_not_guessed(index, audit):
    result = audit(bom(library("elmroot"), {"type": "library", "name": "mystery"}))
    (problem,) = result.json["problems"]
    assert (result.code, problem["line"]) == (3, 11)
    assert "'mystery' has no package URL" in problem["message"]
    assert "mystery" not in index.asked()


def test_text_in_a_tag_is_no_tag():
    text = (
        "SPDXVersion: SPDX-2.3\nPackageName: six\n"
        "PackageComment: <text>a\nPackageName: b\n</text>\n"
        "ExternalRef: PACKAGE-MANAGER purl pkg:pypi/six@1.0\n"
    )
    assert origins(text) == {"six": "index"}


def statement(sbom):
    return {"_type": "https://in-toto.test/Statement/v1", "subject": [], "predicate": sbom}


def envelope(sbom, encode=base64.b64encode):
    payload = encode(json.dumps(statement(sbom)).encode()).decode()
    return {"payloadType": "application/vnd.in-toto+json", "payload": payload, "signatures": []}


PROVENANCE = json.dumps(envelope({"builder": {"id": "ci"}}))
WRAPPERS = {
    "GitHub": lambda sbom: json.dumps({"sbom": sbom}),
    "in-toto": lambda sbom: json.dumps(statement(sbom)),
    "cosign's text": lambda sbom: json.dumps(statement({"Data": json.dumps(sbom)})),
    "DSSE": lambda sbom: json.dumps(envelope(sbom, base64.urlsafe_b64encode)),
    "Sigstore": lambda sbom: json.dumps({"dsseEnvelope": envelope(sbom)}, indent=1),
    "lines": lambda sbom: f"{PROVENANCE}\n{json.dumps(envelope(sbom))}\n",
    "gh": lambda sbom: json.dumps([{"verificationResult": {"statement": statement(sbom)}}]),
    "buildx": lambda sbom: json.dumps({"linux/amd64": {"SPDX": sbom}}),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("sample", ["syft.cdx.json", "syft.spdx.json", "spdx-python-model.json"])
def test_a_wrapper_changes_nothing(sample, wrapper):
    bare = (SAMPLES / sample).read_text("utf-8")
    wrapped = WRAPPERS[wrapper](json.loads(bare))
    assert is_listing(wrapped.encode())
    assert origins(wrapped) == origins(bare)


def test_every_sbom_in_a_wrapper_is_judged(audit):
    sboms = [json.loads(bom(library(name))) for name in ("elmroot", SQUAT)]
    assert_only_the_squat_is_blocked(audit("\n".join(json.dumps(envelope(s)) for s in sboms)))


@pytest.mark.parametrize("version", [">= 0.5", "^1.0", "1.*", "= 1.0"])
def test_a_range_in_githubs_sbom_is_no_missing_version(audit, version):
    result = audit(bom(library("elmroot", "pkg:pypi/elmroot", version=version)))
    assert (result.code, result.package("elmroot")["verdict"]) == (0, "pass")


def verdict(result, name):
    package = result.package(name)
    return package["verdict"], [each["rule"] for each in package["findings"]]


def qualified(name, key, value):
    return library(name, f"pkg:pypi/{name}@1.0?{key}={quote(value, safe='')}")


def test_a_repository_url_says_which_index_it_came_from(audit, index, make_index, monkeypatch):
    private = make_index()
    private.add_established("house-lib")
    own = qualified("house-lib", "repository_url", private.base)
    result = audit(bom(own, qualified("elmroot", "repository_url", private.url)))
    assert verdict(result, "house-lib") == ("unverified", ["unreachable"])
    assert verdict(result, "elmroot") == ("warn", ["foreign-source"])
    assert not private.requests
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    result = audit(bom(own, qualified("elmroot", "repository_url", index.base)))
    assert {each["verdict"] for each in result.json["packages"]} == {"pass"}
    result = audit(bom(qualified("absent", "repository_url", index.url)))
    assert verdict(result, "absent") == ("block", ["not-found"])


@pytest.mark.parametrize("is_apart", [False, True])
@pytest.mark.parametrize("form", ["sbom", "freeze"])
@pytest.mark.usefixtures("no_whole_readings")
def test_a_file_on_the_indexs_own_host_is_not_foreign(audit, index, form, is_apart):
    host = "https://files.test" if is_apart else index.base
    for file in index.projects["elmroot"].files:
        file.base = host

    def judged(name, host, version="1.0"):
        url = f"{host}/files/{name}/{name}-{version}-py3-none-any.whl"
        purl = f"pkg:pypi/{name}@{version}?download_url={url}"
        return verdict(
            audit(bom(library(name, purl)) if form == "sbom" else f"{name} @ {url}"), name
        )

    assert judged("elmroot", host) == ("pass", [])
    assert judged("elmroot", host, "7.0") == ("block", ["unknown-version"])
    assert judged("elmroot", "https://elsewhere.test") == ("warn", ["foreign-source"])
    assert judged("absent", index.base) == ("block", ["not-found"])


def test_what_a_system_put_there_is_not_blocked(audit):
    site = "/usr/lib64/python3.9/site-packages"

    def found(name, path):
        return library(name, properties=[{"name": "syft:location:0:path", "value": path}])

    rpm = {"name": "house-tool", "version": "1.0-3.el9", "purl": "pkg:rpm/house-tool@1.0-3.el9"}
    table = (
        f"Package    Version {'Location':{len(site)}} Installer\n"
        f"---------- ------- {'-' * len(site)} ---------\n"
        f"house-tool 1.0     {site} rpm\nhouse-old  1.0     {site}\n"
    )
    for text in (
        bom(rpm, found("house-tool", f"{site}/house_tool-1.0.dist-info/METADATA")),
        bom(found("house-old", f"{site}/house_old-1.0-py3.9.egg-info/PKG-INFO")),
        bom(found("Python", "/usr/local/lib/python2.7/lib-dynload/Python-2.7-py2.7.egg-info")),
        table,
        "pkg_resources==0.0.0\nhouse-tool==2.4.0+ubuntu1\nufw==0.36\n",
    ):
        assert audit(text).code == 0, text
    assert audit(bom(found(SQUAT, f"{site}/x-1.0-py3.9.egg-info/PKG-INFO"))).code == 1


XML = '<bom xmlns="http://cyclonedx.org/schema/bom/1.6">{}</bom>'
BOMB = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("Dear reader\nhello\n", "not a CycloneDX document"),
        ('{"name": "web", "version": "1"}', "not a CycloneDX document"),
        ("[]", "lists no package"),
        (PROVENANCE, "holds no CycloneDX or SPDX document"),
        ('{"payloadType": "x", "payload": "?"}', "not JSON in base64"),
        (bom(), "lists no package"),
        ('{"bomFormat": "CycloneDX", "components": {"a": 1}}', "should be a list"),
        ('[{"name": "six", "version": "1"}, 7]', "should be a list"),
        ('[{"name": "a/b", "version": "1"}]', "not a project's name"),
        (bom(library("six", "pypi six")), "cannot be read"),
        ("six==1.0\nflask>=2\n", "no installed version"),
        ("six==1.0\n-r more.txt\n", "follows no included file"),
        ("SPDXVersion: SPDX-2.3\nPackageComment: <text>cut", "never closed"),
        pytest.param('{"bom-ref": ' + "[" * 200_000, "nested too deeply", id="deep JSON"),
        pytest.param(XML.format("<a>" * 5000), "over the limit", id="deep XML"),
        pytest.param(
            f'<!DOCTYPE bom [<!ENTITY e0 "ha">{BOMB}]>' + XML.format("&e12;"), "DOCTYPE", id="bomb"
        ),
    ],
)
def test_what_cannot_be_read_is_never_a_pass(text, cause):
    (problem,) = read("x", text.encode()).problems
    assert problem.level == "unverified"
    assert cause in problem.message


@pytest.mark.parametrize(
    "text", ["api\nweb\n", "git@code.test:team/web.git\n", "--audit ~\n", "[2024] reports\n", ""]
)
def test_a_list_of_targets_is_no_listing(text):
    assert not is_listing(text.encode())
