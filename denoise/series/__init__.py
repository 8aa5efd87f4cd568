"""Any evenly sampled measurement, such as an accelerometer's, and its cleaning with no clean reference."""
