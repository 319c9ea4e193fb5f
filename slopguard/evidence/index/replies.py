"""What the HTTP layer hands back, apart from it so that a cached scan need not load httpx."""

from collections.abc import Mapping
from typing import NamedTuple

MAX_IN_FLIGHT = 16
TOO_SLOW = "did not answer in time"


class NoAnswer(Exception):
    """The message goes after the index's label, and quotes nothing that the server sent."""


class TooLarge(NoAnswer):
    pass


class Reply(NamedTuple):
    status: int
    url: str
    headers: Mapping[str, str]
    body: bytes


def refusal(status: int) -> NoAnswer:
    words = {
        401: "needs credentials, or refused those given",
        403: "refused access",
        407: "is behind a proxy that needs credentials",
        429: "is limiting requests",
    }
    default = "reported an error" if status >= 500 else "gave an unexpected answer"
    return NoAnswer(f"{words.get(status, default)} (HTTP {status})")
