"""What is wrong with a name, in one sentence, where several rules have something to say."""

from collections.abc import Sequence

from slopguard.core.model import Finding
from slopguard.core.phrases import ago
from slopguard.core.rules import Trait, has_trait
from slopguard.engine.rules.case import Case


def headline(case: Case, findings: Sequence[Finding]) -> str:
    """Empty unless the gravest finding is on age or name. Any other speaks for itself."""
    facts, project = case.facts, case.project
    if not has_trait(findings[:1], Trait.LIFTED_BY_TRUST) or project is None:
        return ""
    rules = {each.rule for each in findings}
    clauses = []
    if project.first_upload is not None and not facts.dates_are_copies:
        clauses.append(f"is {ago(project.first_upload, case.now).removesuffix(' ago')} old")
    if "was-absent" in rules:
        clauses.append("was registered after it was first asked for")
    elif "lookalike" in rules and facts.lookalike:
        clauses.append(f"looks like {facts.lookalike.target}")
    elif "borrowed-name" in rules and facts.borrowed:
        clauses.append(f"borrows the name of {facts.borrowed.target}")
    elif "thin" in rules:
        clauses.append("has next to no history")
    return f"{facts.name} {' and '.join(clauses)}" if clauses else ""
