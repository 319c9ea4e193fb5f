"""SBOMs: CycloneDX and SPDX, also inside attestations and other wrappers."""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from slopguard.audit.components import Component, add_components
from slopguard.audit.documents import DamagedDocument, ReleaseList, tables
from slopguard.audit.releases import address_origin
from slopguard.readers.manifests.origins import strings, text_of
from slopguard.readers.source import MAX_DEPTH, MAX_TOKENS, OverLimit

_Object = dict[str, Any]

_DOCUMENT = "SPDXRef-DOCUMENT"
_NO_PACKAGES = {
    *("container", "operatingsystem", "file", "device", "firmware"),
    *("data", "documentation", "model"),
}
# Syft writes "acquired package info from ...: PATH, PATH", and Trivy "package found in: PATH".
_FOUND_AT = re.compile(r"(?:acquired package info from ([^:]*+)|package found in): ([^,]*+)")
_TAG = re.compile(r"[ \t]*+(\w++):[ \t]*+")
_PACKAGE_TAGS = {
    "SPDXID": "SPDXID",
    "PackageVersion": "versionInfo",
    "PackageSourceInfo": "sourceInfo",
    "PrimaryPackagePurpose": "primaryPackagePurpose",
}

_PACKAGE_TYPES = ("library", "framework", "application", "")
# Trivy makes a component of the target and of each lock file in it, and uv of a whole workspace.
_HEADINGS = {
    "aquasecurity:trivy:Class",
    "aquasecurity:trivy:SchemaVersion",
    "uv:package:is_synthetic_root",
}
_UVS_OWN = {"uv:workspace:path", "uv:package:is_project_root"}


def read_json(document: ReleaseList) -> None:
    """Reads every SBOM in it, however it is wrapped."""
    pending, is_found = document.json_values()[::-1], False
    while pending:
        value = pending.pop()
        if isinstance(value, list):
            pending += reversed(value)
        elif isinstance(value, str) and value.lstrip().startswith("{"):
            pending.append(_parsed(value))  # cosign may give the SBOM as text.
        elif not isinstance(value, dict):
            continue
        elif reader := _reader_of(value):
            reader(document, value)
            is_found = True
        elif "payloadType" in value and "payload" in value:
            pending.append(_payload(value["payload"]))
        else:
            pending += reversed(value.values())
    if not is_found:
        raise DamagedDocument("this JSON holds no CycloneDX or SPDX document")


def _reader_of(table: _Object) -> Callable[[ReleaseList, _Object], None] | None:
    if "bomFormat" in table or "components" in table:
        return _add_cyclonedx
    if "spdxVersion" in table or "SPDXID" in table:
        return _add_spdx2
    return _add_spdx3 if "@graph" in table or "spdxId" in table else None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if "bomFormat" in text or "spdxVersion" in text:
            raise DamagedDocument("an SBOM in this JSON is damaged") from None
        return None


def _payload(encoded: Any) -> Any:
    """Of a DSSE envelope, which may use either alphabet. Its signature is not checked."""
    try:
        return json.loads(base64.b64decode(f"{encoded}==", altchars="-_"))
    except (ValueError, RecursionError):
        raise DamagedDocument("an envelope's payload is not JSON in base64") from None


def _add_cyclonedx(document: ReleaseList, bom: _Object) -> None:
    metadata = bom.get("metadata")
    subject = metadata.get("component") if isinstance(metadata, dict) else None
    tops = [subject] if isinstance(subject, dict) and subject else []
    is_uvs = isinstance(metadata, dict) and _generators(metadata) == ["uv"]
    components: list[Component] = []
    by_reference: dict[str, Component] = {}
    for table in _with_nested([*tops, *tables(bom, "components")]):
        components.append(_cyclonedx_component(table, is_subject=table is subject, is_uvs=is_uvs))
        by_reference[text_of(table, "bom-ref")] = components[-1]
    by_reference.pop("", None)
    for edges in tables(bom, "dependencies"):
        if requirer := by_reference.get(text_of(edges, "ref")):
            needed = strings(edges.get("dependsOn"))
            requirer.requires += (by_reference[each] for each in needed if each in by_reference)
    add_components(document, components)


def _generators(metadata: _Object) -> list[str]:
    tools = metadata.get("tools")  # A list, or since version 1.5 also an object.
    listed = tools.get("components") if isinstance(tools, dict) else tools
    return [text_of(each, "name") for each in listed] if isinstance(listed, list) else []


def _with_nested(tops: list[_Object]) -> Iterator[_Object]:
    pending = tops[::-1]
    while pending:
        table = pending.pop()
        yield table
        pending += reversed(tables(table, "components"))


