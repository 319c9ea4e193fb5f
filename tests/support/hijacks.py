"""Puts the stand-ins for hijacked releases on an index, and installs them with real installers."""

from pathlib import Path

from tests.support.commands import execute, slopguard
from tests.support.shapes import shapes

# The sdists carry their finished wheels, so this much of setuptools builds them.
SETUPTOOLS = {
    "setuptools/__init__.py": "def setup(**options):\n    pass\n",
    "setuptools/build_meta.py": """\
import glob, runpy, shutil

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    runpy.run_path("setup.py", run_name="__main__")
    (wheel,) = glob.glob("*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel
""",
}


def publish(index, name, shape, marker="marker", *, age_days=5):
    """An old project, whose 1.0 is settled and whose 2.0 is hijacked."""
    found = shapes(name.replace("-", "_"), marker)[shape]
    key = "tree" if found.sdist else "modules"
    index.add_established(name, **{key: found.settled})
    index.add(name, "2.0", age_days=age_days, **{key: found.hijacked})
    if found.sdist and "setuptools" not in index.projects:
        index.add_established("setuptools", modules=SETUPTOOLS)
    return found


def install(installer, python, address, target, *requirements, guarded=False, env=None):
    """The result, and the versions that are then in `target`. `python` must have pip."""
    command = {
        "pip": [python, "-m", "pip", "install", "--index-url", address],
        "uv": ["uv", "pip", "install", "--python", python, "--default-index", address],
    }[installer]
    command += ["--target", target, *requirements]
    env = {"UV_OFFLINE": None, "UV_HTTP_RETRIES": "0", **(env or {})}
    result = slopguard("run", "--", *command, env=env) if guarded else execute(*command, env=env)
    return result, sorted(each.stem.split("-")[1] for each in Path(target).glob("*.dist-info"))
