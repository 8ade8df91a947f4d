//! Reads spreadsheet workbooks, in time and memory proportional to the number of non-empty cells.
//!
//! It uses calamine's Rust interface, which streams cells and distinguishes a formula without a
//! cached value from an empty cell.

use std::fmt::Display;
use std::io::{Cursor, Write};

use calamine::{
    Data, Dimensions, ExcelDateTime, Reader, SheetType, SheetVisible, Sheets, Style, Xlsx,
};

use super::json;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::text::StringArray;
use crate::{Error, Result, ensure};

type Workbook<'a> = Sheets<Cursor<&'a [u8]>>;

/// Integers of a smaller magnitude are exact in the `f64` that a spreadsheet stores.
const MAX_EXACT_INTEGER: f64 = (1u64 << 53) as f64;
/// A longer zero-padding format is ignored.
const MAX_PADDED_WIDTH: usize = 32;

/// The non-empty cells of a worksheet in coordinate format, in row-major order.
#[derive(Default)]
pub struct Worksheet {
    /// The sheet name.
    pub name: String,
    /// The zero-based row of each cell.
    pub rows: Vec<u32>,
    /// The zero-based column of each cell.
    pub columns: Vec<u32>,
    /// Each value as JSON. An error value is `null`, and a formula with no cached value is empty.
    pub values: StringArray,
}

/// A value of `None` is a formula with no cached value.
struct Cell {
    position: (u32, u32),
    value: Option<Data>,
}

/// Reads the worksheet named `sheet_name`, or else every visible one.
///
/// Shared strings and merged ranges can expand a small file by a large factor, so this returns
/// `None` as soon as the values exceed `max_bytes`.
pub fn read_workbook(
    context: &Context,
    data: &[u8],
    sheet_name: Option<&str>,
    max_bytes: usize,
) -> Result<Option<Vec<Worksheet>>> {
    let mut workbook = calamine::open_workbook_auto_from_rs(Cursor::new(data))
        .map_err(|_| create_corruption_error("it may be truncated, or protected by a password"))?;
    let mut budget = MemoryBudget { context, remaining_bytes: Some(max_bytes) };
    let mut worksheets = Vec::new();
    for name in select_sheets(&workbook, sheet_name)? {
        let mut cells = read_cells(&mut workbook, &name, &mut budget)?;
        cells.sort_by_key(|cell| cell.position);
        fill_merged_ranges(&mut cells, read_merged_ranges(&mut workbook, &name)?, &mut budget)?;
        if budget.remaining_bytes.is_none() {
            return Ok(None);
        }
        worksheets.try_push(encode_worksheet(name, cells)?)?;
    }
    Ok(Some(worksheets))
}

/// The remaining memory for cells. `remaining_bytes` is `None` once the limit is exceeded.
struct MemoryBudget<'a> {
    context: &'a Context<'a>,
    remaining_bytes: Option<usize>,
}

impl MemoryBudget<'_> {
    /// Appends `cell`, and returns whether the total size is still within the limit.
    fn push_cell(&mut self, cells: &mut Vec<Cell>, cell: Cell) -> Result<bool> {
        self.context.check_interrupt()?;
        let text_bytes = if let Some(Data::String(text)) = &cell.value { text.len() } else { 0 };
        let cell_bytes = size_of::<Cell>() + text_bytes;
        self.remaining_bytes =
            self.remaining_bytes.and_then(|n_bytes| n_bytes.checked_sub(cell_bytes));
        cells.try_push(cell)?;
        Ok(self.remaining_bytes.is_some())
    }
}

fn create_corruption_error(cause: impl Display) -> Error {
    Error::Invalid(format!("is not a valid workbook: {cause}"))
}

fn select_sheets(workbook: &Workbook, sheet_name: Option<&str>) -> Result<Vec<String>> {
    let sheets =
        workbook.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let selected = sheets.clone().filter(|sheet| match sheet_name {
        Some(name) => sheet.name.trim().to_lowercase() == name.trim().to_lowercase(),
        None => sheet.visible == SheetVisible::Visible,
    });
    let names = Vec::from_iter(selected.map(|sheet| sheet.name.clone()));
    if let Some(name) = sheet_name {
        let available = Vec::from_iter(sheets.map(|sheet| &sheet.name));
        ensure!(!names.is_empty(), "has no sheet {name:?}; its sheets are {available:?}");
    }
    Ok(names)
}

fn read_cells(workbook: &mut Workbook, name: &str, budget: &mut MemoryBudget) -> Result<Vec<Cell>> {
    if let Sheets::Xlsx(xlsx) = workbook {
        return read_xlsx_cells(xlsx, name, budget);
    }
    let range = workbook.worksheet_range(name).map_err(create_corruption_error)?;
    let (first_row, first_column) = range.start().unwrap_or_default();
    let mut cells = Vec::new();
    for (row, column, value) in range.used_cells() {
        let position = (first_row + row as u32, first_column + column as u32);
        if !budget.push_cell(&mut cells, Cell { position, value: Some(value.clone()) })? {
            break;
        }
    }
    Ok(cells)
}

