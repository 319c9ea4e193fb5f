"""The tables, and a module for each kind of record."""
