"""The data modules of the merger experiments."""
