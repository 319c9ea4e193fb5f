"""Files that declare or lock dependencies, other than pyproject.toml and requirements files."""

from slopguard.readers.format import Form

FORMS: dict[str, Form] = {
    "uv-lock": Form("manifests.uv_lock", r"[^/]*+/(?:uv|.*\.py)\.lock", True),
    "poetry-lock": Form("manifests.poetry_lock", r".*/poetry\.lock", True),
    "pdm-lock": Form("manifests.pdm_lock", r".*/pdm(?:\.[\w-]++)?\.lock", True),
    "pylock": Form("manifests.pylock", r".*/pylock(?:\.[^./]++)?\.toml", True),
    "pipfile": Form("manifests.pipfile", r".*/pipfile", True, ("pipfile",)),
    "pipfile-lock": Form("manifests.pipfile_lock", r".*/pipfile\.lock", True),
    "setup-py": Form("manifests.setup_py", r".*/setup\.py", True),
    "setup-cfg": Form("manifests.setup_cfg", r".*/setup\.cfg", True),
    "hatch": Form("manifests.hatch", r".*/hatch\.toml", True),
    "tox": Form("manifests.tox", r".*/tox\.(?:ini|toml)", True),
    "conda": Form(
        "manifests.conda",
        r"(?!workflows/)[^/]*+/(?:[^/]*[-_.])?(?:environment|conda|env)(?:[-_.][^/]*)?\.ya?ml",
        True,
    ),
    "pre-commit": Form("manifests.pre_commit", r".*/\.pre-commit-(?:config|hooks)\.ya?ml"),
}
