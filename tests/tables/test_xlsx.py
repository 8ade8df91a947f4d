"""Reading and writing of spreadsheet workbooks."""

import datetime
import zipfile
from dataclasses import replace

import openpyxl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from clfast._tables.input_source import InputSource
from clfast._tables.read import read_table
from clfast._tables.writers.xlsx import write_workbook

ODS_MIME_TYPE = "application/vnd.oasis.opendocument.spreadsheet"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rows.xlsx"


def add_sheet(workbook, rows, name=None):
    sheet = workbook.add_worksheet(name)
    for index, row in enumerate(rows):
        sheet.write_row(index, 0, row)
    return sheet


def read_rows(path, **options):
    table = read_table(replace(InputSource.from_path(path), **options), ["text", "label"])
    return list(zip(table.get_texts(["text"]), table.get_labels("label"), strict=True))


def replace_in_archive(path, old, new):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data.replace(old, new))


def test_values_follow_number_formats(path):
    cells = [
        (datetime.date(2024, 3, 1), "yyyy-mm-dd", "2024-03-01"),
        (datetime.datetime(2024, 3, 1, 9, 30), "yyyy-mm-dd hh:mm", "2024-03-01 09:30:00"),
        (datetime.time(9, 30), "hh:mm", "09:30:00"),
        (datetime.timedelta(hours=30), "[h]:mm", "30:00:00"),
        (501, "00000", "00501"),
        (7, "General", 7),
        (0.3, "General", 0.3),
        (True, "General", True),
        ("img_x1024_y _x0041_", "@", "img_x1024_y _x0041_"),
    ]
    with xlsxwriter.Workbook(path) as workbook:
        sheet = add_sheet(workbook, [["text"]])
        for row, (value, number_format, _) in enumerate(cells, 1):
            sheet.write(row, 0, value, workbook.add_format({"num_format": number_format}))
    assert read_table(path, ["text"]).get_column("text").to_pylist() == [cell[2] for cell in cells]


def test_merged_label_covers_its_rows(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = add_sheet(workbook, [["Survey"], ["text", "label"], ["a"], ["b"], ["c"], ["d"]])
        sheet.merge_range("A1:B1", "Survey")
        sheet.merge_range("B3:B4", "x")
        sheet.merge_range("B6:B1048576", "y")
    assert read_rows(path) == [("a", "x"), ("b", "x"), ("c", None), ("d", "y")]


def test_uncached_formula_error_has_cell_reference(path):
    workbook = openpyxl.Workbook()
    for row in [["text", "label", "note"], ["a", "x", "=1+1"], ["b", '="y"']]:
        workbook.active.append(row)
    workbook.save(path)
    with pytest.raises(ValueError, match=r"cell B3 of the sheet 'Sheet': .* no stored value"):
        read_table(path, ["text", "label"], optional=[])
    assert read_table(path, ["text"], optional=[]).get_texts(["text"]) == ["a", "b"]


def test_sheet_is_selected_by_visibility_or_name(tmp_path):
    path = tmp_path / "rows.xlsm"
    with xlsxwriter.Workbook(path) as workbook:
        add_sheet(workbook, [["About"]], "notes")
        add_sheet(workbook, [["text", "label"], ["a", "old"]], "old").hide()
        add_sheet(workbook, [["text", "label"], ["a", "new"]], "new")
    assert read_rows(path) == [("a", "new")]
    assert read_rows(path, sheet="Old") == [("a", "old")]
    with pytest.raises(ValueError, match=r'no sheet "other"; its sheets are .*"notes", "old"'):
        read_rows(path, sheet="other")
    replace_in_archive(path, b' state="hidden"', b"")
    with pytest.raises(ValueError, match="choose one with --sheet"):
        read_rows(path)


def test_title_is_not_detected_as_header(path):
    with xlsxwriter.Workbook(path) as workbook:
        add_sheet(workbook, [["Text"], ["id", "text"], [1, "a"], [2, "b"]])
    assert read_table(path, ["text"]).get_texts(["text"]) == ["a", "b"]


def test_positions_count_empty_columns(path):
    with xlsxwriter.Workbook(path) as workbook:
        add_sheet(workbook, [[None, "x", "a"], [None, "y", "b"]])
    assert read_table(replace(InputSource.from_path(path), has_header=False), ["3"]).get_texts(
        ["3"]
    ) == ["a", "b"]


def test_cost_depends_only_on_non_empty_cells(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = add_sheet(workbook, [["text", "label"], *[["a", "x"]] * 10_000])
        bold = workbook.add_format({"bold": True})
        for row in range(10_000):
            sheet.write_blank(row, 16_383, None, bold)
        sheet.write(1_048_575, 0, "last")
    assert read_rows(path) == [("a", "x")] * 10_000 + [("last", None)]
    replace_in_archive(path, b"1048576", b"2000000000")
    with pytest.raises(ValueError, match="is not a valid workbook"):
        read_rows(path)


def test_very_sparse_sheet_is_rejected(path):
    with xlsxwriter.Workbook(path) as workbook:
        sheet = add_sheet(workbook, [["text"]])
        for index in range(1, 10_000):
            sheet.write(index, index, 1)
    with pytest.raises(ValueError, match="nearly all of whose cells are empty"):
        read_table(path, ["text"])


def test_repeated_shared_string_exceeds_expansion_limit(path):
    with xlsxwriter.Workbook(path) as workbook:
        add_sheet(workbook, [["text"], *[["a" * 32_000]] * 10_000])
    with pytest.raises(ValueError, match="expands to over 256 MiB"):
        read_table(path, ["text"])


def test_open_document_is_read_unless_rows_are_merged(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = [map(cell.format, row) for row in (["text", "label"], ["a", "x"])]
    content = "".join(f"<table:table-row>{''.join(row)}</table:table-row>" for row in rows)
    path = tmp_path / "rows.ods"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", ODS_MIME_TYPE)
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="a">{content}</table:table>')
    assert read_rows(path) == [("a", "x")]
    replace_in_archive(path, b'"string"', b'"string" table:number-rows-spanned="2"')
    with pytest.raises(ValueError, match="merged across rows"):
        read_rows(path)


@given(texts=st.lists(st.text("=@<r>/_x0041 \né&", min_size=1) | st.just("<r>&</r>"), min_size=1))
def test_texts_round_trip(path, texts):
    write_workbook({"text": texts}, path)
    assert read_table(path, ["text"]).get_texts(["text"]) == texts
