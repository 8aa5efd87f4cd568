"""Signal processing of one series: plain functions on arrays."""
