//! Readers and writers of tabular files. A column crosses the boundary as Arrow string buffers.

use clfast_core::runtime::{Context, memory};
use clfast_core::table::{self as core, Block, Cursor, Dialect, MultilinePolicy, json};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyBytes;

use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{InputArray1, as_slice, into_numpy_1d};
use crate::text::{Documents, PackedStrings, pack_strings};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<RowError>()?;
    module.add_class::<ParseStatus>()?;
    module.add_class::<TextLinesResult>()?;
    module.add_class::<LeadingRow>()?;
    module.add_class::<LeadingRowsResult>()?;
    module.add_class::<DialectStats>()?;
    module.add_class::<DelimitedResult>()?;
    module.add_class::<JsonObjectIndex>()?;
    module.add_class::<JsonResult>()?;
    module.add_class::<Worksheet>()?;
    module.add_function(wrap_pyfunction!(read_text_lines, module)?)?;
    module.add_function(wrap_pyfunction!(read_leading_rows, module)?)?;
    module.add_function(wrap_pyfunction!(read_delimited, module)?)?;
    module.add_function(wrap_pyfunction!(read_json_lines, module)?)?;
    module.add_function(wrap_pyfunction!(read_json_array, module)?)?;
    module.add_function(wrap_pyfunction!(read_workbook, module)?)?;
    module.add_function(wrap_pyfunction!(get_json_types, module)?)?;
    module.add_function(wrap_pyfunction!(decode_json_values, module)?)?;
    module.add_function(wrap_pyfunction!(encode_json_strings, module)?)?;
    module.add_function(wrap_pyfunction!(encode_json_numbers, module)?)?;
    module.add_function(wrap_pyfunction!(encode_json_lines, module)?)?;
    module.add_function(wrap_pyfunction!(encode_delimited, module)?)?;
    module.add("MAX_ROW_BYTES", core::MAX_ROW_BYTES)?;
    module.add("MAX_COLUMNS", core::MAX_COLUMNS)
}

/// Runs a short `kernel` on the calling thread, without the GIL.
fn run_serially<R: Send>(
    py: Python,
    kernel: impl FnOnce() -> clfast_core::Result<R> + Send,
) -> PyResult<R> {
    CallContext::new(Some(1), None).run(py, |_: &Context| kernel())
}

/// The arguments of [`Block::new`], read by attribute.
#[derive(FromPyObject)]
struct InputBlock {
    data: PyBackedBytes,
    is_last: bool,
    line_number: i64,
    is_skipping_line: bool,
}

/// A malformed row. `message` is `None` for invalid UTF-8.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct RowError {
    line_number: i64,
    row: Py<PyBytes>,
    message: Option<String>,
}

/// The format-independent results of parsing a block.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct ParseStatus {
    /// The number of consumed bytes.
    n_bytes: usize,
    /// The line number of the first unconsumed byte.
    next_line_number: i64,
    is_skipping_line: bool,
    /// The CRC-32 of the consumed bytes.
    checksum: u32,
    /// The number of the first line of each valid row.
    line_numbers: Py<PyAny>,
    errors: Vec<Py<RowError>>,
}

fn parse_block<R: Send>(
    py: Python,
    input: &InputBlock,
    read_rows: impl FnOnce(&mut Block) -> clfast_core::Result<R> + Send,
) -> PyResult<(Py<ParseStatus>, R)> {
    let cursor =
        Cursor { line_number: input.line_number, is_skipping_line: input.is_skipping_line };
    let mut block = Block::new(&input.data, input.is_last, cursor);
    let (rows, checksum) =
        run_serially(py, || Ok((read_rows(&mut block)?, block.compute_checksum())))?;
    let convert_error = |error: core::RowError| {
        let row = PyBytes::new(py, &input.data[error.span]).into();
        Py::new(py, RowError { line_number: error.line_number, row, message: error.message })
    };
    let status = ParseStatus {
        n_bytes: block.offset,
        next_line_number: block.cursor.line_number,
        is_skipping_line: block.cursor.is_skipping_line,
        checksum,
        line_numbers: into_numpy_1d(py, block.line_numbers),
        errors: block.errors.into_iter().map(convert_error).collect::<PyResult<_>>()?,
    };
    Ok((Py::new(py, status)?, rows))
}

#[pyclass(frozen, get_all, module = "clfast._core")]
struct TextLinesResult {
    status: Py<ParseStatus>,
    texts: PackedStrings,
    labels: PackedStrings,
}

