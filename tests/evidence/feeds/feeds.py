"""Invented data in the formats of the real sources."""

import io
import json
import zipfile
from datetime import UTC, datetime, timedelta


def days_ago(days):
    return datetime.now(UTC) - timedelta(days=days, seconds=1)  # Records add a fraction.


def ranks(*first, size=8000, dated=None):
    names = [*first, *(f"filler-{number}" for number in range(size - len(first)))]
    rows = [{"project": name, "download_count": 10**9 - i} for i, name in enumerate(names)]
    stamp = f"{dated or days_ago(0):%Y-%m-%d %H:%M:%S}"
    return json.dumps({"last_update": stamp, "rows": rows[::-1]}).encode()


def record(name, id="MAL-0000-1", *, ecosystem="PyPI", events=None, age=0, top=None, **affected):
    if events:
        affected["ranges"] = [{"type": "ECOSYSTEM", "events": [dict([each]) for each in events]}]
    return {
        "id": id,
        "modified": f"{days_ago(age):%Y-%m-%dT%H:%M:%S}.123456789Z",
        "affected": [{"package": {"ecosystem": ecosystem, "name": name}, **affected}],
        **(top or {}),
    }


def archive(*records, raw=None, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as zipped:
        members = {f"{each['id']}.json": json.dumps(each) for each in records} | (raw or {})
        for name, content in members.items():
            zipped.writestr(name, content)
    return buffer.getvalue()
