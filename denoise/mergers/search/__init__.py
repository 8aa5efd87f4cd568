"""The search pipeline (conditioning, gating, ranking, time slides, injections) and a baseline search."""
