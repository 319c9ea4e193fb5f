"""slopguard's own files: settings, baseline, cache, history, data sets and the catalogue."""