/// Streams the cells, since a dense range would span every formatted empty cell.
fn read_xlsx_cells(
    workbook: &mut Xlsx<Cursor<&[u8]>>,
    name: &str,
    budget: &mut MemoryBudget,
) -> Result<Vec<Cell>> {
    let mut cells = Vec::new();
    let mut reader = workbook.worksheet_cells_reader(name).map_err(create_corruption_error)?;
    while let Some(cell) =
        reader.next_cell_with_formula_metadata().map_err(create_corruption_error)?
    {
        let value = Some(Data::from(cell.value)).filter(|value| *value != Data::Empty);
        let is_non_empty = value.is_some() || cell.formula.is_some();
        if is_non_empty && !budget.push_cell(&mut cells, Cell { position: cell.pos, value })? {
            return Ok(cells);
        }
    }
    let widths = Vec::from_iter(reader.styles().iter().map(get_padded_width));
    drop(reader);
    if widths.iter().any(Option::is_some) {
        // This needs a second pass, since no reader method returns both formulas and styles.
        let mut reader = workbook.worksheet_cells_reader(name).map_err(create_corruption_error)?;
        while let Some((row, column, style)) =
            reader.next_style_id().map_err(create_corruption_error)?
        {
            if let Some(&Some(width)) = widths.get(style)
                && let Ok(index) = cells.binary_search_by_key(&(row, column), |cell| cell.position)
                && let Some(Data::Float(number)) = cells[index].value
                && number.fract() == 0.0
            {
                cells[index].value = Some(Data::String(format!("{number:0width$}")));
            }
        }
    }
    Ok(cells)
}

/// Returns the width of a zero-padding format such as `00000`, as used for postal codes and ids.
fn get_padded_width(style: &Style) -> Option<usize> {
    let code = &style.number_format.as_ref()?.format_code;
    let is_zero_padding = code.bytes().all(|byte| byte == b'0');
    (is_zero_padding && (2..=MAX_PADDED_WIDTH).contains(&code.len())).then_some(code.len())
}

fn read_merged_ranges(workbook: &mut Workbook, name: &str) -> Result<Vec<Dimensions>> {
    match workbook {
        Sheets::Xlsx(xlsx) => xlsx.merge_cells_by_sheet_name(name).map_err(create_corruption_error),
        Sheets::Xlsb(xlsb) => xlsb.merge_cells_by_sheet_name(name).map_err(create_corruption_error),
        Sheets::Xls(xls) => xls.merge_cells_by_sheet_name(name).map_err(create_corruption_error),
        Sheets::Ods(_) => Ok(Vec::new()),
    }
}

/// Copies the value of each merged range down its first column, into every non-empty row.
fn fill_merged_ranges(
    cells: &mut Vec<Cell>,
    ranges: Vec<Dimensions>,
    budget: &mut MemoryBudget,
) -> Result<()> {
    let mut non_empty_rows = memory::collect(cells.iter().map(|cell| cell.position.0))?;
    non_empty_rows.dedup();
    let mut copies = Vec::new();
    for Dimensions { start, end } in ranges {
        let Ok(index) = cells.binary_search_by_key(&start, |cell| cell.position) else { continue };
        let rows_below = &non_empty_rows[non_empty_rows.partition_point(|&row| row <= start.0)..];
        for &row in rows_below.iter().take_while(|&&row| row <= end.0) {
            let copy = Cell { position: (row, start.1), value: cells[index].value.clone() };
            if !budget.push_cell(&mut copies, copy)? {
                return Ok(());
            }
        }
    }
    // The sort is stable, so a copy replaces any hidden value under the merged range.
    copies.try_reserve(cells.len())?;
    copies.append(cells);
    copies.sort_by_key(|cell| cell.position);
    copies.dedup_by_key(|cell| cell.position);
    *cells = copies;
    Ok(())
}

fn encode_worksheet(name: String, cells: Vec<Cell>) -> Result<Worksheet> {
    let mut worksheet = Worksheet { name, ..Worksheet::default() };
    let mut buffer = Vec::new();
    for Cell { position: (row, column), value } in cells {
        buffer.clear();
        if let Some(value) = value {
            write_value(&value, &mut buffer)?;
        }
        worksheet.rows.try_push(row)?;
        worksheet.columns.try_push(column)?;
        worksheet.values.push(&buffer)?;
    }
    Ok(worksheet)
}

fn write_value(value: &Data, output: &mut Vec<u8>) -> Result<()> {
    let result = match value {
        Data::String(text) | Data::DateTimeIso(text) | Data::DurationIso(text) => {
            return json::write_string(text.as_bytes(), output);
        }
        Data::DateTime(date_time) => write!(output, "\"{}\"", format_date_time(date_time)),
        Data::Bool(flag) => write!(output, "{flag}"),
        Data::Int(number) => write!(output, "{number}"),
        Data::Float(number) if number.fract() == 0.0 && number.abs() < MAX_EXACT_INTEGER => {
            write!(output, "{}", *number as i64)
        }
        Data::Float(number) if number.is_finite() => write!(output, "{number:?}"),
        Data::Float(_) | Data::Error(_) | Data::Empty => write!(output, "null"),
    };
    result.map_err(|_| Error::OutOfMemory)
}

/// Formats `date_time` as ISO 8601, omitting the date of a time or duration and a midnight time.
fn format_date_time(date_time: &ExcelDateTime) -> String {
    let format_time = |milliseconds: u64| {
        let seconds = milliseconds / 1000;
        let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        match milliseconds % 1000 {
            0 => time,
            fraction => format!("{time}.{fraction:03}"),
        }
    };
    let days = date_time.as_f64();
    if date_time.is_duration() || days < 1.0 {
        let sign = if days < 0.0 { "-" } else { "" };
        return format!("{sign}{}", format_time((days.abs() * 86_400_000.0).round() as u64));
    }
    let (year, month, day, hour, minute, second, millisecond) = date_time.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = (u64::from(hour) * 60 + u64::from(minute)) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(millisecond) {
        0 => date,
        milliseconds => format!("{date} {}", format_time(milliseconds)),
    }
}
