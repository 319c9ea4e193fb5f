"""From files, commands and environments to an `Inventory`."""
