"""Stops `uv run` and its like where harm is installed or locked: no request would show it."""

import os
from collections.abc import Sequence

from slopguard.core.errors import EXIT_BLOCKED
from slopguard.core.model import Level
from slopguard.core.text import listed
from slopguard.evidence.recording import Recorder
from slopguard.evidence.settings import settings_for
from slopguard.installers.call import this_process
from slopguard.installers.runtime import Runtime
from slopguard.session.harm import known_harm


def refusal(name: str, args: Sequence[str]) -> int:
    """The exit code, or 0 if the program may start."""
    call = this_process(name, args, os.environ)
    if not (runtime := Runtime(call)):
        return 0
    settings = settings_for(runtime.project, [call.folder])
    report, versions = known_harm(runtime, settings)
    if not report.packages:
        return 0
    from slopguard.gate.dialogue import Dialogue

    dialogue = Dialogue()
    dialogue.show([report])
    blocked = [each for each in report.packages if each.verdict is Level.BLOCK]
    if not blocked:
        return 0
    recorder = Recorder("gate")
    recorder.begin(settings, [name, *args], call.folder)
    for package in blocked:
        recorder.add(package, versions.get(package.name, ""))
    for note in recorder.save():
        dialogue.say(note)
    names = listed([each.name for each in blocked])
    dialogue.refuse(
        f"nothing was started, since its environment or lock has {names}; "
        "remove that from both, or move to a sound release"
    )
    return EXIT_BLOCKED
