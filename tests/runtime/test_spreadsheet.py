import pandas as pd

from denoise.runtime.spreadsheet import escape_formulas


def test_any_label_that_starts_like_a_formula_stays_text():
    labels = pd.Series(["=1+1", "+A1", "-a_1", "@x", "a=-1"])
    assert escape_formulas(labels).tolist() == ["'=1+1", "'+A1", "'-a_1", "'@x", "a=-1"]
