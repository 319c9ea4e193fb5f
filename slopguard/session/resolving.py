"""Which releases some requirements would install."""

from collections.abc import Sequence

from slopguard.core.model import Requirement
from slopguard.core.resolution import Python
from slopguard.engine.transitive.releases import Releases
from slopguard.engine.transitive.resolution import Resolution, resolve
from slopguard.engine.transitive.target import Target
from slopguard.session import Session


def releases_for(session: Session, requirements: Sequence[Requirement], python: str) -> Resolution:
    """`python` is "3.12" or "3.12.4". Nothing of the result's `refused` may be fetched."""
    releases = Releases(session.judge, requirements, own=())
    return resolve(requirements, Target(Python(python)), releases, session.settings)