def _cyclonedx_component(table: _Object, *, is_subject: bool, is_uvs: bool) -> Component:
    properties = {
        text_of(each, "name"): text_of(each, "value") for each in tables(table, "properties")
    }
    is_heading = not _HEADINGS.isdisjoint(properties)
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
    if is_uvs and not component.purl and not is_heading:
        # uv gives no package URL to what is on the disk, be it a project's folder or a wheel.
        is_own = is_subject or not _UVS_OWN.isdisjoint(properties)
        component.origin = "local" if is_own else "unknown"
    for reference in tables(table, "externalReferences"):
        # How cyclonedx-py and Syft give direct_url.json. Other links are the uploader's.
        is_direct = text_of(reference, "comment").startswith("PackageSource: ") or (
            kind == "python" and text_of(reference, "type") == "vcs"
        )
        if is_direct and (url := text_of(reference, "url")) and "vcs_url=" not in component.purl:
            component.origin, component.url = address_origin(url)
    if properties.get("cdx:python:package:source:local:editable") == "true":
        component.origin = "editable"
    return component


def read_cyclonedx_xml(document: ReleaseList) -> None:
    root = _XmlParser().parse(document.text)
    if root.tag != "bom":
        raise DamagedDocument("this XML is not a CycloneDX document: its root is not <bom>")
    subject = root.find("metadata/component")
    bom = {
        "metadata": {"component": None if subject is None else _xml_component(subject)},
        "components": [_xml_component(each) for each in root.iterfind("components/component")],
        "dependencies": [
            {"ref": each.get("ref"), "dependsOn": [needed.get("ref") for needed in each]}
            for each in root.iterfind("dependencies//dependency")
        ],
    }
    _add_cyclonedx(document, bom)


def _xml_component(element: Element) -> _Object:
    return {
        **_fields(element),
        "components": [_xml_component(each) for each in element.iterfind("components/component")],
        "properties": [
            {"name": each.get("name"), "value": each.text}
            for each in element.iterfind("properties/property")
        ],
        "externalReferences": [
            _fields(each) for each in element.iterfind("externalReferences/reference")
        ],
    }


def _fields(element: Element) -> _Object:
    return {each.tag: (each.text or "").strip() for each in element} | element.attrib


