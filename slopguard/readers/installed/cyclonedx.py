"""CycloneDX, in the shape of its JSON form."""

from collections.abc import Iterator
from typing import Any

from slopguard.readers.entries import LOCAL_ADDRESS
from slopguard.readers.installed.components import Component, add_components
from slopguard.readers.installed.document import Document, tables
from slopguard.readers.installed.origins import local_origin
from slopguard.readers.manifests.origins import strings, text_of

Table = dict[str, Any]

_PACKAGE_TYPES = ("library", "framework", "application", "")


def read(document: Document) -> None:
    add_bom(document, document.json())


def add_bom(document: Document, bom: Table) -> None:
    metadata = bom.get("metadata")
    subject = metadata.get("component") if isinstance(metadata, dict) else None
    tops = [subject] if isinstance(subject, dict) and subject else []
    components: list[Component] = []
    by_reference: dict[str, Component] = {}
    for table in _with_nested([*tops, *tables(bom, "components")]):
        components.append(_component(table, is_subject=table is subject))
        by_reference[text_of(table, "bom-ref")] = components[-1]
    by_reference.pop("", None)
    for edges in tables(bom, "dependencies"):
        if requirer := by_reference.get(text_of(edges, "ref")):
            needed = strings(edges.get("dependsOn"))
            requirer.requires += (by_reference[each] for each in needed if each in by_reference)
    add_components(document, components)


def _with_nested(tops: list[Table]) -> Iterator[Table]:
    pending = tops[::-1]
    while pending:
        table = pending.pop()
        yield table
        pending += reversed(tables(table, "components"))


def _component(table: Table, *, is_subject: bool) -> Component:
    properties = {
        text_of(each, "name"): text_of(each, "value") for each in tables(table, "properties")
    }
    # Trivy makes an "application" of the target, and of each lock file in it.
    is_heading = bool(
        properties.keys() & {"aquasecurity:trivy:Class", "aquasecurity:trivy:SchemaVersion"}
    )
    kind = text_of(properties, "syft:package:type")
    component = Component(
        text_of(table, "name"),
        text_of(table, "version"),
        text_of(table, "purl"),
        ecosystem="pypi" if kind == "python" else kind,
        is_package=text_of(table, "type") in _PACKAGE_TYPES and not is_heading,
        is_subject=is_subject,
        path=text_of(properties, "syft:location:0:path", "aquasecurity:trivy:FilePath"),
    )
    if not component.purl and any(key.startswith("uv:") for key in properties):
        component.origin = "local"  # uv gives a package URL to all but projects on the disk.
    for reference in tables(table, "externalReferences"):
        # cyclonedx-py says so where a release has a direct_url.json.
        if text_of(reference, "comment").startswith("PackageSource: "):
            if LOCAL_ADDRESS.match(url := text_of(reference, "url")):
                component.origin = local_origin(url)
    if properties.get("cdx:python:package:source:local:editable") == "true":
        component.origin = "editable"
    return component
