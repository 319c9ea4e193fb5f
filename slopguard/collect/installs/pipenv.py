"""What a Pipenv command installs. It has no gate, so nothing is gained by telling certain apart."""

from slopguard.collect.installs import arguments
from slopguard.collect.installs.call import Call
from slopguard.collect.installs.collector import Collector
from slopguard.collect.installs.documents import find_project, items, peek_document
from slopguard.collect.installs.managed import chosen_sources


def collect(call: Call, collector: Collector) -> None:
    root = collector.request.project = find_project(call.files, call.folder, "Pipfile")
    install = arguments.add_install(collector, call.args)
    if install.requirements or install.requirement_files or install.editables:
        sources = items(peek_document(call.files, root / "Pipfile"), "source", dict)
        collector.sources += chosen_sources(collector, sources, install)
        return
    if not call.files.is_file(root / "Pipfile"):
        collector.mark_incomplete()
    for name, format in (("Pipfile", "pipfile"), ("Pipfile.lock", "pipfile-lock")):
        if call.files.is_file(root / name):
            reading = collector.read(root / name, format)
            collector.add(reading.mentions, certain=False)
            collector.add_problems(reading.problems, certain=False)
            collector.add_paths(reading.local_paths, root, certain=False)
