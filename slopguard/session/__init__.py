"""Wires the parts together, for every front door."""
