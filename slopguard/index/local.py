"""An index that is a folder: a subfolder for each project, with an index.html or just files."""

import os
import time
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from slopguard.index.discovery import Index
from slopguard.index.pages import File, build_project, parse_page
from slopguard.index.replies import NoAnswer
from slopguard.model import Name, Project


def read_project(index: Index, name: Name) -> Project | None:
    parts = urlsplit(index.url)
    root = Path(url2pathname(f"//{parts.netloc}{parts.path}" if parts.netloc else parts.path))
    try:
        if not root.is_dir():
            raise NoAnswer("is not a folder")
        if not (root / name).is_dir():
            return None
        if (page := root / name / "index.html").is_file():
            return parse_page(name, "text/html", page.read_bytes(), time.time())
        return build_project(name, map(File, os.listdir(root / name)), "active", time.time())
    except OSError as error:
        raise NoAnswer(f"cannot be read ({error.strerror})") from None
