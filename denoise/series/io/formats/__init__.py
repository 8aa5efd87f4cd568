"""Binary formats and objects in memory, each read by the library that owns it."""
