"""The project that a Pipenv command works on, and what it installs."""

from pathlib import Path

from slopguard.installers.arguments import add_install, chosen_sources
from slopguard.installers.call import Call
from slopguard.installers.collector import Collector
from slopguard.installers.projects import find_project, items, named_in, peek_document
from slopguard.readers.manifests.requirements import read_arguments
from slopguard.readers.shell.invocation import parse


class PipenvProject:
    def __init__(self, call: Call) -> None:
        usual = find_project(call.files, call.folder, "Pipfile") / "Pipfile"
        chosen = call.environ.get("PIPENV_PIPFILE")
        self.pipfile = call.path(chosen) if chosen else usual
        self.root = self.pipfile.parent
        self.lock = Path(f"{self.pipfile}.lock")
        self.sources = items(peek_document(call.files, self.pipfile), "source", dict)


def collect(call: Call, collector: Collector) -> None:
    project, command = PipenvProject(call), parse("pipenv", call.args)
    collector.request.project = project.root
    install = add_install(collector, call.args)
    collector.sources += chosen_sources(collector, project.sources, install)
    if not (collector.has_requirements or call.files.is_file(project.pipfile)):
        collector.mark_incomplete()
    if command.subcommand in ("install", "uninstall"):  # These replace or drop what they name.
        collector.removed = named_in(command.operands)
    if command.subcommand in ("update", "upgrade"):  # These add a name that the Pipfile lacks.
        named = read_arguments([word.text for word in command.operands], kind="command")
        collector.add(named.mentions, certain=False)
    # Whatever else it is asked for, Pipenv may lock and install the whole project too.
    for path, format in ((project.pipfile, "pipfile"), (project.lock, "pipfile-lock")):
        if call.files.is_file(path):
            reading = collector.read(path, format)
            kept = (each for each in reading.mentions if each.name not in collector.removed)
            collector.add(kept, certain=False)
            collector.add_problems(reading.problems, certain=False)
            collector.add_paths(reading.local_paths, project.root, certain=False)
    collector.add_local_files()
