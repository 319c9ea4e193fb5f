"""What a wheel or an sdist does unasked. Nothing here runs code or does I/O."""

import posixpath
from collections.abc import Collection

from slopguard.behaviour import listing
from slopguard.behaviour.acts import SCRIPTS, ZIPS
from slopguard.behaviour.comparison import at_package_import, new_sightings
from slopguard.behaviour.layout import Layout, is_python
from slopguard.behaviour.run import MAX_LINE, Run, Sighting
from slopguard.behaviour.sources import SourceFiles, Unreadable
from slopguard.behaviour.trials import TrialRun, leads_to_more, may_affect_others
from slopguard.core.behaviour import Act, Behaviour, Contents, Effect, Trigger, Unread

VERSION = 5
"""Raise it whenever an archive could be read differently: caches hold it."""
_SMALL_CHANGE = 6
# The suffixes of other files that unchanged code may run.
_RUNNABLE = (*SCRIPTS, *ZIPS, "", ".txt", ".in", ".cfg", ".conf", ".tmpl")


class _Archive:
    def __init__(self, contents: Contents, settled: Collection[str] = ()) -> None:
        """The `settled` files are those of a release that is trusted."""
        self.members = contents.members
        self.sources = SourceFiles(contents, settled)
        self.layout = Layout(contents.filename, self.sources)
        self.runs: dict[Trigger, Run] = {}

    def survey(
        self, modules: Collection[str], tests: Collection[str] = (), at_import: Run | None = None
    ) -> list[Sighting]:
        """What happens at build, at interpreter start, and when these modules are imported.

        The `tests` count too, if something may import them without naming them in code.
        """
        self.runs = {trigger: Run(self.sources, self.layout, trigger) for trigger in Trigger}
        self.runs |= {Trigger.IMPORT: at_import} if at_import else {}
        for entry in self.layout.at_build():
            self.runs[Trigger.BUILD].build(entry)
        for path in self.layout.at_start:
            self.runs[Trigger.START].start(path)
        for path in modules:
            self.runs[Trigger.IMPORT].load(path)
        has_computed_import = any(run.has_computed_import for run in self.runs.values())
        if tests and (has_computed_import or self.layout.has_entry_point_in_tests()):
            for path in tests:
                self.runs[Trigger.IMPORT].load(path)
        for run in self.runs.values():
            run.finish()
        return [each for run in self.runs.values() for each in run.sightings.values()]

    def survey_all(self, same: set[str]) -> list[Sighting]:
        """What changed comes first, so that it is read before any limit is reached."""
        modules = sorted(self.layout.modules, key=lambda path: (path in same, path))
        return self.survey(modules, [path for path in self.layout.tests if path not in same])

    def changed_modules(self, same: set[str]) -> list[str]:
        return [path for path in self.members if is_python(path) and path not in same]

    def unread(self) -> list[Unread]:
        found = dict(self.layout.unread)
        for run in self.runs.values():
            found |= run.unread
        return [Unread(path, why) for path, why in found.items()]


def read(contents: Contents) -> Behaviour:
    archive = _Archive(contents)
    acts = [each.act for each in archive.survey(archive.layout.modules)]
    acts += listing.native_code(contents, archive.layout) + listing.settings(archive.layout)
    acts += listing.programs(contents, archive.layout)
    unread = archive.unread() + listing.bytecode(contents, archive.layout, ())
    return Behaviour(contents.filename, _gravest_first(acts), tuple(unread))


def added(new: Contents, old: Contents, since: str) -> Behaviour:
    """What `new` does that `old`, of version `since`, did not."""
    known = frozenset(member.digest for member in old.members.values())
    shared = new.members.keys() & old.members.keys()
    same = {path for path in shared if new.members[path].digest == old.members[path].digest}
    after, before = _Archive(new, same), _Archive(old, old.members)
    acts = [each.act for each in _new_acts(after, before, same)]
    native = listing.native_code(new, after.layout)
    acts += native if native and not listing.native_code(old, before.layout) else []
    programs = listing.programs(new, after.layout, known)
    acts += programs if programs and not listing.programs(old, before.layout) else []
    acts += listing.new_build(new, after.layout, before.layout)
    # A change elsewhere can take an unchanged file over a limit.
    excused = same.intersection(part.path for part in before.unread())
    unread = [part for part in after.unread() if part.path not in excused]
    unread += listing.bytecode(new, after.layout, same)
    return Behaviour(new.filename, _gravest_first(acts), tuple(unread), since)


def _new_acts(after: _Archive, before: _Archive, same: set[str]) -> list[Sighting]:
    if _is_small_change(after, before, same) and _is_harmless(after, before, same):
        return []
    before.runs = {}
    seen = after.survey_all(same)
    for run in after.runs.values():
        run.forget()
    after.sources.forget()
    if not seen and not any(part.path in same for part in after.unread()):
        return []
    seen_before = before.survey_all(same)
    now, earlier = (at_package_import(each.runs[Trigger.IMPORT]) for each in (after, before))
    return new_sightings(seen, seen_before) + new_sightings(now, earlier)


def _is_small_change(after: _Archive, before: _Archive, same: set[str]) -> bool:
    """Whether to read what changed, in both releases, is quicker than to skim the rest."""
    members = after.members
    changed = sum(members[path].size for path in after.changed_modules(same))
    whole = sum(members[path].size for path in after.layout.modules)
    # An sdist is at hand whole, and takes far longer to build than to read.
    return after.layout.is_wheel and before.layout.is_wheel and whole > changed * _SMALL_CHANGE


def _is_harmless(after: _Archive, before: _Archive, same: set[str]) -> bool:
    """Judged by the changed files and what they reach. False calls for the whole reading."""
    others = (path for path in after.members.keys() - same if ".dist-info/" not in path)
    if any(posixpath.splitext(path)[1] in _RUNNABLE and path[-1:] != "/" for path in others):
        return False
    changed = after.changed_modules(same)
    new, old = (TrialRun(each.sources, each.layout) for each in (after, before))
    seen = after.survey(changed, at_import=new)
    seen_before = before.survey(before.changed_modules(same), at_import=old)
    try:
        return not (
            new.unread
            or new_sightings(seen, seen_before)
            or may_affect_others(new, old, changed)
            or leads_to_more(new, old, changed)
        )
    except Unreadable:
        return False


def _gravest_first(acts: list[Act]) -> tuple[Act, ...]:
    order = list(Effect)
    once: dict[object, Act] = {}
    for act in sorted(acts, key=lambda act: (order.index(act.effect), act.path, act.line)):
        once.setdefault((act.effect, act.path, act.line), act._replace(text=act.text[:MAX_LINE]))
    return tuple(once.values())
