//! Bindings for the CRF and HMM sequence taggers.

use clfast_core::tagging::{self, AllowedTags, Hmm, N_SIGNATURE_LEVELS};
use numpy::PyUntypedArrayMethods;
use pyo3::prelude::*;

use crate::call_context::{CallContext, to_py_err};
use crate::matrix::{InputArray1, InputArray2, as_slice, into_numpy, into_numpy_1d};
use crate::text::{Documents, Sentences};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Crf>()?;
    module.add_class::<CrfParameters>()?;
    module.add_class::<CrfPrediction>()?;
    module.add_class::<HmmCounts>()?;
    module.add_function(wrap_pyfunction!(fit_crf, module)?)?;
    module.add_function(wrap_pyfunction!(compute_word_signatures, module)?)?;
    module.add_function(wrap_pyfunction!(predict_hmm_tags, module)?)?;
    module.add_function(wrap_pyfunction!(compute_hmm_counts, module)?)?;
    module.add("FEATURES_VERSION", tagging::FEATURES_VERSION)?;
    module.add("MAX_TAGS", tagging::MAX_TAGS)
}

/// The allowed tags of each token.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct AllowedTagArrays<'py> {
    /// The row index into `tag_sets` of each token.
    set_indices: InputArray1<'py, u32>,
    /// A mask of shape `(n_sets, n_tags)`.
    tag_sets: InputArray2<'py, bool>,
}

impl AllowedTagArrays<'_> {
    fn n_tags(&self) -> usize {
        self.tag_sets.shape()[1]
    }

    fn as_view(&self) -> PyResult<AllowedTags<'_>> {
        AllowedTags::new(as_slice(&self.set_indices)?, as_slice(&self.tag_sets)?, self.n_tags())
            .map_err(to_py_err)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CrfSettings {
    n_epochs: usize,
    n_members: usize,
    learning_rate: f32,
    dropout: f32,
    word_dropout: f32,
    seed: u64,
}

/// The parameters of a fitted CRF.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct CrfParameters {
    feature_keys: Py<PyAny>,
    weights: Py<PyAny>,
    transitions: Py<PyAny>,
}

/// Fits a CRF to `sentences`, whose vocabulary is `words`.
#[pyfunction]
pub fn fit_crf(
    py: Python,
    context: &CallContext,
    sentences: Sentences,
    words: Documents,
    allowed_tags: AllowedTagArrays,
    sample_weight: InputArray1<f64>,
    settings: CrfSettings,
) -> PyResult<CrfParameters> {
    let CrfSettings { n_epochs, n_members, learning_rate, dropout, word_dropout, seed } = settings;
    let settings =
        tagging::CrfSettings { n_epochs, n_members, learning_rate, dropout, word_dropout, seed };
    let sentences = sentences.view()?;
    let words = words.to_slices()?;
    let n_tags = allowed_tags.n_tags();
    let allowed_tags = allowed_tags.as_view()?;
    let sample_weight = as_slice(&sample_weight)?;
    let parameters = context.run(py, |context| {
        tagging::fit_crf(context, sentences, &words, allowed_tags, sample_weight, settings)
    })?;
    let n_features = parameters.feature_keys.len();
    Ok(CrfParameters {
        feature_keys: into_numpy_1d(py, parameters.feature_keys),
        weights: into_numpy(py, parameters.weights, [n_features, n_tags])?,
        transitions: into_numpy(py, parameters.transitions, [n_tags, n_tags])?,
    })
}

/// The output of `Crf.predict`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct CrfPrediction {
    /// The tag of each token on the Viterbi path.
    tags: Py<PyAny>,
    /// Shape `(n_tokens, n_tags)` if `with_marginals`, and otherwise `(n_tokens, 0)`.
    marginals: Py<PyAny>,
}

/// A fitted CRF, prepared for inference.
#[pyclass(frozen, module = "clfast._core")]
pub struct Crf(tagging::Crf);

