"""Makes untrusted text fit to show or store."""

import re
from collections.abc import Sequence

# Control codes, invisible and direction-changing characters, and lone surrogates.
_UNPRINTABLE = re.compile(
    "[\x00-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u2028-\u202e\u2060-\u2069"
    "\ud800-\udfff\ufeff\U000e0000-\U000e007f]"
)
# Up to the last "@" of the authority: people leave one unescaped in passwords.
_USERINFO = re.compile(r"(?<=://)[^/\s]+(?=@)")
_SECRET_PARAMETER = re.compile(
    r"([?&][\w-]{0,40}?(?:token|key|secret|password|signature|sig|credential|auth)=)[^&#\s\"']+",
    re.IGNORECASE,
)
_SECRET_WORD = r"[\w.-]{0,60}?(?:token|key|secret|passw(?:or)?d|pass|credentials?|auth)"
_SECRET_OPTION = re.compile(rf"--?{_SECRET_WORD}", re.IGNORECASE)
_SECRET_ASSIGNMENT = re.compile(
    rf"((?<![\w.?&-]){_SECRET_WORD}=)(?!=).+", re.IGNORECASE | re.DOTALL
)
# pip takes a proxy's address without its scheme.
_BARE_USERINFO = re.compile(r"^((?:--[\w-]+=)?)[^\s/:@=]+:[^\s/]*(?=@)")


def printable(text: str) -> str:
    """Replace what a terminal would act on or hide, one character for one."""
    return _UNPRINTABLE.sub(lambda found: " " if found[0] == "\t" else "\ufffd", text)


def redact(text: str, *, keep_width: bool = False) -> str:
    """Mask the credentials in every address. `keep_width` leaves columns where they are."""

    def mask(secret: str) -> str:
        return "*" * (len(secret) if keep_width else 4)

    text = _USERINFO.sub(lambda found: mask(found[0]), text)
    return _SECRET_PARAMETER.sub(lambda found: found[1] + mask(found[0][len(found[1]) :]), text)


def redact_command(words: Sequence[str]) -> list[str]:
    """Also masks the values of options and variables whose names speak of a secret."""
    masked = []
    for before, word in zip(["", *words], words, strict=False):
        if _SECRET_OPTION.fullmatch(before) and not word.startswith("--"):
            word = "****"
        word = _BARE_USERINFO.sub(r"\1****", redact(word))
        masked.append(_SECRET_ASSIGNMENT.sub(r"\1****", word))
    return masked


def disarm(text: str) -> str:
    """CI runners obey these anywhere in a line of the log. The width stays."""
    return text.replace("##[", "##\ufffd").replace("##vso[", "##vso\ufffd")
