"""Networks that denoise one series."""
