"""Fetches ranks, malware records and deny lists. A source is stored only if all of it is sound."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from slopguard.core.model import DAY, Progress
from slopguard.core.settings import MALWARE_URL, Settings
from slopguard.core.text import count, day_of
from slopguard.evidence.feeds import (
    MAX_RANKS_BYTES,
    MAX_RECORDS_BYTES,
    RANKED,
    read_ranks,
    read_records,
)
from slopguard.index.client import Client, basic_auth, credentials_in
from slopguard.index.network import netrc_credentials
from slopguard.index.replies import NoAnswer, TooLarge
from slopguard.store import datasets
from slopguard.store.config import deny_lists
from slopguard.store.config.files import MEGABYTE, Unusable, is_address, label, local_file
from slopguard.store.datasets import MALWARE, RANKS, WHOLE, About, Dataset

MAX_SECONDS = 15 * 60
DENY_LISTS = "deny-lists"
KINDS = (RANKS, MALWARE, DENY_LISTS)

_FEWEST_PUBLIC_MALWARE = 1000
_TOO_FEW_TO_COMPARE = 20


class Content(NamedTuple):
    entries: Mapping[str, str]
    size: int
    dated: float


class Feed(NamedTuple):
    kind: str
    source: str
    dataset: Dataset
    read: Callable[[Path], Content]
    limit: int
    fewest: int = 0
    """With fewer names than this, it is taken to be cut short."""


def feeds(settings: Settings) -> list[Feed]:
    # A team's own malware records may well be few.
    fewest = _FEWEST_PUBLIC_MALWARE if settings.malware_url == MALWARE_URL else 0
    ranks, malware = settings.ranks_url, settings.malware_url
    return [
        Feed(RANKS, ranks, Dataset(RANKS), _ranks, MAX_RANKS_BYTES, RANKED // 2),
        Feed(MALWARE, malware, Dataset(MALWARE), _malware, MAX_RECORDS_BYTES, fewest),
        *(
            Feed(DENY_LISTS, url, deny_lists.stored_copy(url), _deny_list, deny_lists.MAX_BYTES)
            for url in dict.fromkeys(filter(is_address, settings.deny_lists))
        ),
    ]


def refresh(
    feed: Feed,
    settings: Settings,
    *,
    force: bool = False,
    progress: Progress | None = None,
    etags: dict[str, str] | None = None,
) -> About:
    """Raises Unusable, and then the stored data is as it was.

    A caller that asks often keeps `etags`, by source, and fetches only what has changed.
    """
    etags = {} if etags is None else etags
    stored = feed.dataset.about_if_readable()
    try:
        etag = etags.get(feed.source, "") if stored else ""
        with _fetched(feed, settings, progress, etag) as (path, new_etag):
            if stored and etag and new_etag == etag:
                return stored
            content = _read(feed, path)
        if not force and (doubt := _doubt(feed, content)):
            raise Unusable(f"{doubt} (--force accepts it)")
        now = time.time()
        about = About(label(feed.source), now, min(content.dated, now), content.size)
        feed.dataset.replace(about, content.entries)
    except OSError as error:
        raise Unusable(f"cannot be stored in {datasets.folder()}: {error.strerror}") from None
    etags[feed.source] = new_etag
    return about


@contextmanager
def _fetched(
    feed: Feed, settings: Settings, progress: Progress | None, etag: str
) -> Iterator[tuple[Path, str]]:
    """The file and its ETag. If that is still `etag`, the file may be empty."""
    if not is_address(feed.source):
        path = local_file(feed.source, feed.limit)
        status = path.stat()
        yield path, f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
    elif not settings.may_fetch_data:
        raise Unusable("was not asked: slopguard is set to be offline")
    else:
        with datasets.scratch_file() as path:
            yield path, _download(feed, path, settings.timeout, progress, etag)


def _download(
    feed: Feed, target: Path, silence: float, progress: Progress | None, etag: str
) -> str:
    """Returns the ETag. Raises Unusable, or OSError if `target` cannot be written."""
    deadline = time.monotonic() + MAX_SECONDS
    host = urlsplit(feed.source).hostname or ""
    headers = basic_auth(credentials_in(feed.source) or netrc_credentials(host, or_default=False))
    if etag and etag.isascii():
        headers = {**headers, "If-None-Match": etag}
    try:
        with (
            closing(Client()) as client,
            closing(client.open(feed.source, headers, deadline, silence=silence)) as reply,
            target.open("wb") as file,
        ):
            if reply.status == 304 and etag:
                return etag
            if reply.status != 200:
                raise Unusable(f"answered HTTP {reply.status}")
            if reply.headers.get("content-encoding", "").lower() not in ("", "identity"):
                raise Unusable("sent a compressed reply, though asked not to")
            for chunk in reply.chunks(feed.limit):
                file.write(chunk)
                if progress:
                    progress(file.tell(), reply.size)
            return str(reply.headers.get("etag", ""))
    except TooLarge:
        raise Unusable(f"is larger than {feed.limit // MEGABYTE} MB") from None
    except NoAnswer as error:
        is_late = time.monotonic() >= deadline
        raise Unusable(f"took over {MAX_SECONDS // 60} minutes" if is_late else error) from None


def _read(feed: Feed, path: Path) -> Content:
    try:
        if path.stat().st_size == 0:
            raise Unusable("is empty")
        return feed.read(path)
    except OSError as error:
        raise Unusable(f"cannot be read: {error.strerror}") from None


def _doubt(feed: Feed, content: Content) -> str | None:
    """Why the content looks cut short or out of date, if it does."""
    stored = feed.dataset.about_if_readable()
    few = f"holds only {count(content.size, 'name')}"
    if content.size < feed.fewest:
        return f"{few}, where at least {feed.fewest:,} are expected"
    if stored and stored.size >= _TOO_FEW_TO_COMPARE and content.size < stored.size / 2:
        return f"{few}, where the stored copy has {stored.size:,}"
    if stored and content.dated < stored.dated - DAY:
        return f"is of {day_of(content.dated)}, older than the stored {day_of(stored.dated)}"
    return None


def _ranks(path: Path) -> Content:
    names, dated = read_ranks(path.read_bytes())
    if not names:
        raise Unusable("ranks no project")
    # The date decides whether a project is older than its rank, so it has to be right.
    if not 0 < dated < time.time() + DAY:
        raise Unusable("has a date that cannot be right, unless this machine's clock is wrong")
    return Content({WHOLE: " ".join(names)}, len(names), dated)


def _malware(path: Path) -> Content:
    by_name, dated = read_records(path)
    if not by_name:
        raise Unusable("holds no MAL- record in force for PyPI")
    entries = {str(name): json.dumps(sorted(records.items())) for name, records in by_name.items()}
    return Content(entries, len(entries), dated)


def _deny_list(path: Path) -> Content:
    text = deny_lists.decode(path.read_bytes())
    denials, problems = deny_lists.parse(text, "")
    if problems:
        first = problems[0]
        raise Unusable(f"has a fault at line {first.line}, column {first.column}: {first.message}")
    return Content({WHOLE: text}, len({denial.name for denial in denials}), time.time())
