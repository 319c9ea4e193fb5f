"""The releases that slopguard expects an installer to take. No report lists them all."""

import os
from pathlib import Path

from slopguard.collect.files import Files
from slopguard.collect.scanning import take_inventory
from slopguard.engine.transitive.offers import Releases
from slopguard.engine.transitive.resolution import resolve
from slopguard.evidence.settings import load_settings
from slopguard.installers.arguments import requested, with_sets_to_resolve
from slopguard.installers.call import Call
from slopguard.session import Session


def resolved(path):
    """By name, the version that a scan of the file resolves."""
    return _versions(take_inventory([path], load_settings()))


def resolved_for_command(name, *args):
    """The same for an agent's command."""
    call = Call(name, args, Path.cwd(), os.environ, Files())
    request = requested(call)
    return _versions(with_sets_to_resolve(request.inventory, call, request))


def _versions(inventory):
    with Session(load_settings()) as session:
        releases = Releases(session.judge, inventory.mentions, inventory.own)
        (wanted,) = inventory.to_resolve
        found = resolve(wanted, releases, session.settings).resolutions[0]
    assert not found.failure
    return {each.name: each.version for each in found.chosen if each.version}