#[pymethods]
impl Crf {
    #[new]
    fn new(
        feature_keys: InputArray1<u64>,
        weights: InputArray2<f32>,
        transitions: InputArray2<f32>,
    ) -> PyResult<Self> {
        let n_tags = weights.shape()[1];
        let model = tagging::Crf::new(
            as_slice(&feature_keys)?,
            as_slice(&weights)?,
            as_slice(&transitions)?,
            n_tags,
        );
        Ok(Self(model.map_err(to_py_err)?))
    }

    /// Predicts the tags of `sentences`, whose vocabulary is `words`.
    fn predict(
        &self,
        py: Python,
        context: &CallContext,
        sentences: Sentences,
        words: Documents,
        with_marginals: bool,
    ) -> PyResult<CrfPrediction> {
        let sentences = sentences.view()?;
        let words = words.to_slices()?;
        let prediction = context
            .run(py, |context| self.0.predict(context, sentences, &words, with_marginals))?;
        let n_tokens = prediction.tags.len();
        let n_columns = if with_marginals { self.0.n_tags() } else { 0 };
        Ok(CrfPrediction {
            tags: into_numpy_1d(py, prediction.tags),
            marginals: into_numpy(py, prediction.marginals, [n_tokens, n_columns])?,
        })
    }
}

/// Returns the signatures of each word for unknown-word backoff, from coarsest to finest.
#[pyfunction]
pub fn compute_word_signatures(
    py: Python,
    context: &CallContext,
    words: Documents,
) -> PyResult<Py<PyAny>> {
    let words = words.to_slices()?;
    let signatures =
        context.run(py, |context| tagging::compute_word_signatures(context, &words))?;
    into_numpy(py, signatures.into_flattened(), [words.len(), N_SIGNATURE_LEVELS])
}

fn build_hmm<'a>(
    sentences: &'a Sentences,
    emissions: &'a InputArray2<f64>,
    transitions: &'a InputArray2<f64>,
) -> PyResult<Hmm<'a>> {
    Hmm::new(sentences.view()?, as_slice(emissions)?, as_slice(transitions)?, emissions.shape()[1])
        .map_err(to_py_err)
}

/// Returns the tag of each token on the Viterbi path of its sentence.
#[pyfunction]
pub fn predict_hmm_tags(
    py: Python,
    context: &CallContext,
    sentences: Sentences,
    emissions: InputArray2<f64>,
    transitions: InputArray2<f64>,
) -> PyResult<Py<PyAny>> {
    let model = build_hmm(&sentences, &emissions, &transitions)?;
    let tags = context.run(py, |context| model.predict_tags(context))?;
    Ok(into_numpy_1d(py, tags))
}

/// The expected counts of an HMM, with the shapes of `emissions` and `transitions`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct HmmCounts {
    emission_counts: Py<PyAny>,
    transition_counts: Py<PyAny>,
    log_likelihood: f64,
}

/// Runs the Baum-Welch E-step.
#[pyfunction]
pub fn compute_hmm_counts(
    py: Python,
    context: &CallContext,
    sentences: Sentences,
    emissions: InputArray2<f64>,
    transitions: InputArray2<f64>,
    allowed_tags: AllowedTagArrays,
    sample_weight: InputArray1<f64>,
) -> PyResult<HmmCounts> {
    let model = build_hmm(&sentences, &emissions, &transitions)?;
    let allowed_tags = allowed_tags.as_view()?;
    let sample_weight = as_slice(&sample_weight)?;
    let counts = context
        .run(py, |context| model.compute_expected_counts(context, allowed_tags, sample_weight))?;
    Ok(HmmCounts {
        emission_counts: into_numpy(py, counts.emission_counts, emissions.shape())?,
        transition_counts: into_numpy(py, counts.transition_counts, transitions.shape())?,
        log_likelihood: counts.log_likelihood,
    })
}
