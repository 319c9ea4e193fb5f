"""The commands that record, ask for, list and revoke approvals."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from slopguard.cli import options
from slopguard.cli.output import at_terminal, confirm, say, show, show_json
from slopguard.collect.scanning import take_inventory
from slopguard.core import model
from slopguard.core.errors import EXIT_BLOCKED, EXIT_UNVERIFIED, UsageError
from slopguard.core.progress import progress_bar
from slopguard.core.settings import Approval, Settings
from slopguard.core.text import count, day_of, listed, printable
from slopguard.core.versions import pinned_version
from slopguard.engine.approvals import why_lapsed
from slopguard.evidence.settings import load_settings
from slopguard.readers import entries
from slopguard.report import EXPLANATION_FORMATS
from slopguard.report.json import iso_time
from slopguard.report.wording import position
from slopguard.session import Session
from slopguard.session.approving import KNOWN_HARM, Proposal, named, propose
from slopguard.store.config import values
from slopguard.store.config.approvals import Unconfirmed, approve, local_approvals, remove, terms
from slopguard.store.config.files import short_path

_WITH_EXTRAS = re.compile(r"(.+)\[([\w., -]+)\]")
_LONGEST_REASON = 2000

approvals_app = typer.Typer(help="List or revoke approvals.", no_args_is_help=True)


def allow(
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why it can be trusted.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Projects' names.")
    ] = None,
    with_dependencies: Annotated[
        bool,
        typer.Option("--with-dependencies", help="Also the blocked projects that they require."),
    ] = False,
    files: Annotated[
        list[str] | None,
        typer.Option(
            "--from", metavar="FILE", help="What a lock or requirements file has blocked."
        ),
    ] = None,
    user: Annotated[
        bool, typer.Option("--user", help="Record it for you, not for this project.")
    ] = False,
    versions: Annotated[
        str, typer.Option(metavar="SPECIFIER", help="Only these versions of the named projects.")
    ] = "",
    paths: Annotated[
        list[str] | None, typer.Option("--path", metavar="GLOB", help="Only here; repeatable.")
    ] = None,
    rules: Annotated[
        list[str] | None, typer.Option("--rule", metavar="RULE", help="Only this rule; repeatable.")
    ] = None,
    expires: Annotated[
        str | None, typer.Option(metavar="YYYY-MM-DD", help="The last day it holds.")
    ] = None,
    index_url: options.IndexUrl = None,
) -> None:
    """Record approvals, each tied to whoever holds the name now."""
    # Refuse bad usage before the index is asked.
    chosen = [_chosen(each, versions, with_dependencies) for each in names or ()]
    _check_usage(chosen, files or [], versions, rules or [], with_dependencies)
    last_day = None if expires is None else values.given("expires", values.day, expires)
    scope: dict[str, Any] = {"paths": paths or (), "rules": rules or (), "expires": last_day}
    terms("any-name", reason, versions=versions, **scope)

    settings = load_settings(index_url=index_url)
    if not settings.floor.local_approvals:
        names = [each.name for each in chosen] or ["NAME"]
        raise UsageError("\n".join(dict.fromkeys(map(settings.where_to_ask, names))))
    _check_authority(settings, rules or [], user=user)
    proposal = Proposal()
    problems: list[model.Problem] = []
    try:
        with progress_bar() as progress, Session(settings, progress=progress) as session:
            answers = {each.name: _current_answer(session, each.name) for each in chosen}
            if with_dependencies or files:
                followed = chosen if with_dependencies else []
                proposal, problems = _propose(session, settings, followed, files or [])
        if with_dependencies:
            answers = {}
        _present(proposal, problems)
        answers |= proposal.answers
        if answers:
            limited = {each.name: versions for each in chosen}
            path = approve(answers, reason, settings, user=user, versions=limited, **scope)
            approved = listed([name + (limited.get(name) or "") for name in answers], most=12)
            say(f"Approved {approved} in {short_path(path)}. {_limits(answers, rules or [])}")
        else:
            say("Nothing to approve.")
    except Unconfirmed as error:
        say(f"error: {error}")
        raise typer.Exit(EXIT_UNVERIFIED) from None
    if any(each.level is not model.Level.UNVERIFIED for each in proposal.left_out.values()):
        raise typer.Exit(EXIT_BLOCKED)
    if proposal.left_out or proposal.unread or problems:
        raise typer.Exit(EXIT_UNVERIFIED)


def request(
    requirement: Annotated[
        str, typer.Argument(metavar="NAME", help="A name, `name==1.0`, or a requirement.")
    ],
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why you need it.")],
) -> None:
    """Ask the team's reviewers for an approval, and print the package's page."""
    from slopguard.evidence.team_server import ask_for_approval  # It loads httpx.
    from slopguard.index.replies import NoAnswer

    wanted = entries.pasted(requirement)
    name, version = model.normalise(wanted.name), pinned_version(wanted.specifier) or ""
    if not (reason := reason.strip()):
        raise UsageError("--reason: say why you need it")
    if wanted.extras or (wanted.specifier and not version):  # A request has no field for these.
        extras = f"[{','.join(wanted.extras)}]" if wanted.extras else ""
        reason += f" (required as {name}{extras}{wanted.specifier})"
    if len(reason) > _LONGEST_REASON:
        raise UsageError(f"--reason: write at most {_LONGEST_REASON:,} characters")
    settings = load_settings(project=False, policy={})  # The server's policy is not needed.
    try:
        ask_for_approval(settings, name, version, reason)
    except NoAnswer as why:
        say(
            f"error: the team server {settings.server_url} {why}, so the request is not "
            "confirmed; run this again later, which makes no second request"
        )
        raise typer.Exit(EXIT_UNVERIFIED) from None
    say(f"Asked for approval of {f'{name} {version}'.strip()}. The answer will be at:")
    show(settings.page_of(name, version))


def _chosen(argument: str, versions: str, with_dependencies: bool) -> model.Requirement:
    found = _WITH_EXTRAS.fullmatch(argument)
    if found is None:
        return named(options.project_name(argument), versions)
    if not with_dependencies:
        raise UsageError(f"{argument}: an extra counts only together with --with-dependencies")
    extras = tuple(options.project_name(extra.strip()) for extra in found[2].split(","))
    return named(options.project_name(found[1]), versions, extras)


def _check_usage(
    chosen: list[model.Requirement],
    files: list[str],
    versions: str,
    rules: list[str],
    follows: bool,
) -> None:
    if not (chosen or files):
        raise UsageError("name a project to approve, or a file with --from")
    if versions and not chosen:
        raise UsageError("--versions applies to named projects, and none is named")
    if (follows or files) and (harm := KNOWN_HARM.intersection(rules)):
        raise UsageError(
            f"--rule {min(harm)} is only for projects that you name: "
            "--with-dependencies and --from never cover known harm"
        )
    for file in files:
        if os.path.isdir(file):
            raise UsageError(f"--from {file}: is a folder; name a lock or requirements file")


def _check_authority(settings: Settings, rules: list[str], *, user: bool) -> None:
    """An approval that would not count is not written."""
    for rule in sorted({"malicious", "quarantined"}.intersection(rules)):
        if settings.floor.policies:
            raise UsageError(f"--rule {rule}: only the organisation's policy can lift it")
        if not user:
            raise UsageError(f"--rule {rule}: no project can lift it for its readers; add --user")


def _current_answer(session: Session, name: model.Name) -> model.Answer:
    """People approve their own project just after its first upload, while a miss is cached."""
    if session.answer(name).outcome is model.Outcome.ABSENT:
        session.refresh(name)
    return session.answer(name)


def _propose(
    session: Session, settings: Settings, chosen: list[model.Requirement], files: list[str]
) -> tuple[Proposal, list[model.Problem]]:
    """Also returns the places in the files that could not be read."""
    if not files:
        return propose(session, chosen), []
    # A file that is named is read, even if scans leave it out.
    found = take_inventory(files, replace(settings, exclude=(), deep=False))
    required = model.requirements_among(found.mentions)
    proposal = propose(session, chosen, required, context=found.context, own=found.own)
    return proposal, [each for each in found.problems if each.level is not model.Level.WARN]


def _present(proposal: Proposal, problems: list[model.Problem]) -> None:
    """Lists the projects and, at a terminal, asks. Exits if the answer is no."""
    for line in proposal.lines():
        say(printable(line))
    for problem in problems:
        say(f"Not read: {position(problem)}: {printable(problem.message)}")
    if proposal.answers and at_terminal() and not confirm("Approve?"):
        say("Nothing was approved.")
        raise typer.Exit(EXIT_BLOCKED)


def _limits(answers: dict[model.Name, model.Answer], rules: list[str]) -> str:
    limits = {name: _limit(answer, rules) for name, answer in answers.items()}
    if len(limits) == 1:
        return next(iter(limits.values())) or "The approval lapses if the name changes hands."
    exceptions = [f"\n{name}: {limit}" for name, limit in limits.items() if limit]
    return "Each approval lapses if its name changes hands." + "".join(exceptions)


def _limit(answer: model.Answer, rules: list[str]) -> str:
    project = answer.project
    if project is None:
        return "The index has no such project; whoever registers it later is not covered."
    if project.status == "quarantined" and "quarantined" not in rules:
        return "It is quarantined, which only `--user --rule quarantined` covers."
    if project.first_upload is None and not project.owners:
        return "The index gives no dates or owners, so a change of hands will go unnoticed."
    return ""


class _ApprovalState(NamedTuple):
    approval: Approval
    is_local: bool
    is_ignored: bool
    """The organisation's policy does not let it count."""
    lapse: str | None
    is_checked: bool
    """The index, or the cache, has said who holds the name."""
    last_used: float | None


