"""A module for each command. `cli.app` loads only the one that was asked for."""
