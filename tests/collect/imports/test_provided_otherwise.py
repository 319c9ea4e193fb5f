import pytest

from tests.collect.imports.test_resolver import resolve


@pytest.mark.parametrize("path", ["environment.yml", "devtools/conda-envs/test_env.yaml"])
@pytest.mark.parametrize(
    ("package", "module"),
    [
        ("psi4", "psi4.core"),
        ("conda-forge::zzchem>=1.9", "zzchem"),
        ("zz-chem=1.9=py311_0", "zz_chem"),
        ("python-zzchem 1.*", "zzchem"),
        ("zzchem-open-source", "zzchem"),
    ],
)
def test_a_conda_package_provides_its_import(path, package, module):
    files = {path: f"name: lab\ndependencies:\n  - numpy\n  - {package}\n"}
    found = resolve(f"import {module}, numpy, numpy_zzinvented", files)
    assert set(found) == {"numpy", "numpy-zzinvented"}


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("envs/train.yml", "channels: [conda-forge]\ndependencies:\n  - zzchem\n"),
        ("requirements.txt", "zzchem=1.9=py311_0\nzlib=1.3=h0_1\n"),
        ("pixi.toml", '[feature.lab.dependencies]\nzzchem = "*"\n'),
        ("pyproject.toml", '[tool.pixi.dependencies]\nzzchem = "*"\n'),
        ("conda-lock.yml", "version: 1\npackage:\n- name: zzchem\n  manager: conda\n"),
    ],
)
def test_so_does_one_in_any_other_file_of_condas(path, text):
    assert set(resolve("import zzchem, zzinvented", {path: text})) == {"zzinvented"}


@pytest.mark.parametrize(
    ("code", "is_optional"),
    [
        ("pytest.importorskip('zzextra')\nimport zzextra.tools", True),
        (
            "def test():\n    importorskip(\n'zzextra.a', reason='')\n    from zzextra import a",
            True,
        ),
        ("def test(a):\n    import zzextra\ndef a():\n    pytest.importorskip('zzextra')", True),
        ("if importlib.util.find_spec('zzextra'):\n    import zzextra", True),
        ("import zzextra\npytest.importorskip('zzextra')", False),
        ("pytest.importorskip('zzextra_other')\nimport zzextra", False),
        ("# pytest.importorskip('zzextra')\nimport zzextra", False),
    ],
)
def test_a_module_that_is_asked_for_first_is_optional(code, is_optional):
    assert bool(resolve(code)["zzextra"].excuse) == is_optional


@pytest.mark.parametrize(
    "edit",
    [
        "for d in ('lib', 'plugins/a'):\n    sys.path.insert(0, str(Path(__file__).parent / d))",
        "for d in Path('plugins').iterdir():\n    sys.path.append(str(d))",
        "d = 'lib'\nfor d, _, _ in os.walk('.'):\n    sys.path.append(d)",
        "sys.path.extend(glob.glob('plugins/*'))",
        "sys.path[:0] = [os.path.join('plugins', d) for d in os.listdir('plugins')]",
    ],
)
@pytest.mark.parametrize("where", ["itself", "conftest.py"])
def test_a_path_that_is_built_in_a_loop_may_reach_any_folder(edit, where):
    files = {"plugins/a/zzown.py": "", "plugins/a/requests.py": ""}
    code = "import zzown, zzinvented, requests"
    if where == "itself":
        code = f"{edit}\n{code}"
    else:
        files[where] = edit
    assert set(resolve(code, files)) == {"zzinvented", "requests"}


def test_a_path_that_is_known_reaches_no_other_folder():
    assert set(resolve("sys.path.insert(0, 'lib')\nimport zzown", ["tools/zzown.py"])) == {"zzown"}


@pytest.mark.parametrize("at", ["tests/unit/helpers.py", "app/test_release.py", "a/b_test.py"])
def test_a_test_may_import_the_trees_scripts(at):
    files = ["scripts/zzown.py", "scripts/requests.py", "pkg/__init__.py", "pkg/zzinner.py"]
    found = resolve("import zzown, zzinvented, requests, zzinner", files, at=at)
    assert set(found) == {"zzinvented", "requests", "zzinner"}


def test_other_code_may_not():
    assert resolve("import zzown", ["scripts/zzown.py"], at="app/latest.py")["zzown"].excuse