@approvals_app.command("list")
def list_approvals(
    format: options.ExplanationFormat = "text",
    offline: options.Offline = False,
    index_url: options.IndexUrl = None,
) -> None:
    """Show each approval that applies here, its origin, and whether it has lapsed or is unused."""
    options.require_known("format", [format], list(EXPLANATION_FORMATS))
    states = list(_states(load_settings(offline=offline, index_url=index_url)))
    if format == "json":
        show_json({"approvals": [_as_json(each) for each in states]})
    elif states:
        show("\n".join(printable(line) for each in states for line in _as_lines(each)))
    else:
        say("No approvals.")


@approvals_app.command()
def revoke(name: options.ProjectName) -> None:
    """Remove a project's approvals from your own files and this project's."""
    project, settings = options.project_name(name), load_settings()
    local = [each for each in _local(settings) if each.name == project]
    files = dict.fromkeys(each.origin for each in local)
    for path in map(Path, files):
        removed = count(remove(project, path), "approval")
        say(f"Removed {removed} of {project} from {short_path(path)}.")
    others = (each for each in settings.approvals if each.name == project)
    if origins := dict.fromkeys(each.origin for each in others if each.origin not in files):
        raise UsageError(
            f"{project} is approved by the organisation's policy ({', '.join(origins)}), which "
            "cannot be revoked locally: ask whoever keeps it"
        )
    if not local:
        raise UsageError(f"{project} has no approval here: see `slopguard approvals list`")


