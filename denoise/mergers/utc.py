"""Converting GPS times to UTC."""

import erfa
import numpy as np
from numpy.typing import ArrayLike

GPS_EPOCH_JULIAN_DATE = 2444244.5
TAI_MINUS_GPS_SECONDS = 19


def format_utc(gps: ArrayLike) -> list[str]:
    """Return each GPS time (seconds) as ISO 8601 UTC, to the millisecond.

    Astropy does the same, but may download a table of leap seconds.
    """
    days = (np.atleast_1d(gps).astype(float) + TAI_MINUS_GPS_SECONDS) / 86400
    # The ufuncs return a status code where the wrappers warn of a year beyond the leap second table.
    *utc, _ = erfa.ufunc.taiutc(GPS_EPOCH_JULIAN_DATE, days)
    *dates, times_of_day, _ = erfa.ufunc.d2dtf(b"UTC", 3, *utc)
    template = "{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z"
    return [template.format(*date, *time) for *date, time in zip(*dates, times_of_day.tolist(), strict=True)]
