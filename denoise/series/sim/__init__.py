"""Simulated accelerometer series."""
