"""What Poetry, PDM and pipx share."""
