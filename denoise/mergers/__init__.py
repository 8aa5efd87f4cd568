"""Black-hole mergers in the strain of LIGO and Virgo."""
