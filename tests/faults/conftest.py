from tests.engine.conftest import check, levels, mention  # noqa: F401
