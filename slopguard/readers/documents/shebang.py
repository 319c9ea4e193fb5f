"""A first line that installs what the script needs: `#!/usr/bin/env -S uv run --with rich`."""

import re

from slopguard.readers.documents.excerpt import Excerpt
from slopguard.readers.documents.install_lines import read_script
from slopguard.readers.source import Source

_COMMAND = re.compile(r"#! *+(?:\S*/env ++(?:-[iv]*+S *+|--split-string[= ] *+)?)?(.++)")


def read_shebang(source: Source) -> None:
    if found := _COMMAND.match(source.text):
        # The system adds the script's path as the last argument.
        script = Excerpt(source, [(found[1], found.start(1)), (" ./script.py", found.end())])
        read_script(script)
        source.absorb(script)
