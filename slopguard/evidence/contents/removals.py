"""Names that a release refuses only at run time, through a `__getattr__` or a stand-in object.

The table is model-labelled. A test imports the real wheels, and holds each row against them.
"""

from typing import NamedTuple

from slopguard.core.model import Name
from slopguard.core.versions import satisfies


class Removal(NamedTuple):
    project: str
    versions: str
    """The releases that refuse it."""
    owner: str
    """A module's dotted name, or a class's bare one."""
    name: str
    instead: str

    @property
    def remark(self) -> str:
        version = self.versions.partition(",")[0].lstrip(">=")
        return f"it was removed in version {version}: {self.instead}"


def _rows(project: str, versions: str, owner: str, **instead: str) -> list[Removal]:
    return [Removal(project, versions, owner, name, f"use {to}") for name, to in instead.items()]


_BUILT_IN = {name: f"the built-in {name}" for name in ("float", "int", "complex", "object", "str")}

REMOVALS = [
    *_rows("numpy", ">=1.24", "numpy", **_BUILT_IN),
    *_rows("numpy", ">=1.24,<2", "numpy", bool="the built-in bool"),
    *_rows("numpy", ">=2", "numpy", NaN="nan", Inf="inf", infty="inf", float_="float64"),
    *_rows("numpy", ">=2", "numpy", complex_="complex128", string_="bytes_", unicode_="str_"),
    *_rows("numpy", ">=2", "numpy", alltrue="all", sometrue="any", product="prod"),
    *_rows("numpy", ">=2", "numpy", cumproduct="cumprod", round_="round", asfarray="asarray"),
    *_rows("pydantic", ">=2", "pydantic", BaseSettings="the project pydantic-settings"),
    *_rows("pydantic", ">=2", "pydantic", ConstrainedStr="Annotated", ConstrainedInt="Annotated"),
    *_rows("pydantic", ">=2", "pydantic", Required="Field", NoneStr="Optional[str]"),
    *_rows("openai", ">=1", "openai", ChatCompletion="OpenAI().chat.completions"),
    *_rows("openai", ">=1", "openai", Completion="OpenAI().completions", Image="OpenAI().images"),
    *_rows("openai", ">=1", "openai", Embedding="OpenAI().embeddings", Audio="OpenAI().audio"),
    *_rows("openai", ">=1", "openai", Moderation="OpenAI().moderations", Model="OpenAI().models"),
    *_rows("scikit-learn", ">=1.2", "sklearn.datasets", load_boston="fetch_california_housing"),
    *_rows("pandas", ">=1", "DataFrame", ix="loc or iloc", as_matrix="to_numpy"),
    *_rows("pandas", ">=1", "Series", ix="loc or iloc", as_matrix="to_numpy"),
    *_rows("pandas", ">=2", "DataFrame", append="pandas.concat", iteritems="items"),
    *_rows("pandas", ">=2", "Series", append="pandas.concat", iteritems="items"),
]

GETATTR_GIVES_DATA = {"pandas/core/generic.py": "NDFrame"}
"""By file, the classes whose `__getattr__` gives a column or a value, and never a method."""

_BY_NAME = {(each.project, each.owner, each.name): each for each in REMOVALS}


def removal_of(project: Name, version: str, owner: str, name: str) -> Removal | None:
    found = _BY_NAME.get((project, owner, name))
    return found if found and satisfies(version, found.versions) else None
