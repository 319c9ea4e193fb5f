"""Words that stand where a package's name would, and are none."""

import re

# After one of these, the rest of an unquoted command is a sentence. None is a well-known project.
_SENTENCE = """
a about above accordingly after again all along already also always an and any anything are as at
automatically be because been before beforehand behind below both but by call calls can cannot
command commands completes could dependencies did directly do does doesn doesnt downloads during
each either else error errors etc every everything fail failed failing fails finishes first
followed for from gives globally had has have here hint hints how if in inside installs instead
instruction instructions into is isn it its just later like line lines locally manually may
message messages might missing must my necessary needed needs no normally not now of on once one
only option optional optionally options or other our output plus prior required requires
respectively returns runs says separately should since so some something statement step steps
still such suggestion takes than that the their them then there these they this those though
through throws to too under unless until up uses using usually via was we were what whatever when
where which while will with within without won work worked works would you your yourself
"""
SENTENCE_WORDS = frozenset(_SENTENCE.split())

_NONSENSE = ("foo", "bar", "baz", "foobar", "spam", "eggs", "example")
# As in `mkdocs-foo-plugin`. The others are words of real names too, such as `progress-bar`.
_NONSENSE_PARTS = frozenset(("foo", "baz", "foobar"))
_THING = r"(?:package|pkg|library|lib|module|project|dependency|dep|plugin|tool|app|extension)s?"
_OWNER = r"(?:your|my|some|the|this|that|another|other|any|a|new|example|sample|desired|missing)"
_PACKAGE = re.compile(
    rf"(?:{_OWNER}-?){{1,2}}(?:(?:python|private|cool|awesome|custom)-?)?{_THING}"
    r"(?:-?name)?(?:-?\d|-[a-c])?"
    r"(?:-here)?|(?:package|pkg|library|module|project|dependency|plugin|tool)s?"
    r"(?:-?names?)?(?:-?\d|-?[a-cxyz]|-here)?|(?:lib|app)-name|name(?:-of-.*)?|your-.*"
    rf"|my-.*-{_THING}|x{{3,}}|xyz|[xyz]"
)
_MODULE = re.compile(
    rf"{_OWNER}_?(?:{_THING}|site|script|code|file|models?)(?:_?name)?\d?|your_\w*|my_\w*"
    r"|(?:package|module|project|app)_?name"
)


def is_placeholder(name: str, *, documentation: bool = False) -> bool:
    if documentation and (name in _NONSENSE or not _NONSENSE_PARTS.isdisjoint(name.split("-"))):
        return True
    return _PACKAGE.fullmatch(name) is not None


def is_placeholder_module(module: str) -> bool:
    return _MODULE.fullmatch(module.partition(".")[0].lower()) is not None
