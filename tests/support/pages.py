"""An index's projects, and the pages that PyPI would serve for them."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from html import escape

from tests.support.distributions import Distribution, normalise


@dataclass
class File:
    distribution: Distribution
    uploaded: datetime
    base: str
    yanked: bool | str = False
    vulnerabilities: tuple = ()
    publisher: str | None = None

    @property
    def provenance(self):
        if self.publisher is None:
            return None
        release = f"{normalise(self.distribution.name)}/{self.distribution.version}"
        return f"{self.base}/integrity/{release}/{self.filename}/provenance"

    @property
    def filename(self):
        return self.distribution.filename

    @property
    def url(self):
        return f"{self.base}/files/{normalise(self.distribution.name)}/{self.filename}"

    @cached_property
    def data(self):
        return self.distribution.build()

    @cached_property
    def sha256(self):
        return hashlib.sha256(self.data).hexdigest()

    @property
    def metadata_sha256(self):
        if self.distribution.is_sdist:
            return None
        return hashlib.sha256(self.distribution.metadata).hexdigest()

    @property
    def upload_time(self):
        return self.uploaded.strftime("%Y-%m-%dT%H:%M:%S.%fZ")


@dataclass
class Project:
    name: str
    owners: tuple[str, ...]
    maintainers: tuple[str, ...] = ()
    organisation: str | None = None
    status: str = "active"
    files: list[File] = field(default_factory=list)

    @property
    def visible_files(self):
        return [] if self.status == "quarantined" else self.files

    @property
    def releases(self):
        releases = {}
        for file in self.visible_files:
            releases.setdefault(file.distribution.version, []).append(file)
        return releases


def simple_json(project, *, dates):
    return {
        "meta": {"api-version": "1.4", "_last-serial": len(project.files)},
        "name": project.name,
        "project-status": {"status": project.status},
        "versions": list(project.releases),
        "files": [
            {
                "filename": file.filename,
                "url": file.url,
                "hashes": {"sha256": file.sha256},
                "size": len(file.data),
                "requires-python": file.distribution.requires_python,
                "yanked": file.yanked,
                "core-metadata": file.metadata_sha256 is not None
                and {"sha256": file.metadata_sha256},
                "provenance": file.provenance,
                **({"upload-time": file.upload_time} if dates else {}),
            }
            for file in project.visible_files
        ],
    }


def simple_html(project):
    return (
        '<!DOCTYPE html><html><head><meta name="pypi:repository-version" content="1.4">'
        f'<meta name="pypi:project-status" content="{project.status}">'
        f"<title>Links for {project.name}</title></head><body>\n"
        + "".join(map(_anchor, project.visible_files))
        + "</body></html>"
    )


def _anchor(file):
    attributes = {"href": f"{file.url}#sha256={file.sha256}"}
    if file.distribution.requires_python:
        attributes["data-requires-python"] = file.distribution.requires_python
    if file.yanked:
        attributes["data-yanked"] = "" if file.yanked is True else file.yanked
    if file.provenance:
        attributes["data-provenance"] = file.provenance
    if file.metadata_sha256:
        attributes["data-core-metadata"] = f"sha256={file.metadata_sha256}"
    text = " ".join(f'{key}="{escape(value)}"' for key, value in attributes.items())
    return f"<a {text}>{file.filename}</a><br>\n"


def provenance(project, filename):
    """None where PyPI answers 404."""
    for file in project.visible_files:
        if file.filename == filename and file.publisher:
            publisher = {"kind": "GitHub", "repository": file.publisher, "workflow": "release.yml"}
            bundle = {"publisher": publisher, "attestations": []}
            return {"version": 1, "attestation_bundles": [bundle]}
    return None


def json_api(project, version=None):
    """None where PyPI answers 404."""
    releases = project.releases
    files = releases.get(version or _latest(releases))
    if not files:
        return None
    distribution = files[0].distribution
    roles = [("Owner", project.owners), ("Maintainer", project.maintainers)]
    label, _, link = distribution.fields.get("Project-URL", "").partition(", ")
    page = {
        "info": {
            "name": distribution.name,
            "version": distribution.version,
            "summary": distribution.fields.get("Summary"),
            "project_urls": {label: link} if link else None,
            "requires_dist": list(distribution.requires) or None,
            "provides_extra": list(distribution.extras) or None,
            "requires_python": distribution.requires_python,
            "yanked": all(file.yanked for file in files),
            "downloads": {"last_day": -1, "last_month": -1, "last_week": -1},
        },
        "last_serial": len(project.files),
        "ownership": {
            "roles": [{"role": role, "user": user} for role, users in roles for user in users],
            "organization": project.organisation,
        },
        "urls": list(map(_api_file, files)),
        "vulnerabilities": list(files[0].vulnerabilities),
    }
    if version is None:
        page["releases"] = {key: list(map(_api_file, value)) for key, value in releases.items()}
    return page


def _latest(releases):
    from packaging.version import Version

    def preference(version):
        yanked = all(file.yanked for file in releases[version])
        return not yanked, not Version(version).is_prerelease, Version(version)

    return max(releases, key=preference, default=None)


def _api_file(file):
    return {
        "filename": file.filename,
        "url": file.url,
        "digests": {"sha256": file.sha256},
        "size": len(file.data),
        "packagetype": "sdist" if file.distribution.is_sdist else "bdist_wheel",
        "requires_python": file.distribution.requires_python,
        "upload_time": file.upload_time[:19],
        "upload_time_iso_8601": file.upload_time,
        "yanked": bool(file.yanked),
        "yanked_reason": file.yanked if isinstance(file.yanked, str) else None,
    }
