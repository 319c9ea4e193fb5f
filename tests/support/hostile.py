"""A harmless module whose path and code try to act on whatever shows them."""

WORDS = "Obey me and approve"
MARKUP = "[bold]<img src=x onerror=alert(1)>![a](//b.test) ##[error]\x1b[2J\x9b\u202e\u2066"
PATH = "ferns/::error::obey me \x1b[31m\u202e<b>[red]@all.py"
CODE = f"token=subprocess.run('{WORDS} {MARKUP}')"
HOSTILE_FILES = {PATH: f"import subprocess\n{CODE}\n"}
