"""Files that declare or lock dependencies, other than pyproject.toml and requirements files."""

from slopguard.readers.format import Format

FORMATS: dict[str, Format] = {
    "uv-lock": Format("manifests.uv_lock", r"[^/]*+/(?:uv|.*\.py)\.lock", True),
    "poetry-lock": Format("manifests.poetry_lock", r".*/poetry\.lock", True),
    "pdm-lock": Format("manifests.pdm_lock", r".*/pdm(?:\.[\w-]++)?\.lock", True),
    "pylock": Format("manifests.pylock", r".*/pylock(?:\.[^./]++)?\.toml", True),
    "pipfile": Format("manifests.pipfile", r".*/pipfile", True, ("pipfile",)),
    "pipfile-lock": Format("manifests.pipfile_lock", r".*/pipfile\.lock", True),
    "setup-py": Format("manifests.setup_py", r".*/setup\.py", True),
    "setup-cfg": Format("manifests.setup_cfg", r".*/setup\.cfg", True),
    "hatch": Format("manifests.hatch", r".*/hatch\.toml", True),
    "tox": Format("manifests.tox", r".*/tox\.(?:ini|toml)", True),
    "conda": Format(
        "manifests.conda",
        r"(?!workflows/)[^/]*+/(?:[^/]*[-_.])?(?:environment|conda|env)(?:[-_.][^/]*)?\.ya?ml",
        True,
    ),
    "pre-commit": Format("manifests.pre_commit", r".*/\.pre-commit-(?:config|hooks)\.ya?ml"),
}
