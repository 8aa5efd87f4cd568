"""Metrics and report sections of each kind of merger experiment."""
