"""How to start one uv command behind the gate, and its guarded cache."""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path

from slopguard import installers
from slopguard.core import inputs
from slopguard.core.errors import UsageError
from slopguard.core.model import Name, normalise
from slopguard.core.programs import find_program, real_program
from slopguard.index.network import load_network
from slopguard.installers.arguments import requested
from slopguard.installers.call import Call
from slopguard.installers.environments import Installed, take_survey
from slopguard.installers.plan import (
    REMOVE_TOGETHER,
    Plan,
    Repeat,
    StateBefore,
    Step,
    all_named,
    guarded_cache,
    run_silently,
    uv_timeout,
)
from slopguard.installers.projects import MANIFEST, named_in, names_in
from slopguard.installers.uv import is_plain_program
from slopguard.installers.uv.command import UvCommand, refuse_proxies
from slopguard.installers.uv.repeating import RENEWING, deciding_sync, is_repeatable, watch
from slopguard.readers.shell.invocation import SETTLED, Option, option_parser, parse
from slopguard.store.disk import remove_tree

_LEAVE_MANIFESTS = {"sync", "lock", "run", "export", "tree", "build", "check", "venv"}
_LEAVE_MANIFESTS |= {"pip", "tool"}

_NOTHING = ("python", "-I", "-S", "-c", "")
_KINDS_OF_PROGRAM = ("module", "script", "gui-script")
_OVERLAYS = ("with", "with-editable", "with-requirements")
# The preparation has done what these ask for, and some cannot be used offline.
_DONE_BY_PREPARING = (*RENEWING, "offline")
# A script with inline metadata has an environment of its own, to which these do not apply.
_OF_PROJECTS = (
    *("extra", "all-extras", "no-extra", "dev", "no-dev", "only-dev", "group", "no-group"),
    *("only-group", "all-groups", "no-default-groups", "package", "all-packages", "isolated"),
    *("no-project", "no-sync", "editable", "no-editable", "no-editable-package"),
)
# With these, a command's result is what it prints or asks.
_REPORTS = ("dry-run", "check", "output-format", "verbose")
_INTERPRETER = re.compile(r"(?:pythonw?|cpython|pypy|graalpy)[\d.]*t?(?:@.*)?")


def plan_for(program: Sequence[str], call: Call) -> Plan:
    command = _UvProcess(program, call)
    return _RunPlan(command) if command.parsed.program else _UvPlan(command)


class _UvProcess(UvCommand):
    """A command whose uv can be asked questions, as only the gate may."""

    def __init__(self, program: Sequence[str], call: Call) -> None:
        self.program, self.args = list(program), list(call.args)
        self._name, self.environ = call.name, call.environ
        self.readable = call._replace(
            args=self._without_doubt(), stdin=cache(_standard_input), ask=cache(self.ask)
        )
        """The call, with no option left that may hide the program."""
        super().__init__(self.readable)
        if not self.folder.is_dir():
            raise UsageError(f"uv cannot work in {self.folder}: it is not a folder")

    @cached_property
    def uv(self) -> list[str]:
        if self._name == "uv":
            return self.program
        uvx = Path(self.program[0]).resolve()
        beside = uvx.with_stem("uv")
        return [str(beside) if beside.is_file() else find_program("uv", self.environ)]

    def spelled(self, option: Option) -> list[str]:
        """The option alone, though it may have stood in a cluster such as `-qU`."""
        if not option.known:
            following = self.args[option.position + 1 :][:1] if option.may_take_next else []
            return [self.args[option.position], *following]
        return [f"--{option.name}={option.value.text}" if option.value else f"--{option.name}"]

    def ask(self, *args: str, variables: Mapping[str, str] = {}) -> str:
        """uv's answer to a question that fetches nothing; empty if it has none."""
        answer = run_silently([*self.uv, *args], {**self.environ, **variables})
        return os.fsdecode(answer.stdout).strip() if answer.returncode == 0 else ""

    def _without_doubt(self) -> list[str]:
        """The subcommand and the program must be certain, so uv is asked about unknown options."""
        shadow, asked = list(self.args), set()
        while True:
            parsed = parse(self._name, shadow)
            unsure = [o for o in parsed.options if o.may_take_next and o.position not in asked]
            if not unsure:
                return shadow
            asked.add(position := unsure[0].position)
            so_far = parse(self._name, shadow[:position]).subcommand
            if self.accepts(so_far, [self.args[position]]):
                shadow[position] = SETTLED
            elif so_far in ("", "pip", "tool") and self.accepts(so_far, self.args[position:][:2]):
                shadow[position : position + 2] = [SETTLED] * 2  # It could pass for a subcommand.

    def accepts(self, subcommand: str, words: Sequence[str]) -> bool:
        # Twice, since an option could take the first as its value, and the command would run.
        probe = [*self.uv, *subcommand.split(), *words, "--help", "--help"]
        with suppress(OSError):
            return run_silently(probe, self.environ).returncode == 0
        return False


