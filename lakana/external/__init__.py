"""Data outside the lake: external tables, source files, other catalogs and their mirrors."""
