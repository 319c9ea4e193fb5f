"""Whether a project is still in the hands that an approval or a baseline entry was given for."""

from slopguard.core.model import Project
from slopguard.core.phrases import day_of, listed
from slopguard.core.settings import Approval, BaselineEntry


def change_of_hands(record: Approval | BaselineEntry, project: Project) -> str | None:
    same_hands = False
    if record.owners is not None and project.owners is not None:
        if project.organisation != record.organisation:
            return "the project's organisation has changed"
        # An organisation answers for its own members.
        newcomers = sorted(set(project.owners) - set(record.owners))
        if newcomers and not project.organisation:
            return f"the project has new owners: {listed(newcomers)}"
        same_hands = bool(project.owners or project.organisation)
    # The same owners may prune old releases; anybody else has registered the name anew.
    if record.first_upload and project.first_upload is not None and not same_hands:
        first_upload = day_of(project.first_upload)
        if first_upload > record.first_upload:
            return (
                f"it was given for a project first uploaded on {record.first_upload}, "
                f"and this one dates from {first_upload}"
            )
    return None