def _local(settings: Settings) -> list[Approval]:
    """From the files themselves, since the settings lack those that a policy overrules."""
    found = local_approvals(settings.root)
    return [each for each in found if each.origin not in settings.floor.policies]


def _states(settings: Settings) -> Iterator[_ApprovalState]:
    if settings.floor.stale:
        say(settings.floor.stale)
    local = _local(settings)
    approvals = sorted(dict.fromkeys([*settings.approvals, *local]), key=lambda each: each.name)
    if not approvals:
        return
    with Session(settings) as session:
        cases = session.judge.cases({each.name: (named(each.name),) for each in approvals})
        uses = session.evidence.approval_uses.last(approvals)
        for warning in session.evidence.warnings:
            say(warning)
    in_settings, in_files = set(settings.approvals), set(local)
    for approval in approvals:
        case = cases[approval.name]
        answer = case.facts.answer
        is_unknown = answer is not None and answer.outcome is model.Outcome.UNKNOWN
        yield _ApprovalState(
            approval,
            is_local=approval in in_files,
            is_ignored=approval not in in_settings,
            lapse=why_lapsed(approval, case),
            is_checked=not (is_unknown or (case.project and case.project.details_error)),
            last_used=uses.get(approval),
        )


def _as_json(state: _ApprovalState) -> dict[str, object]:
    approval = state.approval
    return {
        "name": approval.name,
        "reason": approval.reason,
        "origin": approval.origin,
        "local": state.is_local,
        "versions": approval.versions,
        "paths": approval.paths,
        "rules": approval.rules,
        "expires": approval.expires and approval.expires.isoformat(),
        "ignored": state.is_ignored,
        "lapsed": bool(state.lapse) if state.lapse or state.is_checked else None,
        "lapse": state.lapse,
        "unused": state.last_used is None,
        "last_used": iso_time(state.last_used),
    }


def _as_lines(state: _ApprovalState) -> Iterator[str]:
    approval, used = state.approval, state.last_used
    status = "in force" if state.is_checked else "not checked: the index gave no answer"
    if state.is_ignored:
        status = "ignored: the organisation's policy does not let it count"
    elif state.lapse:
        status = f"lapsed: {state.lapse}"
    yield f"{approval.name}  {status}; {'unused' if used is None else f'last used {day_of(used)}'}"
    yield f"  reason: {approval.reason}"
    origin = short_path(Path(approval.origin)) if state.is_local else f"policy, {approval.origin}"
    yield f"  origin: {origin}"
    scope = [f"versions {approval.versions}" if approval.versions else "every version"]
    for label, items in (("paths", approval.paths), ("rules", approval.rules)):
        if items:
            scope.append(f"{label} {', '.join(items)}")
    if approval.expires:
        scope.append(f"until {approval.expires}")
    yield f"  scope:  {'; '.join(scope)}"