#[pyfunction]
fn read_text_lines(
    py: Python,
    block: InputBlock,
    require_single_label: bool,
) -> PyResult<TextLinesResult> {
    let (status, columns) =
        parse_block(py, &block, |block| core::read_text_lines(block, require_single_label))?;
    Ok(TextLinesResult {
        status,
        texts: pack_strings(py, columns.texts),
        labels: pack_strings(py, columns.labels),
    })
}

/// The fields of a row, and the position of the next row.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct LeadingRow {
    fields: Vec<String>,
    next_offset: usize,
    next_line_number: i64,
}

#[pyclass(frozen, get_all, module = "clfast._core")]
struct LeadingRowsResult {
    status: Py<ParseStatus>,
    rows: Vec<Py<LeadingRow>>,
}

#[pyfunction]
fn read_leading_rows(
    py: Python,
    block: InputBlock,
    delimiter: char,
    max_rows: usize,
) -> PyResult<LeadingRowsResult> {
    let (status, rows) =
        parse_block(py, &block, |block| core::read_leading_rows(block, delimiter as u8, max_rows))?;
    let convert_row = |core::LeadingRow { fields, next_offset, next_cursor }| {
        Py::new(py, LeadingRow { fields, next_offset, next_line_number: next_cursor.line_number })
    };
    let rows = rows.into_iter().map(convert_row).collect::<PyResult<_>>()?;
    Ok(LeadingRowsResult { status, rows })
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct DelimitedSettings {
    delimiter: char,
    has_quoting: bool,
    skip_initial_space: bool,
    multiline_policy: String,
    header: Vec<String>,
    min_fields: usize,
}

impl DelimitedSettings {
    fn to_dialect(&self) -> PyResult<Dialect> {
        let multiline_policy = match &*self.multiline_policy {
            "allow" => MultilinePolicy::Allow,
            "reject_with_delimiter" => MultilinePolicy::RejectWithDelimiter,
            "reject" => MultilinePolicy::Reject,
            value => return Err(create_option_error("multiline_policy", value)),
        };
        Ok(Dialect {
            delimiter: self.delimiter as u8,
            has_quoting: self.has_quoting,
            skip_initial_space: self.skip_initial_space,
            multiline_policy,
        })
    }
}

#[pyclass(frozen, get_all, module = "clfast._core")]
struct DialectStats {
    n_quoted_rows: usize,
    n_misquoted_rows: usize,
    n_short_rows: usize,
    n_long_rows: usize,
}

#[pyclass(frozen, get_all, module = "clfast._core")]
struct DelimitedResult {
    status: Py<ParseStatus>,
    columns: Vec<PackedStrings>,
    stats: Py<DialectStats>,
}

#[pyfunction]
fn read_delimited(
    py: Python,
    block: InputBlock,
    settings: DelimitedSettings,
) -> PyResult<DelimitedResult> {
    let dialect = settings.to_dialect()?;
    let (status, (columns, stats)) = parse_block(py, &block, |block| {
        core::read_delimited(block, dialect, &settings.header, settings.min_fields)
    })?;
    let core::DialectStats { n_quoted_rows, n_misquoted_rows, n_short_rows, n_long_rows } = stats;
    let stats = DialectStats { n_quoted_rows, n_misquoted_rows, n_short_rows, n_long_rows };
    let columns = columns.into_iter().map(|column| pack_strings(py, column)).collect();
    Ok(DelimitedResult { status, columns, stats: Py::new(py, stats)? })
}

#[pyclass(frozen, module = "clfast._core")]
struct JsonObjectIndex(json::ObjectIndex);

#[pymethods]
impl JsonObjectIndex {
    #[new]
    fn new(py: Python, rows: Documents) -> PyResult<Self> {
        let rows = rows.to_slices()?;
        run_serially(py, || json::ObjectIndex::from_rows(&rows)).map(Self)
    }

    fn get_keys(&self) -> Vec<&[u8]> {
        self.0.keys.iter().collect()
    }

    fn build_column(
        &self,
        py: Python,
        rows: Documents,
        key_ids: Vec<usize>,
    ) -> PyResult<Option<PackedStrings>> {
        let rows = rows.to_slices()?;
        let column = run_serially(py, || self.0.build_column(&rows, &key_ids))?;
        Ok(column.map(|column| pack_strings(py, column)))
    }
}

#[pyclass(frozen, get_all, module = "clfast._core")]
struct JsonResult {
    status: Py<ParseStatus>,
    rows: PackedStrings,
    index: Py<JsonObjectIndex>,
    /// Whether the unconsumed input begins inside the outer array.
    is_in_array: bool,
}

impl JsonResult {
    fn new(
        py: Python,
        status: Py<ParseStatus>,
        objects: json::JsonRows,
        is_in_array: bool,
    ) -> PyResult<Self> {
        let index = Py::new(py, JsonObjectIndex(objects.index))?;
        Ok(Self { status, rows: pack_strings(py, objects.rows), index, is_in_array })
    }
}

#[pyfunction]
fn read_json_lines(py: Python, block: InputBlock) -> PyResult<JsonResult> {
    let (status, objects) = parse_block(py, &block, json::read_json_lines)?;
    JsonResult::new(py, status, objects, false)
}

#[pyfunction]
fn read_json_array(py: Python, block: InputBlock, mut is_in_array: bool) -> PyResult<JsonResult> {
    let (status, objects) =
        parse_block(py, &block, |block| json::read_json_array(block, &mut is_in_array))?;
    JsonResult::new(py, status, objects, is_in_array)
}

#[pyclass(frozen, get_all, module = "clfast._core")]
struct Worksheet {
    name: String,
    rows: Py<PyAny>,
    columns: Py<PyAny>,
    values: PackedStrings,
}

#[pyfunction]
fn read_workbook(
    py: Python,
    data: PyBackedBytes,
    sheet_name: Option<&str>,
    max_bytes: usize,
) -> PyResult<Option<Vec<Worksheet>>> {
    let worksheets = CallContext::new(Some(1), None)
        .run(py, |context| core::read_workbook(context, &data, sheet_name, max_bytes))?;
    let convert_sheet = |sheet: core::Worksheet| Worksheet {
        name: sheet.name,
        rows: into_numpy_1d(py, sheet.rows),
        columns: into_numpy_1d(py, sheet.columns),
        values: pack_strings(py, sheet.values),
    };
    Ok(worksheets.map(|sheets| sheets.into_iter().map(convert_sheet).collect()))
}

#[pyfunction]
fn get_json_types(py: Python, values: Documents) -> PyResult<Py<PyAny>> {
    let values = values.to_slices()?;
    let types = values.iter().map(|value| json::get_value_type(value) as u8);
    Ok(into_numpy_1d(py, run_serially(py, || memory::collect(types))?))
}

#[pyfunction]
fn decode_json_values(
    py: Python,
    values: Documents,
    keep_surrogate_escapes: bool,
) -> PyResult<PackedStrings> {
    let values = values.to_slices()?;
    let texts = run_serially(py, || json::decode_values(&values, keep_surrogate_escapes))?;
    Ok(pack_strings(py, texts))
}

#[pyfunction]
fn encode_json_strings(py: Python, texts: Documents) -> PyResult<PackedStrings> {
    let texts = texts.to_slices()?;
    Ok(pack_strings(py, run_serially(py, || json::encode_strings(&texts))?))
}

#[pyfunction]
fn encode_json_numbers(py: Python, values: InputArray1<f64>) -> PyResult<PackedStrings> {
    let values = as_slice(&values)?;
    Ok(pack_strings(py, run_serially(py, || json::encode_numbers(values))?))
}

#[pyfunction]
fn encode_json_lines(
    py: Python,
    objects: Option<Documents>,
    members: Vec<(PyBackedBytes, Documents)>,
) -> PyResult<Py<PyAny>> {
    let objects = objects.as_ref().map(Documents::to_slices).transpose()?;
    let members = members.iter().map(|(key, values)| Ok((&**key, values.to_slices()?)));
    let members = members.collect::<PyResult<Vec<_>>>()?;
    let bytes = run_serially(py, || core::encode_json_lines(objects.as_ref(), &members))?;
    Ok(into_numpy_1d(py, bytes))
}

#[pyfunction]
fn encode_delimited(
    py: Python,
    columns: Vec<Documents>,
    delimiter: char,
    escape_formulas: bool,
) -> PyResult<Py<PyAny>> {
    let columns = columns.iter().map(Documents::to_slices).collect::<PyResult<Vec<_>>>()?;
    let bytes =
        run_serially(py, || core::encode_delimited(&columns, delimiter as u8, escape_formulas))?;
    Ok(into_numpy_1d(py, bytes))
}
