"""Adds sign-ins, several tokens for a name, a request for each version, and dismissed alerts."""

from typing import Any

from alembic import op
from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, Integer, Text, false, text

revision = "3"
down_revision = "2"

_IS_OPEN = text("state = 'open'")


def upgrade() -> None:
    op.drop_index("tokens_live", "tokens")
    _add(
        "tokens",
        Column("label", Text, nullable=False, server_default=""),
        Column("installs_only", Boolean, nullable=False, server_default=false()),
        Column("personal", Boolean, nullable=False, server_default=false()),
        Column("expires_at", Double),
        Column("rotated_at", Double),
        Column("last_used_at", Double),
        Column("created_by", Text, nullable=False, server_default=""),
        Column("revoked_by", Text),
    )
    op.create_table(
        "people",
        Column("subject", Text, primary_key=True),
        Column("name", Text, nullable=False, unique=True),
        Column("role", Text),
    )
    op.create_table(
        "sessions",
        Column("digest", Text, primary_key=True),
        Column("token_id", BigInteger),
        Column("subject", Text),
        Column("ends_at", Double, nullable=False),
    )
    op.execute("INSERT INTO shared (kind, key, value) VALUES ('revision', 'decisions', 'first')")
    op.create_table(
        "drafts",
        Column("key", Text, primary_key=True),
        Column("form", JSON, nullable=False),
        Column("kept_at", Double, nullable=False),
    )
    op.create_table(
        "observations",
        Column("name", Text, primary_key=True),
        Column("version", Text, primary_key=True),
        Column("user", Text, primary_key=True),
        Column("last_at", Double, nullable=False),
        Column("is_confused", Boolean, nullable=False),
    )
    _add("decisions", Column("needed_by", BigInteger))
    # A project was recorded first, and the dependencies approved with it at the same moment.
    op.execute(
        "UPDATE decisions SET needed_by = (SELECT min(other.id) FROM decisions AS other"
        " WHERE other.decided_at = decisions.decided_at AND other.id < decisions.id)"
    )
    _add("requests", Column("claimed_at", Double))
    op.drop_index("requests_open", "requests")
    op.create_index(
        "requests_open",
        "requests",
        ["name", "version", "requested_by"],
        unique=True,
        sqlite_where=_IS_OPEN,
        postgresql_where=_IS_OPEN,
    )
    _add_alerts_and_trail()


def _add_alerts_and_trail() -> None:
    _add("events", Column("metadata_only", Boolean, nullable=False, server_default=false()))
    _add(
        "fetches",
        Column("was_listed", Boolean, nullable=False, server_default=false()),
        Column("unpaired_at", Double),
    )
    op.execute(
        'UPDATE fetches SET was_listed = TRUE WHERE (name, version, "user") IN '
        """(SELECT name, version, "user" FROM events """
        "WHERE source = 'index' AND verdict IN ('pass', 'warn'))"
    )
    _add(
        "alerts",
        Column("claimed_at", Double),
        Column("state", Text, nullable=False, server_default="open"),
    )
    op.create_table(
        "dismissals",
        Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
        Column("name", Text, nullable=False),
        Column("version", Text, nullable=False),
        Column("rule", Text, nullable=False),
        Column("reason", Text, nullable=False),
        Column("dismissed_by", Text, nullable=False),
        Column("dismissed_at", Double, nullable=False),
    )
    op.create_index("decisions_by_time", "decisions", ["kind", "decided_at", "id"])
    op.create_index("decisions_by_revocation", "decisions", ["kind", "revoked_at", "id"])


def _add(table: str, *columns: Column[Any]) -> None:
    for column in columns:
        op.add_column(table, column)
