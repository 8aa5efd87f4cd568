"""Parsing of delimited text and time columns, shared by `mergers` and `series`."""
