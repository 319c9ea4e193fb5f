"""Filled in by its owner."""

from flask import Flask

from slopguard.server.team import Team


def add_to(app: Flask, team: Team) -> None:
    """Register the routes."""
