"""Stops invented and squatted Python packages at commit and at install."""

__version__ = "0.1.0"
