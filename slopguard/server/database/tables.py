"""The schema as it is today. A change needs a step in `migrations/versions/`.

The API sends the types of the rows as they are, but for the fields that are marked `INTERNAL`.
"""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import Field, PlainSerializer
from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    Table,
    Text,
    false,
    text,
)

Timestamp = Annotated[float, PlainSerializer(lambda at: datetime.fromtimestamp(at, UTC), datetime)]
"""Seconds since the epoch, as every time is stored. The API sends a date and a time."""
INTERNAL = Field(exclude=True)

metadata = MetaData()

# SQLite numbers rows by itself only for a plain INTEGER key.
_ID = BigInteger().with_variant(Integer, "sqlite")
_IS_OPEN = text("state = 'open'")

tokens = Table(
    "tokens",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("digest", Text, nullable=False, unique=True),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
    Column("label", Text, nullable=False, server_default=""),
    Column("installs_only", Boolean, nullable=False, server_default=false()),
    # Made by its holder, and revoked when they can no longer sign in.
    Column("personal", Boolean, nullable=False, server_default=false()),
    Column("expires_at", Double),
    Column("rotated_at", Double),
    Column("last_used_at", Double),
    # Empty for the command line, which knows no user.
    Column("created_by", Text, nullable=False, server_default=""),
    Column("revoked_by", Text),
)

# Those who have signed in through the provider, with the role that their groups last gave them.
people = Table(
    "people",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("role", Text),
)

# A browser's sign-in, with a token or through the provider.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("token_id", BigInteger),
    Column("subject", Text),
    Column("ends_at", Double, nullable=False),
)

# Forms that were sent after their session had ended, until they are sent again.
drafts = Table(
    "drafts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("form", JSON, nullable=False),
    Column("kept_at", Double, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("name", Text, nullable=False, index=True),
    Column("kind", Text, nullable=False),
    # An entry of `allow` or `deny`, with the keys of the settings.
    Column("entry", JSON, nullable=False),
    Column("decided_by", Text, nullable=False),
    Column("decided_at", Double, nullable=False),
    Column("revoked_by", Text),
    Column("revoked_at", Double),
    # For a dependency's approval, the decision that brought it along.
    Column("needed_by", BigInteger),
    Index("decisions_by_time", "kind", "decided_at", "id"),
    Index("decisions_by_revocation", "kind", "revoked_at", "id"),
)

requests = Table(
    "requests",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("requested_by", Text, nullable=False),
    Column("requested_at", Double, nullable=False),
    Column("state", Text, nullable=False, index=True),
    Column("decided_by", Text),
    Column("decided_at", Double),
    Column("answer", Text),
    Column("announced_at", Double),
    # When a replica began to announce it. Another takes over if that one does not finish.
    Column("claimed_at", Double),
    Index(
        "requests_open",
        "name",
        "version",
        "requested_by",
        unique=True,
        sqlite_where=_IS_OPEN,
        postgresql_where=_IS_OPEN,
    ),
)

events = Table(
    "events",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("key", Text, nullable=False, unique=True),
    Column("time", Double, nullable=False),
    Column("user", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("verdict", Text, nullable=False),
    Column("rules", JSON, nullable=False),
    Column("source", Text, nullable=False),
    Column("command", Text, nullable=False),
    Column("folder", Text, nullable=False),
    Column("approval", Text, nullable=False),
    Column("metadata_only", Boolean, nullable=False, server_default=false()),
    Index("events_by_time", "time", "id"),
    Index("events_by_name", "name", "time", "id"),
    Index("events_by_user", "user", "time", "id"),
    Index("events_by_verdict", "verdict", "time", "id"),
    # Two common values may seldom meet, and an index on one of them would then be read whole.
    Index("events_by_name_verdict", "name", "verdict", "time", "id"),
    Index("events_by_name_user", "name", "user", "time", "id"),
    Index("events_by_user_verdict", "user", "verdict", "time", "id"),
    Index("events_by_name_user_verdict", "name", "user", "verdict", "time", "id"),
)

# The next two are sums of `events`, which outlive them and spare pages reading them all.
days = Table(
    "days",
    metadata,
    Column("day", Integer, primary_key=True),
    Column("verdict", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

fetches = Table(
    "fetches",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("user", Text, primary_key=True),
    Column("first_at", Double, nullable=False),
    Column("last_at", Double, nullable=False),
    Column("count", BigInteger, nullable=False),
    # The server's index is known to have had the release, so it can tell when that is deleted.
    Column("was_listed", Boolean, nullable=False, server_default=false()),
    # When the index last served it, until the user's gate reports the same install.
    Column("unpaired_at", Double),
)

# Another sum: whom observe mode has let past a release.
observations = Table(
    "observations",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("user", Text, primary_key=True),
    Column("last_at", Double, nullable=False),
    Column("is_confused", Boolean, nullable=False),
)

alerts = Table(
    "alerts",
    metadata,
    Column("name", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("rule", Text, primary_key=True),
    Column("message", Text, nullable=False),
    Column("raised_at", Double, nullable=False),
    Column("announced_at", Double),
    Column("claimed_at", Double),
    Column("state", Text, nullable=False, server_default="open"),
)

# For the trail: an alert may be raised and dismissed more than once.
dismissals = Table(
    "dismissals",
    metadata,
    Column("id", _ID, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("rule", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("dismissed_by", Text, nullable=False),
    Column("dismissed_at", Double, nullable=False),
)

# What the replicas remember of the index together, and single values such as the cookies' key.
shared = Table(
    "shared",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", Text, nullable=False),
)
