"""The posterior of one merger and of the glitches around it."""
