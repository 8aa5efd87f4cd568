"""What an experiment's evaluation module provides."""