class _XmlParser:
    """Refuses a DOCTYPE, so no entity can be declared: none is expanded, and no file is read."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._depth = self._elements = 0
        self._expat = expat.ParserCreate(namespace_separator=" ")
        self._expat.buffer_text = True
        self._expat.StartDoctypeDeclHandler = self._refuse_doctype
        self._expat.StartElementHandler = self._start
        self._expat.EndElementHandler = self._end
        self._expat.CharacterDataHandler = self._builder.data

    def parse(self, text: str) -> Element:
        try:
            self._expat.Parse(text, True)
        except expat.ExpatError as error:
            message = f"this is not valid XML: {expat.ErrorString(error.code)}"
            raise DamagedDocument(message, error.lineno, error.offset + 1) from None
        return self._builder.close()

    def _refuse_doctype(self, *_: object) -> None:
        message = "CycloneDX has no DOCTYPE, and its entities could be a bomb; remove it"
        raise DamagedDocument(message, self._expat.CurrentLineNumber)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        self._elements += 1
        if self._depth > MAX_DEPTH:
            raise OverLimit(MAX_DEPTH, "levels")
        if self._elements > MAX_TOKENS:
            raise OverLimit(MAX_TOKENS, "elements")
        self._builder.start(tag.rpartition(" ")[2], attributes)

    def _end(self, tag: str) -> None:
        self._depth -= 1
        self._builder.end(tag.rpartition(" ")[2])


class _Relationship(NamedTuple):
    left: str
    kind: str
    right: str
    comment: str = ""


def _add_spdx2(document: ReleaseList, root: _Object) -> None:
    relationships = [
        _Relationship(
            text_of(each, "spdxElementId"),
            text_of(each, "relationshipType"),
            text_of(each, "relatedSpdxElement"),
            text_of(each, "comment"),
        )
        for each in tables(root, "relationships")
    ]
    described = strings(root.get("documentDescribes"))
    relationships += (_Relationship(_DOCUMENT, "DESCRIBES", each) for each in described)
    _add_spdx(document, tables(root, "packages"), relationships)


def read_spdx_tags(document: ReleaseList) -> None:
    packages: list[_Object] = []
    relationships: list[_Relationship] = []
    package: _Object = {}
    for offset, tag, value in _tags(document):
        words = value.split()
        if tag == "PackageName":
            package = {"name": value}
            packages.append(package)
        elif tag in ("FileName", "SnippetSPDXID"):
            package = {}  # The tags that follow are no package's.
        elif tag in _PACKAGE_TAGS:
            package[_PACKAGE_TAGS[tag]] = value
        elif tag in ("ExternalRef", "Relationship") and len(words) != 3:
            document.problem(offset, f"{tag} should have three words, so this was not read")
        elif tag == "ExternalRef":
            reference = {"referenceType": words[1], "referenceLocator": words[2]}
            package.setdefault("externalRefs", []).append(reference)
        elif tag == "Relationship":
            relationships.append(_Relationship(*words))
        elif tag == "RelationshipComment" and relationships:
            relationships[-1] = relationships[-1]._replace(comment=value)
    _add_spdx(document, packages, relationships)


def _tags(document: ReleaseList) -> Iterator[tuple[int, str, str]]:
    """Each tag with its offset and its value. A <text> value may hold lines that look like tags."""
    text, start = document.text, 0
    while start < len(text):
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        if tag := _TAG.match(text, start):
            value = text[tag.end() : end]
            if value.startswith("<text>"):
                if (closing := text.find("</text>", start)) < 0:
                    line = text.count("\n", 0, start) + 1
                    raise DamagedDocument("this <text> is never closed", line)
                value, end = text[tag.end() + len("<text>") : closing], closing + len("</text>") - 1
            yield start, tag[1], value.strip()
        elif text[start:end].strip()[:1] not in ("", "#"):
            document.problem(start, "this line is not `Tag: value`, so it was not read")
        start = end + 1


def _add_spdx3(document: ReleaseList, root: _Object) -> None:
    packages = []
    relationships: list[_Relationship] = []
    for element in _objects(root):
        kind = text_of(element, "type", "@type")
        if kind == "software_Package":
            packages.append(element)
        elif kind in ("Relationship", "LifecycleScopedRelationship"):
            left = next(_identifiers(element.get("from")), "")
            how = text_of(element, "relationshipType")
            comment = text_of(element, "comment", "description")
            rights = _identifiers(element.get("to"))
            relationships += (_Relationship(left, how, right, comment) for right in rights)
        elif kind in ("SpdxDocument", "software_Sbom"):
            roots = _identifiers(element.get("rootElement"))
            relationships += (_Relationship(_DOCUMENT, "DESCRIBES", each) for each in roots)
    _add_spdx(document, packages, relationships)


def _objects(root: Any) -> Iterator[_Object]:
    """In JSON-LD an element stands in "@graph", or inside any other that refers to it."""
    pending = [root]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            yield value
            pending += reversed(value.values())
        elif isinstance(value, list):
            pending += reversed(value)


def _identifiers(value: Any) -> Iterator[str]:
    for each in value if isinstance(value, list) else [value]:
        yield each if isinstance(each, str) else text_of(each, "spdxId", "@id")


def _add_spdx(
    document: ReleaseList, entries: Iterable[_Object], relationships: Iterable[_Relationship]
) -> None:
    packages = list(map(_spdx_package, entries))
    by_id = {identifier: each for identifier, each in packages if identifier}
    described: set[Component | None] = set()
    for relationship in relationships:
        left, right = by_id.get(relationship.left), by_id.get(relationship.right)
        kind = _plain(relationship.kind)
        if kind in ("describes", "describedby"):
            described.add(right if kind == "describes" else left)
        elif left is None or right is None:
            continue
        elif kind in ("dependson", "hasprerequisite", "hasoptionaldependency"):
            left.requires.append(right)
        elif kind.endswith("dependencyof") or kind == "prerequisitefor":
            right.requires.append(left)
        elif relationship.comment.startswith("ownership-by-file-overlap"):
            right.owners.append(left)
    subjects = [each for each in described if each]
    if len(subjects) == 1:  # Some documents "describe" every package.
        subjects[0].is_subject = True
    add_components(document, [each for _, each in packages])


def _spdx_package(table: _Object) -> tuple[str, Component]:
    """With its identifier. Each field is sought under its names in versions 2 and 3."""
    purls = (
        text_of(each, "referenceLocator", "identifier")
        for each in tables(table, "externalRefs") + tables(table, "externalIdentifier")
        if text_of(each, "referenceType", "externalIdentifierType") in ("purl", "packageUrl")
    )
    version = text_of(table, "versionInfo", "software_packageVersion")
    purpose = _plain(text_of(table, "primaryPackagePurpose", "software_primaryPurpose"))
    source = text_of(table, "sourceInfo", "software_sourceInfo")
    found = _FOUND_AT.match(source)
    # Trivy makes an application with no version of each lock file.
    is_heading = purpose == "application" and not version
    return text_of(table, "SPDXID", "spdxId", "@id"), Component(
        text_of(table, "name"),
        "" if version == "NOASSERTION" else version,
        text_of(table, "software_packageUrl") or next(purls, ""),
        ecosystem=_ecosystem(found[1]) if found and found[1] else "",
        is_package=purpose not in _NO_PACKAGES and not is_heading,
        is_direct="/direct_url.json" in source,
        path=found[2] if found else "",
    )


def _ecosystem(record: str) -> str:
    """From Syft's words for what it read, such as "conda metadata"."""
    return "pypi" if "python" in record else "conda" if "conda" in record else "other"


def _plain(word: str) -> str:
    """Version 2's DEPENDS_ON is version 3's dependsOn."""
    return word.replace("_", "").replace("-", "").lower()