def _standard_input() -> bytes:
    """Read to the end, and put back for uv."""
    with open(0, "rb", closefd=False) as stream:
        data = stream.read()
    with tempfile.TemporaryFile() as copy:
        copy.write(data)
        copy.seek(0)
        os.dup2(copy.fileno(), 0)
    return data


class _UvPlan(Plan):
    evicts_downloads = True
    resolves_offline = True
    fetches_python = True

    def __init__(self, command: _UvProcess) -> None:
        self.command = command
        script, workspace = command.script, command.workspace
        refuse_proxies(command.configuration.layers)
        if command.parsed.has("cache-dir"):
            raise UsageError(
                "uv would install from --cache-dir unchecked: remove the option, or set "
                "UV_CACHE_DIR instead, and the guarded cache is kept inside that folder"
            )
        if command.parsed.has("cert") and command.subcommand == "pip compile":
            raise UsageError(
                "--cert would make uv distrust the guard, and without it the output's header "
                "would differ: set SSL_CERT_FILE to that file instead"
            )
        self.request = requested(command.readable)
        is_locked = workspace and workspace.lock.is_file()
        self.resolves = not is_locked or command.parsed.has(*_OVERLAYS)

        if command.subcommand == "remove":
            self.advice = f"{REMOVE_TOGETHER}, or add --frozen"

        edits = command.subcommand.partition(" ")[0] not in _LEAVE_MANIFESTS
        files = [folder / MANIFEST for folder in workspace.members] if workspace and edits else []
        files += [workspace.lock] if workspace else []
        if script and script.path and script.lock:
            files += [script.lock, *([script.path] if edits else [])]
        if command.subcommand in ("add", "remove") and not command.parsed.has("requirements"):
            self.edited_names = all_named(word.text for word in command.parsed.operands)
        self.stores_pages = () if command.is_on("no-cache") else ("http", "https")
        self.patience = uv_timeout(command.environ)
        self.restorable = (*files, *map(command.path, command.values("output-file")))

        options = {"trusted-host": " ".join(command.configuration.insecure_hosts())}
        if certificates := command.values("cert"):
            options["cert"] = str(command.path(certificates[-1]))
        self.network = load_network(options)
        variables = {"UV_INSECURE_HOST": options["trusted-host"], "PIP_CERT": options.get("cert")}
        self.lookup_variables = {name: value for name, value in variables.items() if value}

        chosen = command.environ.get("UV_CACHE_DIR")
        self.cache = guarded_cache("uv", chosen and str(command.path(chosen)))
        if self.cache.parent.name == self.cache.name:  # A guarded uv has started this one.
            self.cache = self.cache.parent

    def steps(self, proxy: str, bundle: Path) -> Iterable[Step]:
        args = list(self.command.args)
        for word in self.command.parsed.values("cert"):
            args[word.position] = args[word.position][: word.offset] + str(bundle)
        return [Step([*self.command.program, *args], self.variables())]

    def variables(self) -> dict[str, str | None]:
        """No flags: they would land in the header of compiled requirements."""
        return {
            "UV_CACHE_DIR": str(self.cache),
            # Set, so that an --env-file cannot set it: uv keeps a variable that it already has.
            "NO_PROXY": "slopguard.invalid",
        }

    def repeat(self) -> Repeat | None:
        command = self.command
        syncs = command.subcommand in ("sync", "pip install", "pip sync")
        if not syncs or command.parsed.has(*_REPORTS):
            return None
        return self._repeat(command.args) if is_repeatable(command, self) else None

    def _repeat(self, args: Sequence[str]) -> Repeat:
        """`args` are uv's, for all that the command installs."""
        command = self.command
        watch(command, self._places)
        # A build can install, so only the gate may run one. This stops any Python that lacks -I.
        variables = {"UV_CACHE_DIR": str(self.cache), "PYTHONHASHSEED": "no builds"}
        if self._syncs_project() and not command.is_on("frozen"):
            variables["UV_LOCKED"] = "1"
        offline = [] if command.parsed.has("offline") else ["--offline"]
        return Repeat([*command.uv, *offline, *args], variables, len(command.args))

    def _syncs_project(self) -> bool:
        workspace = self.command.workspace
        if workspace is None or self.command.is_on("no-sync", "isolated"):
            return False
        return workspace.is_managed and workspace.lock.is_file()

    def survey(self) -> StateBefore:
        command, workspace, script = self.command, self.command.workspace, self.command.script
        locks: list[Path] | None = None
        if workspace:
            locks = [workspace.lock]
        elif script and script.block:
            locks = [script.lock] if script.lock else []
        elif command.subcommand == "pip compile":
            locks = [command.path(each) for each in command.values("output-file")]
        upgrades_all = command.parsed.has("upgrade") or command.subcommand == "tool upgrade"
        is_universal = bool(workspace or (script and script.block))
        return take_survey(
            self._places(),
            locks=locks,
            manifests=[folder / MANIFEST for folder in workspace.members] if workspace else [],
            upgraded=None if upgrades_all else names_in(command.values("upgrade-package")),
            python=command.value("python-version"),
            universal=is_universal or command.parsed.has("universal"),
            wheels_only=command.is_on("no-build") or ":all:" in command.values("only-binary"),
        )

    def _places(self) -> Iterator[Path | str]:
        """Where the command may find projects installed."""
        command = self.command
        if command.workspace:
            yield command.environment_of(command.workspace)
        if command.subcommand in ("tool install", "tool upgrade"):
            names = named_in(command.parsed.operands) | {each.name for each in self.request.written}
            tools = Path(command.ask("tool", "dir")).glob("*/")
            everything = command.parsed.has("all")
            yield from (each for each in tools if everything or normalise(each.name) in names)
        options = [f"--directory={command.folder}", *filter(None, [command.value("python")])]
        if command.subcommand.startswith("pip "):
            options.append("--no-project")
        if command.subcommand.startswith("tool ") or command.is_on("system", "system-python"):
            options.append("--system")
        yield command.ask("python", "find", "--offline", *options)
        yield from map(command.path, command.values("target", "prefix"))

    def unasked(self, cached: Set[Name]) -> Set[Name]:
        """A script's environment that is used again causes no request."""
        script = self.command.script
        reused = self._script_environments().values() if script and script.block else ()
        return super().unasked(cached) | (cached & set[Name]().union(*reused))

    def evict(self, names: Set[Name]) -> None:
        """Not the whole cache: programs that were started earlier may be running from it."""
        clean = ["cache", "clean", "--force", "--no-config", f"--cache-dir={self.cache}", *names]
        environ = {k: v for k, v in self.command.environ.items() if not k.startswith("UV_")}
        if run_silently([*self.command.uv, *clean], environ).returncode:
            super().evict(names)
            return
        # uv leaves scripts' environments, and sources by address whose name it has not learnt.
        leftovers = list(self.cache.glob("sdists-v*/url"))
        leftovers += (path for path, held in self._script_environments().items() if held & names)
        for folder in leftovers:
            remove_tree(os.path.realpath(folder))

    def _script_environments(self) -> dict[Path, set[Name]]:
        return {path: Installed([path]).names for path in self.cache.glob("environments-v*/*")}


