"""The data modules of the accelerometer experiments."""
