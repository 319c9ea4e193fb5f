"""The kinds of value that several routes take."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Protocol

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from slopguard.core.model import Name, is_valid_name, normalise
from slopguard.server.limits import MAX_ID, MAX_PAGE, MAX_TEXT, MAX_VERSION


def _project_name(spelling: str) -> Name:
    if not is_valid_name(spelling):
        raise ValueError("expected a project name")
    return normalise(spelling)


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("expected some text")
    return text.strip()


def _with_zone(time: datetime) -> datetime:
    return time if time.tzinfo else time.replace(tzinfo=UTC)


ProjectName = Annotated[Name, AfterValidator(_project_name)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Reason = Annotated[Text, AfterValidator(_not_blank)]
Version = Annotated[str, Field(max_length=MAX_VERSION)]
Rules = Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=100)]
Time = Annotated[datetime, AfterValidator(_with_zone), Field(description="UTC, if it has no zone")]


class Input(BaseModel):
    # A misspelt `versions` would otherwise approve every version.
    model_config = ConfigDict(extra="forbid")


class Paging(Input):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    before: int | None = Field(None, ge=0, le=MAX_ID, description="`next` of the page before")


class _Row(Protocol):
    @property
    def id(self) -> int: ...


def next_page(rows: Sequence[_Row], limit: int) -> int | None:
    """`rows` were asked for with a limit of one more, which shows whether any follow."""
    return rows[limit - 1].id if len(rows) > limit else None
