"""A deadline for PostgreSQL's answers, kept on our side: a frozen server enforces none."""

from collections.abc import Callable
from typing import Any

import psycopg


def connect(seconds: Callable[[], float | None], options: dict[str, Any]) -> psycopg.Connection:
    class Connection(psycopg.Connection):
        def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
            """psycopg does all its waiting here."""
            try:
                return super().wait(gen, interval, timeout or seconds())
            except psycopg.OperationalError:
                if self.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                    raise
                self.close()  # The answer may yet come, and would pass for the next query's.
                raise psycopg.OperationalError("PostgreSQL did not answer in time") from None

    return Connection.connect(**options)
