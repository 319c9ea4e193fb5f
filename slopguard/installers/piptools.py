"""How to run pip-compile behind the gate. It resolves and builds with pip, in its own process."""

import shlex
from collections.abc import Sequence, Set
from pathlib import Path

from slopguard.core.errors import UsageError
from slopguard.core.model import Name
from slopguard.installers.call import Call
from slopguard.installers.environments import interpreter_of, take_survey
from slopguard.installers.grammars import PIP_INDEX_OPTIONS
from slopguard.installers.managed import refuse_pip_arguments
from slopguard.installers.pip.plan import PipPlan
from slopguard.installers.plan import Plan, StateBefore, Step, guarded_cache, pip_variables
from slopguard.installers.projects import dig, extras_of, names_in, peek_document
from slopguard.readers.shell.invocation import Option, OptionParser, Word

# Those that take a value, and the flags that bear on what is fetched.
_OPTIONS = """
    --find-links,-f= --index-url,-i= --extra-index-url= --trusted-host= --constraint,-c= --cert=
    --client-cert= --pip-args= --output-file,-o= --cache-dir= --config= --upgrade,-U
    --upgrade-package,-P= --extra= --uploaded-prior-to= --annotation-style= --newline=
    --max-rounds= --resolver= --unsafe-package= --build-deps-for=
    --all-extras --no-index --no-build-isolation --no-config
"""
_AS_IN_PIP = (*PIP_INDEX_OPTIONS, "trusted-host", "constraint", "client-cert")
_PROJECT_FILES = ("setup.py", "pyproject.toml", "setup.cfg")


class CompilePlan(PipPlan):
    """It fetches what `pip download` would, so it is read as that command."""

    def __init__(self, program: Sequence[str], call: Call) -> None:
        items = list(OptionParser(_OPTIONS, abbreviations=False).split(call.args))
        options = [each for each in items if isinstance(each, Option)]
        # It would swallow the option that the gate appends.
        if lacking := next((each for each in options if each.lacks_value), None):
            raise UsageError(f"pip-compile's option --{lacking.name} needs a value")
        given: dict[str, list[str]] = {}
        for each in options:
            given.setdefault(each.name, []).append(each.value.text if each.value else "")
        if operands := [each.text for each in items if isinstance(each, Word)]:
            given["src-files"] = operands
        self._given = given = _configured(call, given) | given
        defaults = (name for name in ("requirements.in", *_PROJECT_FILES) if Path(name).exists())
        sources = given.get("src-files") or [next(defaults, "-")]

        try:
            extra = shlex.split(given.get("pip-args", [""])[-1])
        except ValueError as error:
            raise UsageError(f"pip-compile's --pip-args: {error}") from None
        refuse_pip_arguments([*extra, *(["--cert=x"] if "cert" in given else [])], "pip-compile")
        args = [f"--{name}={value}" for name in _AS_IN_PIP for value in given.get(name, ())]
        args += (f"-r{each}" for each in sources if Path(each).name not in ("-", *_PROJECT_FILES))
        args += (_as_operand(call, e, given) for e in sources if Path(e).name in _PROJECT_FILES)
        args += (f"--{name}" for name in ("no-index", "no-build-isolation") if name in given)
        super().__init__(program, call._replace(name="pip", args=["download", *args, *extra]))

        self._own_args = call.args
        self._end = next((each.position for each in options if not each.name), len(call.args))
        chosen = given.get("cache-dir", [call.environ.get("PIP_TOOLS_CACHE_DIR", "")])[-1]
        self.cache = guarded_cache("pip-tools", chosen)
        first = Path(sources[0])
        stem = "requirements" if first.name in _PROJECT_FILES else first.stem
        output = given.get("output-file", [str(first.parent / f"{stem}.txt")])[-1]
        self.restorable = (
            () if output == "-" or output.startswith("/dev/") else (call.path(output),)
        )

    def steps(self, proxy: str, bundle: Path) -> list[Step]:
        # It copies its other options into the file's header, so all else goes in variables.
        args, cache = self._own_args, f"--cache-dir={self.cache}"
        argv = [*self._program, *args[: self._end], cache, *args[self._end :]]
        return [Step(argv, {**pip_variables(proxy, bundle, self.cache), "PIP_NO_PROXY_ENV": None})]

    def survey(self) -> StateBefore:
        named = names_in(self._given.get("upgrade-package", ()))
        return take_survey(
            [interpreter_of(self._program[0])],
            locks=self.restorable,
            upgraded=None if "upgrade" in self._given else named,
        )

    def evict(self, names: Set[Name]) -> None:
        Plan.evict(self, names)  # All of it: its legacy resolver keeps downloads too.


def _as_operand(call: Call, project_file: str, given: dict[str, list[str]]) -> str:
    """The project as pip takes it: its folder, with the chosen extras."""
    path, extras = call.path(project_file), set(given.get("extra", ()))
    if "all-extras" in given:
        extras |= extras_of(peek_document(call.files, path))
    return f"{path.parent}[{','.join(sorted(extras))}]" if extras else str(path.parent)


def _configured(call: Call, given: dict[str, list[str]]) -> dict[str, list[str]]:
    """Its defaults, from the first configuration file beside a source."""
    folders = (call.path(each).parent for each in given.get("src-files", ["-"]))
    beside = (each / name for each in folders for name in (".pip-tools.toml", "pyproject.toml"))
    path = next(filter(Path.is_file, [*map(call.path, given.get("config", ())), *beside]), None)
    if path is None or "no-config" in given:
        return {}
    table = dig(peek_document(call.files, path), "tool", "pip-tools")
    layers = (each for each in (table, dig(table, "compile")) if isinstance(each, dict))
    return {
        key.lstrip("-").replace("_", "-").lower(): [
            str(each) for each in (value if isinstance(value, list) else [value])
        ]
        for layer in layers
        for key, value in layer.items()
        if value
    }
