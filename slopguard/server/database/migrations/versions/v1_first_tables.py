"""The first schema. A released step never changes."""

from alembic import op
from sqlalchemy import JSON, BigInteger, Column, Double, Index, Integer, Text, text

revision = "1"
down_revision = None

_ID = BigInteger().with_variant(Integer, "sqlite")
_IS_LIVE = text("revoked_at IS NULL")
_IS_OPEN = text("state = 'open'")


def upgrade() -> None:
    op.create_table(
        "tokens",
        Column("id", _ID, primary_key=True),
        Column("name", Text, nullable=False),
        Column("role", Text, nullable=False),
        Column("digest", Text, nullable=False, unique=True),
        Column("created_at", Double, nullable=False),
        Column("revoked_at", Double),
        Index("tokens_live", "name", unique=True, sqlite_where=_IS_LIVE, postgresql_where=_IS_LIVE),
    )
    op.create_table(
        "decisions",
        Column("id", _ID, primary_key=True),
        Column("name", Text, nullable=False, index=True),
        Column("kind", Text, nullable=False),
        Column("entry", JSON, nullable=False),
        Column("decided_by", Text, nullable=False),
        Column("decided_at", Double, nullable=False),
        Column("revoked_by", Text),
        Column("revoked_at", Double),
    )
    op.create_table(
        "requests",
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
        Index(
            "requests_open",
            "name",
            "requested_by",
            unique=True,
            sqlite_where=_IS_OPEN,
            postgresql_where=_IS_OPEN,
        ),
    )
    op.create_table(
        "events",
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
        Index("events_by_time", "time", "id"),
        Index("events_by_name", "name", "time", "id"),
        Index("events_by_user", "user", "time", "id"),
        Index("events_by_verdict", "verdict", "time", "id"),
        Index("events_by_name_verdict", "name", "verdict", "time", "id"),
        Index("events_by_name_user", "name", "user", "time", "id"),
        Index("events_by_user_verdict", "user", "verdict", "time", "id"),
        Index("events_by_name_user_verdict", "name", "user", "verdict", "time", "id"),
    )
    op.create_table(
        "days",
        Column("day", Integer, primary_key=True),
        Column("verdict", Text, primary_key=True),
        Column("count", BigInteger, nullable=False),
    )
    op.create_table(
        "fetches",
        Column("name", Text, primary_key=True),
        Column("version", Text, primary_key=True),
        Column("user", Text, primary_key=True),
        Column("first_at", Double, nullable=False),
        Column("last_at", Double, nullable=False),
        Column("count", BigInteger, nullable=False),
    )
    op.create_table(
        "alerts",
        Column("name", Text, primary_key=True),
        Column("version", Text, primary_key=True),
        Column("rule", Text, primary_key=True),
        Column("message", Text, nullable=False),
        Column("raised_at", Double, nullable=False),
        Column("announced_at", Double),
    )
    op.create_table(
        "shared",
        Column("kind", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
