from tests.verdicts.conftest import check, levels, mention  # noqa: F401
