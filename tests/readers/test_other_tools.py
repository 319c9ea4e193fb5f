"""Pixi, conda's exports, Modal, and keys that have gone astray in pyproject.toml."""

import pytest

from slopguard.core.model import LockedFile
from slopguard.readers.formats import read

INDEX = "https://corp.test/simple"


def requests(path, text):
    found = read(path, text.encode())
    assert found.problems == ()
    return [(each.name, each.specifier, each.url, each.indexes) for each in found.mentions]


def test_pixi_says_where_each_package_comes_from():
    text = f"""
        [project]
        dependencies = ["aa", "mine"]
        [tool.pixi.pypi-dependencies]
        mine = {{ path = ".", editable = true }}
        bb = {{ git = "https://git.test/b" }}
        cc = {{ version = "1.0", index = "{INDEX}" }}
        [tool.pixi.feature.gpu]
        pypi-options.extra-index-urls = ["{INDEX}"]
        pypi-dependencies.dd = "*"
        dependencies.cudnn = "*"
        tasks.setup = {{ cmd = "pip install ee" }}
    """
    assert requests("pyproject.toml", text) == [
        ("aa", "", None, ()),
        ("bb", "", "git+https://git.test/b", ()),
        ("cc", "==1.0", None, (INDEX,)),
        ("dd", "", None, (INDEX,)),
        ("ee", "", None, ()),
    ]


def test_pixis_lock_gives_files_and_sources():
    text = (
        f"version: 6\nenvironments:\n  default:\n    indexes:\n    - {INDEX}\npackages:\n"
        "- conda: https://c.test/a.conda\n  depends:\n  - zlib\n"
        "- pypi: https://corp.test/aa-1.tar.gz\n  name: aa\n  version: '1'\n  sha256: AB\n"
        "- pypi: direct+https://else.test/bb-1.tar.gz\n  name: bb\n"
    )
    assert requests("pixi.lock", text) == [
        ("aa", "==1", None, (INDEX,)),
        ("bb", "", "https://else.test/bb-1.tar.gz", ()),
    ]
    first = read("pixi.lock", text.encode()).mentions[0]
    assert (first.location.line, first.files) == (11, (LockedFile("aa-1.tar.gz", "ab"),))


@pytest.mark.parametrize(
    "text",
    [
        "zlib=1.2=h5_0\nca-certificates=2024.1=h0_0\naa=1.0=pypi_0\n",
        "# packages in environment at /a:\nzlib  1.2  h5_0\naa  1.0  pypi_0  pypi\n",
        "@EXPLICIT\nhttps://c.test/main/linux-64/zlib-1.2-h5_0.conda#ab\naa==1.0\n",
    ],
)
@pytest.mark.parametrize("path", ["requirements.txt", "<stdin>"])
def test_of_condas_lists_only_pips_packages_are_read(path, text):
    assert requests(path, text) == [("aa", "==1.0", None, ())]


@pytest.mark.parametrize(
    "call",
    [
        'pip_install("aa>=1", "bb[x]", gpu="any", pre=True)',
        'uv_pip_install(\n  ["aa",  # why\n  "bb; os_name == \'nt\'"],\n)',
        "pip_install(*BOTH)",
        'pip_install(ONE + ["bb"], computed("no"), "no" + suffix)',
        'pip_install(f"aa=={version}").apt_install("git").run_commands("ls", "pip install bb")',
        'dockerfile_commands(["RUN pip install aa", "RUN uv add bb"])',
    ],
)
def test_modal(call):
    text = f'import modal\nONE = ["aa"]\nBOTH = (*ONE, "bb")\nmodal.Image.debian_slim().{call}\n'
    assert [each[0] for each in requests("a.py", text)] == ["aa", "bb"]


def test_a_computed_name_in_an_image_gets_a_note():
    assert read("a.py", b"image.pip_install(names())").unchecked == ("computed",)


@pytest.mark.parametrize("variable", ["PIP_INDEX_URL", "UV_INDEX", "UV_DEFAULT_INDEX"])
def test_toxs_index_variables(variable):
    text = f"[testenv]\ndeps = aa\nsetenv =\n  {variable} = {INDEX}\n"
    assert requests("tox.ini", text) == [("aa", "", None, (INDEX,))]


def test_modals_index_and_files():
    text = f'image.uv_pip_install("aa", requirements=["r.txt"], index_url="{INDEX}")'
    assert requests("a.py", text) == [("aa", "", None, (INDEX,))]
    assert [each.target for each in read("a.py", text.encode()).includes] == ["r.txt"]


@pytest.mark.parametrize("text", ['# image.pip_install("aa")', 'venv.pip_install("aa")'])
def test_what_is_not_modal(text):
    assert requests("a.py", text) == []


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('dependencies = ["aa"]\n[project]\nname = "me"', "dependencies"),
        ('[project.urls]\nHome = "x"\ndependencies = ["aa>=1"]', "project.urls.dependencies"),
        ('[project.dev-dependencies]\ntest = ["aa"]', "project.dev-dependencies"),
        ('[project.dev-dependencies]\naa = "^1"\npython = "3"', "project.dev-dependencies"),
        ('[project]\ninstall_requires = ["aa"]', "project.install_requires"),
        ('[[project.authors]]\ndependencies = ["aa"]', "project.authors.dependencies"),
        ('[optional-dependencies]\na = ["aa"]', "optional-dependencies"),
        ('[build-system]\ndependencies = ["aa"]', "build-system.dependencies"),
        ('[tool.ruff.lint]\ndependencies = ["aa"]', "tool.ruff.lint.dependencies"),
        ('[tool.uv]\ndependencies = ["aa"]', "tool.uv.dependencies"),
    ],
)
def test_a_misplaced_key_is_named_and_its_names_are_judged(text, key):
    found = read("pyproject.toml", text.encode())
    assert [each.name for each in found.mentions] == ["aa"]
    (problem,) = found.problems
    assert (problem.level, problem.message.partition(",")[0]) == ("warn", f"'{key}' is misplaced")


@pytest.mark.parametrize(
    "text",
    [
        '[project.urls]\nDependencies = "https://a.test"',
        '[external]\ndependencies = ["dep:generic/zlib"]',
        '[tool.briefcase.app.a.linux]\nrequires = ["libgl1"]',
        '[tool.setuptools.package-data]\nrequirements = ["a.txt"]',
        "[tool.pdm.dev-dependencies]\nextras = []",
    ],
)
def test_keys_that_are_in_their_place(text):
    assert requests("pyproject.toml", text) == []


def test_modal_constants_that_multiply_are_over_the_limit():
    text = "A = [" + "'a'," * 1000 + "]\nB = [" + "*A," * 1000 + "]\nimage.pip_install(B)"
    (problem,) = read("a.py", text.encode()).problems
    assert (problem.level, "100,000" in problem.message) == ("unverified", True)


def test_a_locked_package_of_an_unknown_manager_is_unverified():
    found = read("conda-lock.yml", b"version: 1\npackage:\n- {name: aa, manager: Pip}")
    assert [(each.line, each.level) for each in found.problems] == [(3, "unverified")]


@pytest.mark.parametrize(
    ("path", "text"),
    [("pixi.toml", '[feature.a.dependencies]\npsi4 = "*"'), ("requirements.txt", "psi4=1.9=h1_0")],
)
def test_condas_packages_may_provide_imports(path, text):
    assert read(path, text.encode()).conda_packages == ("psi4",)
