import json
from pathlib import Path

import pytest

from slopguard.errors import UsageError
from slopguard.fix.edits import Edit


@pytest.fixture(autouse=True)
def projects(index):
    for name in ("scikit-learn", "opencv-python", "pyusb", "requests", "setuptools"):
        index.add_established(name)


def mended(text):
    return text.replace("SKLearn", "scikit-learn").replace("cv2", "opencv-python")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_only_the_name_changes(run, encoding):
    comment = "# café: SKLearn\r\n"
    lines = "SKLearn >= 1.0 ; python_version > '3'\t# why\r\n\r\nrequests\ncv2"
    path = Path("requirements.txt")
    path.write_bytes((comment + lines).encode(encoding))
    path.chmod(0o640)
    assert run("fix", "--yes").code == 0
    assert path.read_bytes() == (comment + mended(lines)).encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o640
    assert list(Path().iterdir()) == [path]


def test_every_kind_of_file(run):
    cells = [{"cell_type": "code", "source": [text]} for text in ("x = 'cv2'", "!pip install cv2")]
    files = {
        "pyproject.toml": '[project]\nname = "app"\ndependencies = ["cv2", "SKLearn==1.0"]\n',
        "Dockerfile": "RUN pip install \\\n    SKLearn cv2\n",
        "setup.py": "from setuptools import setup\nDEPS = ['cv2']\nsetup(install_requires=DEPS)\n",
        "deps.list": "cv2\n",
        "requirements.txt": "-r deps.list\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    Path("a.ipynb").write_text(json.dumps({"cells": cells}))
    assert run("fix", "--yes").code == 0
    assert {name: Path(name).read_text() for name in files} == {
        name: mended(text) for name, text in files.items()
    }
    sources = [cell["source"] for cell in json.loads(Path("a.ipynb").read_text())["cells"]]
    assert sources == [["x = 'cv2'"], ["!pip install opencv-python"]]


@pytest.mark.parametrize(
    ("arguments", "answer", "after", "code"),
    [
        (["--diff"], "y\n", "usb\nreqeusts\n", 1),
        ([], "", "usb\nreqeusts\n", 1),
        ([], "n\n", "usb\nreqeusts\n", 1),
        ([], "y\n", "pyusb\nrequests\n", 0),
        (["--yes"], "", "pyusb\nreqeusts\n", 1),
    ],
)
def test_a_guess_is_written_only_when_agreed_to(run, arguments, answer, after, code):
    Path("requirements.txt").write_text("usb\nreqeusts\n")
    result = run("fix", *arguments, stdin=answer)
    assert (Path("requirements.txt").read_text(), result.code) == (after, code)
    assert "-usb\n" in result.out
    assert "+pyusb\n" in result.out
    assert "guess" in result.err


def test_what_is_left_alone(run):
    files = {
        "requirements.txt": "sklearn==0.0.post5\ncv2==1.0 \\\n  --hash=sha256:00\n",
        "poetry.lock": '[[package]]\nname = "cv2"\nversion = "1.0"\n',
        "Pipfile": '[packages]\ncv2 = "*"\nopencv-python = "*"\n',
        "run.sh": "uvx sklearn\n",
        "app.py": "import reqeusts\n",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    result = run("fix", "--yes")
    assert {name: Path(name).read_text() for name in files} == files
    assert result.code == 1
    for reason in ("satisfies", "hashes", "a lock", "valid", "only a guess", "an import"):
        assert reason in result.err, result


def test_a_replacement_that_cannot_be_checked_is_not_written(run):
    Path("requirements.txt").write_text("sklearn==99\n")
    assert "could not be checked" in run("fix", "--yes", "--offline").err
    assert Path("requirements.txt").read_text() == "sklearn==99\n"


def test_a_link_stays_a_link_and_the_diff_hides_secrets(run):
    Path("real.cfg").write_text("# https://me:hunter2@index.test \x1b[2J\ncv2\n")
    Path("requirements.txt").symlink_to("real.cfg")
    result = run("fix", "--yes")
    assert Path("requirements.txt").is_symlink()
    assert Path("real.cfg").read_text().endswith("\nopencv-python\n")
    assert "hunter2" not in result.out
    assert "\x1b" not in result.out


def test_a_file_that_changed_meanwhile_is_not_overwritten():
    Path("requirements.txt").write_text("mine\n")
    with pytest.raises(UsageError, match="has changed"):
        Edit("requirements.txt", b"cv2\n", b"opencv-python\n").write()
    assert Path("requirements.txt").read_text() == "mine\n"
