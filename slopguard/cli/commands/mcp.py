"""The mcp command."""

from slopguard.core.errors import UsageError


def mcp() -> None:
    """Serve read-only checks to a coding agent, over standard input."""
    try:
        from slopguard.agents.mcp_server import serve
    except ImportError as error:
        raise UsageError(
            f"the MCP server needs the `mcp` extra ({error}): install slopguard again from its "
            "checkout or git URL with it, as in `pipx install --force '.[mcp]'`"
        ) from None
    serve()
