//! Arguments that several center-based models have in common.

use clfast_core::cluster::kmeans::Distortion;
use numpy::Element;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::call_context::create_option_error;
use crate::matrix::{InputArray1, InputArray2, as_optional_slice};

/// The `DistortionSettings` of the stub. Model files store its keys.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct DistortionSettings<'py> {
    distortion: String,
    background: Option<InputArray1<'py, f64>>,
    metric: Option<InputArray1<'py, f64>>,
}

impl DistortionSettings<'_> {
    pub fn parse_distortion(&self) -> PyResult<Distortion<'_>> {
        match &*self.distortion {
            "euclidean" => Ok(Distortion::Euclidean),
            "cosine" => Ok(Distortion::Cosine),
            "i_divergence" => Ok(Distortion::IDivergence(
                as_optional_slice(&self.background)?.unwrap_or_default(),
            )),
            name => Err(create_option_error("distortion", name)),
        }
    }

    /// Returns the feature weights, which are empty if there is no metric.
    pub fn copy_feature_weights(&self) -> PyResult<Vec<f64>> {
        Ok(as_optional_slice(&self.metric)?.unwrap_or_default().to_vec())
    }
}

/// The `init` argument: the name of a method, or the initial centers.
pub enum InitArgument<'py, T: Element> {
    Method(String),
    Centers(InputArray2<'py, T>),
}

impl<'py, T: Element> InitArgument<'py, T> {
    pub fn from_object(init: &Bound<'py, PyAny>) -> PyResult<Self> {
        match init.cast::<PyString>() {
            Ok(name) => Ok(Self::Method(name.to_string())),
            Err(_) => Ok(Self::Centers(init.extract()?)),
        }
    }
}
