"""Hooks for coding agents, and the MCP server."""
