"""What `init` adds to a repository and to agents' settings. Each step can be run again."""

import difflib
import json
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import typer

from slopguard.agents.guarded_files import hook_file
from slopguard.cli import stores
from slopguard.cli.output import say, show
from slopguard.cli.setup import agent_hooks, hooks
from slopguard.cli.setup.checks import read_text, write_text
from slopguard.collect.git import read_git
from slopguard.core.errors import EXIT_OK, EXIT_UNVERIFIED, EXIT_USAGE, UsageError
from slopguard.core.programs import real_program
from slopguard.evidence.listings import Listings
from slopguard.evidence.settings import load_settings
from slopguard.store.config.files import FILE_NAME, find_project_file, short_path, stays_inside

_SETTINGS = """\
# slopguard's settings for this project. `slopguard allow` adds approvals here.

# private = ["acme-*"]    # your own projects, which the public index is never asked about
# exclude = ["vendor/"]   # paths that a scan leaves out
# strict = true           # turn warnings into blocks
"""


class InitRun(NamedTuple):
    root: Path
    dry_run: bool

    def change(self, path: Path, text: str) -> None:
        if not stays_inside(path, self.root):
            raise UsageError(f"{short_path(path)}: is a link that leads out of the project")
        before = read_text(path)
        if not self.dry_run:
            write_text(path, text)
        verb = "create" if before is None else "change"
        action = f"would {verb}" if self.dry_run else f"{verb}d"
        show(f"{action} {short_path(path)}")
        rows = difflib.unified_diff((before or "").splitlines(), text.splitlines(), n=0)
        for row in list(rows)[2:]:
            if not row.startswith("@@"):
                show(f"  {row}")

    def warn_if_ignored(self, path: Path) -> None:
        # check-ignore refuses the literal mode that read_git sets.
        if read_git(self.root, "--no-literal-pathspecs", "check-ignore", "--", str(path)):
            show(
                f"to do: git ignores {short_path(path)}, so your team will not get it; "
                "add it with `git add --force`"
            )


class _NotUpdated(UsageError):
    """A source of data could not be fetched."""


Step = Callable[[InitRun], None]


def run_steps(job: InitRun, steps: Sequence[Step]) -> int:
    """A step that fails does not hold up the others."""
    codes: dict[str, int] = {}
    for step in steps:
        try:
            step(job)
        except UsageError as error:
            if str(error) not in codes:
                say(f"error: {error}")
            codes[str(error)] = EXIT_UNVERIFIED if isinstance(error, _NotUpdated) else EXIT_USAGE
    return min(codes.values(), default=EXIT_OK)


def _add_settings(job: InitRun) -> None:
    if found := find_project_file(job.root, job.root):
        show(f"kept the settings in {short_path(found.path)}")
    elif (job.root / FILE_NAME).exists():
        show(f"kept {short_path(job.root / FILE_NAME)}")
    else:
        job.change(job.root / FILE_NAME, _SETTINGS)
    job.warn_if_ignored(found.path if found else job.root / FILE_NAME)


def _add_hook_entry(job: InitRun) -> None:
    path, hook = job.root / hooks.CONFIG, hooks.git_hook(job.root)
    if hook and hooks.is_plain_hook(hooks.active_script(hook)):
        show(f"kept the git hook {short_path(hook)}, which runs slopguard")
        return
    text = read_text(path) or ""
    if hooks.find_entry(text):
        show(f"kept the entry in {short_path(path)}")
    else:
        job.change(path, hooks.with_entry(text, hooks.new_entry()))
    job.warn_if_ignored(path)


def _activate_hook(job: InitRun) -> None:
    if (hook := hooks.git_hook(job.root)) is None:
        show("to do: this is no git repository; run `git init`, then `slopguard init` again")
        return
    script = hooks.active_script(hook)
    if hooks.is_plain_hook(script) or hooks.runs_pre_commit(script):
        return
    if not job.dry_run and not hooks.find_entry(read_text(job.root / hooks.CONFIG) or ""):
        return
    if hook.exists() or hook.is_symlink():
        show(f"to do: {short_path(hook)} is yours, and was kept; `pre-commit install` chains it")
    elif (program := real_program("pre-commit")) is None:
        show("to do: install pre-commit, then run `pre-commit install`")
    elif job.dry_run:
        show("would run `pre-commit install`")
    else:
        done = subprocess.run(
            [program, "install"], cwd=job.root, capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise UsageError(f"`pre-commit install` failed: {(done.stdout + done.stderr).strip()}")
        show(f"created {short_path(hook)}, by `pre-commit install`")


def add_agent_hook(agent: str, user: bool, job: InitRun) -> None:
    path = hook_file(agent, None if user else job.root)
    before = read_text(path) or ""
    try:
        after = agent_hooks.with_hook(before, agent)
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"{short_path(path)}: {error}; it was left as it is. Correct it, or add:\n"
            + json.dumps(agent_hooks.template(agent), indent=2)
        ) from None
    if after == before:
        show(f"kept the hook in {short_path(path)}")
    else:
        if user:  # The user's own files may be links to anywhere.
            job = job._replace(root=Path(path.resolve().anchor))
        job.change(path, after)
        if agent == "codex":
            show("to do: trust the new hook with /hooks in Codex")
    if not user:
        job.warn_if_ignored(path)
        if agent in ("codex", "copilot"):
            show(f"to do: trust this folder in {agent.title()}, or it will not load the hook")
    if '"disableAllHooks"' in after and json.loads(after.lstrip("\ufeff")).get("disableAllHooks"):
        show(f"to do: disableAllHooks in {short_path(path)} keeps the hook from running")
    if not real_program("slopguard"):
        show("to do: put slopguard on PATH; the hook runs it by that name")


def fetch_data(job: InitRun) -> None:
    if not Listings(load_settings()).notes():
        show("kept the data, which is up to date")
    elif job.dry_run:
        show("would update the data")
    else:
        try:
            stores.update()
        except typer.Exit:
            raise _NotUpdated(
                "not all data was updated; run `slopguard data update` again"
            ) from None
        show("updated the data")


STEPS: Sequence[Step] = (_add_settings, _add_hook_entry, _activate_hook)
