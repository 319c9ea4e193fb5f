"""Names that get installed in place of another project's, each with the project that was meant.

Model-labelled: written by a language model from its own knowledge.
"""

from slopguard.model import Name


def _table(text: str) -> dict[str, Name]:
    rows = (line.split() for line in text.strip().splitlines())
    return {name: Name(meant) for meant, *names in rows for name in names}


# Each line: the project, then the names that stand for it.

MIX_UPS = _table("""
apache-airflow airflow
beautifulsoup4 beautifulsoup beautiful-soup beautiful-soup4 bs-4
google-cloud-storage google-storage
google-generativeai google-generative-ai
huggingface-hub huggingface-cli hugging-face-hub
opencv-python cv2 opencv python-opencv opencv2 cv2-python python-cv2
pillow pil python-pil
pycryptodome cryptodome
pyopenssl openssl
python-dateutil dateutil
pywin32 win32api win32com win32con win32gui pythoncom
pyyaml yaml python-yaml
scikit-image skimage
scikit-learn sklearn
setuptools pkg-resources
torch pytorch
torchaudio pytorch-audio
torchvision pytorch-vision
""")
"""Nobody should install these, whoever holds the name and however long they have."""

NAMESAKES = _table("""
openhands-ai openhands
""")
"""A real project may hold these, and some people do mean it."""

COMMANDS = _table("""
ansible ansible-playbook ansible-galaxy
awscli aws
""")

ALIASES = frozenset({"bs4"})
"""Held by the makers of the real project, which they install."""
