//! Bindings for word alignment.

use clfast_core::alignment::{
    self, Bitext, Decoding, ModelType, ModelView, N_JUMP_WEIGHTS, Symmetrization,
};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::call_context::{CallContext, create_option_error, to_py_err};
use crate::matrix::{InputArray1, InputArray2, as_slice, into_numpy, into_numpy_1d};
use crate::text::Sentences;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<AlignerFit>()?;
    module.add_class::<AlignmentLinks>()?;
    module.add_function(wrap_pyfunction!(fit_aligner, module)?)?;
    module.add_function(wrap_pyfunction!(align_bitext, module)?)?;
    module.add_function(wrap_pyfunction!(symmetrize_links, module)?)
}

/// A sentence-aligned parallel corpus.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct BitextArrays<'py> {
    source: Sentences<'py>,
    target: Sentences<'py>,
    /// Maps each source word id to the id of the identical target word.
    identical_words: InputArray1<'py, u32>,
}

impl BitextArrays<'_> {
    fn as_view(&self) -> PyResult<Bitext<'_>> {
        Bitext::new(self.source.view()?, self.target.view()?, as_slice(&self.identical_words)?)
            .map_err(to_py_err)
    }
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct AlignerSettings {
    model: String,
    agreement: bool,
    alpha: f32,
    identical_word_count: f32,
    null_probability: f32,
    tension: f32,
    max_length: usize,
}

impl AlignerSettings {
    fn to_core(&self) -> PyResult<alignment::AlignerSettings> {
        let model_type = match self.model.as_str() {
            "ibm1" => ModelType::Ibm1,
            "diagonal" => ModelType::Diagonal,
            "hmm" => ModelType::Hmm,
            name => return Err(create_option_error("model", name)),
        };
        Ok(alignment::AlignerSettings {
            model_type,
            agreement: self.agreement,
            alpha: self.alpha,
            identical_word_count: self.identical_word_count,
            null_probability: self.null_probability,
            tension: self.tension,
            max_length: self.max_length,
        })
    }
}

/// The arrays of a fitted aligner, which [`alignment::Model`] describes.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct AlignerArrays<'py> {
    row_offsets: InputArray1<'py, usize>,
    target_ids: InputArray1<'py, u32>,
    pair_counts: InputArray2<'py, f32>,
    source_totals: InputArray2<'py, f32>,
    target_totals: InputArray2<'py, f32>,
    jump_weights: InputArray2<'py, f32>,
}

impl AlignerArrays<'_> {
    fn as_view(&self) -> PyResult<ModelView<'_>> {
        let jump_weights = as_slice(&self.jump_weights)?;
        Ok(ModelView {
            row_offsets: as_slice(&self.row_offsets)?,
            target_ids: as_slice(&self.target_ids)?,
            pair_counts: as_slice(&self.pair_counts)?,
            word_totals: [as_slice(&self.source_totals)?, as_slice(&self.target_totals)?],
            jump_weights: jump_weights.split_at(jump_weights.len() / 2).into(),
        })
    }
}

/// The output of `fit_aligner`.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct AlignerFit {
    /// A dictionary with the keys of `AlignerArrays`.
    arrays: Py<PyDict>,
    /// The log-likelihoods of both directions before each iteration.
    log_likelihoods: Py<PyAny>,
}

