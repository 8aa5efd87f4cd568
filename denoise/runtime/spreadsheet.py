"""Escaping users' text, so that a spreadsheet does not run it as a formula when it opens a CSV file."""

import pandas as pd

LABEL_FORMULA = r"^([=+\-@])"
ID_FORMULA = r"^([=@]|[+\-].*[^\w.\-])"
"""Allows a sign before a plain word or number, which cannot call a function: ids must still match labels."""


def escape_formulas(cells: pd.Series, formula: str = LABEL_FORMULA) -> pd.Series:
    """Return `cells` with an apostrophe before each one that matches the regular expression `formula`."""
    return cells.str.replace(formula, r"'\1", regex=True)
