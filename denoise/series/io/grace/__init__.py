"""GRACE and GRACE-FO accelerometer days."""
