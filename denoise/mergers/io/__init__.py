"""Readers of strain, one a format."""
