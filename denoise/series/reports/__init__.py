"""Figures and pages about series."""
