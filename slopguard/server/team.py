"""What every route works with: the database, the evidence, and the policy as it stands."""

import platform
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from flask import current_app
from sqlalchemy.exc import SQLAlchemyError

from slopguard.core.inventory import Inventory, Python, RequirementSet
from slopguard.core.model import DAY, Purpose, Report, Requirement
from slopguard.core.settings import Settings
from slopguard.evidence.gathering import Evidence
from slopguard.server.database import Database, decisions
from slopguard.server.database.history import TeamHistory
from slopguard.server.sources import Sources
from slopguard.session import Session
from slopguard.store.config.loading import load_settings
from slopguard.store.config.organisation import read_policy

if TYPE_CHECKING:
    from slopguard.server.provider import Provider

PYTHON = Python(platform.python_version(), "the one that runs the server")
"""Dependencies are resolved for this one."""


class ServerOptions(NamedTuple):
    policy_file: Path | None = None
    anonymous_installs: bool = False
    public_url: str | None = None
    """Where people reach the server, if a request's own address does not tell."""
    refresh_seconds: float = 900
    self_approval: bool = False
    """A reviewer may approve their own request though there are other reviewers."""
    provider: "Provider | None" = None
    store_bytes: int = 10**10
    """Of the files and pages that a replica keeps on disk."""
    keep_events_days: int | None = None


class TeamPolicy(NamedTuple):
    revision: str
    document: dict[str, Any]
    """The policy file and the reviewers' decisions, with the keys of the settings."""
    settings: Settings


class Team:
    """Thread-safe. One for each replica."""

    def __init__(self, database: Database, options: ServerOptions) -> None:
        self.database = database
        self.options = options
        self._from_file = read_policy(options.policy_file)
        self._lock = threading.Lock()
        self._policy = self._load()
        self.sources = Sources(self._policy.settings)
        self.mode = self._policy.settings.mode
        """From the policy's files, so no decision changes it."""
        self.evidence = Evidence(self._policy.settings, history=TeamHistory(database))

    def close(self) -> None:
        self.evidence.close()
        self.database.close()

    def policy(self) -> TeamPolicy:
        """A decision on any replica holds from the next call on."""
        revision = self._revision()
        with self._lock:
            if revision != self._policy.revision:
                self._policy = self._load()
            return self._policy

    def session(self, purpose: Purpose = Purpose.SCAN) -> Session:
        return Session(self.policy().settings, purpose, evidence=self.evidence)

    def check(self, requirements: Sequence[Requirement]) -> Report:
        """As `slopguard check` would on the server's machine, so with their dependencies."""
        session, inventory = self.session(), Inventory([*requirements])
        if (transitive := session.settings.transitive) is not False:
            inventory.to_resolve = [RequirementSet(tuple(requirements), PYTHON, bool(transitive))]
        return session.check(inventory)

    def _revision(self) -> str:
        """With the day, since a decision may have a last one."""
        return f"{decisions.revision(self.database)} {time.time() // DAY:.0f}"

    def _load(self) -> TeamPolicy:
        revision = self._revision()
        document = dict(self._from_file)
        for decision in decisions.in_force(self.database):
            entry = decision.entry
            if decision.kind == "deny":  # In the settings, only an approval has a last day.
                if decision.has_expired:
                    continue
                entry = {key: value for key, value in entry.items() if key != "expires"}
            document[decision.kind] = [*document.get(decision.kind, ()), entry]
        return TeamPolicy(revision, document, load_settings(project=False, policy=document))


def current_team() -> Team:
    team: Team = current_app.extensions["slopguard"]
    return team


def log_failure(error: SQLAlchemyError) -> str:
    """Logs the cause, and returns the sentence for the user."""
    current_app.logger.error("the database failed: %s", getattr(error, "orig", error))
    return "slopguard cannot reach its database. Try again in a moment."
