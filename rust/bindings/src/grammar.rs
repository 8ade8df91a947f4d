//! Bindings for probabilistic context-free grammars and the dependency model with valence.

use clfast_core::grammar::{self, Dmv, DmvArrays, Rules};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use crate::call_context::{CallContext, to_py_err};
use crate::matrix::{InputArray1, InputArray2, InputArrayDyn, as_slice, into_numpy, into_numpy_1d};
use crate::text::Sentences;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<DmvCounts>()?;
    module.add_class::<Grammar>()?;
    module.add_class::<PcfgCounts>()?;
    module.add_class::<PcfgParses>()?;
    module.add_function(wrap_pyfunction!(compute_dmv_counts, module)?)?;
    module.add_function(wrap_pyfunction!(predict_dmv_heads, module)?)?;
    module.add("MAX_PARSE_LENGTH", grammar::MAX_LENGTH)
}

/// The most probable tree of each sentence.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct PcfgParses {
    /// For each sentence, a flat list with the symbol and the number of children of each node, in
    /// preorder. It is empty if the sentence is too long or has no parse.
    trees: Py<PyAny>,
    /// The log-probability of each tree, or minus infinity if it is empty.
    log_probabilities: Py<PyAny>,
}

/// The expected counts of a PCFG, and the log-likelihood of each sentence.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct PcfgCounts {
    rule_counts: Py<PyAny>,
    emission_counts: Py<PyAny>,
    log_likelihoods: Py<PyAny>,
}

/// A validated PCFG, indexed for chart parsing.
#[pyclass(frozen, module = "clfast._core")]
pub struct Grammar(grammar::Grammar);

#[pymethods]
impl Grammar {
    #[new]
    fn new(
        py: Python,
        context: &CallContext,
        rules: InputArray2<u32>,
        probabilities: InputArray1<f64>,
        n_tags: usize,
        n_symbols: usize,
    ) -> PyResult<Self> {
        let symbols = as_slice(&rules)?.as_chunks().0;
        let probabilities = as_slice(&probabilities)?;
        let rules = Rules { symbols, probabilities, n_tags, n_symbols };
        Ok(Self(context.run(py, |context| grammar::Grammar::new(context, rules))?))
    }

    /// Returns the most probable tree of each sentence.
    fn parse_sentences(
        &self,
        py: Python,
        context: &CallContext,
        sentences: Sentences,
        emissions: InputArray2<f64>,
        max_length: usize,
    ) -> PyResult<PcfgParses> {
        let sentences = sentences.view()?;
        let emissions = as_slice(&emissions)?;
        let parses = context.run(py, |context| {
            grammar::parse_sentences(context, &self.0, sentences, emissions, max_length)
        })?;
        let (trees, log_probabilities): (Vec<_>, Vec<_>) = parses
            .into_iter()
            .map(|parse| (parse.nodes.into_flattened(), parse.log_probability))
            .unzip();
        Ok(PcfgParses {
            trees: trees.into_pyobject(py)?.unbind(),
            log_probabilities: into_numpy_1d(py, log_probabilities),
        })
    }

    /// Runs the E-step of the inside-outside algorithm.
    fn compute_expected_counts(
        &self,
        py: Python,
        context: &CallContext,
        sentences: Sentences,
        emissions: InputArray2<f64>,
        max_length: usize,
    ) -> PyResult<PcfgCounts> {
        let sentences = sentences.view()?;
        let emission_shape = emissions.shape();
        let emissions = as_slice(&emissions)?;
        let counts = context.run(py, |context| {
            grammar::compute_expected_counts(context, &self.0, sentences, emissions, max_length)
        })?;
        Ok(PcfgCounts {
            rule_counts: into_numpy_1d(py, counts.rule_counts),
            emission_counts: into_numpy(py, counts.emission_counts, emission_shape)?,
            log_likelihoods: into_numpy_1d(py, counts.log_likelihoods),
        })
    }
}

/// The probabilities of a DMV, which [`DmvArrays`] describes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct DmvProbabilities<'py> {
    root: InputArrayDyn<'py, f64>,
    attachment: InputArrayDyn<'py, f64>,
    decision: InputArrayDyn<'py, f64>,
}

fn build_dmv<'a>(
    sentences: &'a Sentences,
    probabilities: &'a DmvProbabilities,
    max_length: usize,
    is_harmonic: bool,
) -> PyResult<Dmv<'a>> {
    let probabilities = DmvArrays {
        root: as_slice(&probabilities.root)?,
        attachment: as_slice(&probabilities.attachment)?,
        decision: as_slice(&probabilities.decision)?,
    };
    Dmv::new(sentences.view()?, probabilities, max_length, is_harmonic).map_err(to_py_err)
}

/// The expected counts of a DMV, with the shapes of its probabilities, and the log-likelihood of
/// each sentence.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct DmvCounts {
    root_counts: Py<PyAny>,
    attachment_counts: Py<PyAny>,
    decision_counts: Py<PyAny>,
    log_likelihoods: Py<PyAny>,
}

/// Runs the E-step of the DMV. If `is_harmonic`, each arc weight is divided by the arc length.
#[pyfunction]
pub fn compute_dmv_counts(
    py: Python,
    context: &CallContext,
    sentences: Sentences,
    probabilities: DmvProbabilities,
    max_length: usize,
    is_harmonic: bool,
) -> PyResult<DmvCounts> {
    let model = build_dmv(&sentences, &probabilities, max_length, is_harmonic)?;
    let grammar::DmvCounts { counts, log_likelihoods } =
        context.run(py, |context| model.compute_expected_counts(context))?;
    Ok(DmvCounts {
        root_counts: into_numpy(py, counts.root, probabilities.root.shape())?,
        attachment_counts: into_numpy(py, counts.attachment, probabilities.attachment.shape())?,
        decision_counts: into_numpy(py, counts.decision, probabilities.decision.shape())?,
        log_likelihoods: into_numpy_1d(py, log_likelihoods),
    })
}

/// Returns the 1-based position of the head of each token. The value is 0 for the root, and -1 for
/// every token of an unparsable sentence.
#[pyfunction]
pub fn predict_dmv_heads(
    py: Python,
    context: &CallContext,
    sentences: Sentences,
    probabilities: DmvProbabilities,
    max_length: usize,
) -> PyResult<Py<PyAny>> {
    let model = build_dmv(&sentences, &probabilities, max_length, false)?;
    let heads = context.run(py, |context| model.predict_heads(context))?;
    Ok(into_numpy_1d(py, heads))
}
