"""Excel workbooks. Only the cleaned cells are rewritten, because openpyxl's writer drops charts."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import openpyxl
from openpyxl.utils import get_column_letter

from denoise.errors import DenoiseError
from denoise.series.io.formats.text import TextTable
from denoise.series.io.formats.variables import MIN_SERIES_ROWS
from denoise.series.io.options import ReadOptions
from denoise.series.io.sources import Source, check_size, replace_members
from denoise.series.io.table import Changes, Contents

CELL = re.compile(rb'<((?:\w+:)?)c(?=[^>]* r="(\w+)")( [^>]*[^/])>(.*?)</\1c>', re.DOTALL)
FORMULA = re.compile(rb"<(\w+:)?f\b")


def read_excel(source: Source, options: ReadOptions) -> Contents:
    """Read each worksheet as a text table. Formulas are never replaced."""
    archive = zipfile.ZipFile(content := io.BytesIO(source.read()))
    check_size(source.name, sum(member.file_size for member in archive.infolist()))
    options = replace(options, separator="tab", decimal=options.decimal or ".", encoding="utf8", columns=None)
    sheets, errors = {}, []
    for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
        try:
            text = TextTable(_export_sheet(sheet, source.name), f"{source.name}, {sheet.title}", options)
        except DenoiseError as error:
            errors.append(error)
            continue
        sheets[path := sheet._worksheet_path], text.table.part = text, sheet.title
        formulas = (cell[2] for cell in CELL.finditer(archive.read(path)) if FORMULA.search(cell[4]))
        cells = {(each.rstrip(b"0123456789"), int(re.sub(rb"\D", b"", each)) - 1) for each in formulas}
        for index, column in enumerate(text.table.columns):
            letter = get_column_letter(index + 1).encode()
            has_formula = any((letter, line) in cells for line in text.lines.tolist())
            role = "label" if has_formula else column.role
            text.table.columns[index] = replace(column, aliases=(column.name,), role=role)
            text.table.notes += [f"{column.name} holds formulas, which are kept."] * has_formula
    if not sheets:
        raise errors[0]
    tables = [each.table for each in sheets.values()]
    tables = [table for table in tables if table.row_count >= MIN_SERIES_ROWS] or tables
    tables[0].notes += [f"Sheet not cleaned: {error}" for error in errors]

    def encode(changes: Changes, suffix: str) -> Iterator[bytes]:
        # Formulas that refer to cleaned cells have stale results until the next recalculation.
        calculation = rb"<calcPr(?![^>]*fullCalc)", rb'\g<0> fullCalcOnLoad="1"'
        members = {"xl/workbook.xml": re.sub(*calculation, archive.read("xl/workbook.xml"))}
        for path, text in sheets.items():
            pending = {
                f"{get_column_letter(index)}{line + 1}".encode(): value
                for index, column in enumerate(text.table.columns, 1)
                if column in changes
                for line, value in zip(text.lines.tolist(), changes[column].tolist(), strict=True)
                if not np.isnan(value)
            }
            members[path] = CELL.sub(partial(_replace_cell, pending), archive.read(path))
            if pending:
                raise DenoiseError(
                    f"{source.name}, {text.table.part}: cell {min(pending).decode()} is a formula or has no "
                    "address. In Excel, paste the column as values and save it again."
                )
        yield replace_members(archive, members)

    return Contents(tables, encode)


def _export_sheet(sheet: Any, name: str) -> bytes:
    """Return the sheet as tab-separated text with one line per row."""
    sheet.reset_dimensions()  # the stored dimensions are often wrong
    rows, width = [], 0
    for row in sheet.values:
        rows.append(["" if cell is None else " ".join(str(cell).split()) for cell in row])
        check_size(name, 8 * len(rows) * (width := max(width, len(row))))
    csv.writer(text := io.StringIO(), "excel-tab").writerows(row + [""] * (width - len(row)) for row in rows)
    return text.getvalue().encode()


def _replace_cell(pending: dict[bytes, float], cell: re.Match[bytes]) -> bytes:
    prefix, address, attributes, body = cell.groups()
    if address not in pending or FORMULA.search(body):
        return cell[0]
    attributes = re.sub(rb' t="\w+"', b"", attributes)
    return b"<%bc%b><%bv>%a</%bv></%bc>" % (prefix, attributes, prefix, pending.pop(address), prefix, prefix)