class _RunPlan(_UvPlan):
    """`uv run` and `uvx`: prepare behind the proxy, then run offline without it."""

    def __init__(self, command: _UvProcess) -> None:
        assert command.parsed.program is not None
        self._target = command.parsed.program
        if command.subcommand == "run" and self._target.text.startswith(("http://", "https://")):
            raise UsageError(
                "a remote script cannot be guarded, as uv fetches it at the moment it runs it: "
                "download it, and give `uv run` the file"
            )
        super().__init__(command)
        if path := command.configuration.setting_file("no-cache"):
            raise UsageError(
                f"{path} sets no-cache, but a guarded run passes what it has checked through a "
                "cache: remove it there, and give --no-cache instead"
            )

    def steps(self, proxy: str, bundle: Path) -> Iterator[Step]:
        variables = self.variables() | self._keeping_cache()
        for args in self._preparations(bundle.parent):
            yield Step([*self.command.uv, *args], variables, preparing=True)

    def afterwards(self) -> Step:
        command = self.command
        dropped, own = set(_DONE_BY_PREPARING), command.args[command.parsed.options_end :]
        if installers.is_install(words := self._program_words()):
            dropped, own = (
                {*_DONE_BY_PREPARING, "module"},
                [*self._implied_from(), *installers.through_gate(words)],
            )
        options = self._options(lambda option: option.name not in dropped)
        offline = ["--offline", f"--cache-dir={self.cache}"]
        # Through uvx if that was called: uv words its messages accordingly.
        subcommand = command.subcommand.split() if command.uv == command.program else []
        return Step(
            [*command.program, *subcommand, *offline, *options, *own], self._keeping_cache()
        )

    def repeat(self) -> Repeat | None:
        command, script, target = self.command, self.command.script, self._target
        has_steps = script and script.block and command.parsed.has(*_OVERLAYS)
        wants_latest = any("@latest" in word for word in command.args[: target.position + 1])
        if has_steps or wants_latest or (script and script.path is None):
            return None
        words = self._program_words()
        if installers.is_install(words) or not is_repeatable(command, self):
            return None
        [args] = self._preparations(command.folder)
        if command.subcommand == "run" and args[0] == "run" and (true := real_program("true")):
            args[-len(_NOTHING) :] = [true]  # It starts in a tenth of Python's time.
        is_any = command.subcommand == "run" and not command.parsed.has(*_KINDS_OF_PROGRAM)
        is_any = is_any and command.folder == Path.cwd() and is_plain_program(target.text)
        if is_any and script and script.path:
            inputs.ignore(str(script.path))  # It is looked at whenever the receipt is used.
        fixed = target.position + (not is_any)
        rest = len(command.args) - fixed
        last = list(self.afterwards().argv)
        paths: list[str] = []
        if command.workspace and self._syncs_project() and not self.resolves:
            last.insert(last.index("--offline"), "--no-sync")  # The first step has seen to it.
            paths = deciding_sync(command, command.workspace)
        return self._repeat(args)._replace(
            fixed=fixed,
            in_sync_while=paths,
            afterwards=last[: len(last) - rest],
            program=words[: len(words) - rest],
        )

    def _program_words(self) -> list[str]:
        target, *args = self.command.args[self._target.position :]
        if self.command.parsed.has("module"):
            return ["python", "-m", target, *args]
        if self._implied_from() and "/" not in target:  # `poetry@2.1` runs `poetry`.
            return [*names_in([target]), *args]
        return [target, *args]

    def _implied_from(self) -> list[str]:
        """The option that makes the tool's environment when another program is run in it."""
        implied = self.command.subcommand == "tool run" and not self.command.parsed.has("from")
        return [f"--from={self._target.text}"] if implied else []

    def _keeping_cache(self) -> dict[str, str | None]:
        """No flag overrides this variable, and the second step has only the cache."""
        return {"UV_NO_CACHE": None} if self.command.is_on("no-cache") else {}

    def _preparations(self, scratch: Path) -> Iterator[list[str]]:
        command, script = self.command, self.command.script
        options = self._preparing(lambda option: True)
        if command.subcommand == "tool run":
            if self._implied_from() and _INTERPRETER.fullmatch(self._target.text):
                yield ["tool", "run", *options, self._target.text, *_NOTHING[1:]]
            else:
                yield ["tool", "run", *options, *self._implied_from(), *_NOTHING]
        elif script is None or not script.block:
            moved = command.start != command.folder and not command.value("project")
            yield ["run", *options, *([f"--project={command.start}"] if moved else []), *_NOTHING]
        elif script.path is None:
            # Two lines first, so that no comment can declare an encoding.
            (stub := scratch / "stdin.py").write_bytes(b"\n\n" + script.block)
            yield ["run", *options, str(stub)]
        else:
            yield from self._for_script(script.path)

    def _for_script(self, path: Path) -> Iterator[list[str]]:
        command = self.command
        place = [] if command.value("project") else [f"--project={command.start}"]
        script = f"--script={path}"
        shared = self._preparing(lambda o: o.name not in _OF_PROJECTS and self._sync_takes(o))
        exactness = [] if command.parsed.has("exact", "inexact") else ["--inexact"]
        yield ["sync", *shared, *place, *exactness, script]
        of_run_alone = (o for o in command.parsed.options if not (o.known or self._sync_takes(o)))
        if command.parsed.has(*_OVERLAYS) or any(of_run_alone):
            finding = self._options(lambda o: o.name in ("directory", "config-file", "no-config"))
            cache = {"UV_CACHE_DIR": str(self.cache), "UV_NO_CACHE": "0"}
            python = command.ask("python", "find", *finding, script, variables=cache)
            base = [f"--python={python}"] if python else []
            dropped = (*_OF_PROJECTS, "python", "locked", "frozen")
            options = self._preparing(lambda option: option.name not in dropped)
            yield ["run", *options, *place, "--no-project", *base, *_NOTHING]

    def _preparing(self, keep: Callable[[Option], bool]) -> list[str]:
        command = self.command
        dropped = (*_KINDS_OF_PROGRAM, "no-cache")
        options = self._options(lambda option: option.name not in dropped and keep(option))
        # The nearest thing to no cache: nothing is taken from it without asking the index.
        if command.is_on("no-cache") and not command.is_on("offline", "refresh"):
            options.append("--refresh")
        return options

    def _options(self, keep: Callable[[Option], bool]) -> list[str]:
        options = self.command.parsed.options
        # An unknown letter stands for its whole cluster, known letters included.
        whole = {option.position for option in options if not option.known}
        kept = (o for o in options if keep(o) and not (o.known and o.position in whole))
        return [word for option in kept for word in self.command.spelled(option)]

    def _sync_takes(self, option: Option) -> bool:
        if not option.known:
            is_global = "run" not in self.command.args[: option.position]
            return is_global or self.command.accepts("sync", self.command.spelled(option))
        found = next(option_parser("uv", "sync").split([f"--{option.name}"]))
        return isinstance(found, Option) and found.known
