//! Term counting, TF-IDF weighting, and linear scoring of raw text.

use clfast_core::text::{self as core, CsrArrays, Norm, OutputElement};
use numpy::Element;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::analyzer::Analyzer;
use super::{Documents, PackedStrings, pack_strings};
use crate::call_context::{CallContext, create_option_error};
use crate::matrix::{
    InputArray1, InputArray2, Matrix, as_optional_slice, as_slice, into_numpy, into_numpy_1d,
    with_matrix,
};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Weighting>()?;
    module.add_class::<Vocabulary>()?;
    module.add_class::<TermCounter>()?;
    module.add_class::<TermSelection>()?;
    module.add_function(wrap_pyfunction!(hash_terms, module)?)?;
    module.add_function(wrap_pyfunction!(count_document_frequencies, module)?)?;
    module.add_function(wrap_pyfunction!(apply_weighting, module)?)?;
    module.add_function(wrap_pyfunction!(score_texts, module)?)
}

/// `(data, indices, indptr)`, the argument of SciPy's CSR constructor.
type CsrTuple = (Py<PyAny>, Py<PyAny>, Py<PyAny>);

fn into_csr_tuple<V: OutputElement + Element>(py: Python, matrix: CsrArrays<V>) -> CsrTuple {
    (
        into_numpy_1d(py, matrix.data),
        into_numpy_1d(py, matrix.indices),
        into_numpy_1d(py, matrix.indptr),
    )
}

/// Evaluates `$body` with `$element` as an alias of the type whose NumPy name is `$dtype`.
macro_rules! with_element_type {
    ($dtype:expr, $element:ident => $body:expr) => {
        match $dtype {
            "float32" => with_element_type!(@ $element = f32, $body),
            "float64" => with_element_type!(@ $element = f64, $body),
            "int64" => with_element_type!(@ $element = i64, $body),
            value => Err(create_option_error("dtype", value)),
        }
    };
    (@ $element:ident = $type:ty, $body:expr) => {{
        type $element = $type;
        $body
    }};
}

#[pyclass(frozen, module = "clfast._core")]
struct Weighting(core::Weighting<'static>);

#[pymethods]
impl Weighting {
    #[new]
    #[pyo3(signature = (*, binary=false, sublinear=false, norm=None))]
    fn new(binary: bool, sublinear: bool, norm: Option<&str>) -> PyResult<Self> {
        let norm = match norm {
            None => None,
            Some("l1") => Some(Norm::L1),
            Some("l2") => Some(Norm::L2),
            Some(value) => return Err(create_option_error("norm", value)),
        };
        Ok(Self(core::Weighting { binary, sublinear, idf: None, norm }))
    }
}

impl Weighting {
    fn with_idf<'a>(&self, idf: &'a Option<InputArray1<f64>>) -> PyResult<core::Weighting<'a>> {
        Ok(core::Weighting { idf: as_optional_slice(idf)?, ..self.0 })
    }
}

#[pyclass(frozen, module = "clfast._core")]
struct Vocabulary(core::Vocabulary);

#[pymethods]
impl Vocabulary {
    #[new]
    fn new(py: Python, context: &CallContext, terms: Documents) -> PyResult<Self> {
        let terms = terms.to_slices()?;
        context.run(py, |context| core::Vocabulary::new(context, &terms)).map(Self)
    }

    fn transform(
        &self,
        context: Bound<CallContext>,
        analyzer: &Analyzer,
        documents: Documents,
        weighting: &Weighting,
        idf: Option<InputArray1<f64>>,
        dtype: &str,
    ) -> PyResult<CsrTuple> {
        let py = context.py();
        let documents = documents.to_slices()?;
        let weighting = weighting.with_idf(&idf)?;
        with_element_type!(dtype, V => {
            let matrix = context.get().run(py, |context| {
                self.0.transform::<V>(context, &analyzer.0, &documents, weighting)
            })?;
            Ok(into_csr_tuple(py, matrix))
        })
    }
}

#[pyfunction]
fn hash_terms(
    context: Bound<CallContext>,
    analyzer: &Analyzer,
    documents: Documents,
    n_features: u32,
    alternate_sign: bool,
    weighting: &Weighting,
    dtype: &str,
) -> PyResult<CsrTuple> {
    let py = context.py();
    let documents = documents.to_slices()?;
    with_element_type!(dtype, V => {
        let matrix = context.get().run(py, |context| {
            let analyzer = &analyzer.0;
            core::hash_terms(context, analyzer, &documents, n_features, alternate_sign, weighting.0)
        })?;
        Ok(into_csr_tuple::<V>(py, matrix))
    })
}

