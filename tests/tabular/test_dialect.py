import pytest

from denoise.tabular.dialect import detect_dialect
from denoise.tabular.grid import Grid
from denoise.tabular.header import find_column_names
from denoise.tabular.layout import find_first_row


@pytest.mark.parametrize(("separator", "mark"), [",.", ";.", ";,", "\t.", "\t,", " .", " ,", "|."])
def test_dialect_header_and_first_row_are_detected(separator, mark):
    rows = (f"{1126259446 + i / 4096:.6f}{separator}{(-1) ** i * 1.5e-21}" for i in range(30))
    content = f"# 4096 samples per second\ntime{separator}H1\n" + "\n".join(rows).replace(".", mark)
    dialect = detect_dialect(content.encode(), "in")
    grid = Grid(content.encode(), dialect.separator)
    assert (dialect.separator, dialect.value_indices) == (separator, [0, 1])
    assert find_first_row(grid, dialect, None, "in") == 2
    assert find_column_names(grid, dialect, 2, None, "in") == ["time", "H1"]


def test_prose_has_no_value_columns():
    assert detect_dialect(b"Dear reader,\nthis is no table.\n", "in").value_indices == []
