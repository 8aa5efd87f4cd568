"""Cleaning plain arrays with no clean reference. `cleaner` is the entry; `methods` needs no torch."""
