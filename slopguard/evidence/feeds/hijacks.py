"""Tells the `PYSEC-` advisories that report a malicious release from those on vulnerabilities.

They carry no mark of their kind, so their wording decides. It must be of something that has
happened: many a vulnerability "lets an attacker run malicious code".
"""

import re
from typing import Any

_SAYS_MALWARE = re.compile(
    r"\b(?:project|package|account|token)\b[^.]{0,60}\b(?:was|were|been) (?:taken over|hijacked)"
    r"|\bmalicious (?:releases?|versions?)\b.{0,60}\b(?:made|published|uploaded|released)\b"
    r"|\b(?:published|uploaded) (?:\w+ ){0,3}malicious (?:releases?|versions?)\b"
    r"|\b(?:compromised|backdoored) (?:releases?|versions?)\b"
    r"|\b(?:releases?|versions?|package)\b.{0,100}\b(?:contained|included)\b"
    r".{0,40}\b(?:malware|malicious code|backdoor)\b",
    re.IGNORECASE,
)
_EMBEDDED_MALICIOUS_CODE = "CWE-506"
_LONGEST_TEXT = 4000
_MOST_BY_HAND = 2


def reports_malware(record: Any) -> bool:
    if not isinstance(record, dict):
        return False
    if _EMBEDDED_MALICIOUS_CODE in str(record.get("database_specific")):
        return True
    text = f"{record.get('summary', '')}. {record.get('details', '')}"[:_LONGEST_TEXT]
    return _SAYS_MALWARE.search(" ".join(text.split())) is not None


def without_open_ends(specifiers: list[str]) -> list[str]:
    """A hijack's range often has no end, though the owners have long since had the project back.

    OSV also lists every later release under such a range, so a long list is not believed either.
    """
    pins = [each for each in specifiers if each.startswith("==")]
    closed = [each for each in specifiers if "<" in each]
    starts = [each[2:] for each in specifiers if each.startswith(">=") and each not in closed]
    if not starts:
        return specifiers
    by_hand = pins if len(pins) <= _MOST_BY_HAND else []
    return list(dict.fromkeys([*(f"=={version}" for version in starts), *by_hand, *closed]))
