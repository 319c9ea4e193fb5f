"""Runs an installer behind a proxy that judges each file."""
