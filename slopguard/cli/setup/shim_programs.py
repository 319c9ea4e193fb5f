"""The contents of the shims and of pip's launcher: sh scripts, or on Windows .exe files.

A .cmd file would not do. Programs that start `pip` look only for pip.exe, a batch file that runs
another never returns, and cmd.exe misreads both a path with an accent and the > of `a>1`.
"""

import io
import os
import shlex
import sys
import sysconfig
import zipfile
from importlib import resources
from pathlib import Path

from slopguard.core.programs import SHIM_CODE, SHIM_MARK, script_of

_GONE = "slopguard is no longer where its shims expect it, so nothing was run."
_FIX = "Install it again and run: slopguard shims install. Or delete"

# -E and -P: neither PYTHONPATH nor the working folder may put other code in slopguard's place.
_SHIM = """\
#!/bin/sh
# {mark}: written by `slopguard shims install`.
python={python}
if [ -x "$python" ] && [ -f {entry} ]; then
    exec "$python" -EPc '{code}' {name} "$@"
fi
echo "{name}: {gone}" >&2
echo "{fix} $0" >&2
exit 127
"""
_LAUNCHER = """\
#!/bin/sh
# {mark}: pip hands over to this, since its `python` setting names it.
if [ -x {python} ] && [ -f {entry} ]; then
    exec {python} -EPc 'from slopguard.cli.launcher import main; raise SystemExit(main())' "$@"
fi
printf '%s\\n' {message} >&2
exit 127
"""
_WINDOWS = """\
# {mark}
import sys
try:
    from slopguard.cli.{module} import main
except ImportError:
    print({message}, file=sys.stderr)
    sys.exit(127)
sys.argv[1:1] = {arguments}
main()
"""
# The programs with which pip, too, makes an .exe file of a script.
_STARTERS = {"win-amd64": "t64.exe", "win-arm64": "t64-arm.exe", "win32": "t32.exe"}


def shim(name: str) -> bytes:
    if sys.platform == "win32":
        message = f"{name}: {_GONE}\n{_FIX} "
        return _executable("shim", [name], f"{message!a} + sys.argv[0]")
    return _script(_SHIM, "shim", code=SHIM_CODE, name=name, gone=_GONE, fix=_FIX)


def launcher(setting: str) -> bytes:
    """`setting` is what the user must delete if slopguard has gone."""
    message = f"pip: {_GONE}\n{_FIX} {setting}"
    if sys.platform == "win32":
        return _executable("launcher", [], ascii(message))
    return _script(_LAUNCHER, "launcher", message=shlex.quote(message))


def is_own_launcher(path: Path) -> bool:
    """Whether this installation wrote it. The message may differ, with XDG_CONFIG_HOME."""
    if sys.platform == "win32":
        return script_of(path).startswith(_first_line())
    return script_of(path).startswith(launcher("").partition(b"\nfi\n")[0])


def _script(template: str, module: str, **words: str) -> bytes:
    python, entry = sys.executable, str(Path(__file__).parents[1] / f"{module}.py")
    paths = {"python": shlex.quote(python), "entry": shlex.quote(entry)}
    return os.fsencode(template.format(mark=SHIM_MARK, **paths, **words))


def _executable(module: str, arguments: list[str], message: str) -> bytes:
    """`message` is an expression in Python."""
    code = _WINDOWS.format(mark=SHIM_MARK, module=module, arguments=arguments, message=message)
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr(zipfile.ZipInfo("__main__.py"), code)  # Undated, so always the same.
    starter = resources.files("distlib") / _STARTERS[sysconfig.get_platform()]
    return starter.read_bytes() + _first_line() + packed.getvalue()


def _first_line() -> bytes:
    return f'#!"{sys.executable}" -EP\n'.encode()
