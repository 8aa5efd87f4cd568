"""Figures and HTML reports of strain analyses."""