/// Fits an aligner to `bitext` by EM.
#[pyfunction]
pub fn fit_aligner(
    py: Python,
    context: &CallContext,
    bitext: BitextArrays,
    settings: AlignerSettings,
    n_iter: usize,
) -> PyResult<AlignerFit> {
    let bitext = bitext.as_view()?;
    let settings = settings.to_core()?;
    let (model, log_likelihoods) =
        context.run(py, |context| alignment::fit_aligner(context, bitext, settings, n_iter))?;
    let into_matrix = |values: Vec<f32>, n_columns: usize| {
        let n_rows = values.len() / n_columns;
        into_numpy(py, values, [n_rows, n_columns])
    };
    let [source_totals, target_totals] = model.word_totals;
    let arrays = PyDict::new(py);
    arrays.set_item("row_offsets", into_numpy_1d(py, model.row_offsets))?;
    arrays.set_item("target_ids", into_numpy_1d(py, model.target_ids))?;
    arrays.set_item("pair_counts", into_matrix(model.pair_counts, settings.counts_per_pair())?)?;
    arrays.set_item("source_totals", into_matrix(source_totals, 2)?)?;
    arrays.set_item("target_totals", into_matrix(target_totals, 2)?)?;
    arrays.set_item("jump_weights", into_matrix(model.jump_weights.concat(), N_JUMP_WEIGHTS)?)?;
    let n_iterations = log_likelihoods.len();
    Ok(AlignerFit {
        arrays: arrays.unbind(),
        log_likelihoods: into_numpy(py, log_likelihoods.into_flattened(), [n_iterations, 2])?,
    })
}

fn parse_symmetrization(method: &str) -> PyResult<Symmetrization> {
    Ok(match method {
        "forward" => Symmetrization::Forward,
        "reverse" => Symmetrization::Reverse,
        "intersection" => Symmetrization::Intersection,
        "union" => Symmetrization::Union,
        "grow-diag" => Symmetrization::GrowDiag,
        "grow-diag-final" => Symmetrization::GrowDiagFinal,
        "grow-diag-final-and" => Symmetrization::GrowDiagFinalAnd,
        _ => return Err(create_option_error("method", method)),
    })
}

/// Maps from the word ids of a bitext to those of a model.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct WordIdMaps<'py> {
    source: InputArray1<'py, u32>,
    target: InputArray1<'py, u32>,
}

/// The concatenated links of several sentence pairs.
#[pyclass(frozen, get_all, module = "clfast._core")]
pub struct AlignmentLinks {
    /// The source and the target position of each link.
    positions: Py<PyAny>,
    /// The forward and the reverse posterior of each link.
    probabilities: Py<PyAny>,
    /// The number of links of each sentence pair.
    link_counts: Py<PyAny>,
}

/// Predicts the links of each sentence pair. `threshold` is used only if `method` is "posterior".
#[pyfunction]
pub fn align_bitext(
    context: &CallContext,
    bitext: BitextArrays,
    id_maps: WordIdMaps,
    arrays: AlignerArrays,
    settings: AlignerSettings,
    method: &str,
    threshold: f32,
) -> PyResult<AlignmentLinks> {
    let py = id_maps.source.py();
    let decoding = match method {
        "posterior" => Decoding::Threshold(threshold),
        _ => Decoding::Symmetrized(parse_symmetrization(method)?),
    };
    let model = arrays.as_view()?;
    let bitext = bitext.as_view()?;
    let settings = settings.to_core()?;
    let id_maps = [as_slice(&id_maps.source)?, as_slice(&id_maps.target)?];
    let links = context.run(py, |context| {
        alignment::align_bitext(context, bitext, &model, id_maps, settings, decoding)
    })?;
    let n_links = links.positions.len();
    Ok(AlignmentLinks {
        positions: into_numpy(py, links.positions.into_flattened(), [n_links, 2])?,
        probabilities: into_numpy(py, links.probabilities.into_flattened(), [n_links, 2])?,
        link_counts: into_numpy_1d(py, links.link_counts),
    })
}

/// Combines the forward and the reverse links of one sentence pair.
#[pyfunction]
pub fn symmetrize_links(
    forward: Vec<[u32; 2]>,
    reverse: Vec<[u32; 2]>,
    method: &str,
) -> PyResult<Vec<(u32, u32)>> {
    let links = alignment::symmetrize_links(&forward, &reverse, parse_symmetrization(method)?);
    Ok(links.into_iter().map(Into::into).collect())
}
