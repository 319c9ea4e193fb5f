"""Leaves fresh files out of index pages, unless nothing older will do."""
