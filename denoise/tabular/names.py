"""Parsing of column names: their words, their unit, and whether they denote time."""

import re

DAY_SECONDS = 86400.0
TIME_WORDS = {"time", "timestamp", "datetime", "zeit", "temps", "tiempo", "tempo", "时间"}
TIME_HINTS = TIME_WORDS.union("ts times stamp date epoch elapsed utc uptime clock ticks".split())  # noqa: SIM905
"""A column with one of these words in its name is a time column if it is monotonic."""
SECONDS_PER_UNIT = {
    word: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nsecs nanos nanosec nanosecs nanosecond nanoseconds",
        1e-6: "us µs μs usec usecs micros microsec microsecs microsecond microseconds",
        1e-3: "ms msec msecs millis millisec millisecs millisecond milliseconds",
        1.0: "s ss sec secs second seconds",
        60.0: "min mn mins minute minutes",
        3600.0: "h hh hr hrs hour hours",
        DAY_SECONDS: "d dd day days doy mjd jd",
    }.items()
    for word in spellings.split()
}


def split_words(name: str) -> list[str]:
    """Split a name into lowercase words: `timeStamp_ms` gives time, stamp, ms."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def strip_unit(name: str) -> str:
    """Remove a bracketed unit: `Time (ms)` gives `Time`."""
    return re.sub(r"\s*[(\[].*", "", name)


def is_time_name(name: str) -> bool:
    """Return whether `name` consists of time words and units only, or has a unit like `days since 1970`."""
    rest = set(split_words(strip_unit(name))) - set(SECONDS_PER_UNIT)
    return (bool(rest) and rest <= TIME_WORDS) or re.search(r"\(\w+ since \d", name) is not None


def parse_time_unit(name: str) -> float | None:
    """Return the unit in seconds of a name such as `Time (ms)`, `t_us` or `seconds_of_day`, or None."""
    stem = strip_unit(name)
    for part in (name[len(stem) :], stem):
        own = re.split(r"\b(?:of|in|since|from|per|past|after)\b", " ".join(split_words(part)))
        before, after = ([word for word in own[end].split() if word in SECONDS_PER_UNIT] for end in (0, -1))
        if before:
            return SECONDS_PER_UNIT[before[-1]]
        if after and "in" in split_words(part) and SECONDS_PER_UNIT[after[-1]] < 3600:  # as in `time in ms`
            return SECONDS_PER_UNIT[after[-1]]
    return None
