"""Text for people: untrusted text made fit to show or store, and figures in plain words."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime

from slopguard.core.model import DAY, is_valid_name

# Control codes, invisible and direction-changing characters, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069"
    "\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)

# The other patterns are left as text, for `re` to compile when a line first needs them.
_SECRET_WORDS = ("token", "key", "secret", "pass", "credential", "auth", "pwd", "_pat", "cookie")
_NAME_END = (
    r"(?:token|key|secret|pass(?:w(?:or)?d|phrase)?|credential|auth|pwd|_pat|cookie)s?"
    r"(?:[_-][\w-]{1,30}+)?"
)
# A shell word, unless it only names a variable.
_VALUE = r"""(?!["']?\$)(?P<secret>(?:"[^"]*+"|'[^']*+'|\\.|[^\s"'`;&|\\])++|["'].++)"""
# Many projects have such names: `authlib = "^1.0"`.
_NO_VERSION = r"""(?!["']?(?:[=<>~^!]=?\ ?\d|==|\*["'\s]|\d{1,4}\.[\d*]|[{\[]))"""
# Each pattern is tried only on a text that holds one of its clues.
_SECRETS = (
    # Up to the last "@" of the authority: people leave one unescaped in passwords.
    (("://",), r"://(?P<secret>[^/\s]+)@"),
    (
        ("?", "&"),
        r"(?i)[?&][\w-]{0,40}?(?:token|key|secret|password|signature|sig|credential|auth)="
        r"""(?P<secret>[^&#\s"']+)""",
    ),
    (_SECRET_WORDS, rf"(?i){_NAME_END}=(?!=){_NO_VERSION}{_VALUE}"),
    (
        _SECRET_WORDS,
        rf"""(?i){_NAME_END}["']?\]?\ ?[:=]\ ?{_NO_VERSION}(["'])(?P<secret>(?!\$).+?)(?:\1|$)""",
    ),
    (
        _SECRET_WORDS,
        rf"(?i)(?<![\w-])--?+(?!no-)[\w-]{{0,40}}?{_NAME_END}"
        rf"""(?:\ ++|["'],\ ?)(?!["']?-){_VALUE}""",
    ),
    (("auth",), r"""(?i)authorization["']?:\ ?["']?(?:\w{1,10}\ )?(?P<secret>[^\s"'$]++)"""),
    (("-h",), r"""(?:-H|--header)[ =]?["'][\w-]{1,40}:\ ?(?P<secret>[^"'$]++)["']"""),
    # A login without a scheme, as pip takes a proxy's and curl a user's.
    (("proxy",), r"""(?i)proxy[ =]["']?(?P<secret>[^\s/:@]{1,200}:[^\s/]{0,200})@"""),
    (("-u",), r"""\ (?:-u|--user)\ ["']?(?P<secret>[^\s:]{1,200}:[^\s"'$]++)"""),
    (("-p",), rf"\b(?:login|sshpass|mysql|twine)\b[^;&|]{{0,200}}?\ -p\ ?{_VALUE}"),
    (
        ("config ",),
        rf"config\ (?:http-basic\.\S{{1,80}}\ \S{{1,80}}|\S{{0,80}}token\S*+)\ {_VALUE}",
    ),
    (
        ("ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "pypi-ag", "xoxb-", "sk-", "hf_", "akia"),
        r"\b(?P<secret>(?:gh[pos]_|github_pat_|glpat-|pypi-Ag|xoxb-|sk-|hf_|AKIA)"
        r"(?=[\w-]{0,40}[A-Z])[\w-]{16,}+)",
    ),
)
# Any variable may hold a secret, but these are known not to.
_VARIABLE = (
    r"(?<![\w$.?&/-])(?!PIP_|UV_|PYTHON|POETRY_|PDM_|CMAKE_|LC_|LANG|DEBIAN_|[A-Z_]*(?:PATH|FLAGS)=)"
    rf"[A-Z_][A-Z\d_]*+=(?![=(]|\S{{0,3}}(?:\s|$)){_VALUE}"
)

_ADDRESS = (
    r"(?P<option>(?i:(?:index(?:[_-]url)?|find[_-]links|(?<!\S)-[if]))[\"', =]{0,4})?"
    r"(?P<origin>(?<!\+)https?://[^/\s]++/)(?P<path>[^\s?#\"'`<>,;)\\]*+)"
)
# What follows one of these in a path is the name of a project, a revision or a record.
_INDEX_ROOTS = ("simple", "+simple", "integrity")
_OTHER_ROOTS = (
    *("project", "vulnerability", "advisories"),
    *("releases", "archive", "commit", "blob", "tree", "raw", "resolve"),
)
_PLAIN_PART = r"(?:[_+.-]?(?:[a-z]{1,12}+|(?:v|cu|rocm|py|cp)?\d{1,9}+)(?![a-z\d]))*+"
_DISTRIBUTION = r".*\.(?:whl|tar\.gz|metadata)"
_JSON_STRING_BUT_DIGEST = r'"[0-9a-f]{64}"|("(?:[^"\\]++|\\.)*+")'

_LONGEST_NAME, _MOST_WORDS = 64, 6
_YEAR = 365.25 * DAY


