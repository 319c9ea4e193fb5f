"""What a dotted name is in a set of wheels: its signatures and its members, by name alone."""

from collections.abc import Sequence
from typing import NamedTuple

from slopguard.core.code import Code
from slopguard.evidence.calls.attributes import decorator_names
from slopguard.evidence.calls.checking import Environment, Inspection, inspection
from slopguard.evidence.calls.signatures import signature_in, signature_of
from slopguard.evidence.calls.sources import Function
from slopguard.evidence.calls.ty import Spot
from slopguard.evidence.contents.hints import is_plain

# `Client.chat.create` means what an instance has.
_PRELUDE = """\
from typing import overload
@overload
def instance[T](of: type[T]) -> T: ...
@overload
def instance[T](of: T) -> T: ...
def instance(of): ...
"""
_MOST_MEMBERS = 500
_HIDDEN = "(*args, **kwargs)"


class Description(NamedTuple):
    found: int
    """How many parts of the name were found. The rest of this is about those."""
    signatures: list[str]
    members: list[str]


def describe(
    parts: Sequence[str], modules: int, environment: Environment, deadline: float
) -> Description:
    """The first `modules` parts name a module. Raises CheckerError."""
    expressions = [".".join(parts[:modules])]
    for part in parts[modules:]:
        owner = f"instance({expressions[-1]})" if expressions[1:] else expressions[0]
        expressions.append(f"{owner}.{part}")
    # In functions of their own, since nothing after a call that cannot return is analysed.
    probes = [f"lambda: {each}()" for each in expressions]
    probes += [f"lambda: instance({each}).x" for each in expressions]
    probes[len(expressions)] = f"lambda: {expressions[0]}.x"
    head = f"{_PRELUDE}import {expressions[0]}\n"
    code = Code("", ("probe.py",), head + "\n".join(probes))
    with inspection([code], (), environment, deadline) as work:

        def end_of(probe: int, back: int) -> Spot:
            line = head.count("\n") + probe + 1
            return Spot(next(iter(work.files)), line, len(probes[probe]) - back)

        last = 0
        while last + 1 < len(expressions) and work.ty.declarations(end_of(last + 1, 3)):
            last += 1
        forms = [str(signature_in(each)) for each in work.ty.signatures(end_of(last, 1))]
        if forms == [_HIDDEN]:
            forms = _written_forms(work, end_of(last, 3))
        names = work.ty.members(end_of(len(expressions) + last, 1))
    members = sorted({each for each in names if is_plain([each]) and not each.startswith("_")})
    return Description(modules + last, list(dict.fromkeys(forms)), members[:_MOST_MEMBERS])


def _written_forms(work: Inspection, at: Spot) -> list[str]:
    """From the `def`, where a decorator without annotations hides it from ty."""
    forms = []
    for _, node, owner in filter(None, map(work.sources.definition, work.ty.definitions(at))):
        if isinstance(node, Function):
            is_method = owner is not None and "staticmethod" not in decorator_names(node)
            forms.append(str(signature_of(node, bound=is_method)))
    return forms
