"""Text in, mentions with positions and problems out. Nothing here does I/O."""