def printable(text: str) -> str:
    """Replace what a terminal would act on or hide, one character for one."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] == "\t" else "\ufffd", text)


def redact(text: str, *, keep_width: bool = False, indexes: bool = False) -> str:
    """Mask credentials. `keep_width` leaves columns where they are.

    With `indexes`, every address is taken for an index's, whatever it looks like.
    """
    lowered = text.lower()
    for clues, pattern in _SECRETS:
        if any(map(lowered.__contains__, clues)):
            text = _masked(pattern, text, keep_width)
    if "://" not in text:
        return text

    def without_token(found: re.Match[str]) -> str:
        parts = found["path"].split("/")
        for place in _token_places(parts, is_index=indexes or bool(found["option"])):
            parts[place] = _mask(parts[place], keep_width)
        return f"{found['option'] or ''}{found['origin']}{'/'.join(parts)}"

    return re.sub(_ADDRESS, without_token, text)


def disarm(text: str) -> str:
    """CI runners obey these anywhere in a line of the log. The width stays."""
    return text.replace("##[", "##\ufffd").replace("##vso[", "##vso\ufffd")


def concealed(address: str) -> str:
    """Masked, with a digest that tells it from other addresses."""
    if (masked := redact(address)) == address:
        return address
    return f"{masked}#{hashlib.sha256(address.encode(errors='replace')).hexdigest()[:32]}"


def has_token(index_path: str) -> bool:
    """Surer than `redact`, for where a mistake costs more than a masked word."""
    parts = index_path.split("/")
    return any(_is_token(parts, place, is_index=True) for place in range(len(parts)))


def redact_variables(line: str) -> str:
    """Mask what a line of shell gives to variables, whatever their names. The width stays."""
    return _masked(_VARIABLE, line, keep_width=True) if "=" in line else line


def may_hold_secret(json_text: str) -> bool:
    """True for what must not be copied into a cache."""
    # A lock's reading has megabytes of JSON, nearly all of it digests and repeated strings.
    strings = dict.fromkeys(re.findall(_JSON_STRING_BUT_DIGEST, json_text))
    text = " ".join(strings).replace('\\"', '"').replace("\\t", " ")
    return bool(text) and redact_variables(redact(text)) != text


def _mask(secret: str, keep_width: bool) -> str:
    return "*" * (len(secret) if keep_width else 4)


def _masked(pattern: str, text: str, keep_width: bool) -> str:
    def replace(found: re.Match[str]) -> str:
        start, end = (offset - found.start() for offset in found.span("secret"))
        return found[0][:start] + _mask(found["secret"], keep_width) + found[0][end:]

    return re.sub(pattern, replace, text)


def _token_places(parts: list[str], *, is_index: bool) -> list[int]:
    """Which parts of a path may be a token, as some hosts of private indexes have it there.

    In an index's path, that is all but plain words. Elsewhere it is what looks random.
    """
    if roots := [place for place, part in enumerate(parts) if part in _INDEX_ROOTS]:
        end, is_index = roots[0], True
    elif parts[-1] == "json" and "pypi" in parts[-4:]:
        end, is_index = len(parts) - 1 - parts[::-1].index("pypi"), True
    elif roots := [place for place, part in enumerate(parts) if part in _OTHER_ROOTS]:
        end = roots[0]
    elif re.fullmatch(_DISTRIBUTION, parts[-1]):
        end, is_index = len(parts) - 1, True
    else:
        end = len(parts) - ("." in parts[-1])

    return [
        place
        for place, part in enumerate(parts[:end])
        # A variable may stand in for the token.
        if not part.startswith(("$", "{", "%"))
        and (
            _is_token(parts, place, is_index) or (is_index and not re.fullmatch(_PLAIN_PART, part))
        )
    ]


def _is_token(parts: list[str], place: int, is_index: bool) -> bool:
    part = parts[place]
    if part not in ("", *_INDEX_ROOTS) and place and parts[place - 1] in ("t", "priv", "token"):
        return True
    if is_index and re.search("(?i)token|secret", part):
        return True
    return len(part) >= 12 and len(re.findall(r"\d[A-Za-z]|[a-z][A-Z](?![a-z]{2})", part)) > 1


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def ago(then: float, now: float) -> str:
    seconds = max(0.0, now - then)
    if seconds < 3600:
        return "less than an hour ago"
    if seconds < DAY:
        return count(int(seconds // 3600), "hour") + " ago"
    if seconds < 2 * _YEAR:
        return count(int(seconds // DAY), "day") + " ago"
    return count(int(seconds // _YEAR), "year") + " ago"


def day_of(time: float) -> date:
    return datetime.fromtimestamp(time, UTC).date()


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"


def listed(items: Sequence[str], most: int = 5) -> str:
    shown = ", ".join(items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def is_plain_name(name: str) -> bool:
    """A model may read it, and a long name could spell out a sentence."""
    return is_valid_name(name) and len(name) <= _LONGEST_NAME and name.count("-") < _MOST_WORDS


def plain_name(name: str) -> str:
    return name if is_plain_name(name) else "(a long name)"


def chain_of(names: Iterable[str]) -> str:
    return " -> ".join(names)
