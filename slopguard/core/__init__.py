"""Values, tables and safe text, which every other part may use."""