#[pyfunction]
fn count_document_frequencies(
    py: Python,
    context: &CallContext,
    counts: &Matrix,
) -> PyResult<Py<PyAny>> {
    let frequencies = with_matrix!(counts, counts => {
        context.run(py, |context| core::count_document_frequencies(context, &counts))?
    });
    Ok(into_numpy_1d(py, frequencies))
}

/// Returns the `data` array of the weighted matrix, which has the sparsity pattern of `counts`.
#[pyfunction]
fn apply_weighting(
    py: Python,
    context: &CallContext,
    counts: &Matrix,
    weighting: &Weighting,
    idf: Option<InputArray1<f64>>,
) -> PyResult<Py<PyAny>> {
    let weighting = weighting.with_idf(&idf)?;
    with_matrix!(counts, counts => {
        let data = context.run(py, |context| core::apply_weighting(context, &counts, weighting))?;
        Ok(into_numpy_1d(py, data))
    })
}

/// Call `add_documents` for each batch, then `merge_vocabularies`, and finally `select_terms`.
#[pyclass(module = "clfast._core")]
#[derive(Default)]
struct TermCounter {
    counter: core::TermCounter,
    merged_counts: Option<core::CorpusCounts>,
    /// The number of documents, which `merge_vocabularies` sets.
    #[pyo3(get)]
    n_documents: usize,
}

/// The selected terms, and the weighted document-term matrix that has them as its columns.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct TermSelection {
    terms: PackedStrings,
    matrix: CsrTuple,
}

#[pymethods]
impl TermCounter {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn add_documents(
        &mut self,
        py: Python,
        context: &CallContext,
        analyzer: &Analyzer,
        documents: Documents,
    ) -> PyResult<()> {
        let documents = documents.to_slices()?;
        context.run(py, |context| self.counter.add_documents(context, &analyzer.0, &documents))
    }

    /// Ends counting, and returns the document frequency of each term in sorted order.
    fn merge_vocabularies(&mut self, py: Python, context: &CallContext) -> PyResult<Py<PyAny>> {
        let counter = std::mem::take(&mut self.counter);
        self.n_documents = counter.n_documents();
        let (counts, document_frequencies) =
            context.run(py, |context| counter.merge_vocabularies(context))?;
        self.merged_counts = Some(counts);
        Ok(into_numpy_1d(py, document_frequencies))
    }

    /// Returns the number of occurrences of each term.
    fn count_occurrences(&self, py: Python, context: &CallContext) -> PyResult<Py<PyAny>> {
        let counts = self.merged_counts.as_ref().ok_or_else(create_unmerged_error)?;
        Ok(into_numpy_1d(py, context.run(py, |context| counts.count_occurrences(context))?))
    }

    /// Consumes the counts, and returns the terms at `term_indices` with their matrix.
    fn select_terms(
        &mut self,
        py: Python,
        context: &CallContext,
        term_indices: InputArray1<i64>,
        weighting: &Weighting,
        idf: Option<InputArray1<f64>>,
        dtype: &str,
    ) -> PyResult<TermSelection> {
        let counts = self.merged_counts.take().ok_or_else(create_unmerged_error)?;
        let term_indices = as_slice(&term_indices)?;
        let weighting = weighting.with_idf(&idf)?;
        with_element_type!(dtype, V => {
            let (terms, matrix) = context
                .run(py, |context| counts.select_terms::<V>(context, term_indices, weighting))?;
            Ok(TermSelection { terms: pack_strings(py, terms), matrix: into_csr_tuple(py, matrix) })
        })
    }
}

fn create_unmerged_error() -> PyErr {
    PyValueError::new_err("TermCounter has no merged counts; call merge_vocabularies first")
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct WeightedFeatures<'py> {
    analyzer: PyRef<'py, Analyzer>,
    vocabulary: PyRef<'py, Vocabulary>,
    weighting: PyRef<'py, Weighting>,
    idf: Option<InputArray1<'py, f64>>,
    weights: InputArray2<'py, f32>,
}

#[pyfunction]
fn score_texts(
    py: Python,
    context: &CallContext,
    feature_sets: Vec<WeightedFeatures>,
    bias: InputArray1<f64>,
    documents: Documents,
) -> PyResult<Py<PyAny>> {
    let feature_sets = feature_sets.iter().map(|features| {
        Ok(core::WeightedFeatures {
            analyzer: &features.analyzer.0,
            vocabulary: &features.vocabulary.0,
            weighting: features.weighting.with_idf(&features.idf)?,
            weights: as_slice(&features.weights)?,
        })
    });
    let feature_sets = feature_sets.collect::<PyResult<Vec<_>>>()?;
    let bias = as_slice(&bias)?;
    let documents = documents.to_slices()?;
    let scores = context.run(py, |context| {
        core::Scorer::new(&feature_sets, bias)?.compute_scores(context, &documents)
    })?;
    into_numpy(py, scores, [documents.len(), bias.len()])
}
