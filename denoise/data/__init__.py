"""The base of all data modules."""
