"""Running an experiment: its stages, its directory, its processes and its logs."""
