//! Detection of duplicate documents and of boilerplate.

use clfast_core::text as core;
use pyo3::prelude::*;

use super::Documents;
use super::analyzer::Analyzer;
use crate::call_context::CallContext;
use crate::matrix::into_numpy_1d;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Boilerplate>()?;
    module.add_class::<DuplicateGroups>()?;
    module.add_function(wrap_pyfunction!(find_duplicates, module)?)
}

/// Three partitions, each of which maps a document to the smallest document index in its group.
#[pyclass(frozen, get_all, module = "clfast._core")]
struct DuplicateGroups {
    exact: Py<PyAny>,
    normalized: Py<PyAny>,
    near: Py<PyAny>,
}

#[pyfunction]
fn find_duplicates(
    py: Python,
    context: &CallContext,
    analyzer: &Analyzer,
    documents: Documents,
) -> PyResult<DuplicateGroups> {
    let documents = documents.to_slices()?;
    let groups =
        context.run(py, |context| core::find_duplicates(context, &analyzer.0, &documents))?;
    Ok(DuplicateGroups {
        exact: into_numpy_1d(py, groups.exact),
        normalized: into_numpy_1d(py, groups.normalized),
        near: into_numpy_1d(py, groups.near),
    })
}

#[pyclass(frozen, module = "clfast._core")]
struct Boilerplate(core::Boilerplate);

#[pymethods]
impl Boilerplate {
    #[new]
    fn new(
        py: Python,
        context: &CallContext,
        analyzer: &Analyzer,
        documents: Documents,
        min_documents: usize,
    ) -> PyResult<Self> {
        let documents = documents.to_slices()?;
        context.run(py, |context| {
            core::Boilerplate::from_documents(context, &analyzer.0, &documents, min_documents)
                .map(Self)
        })
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn clean_documents(
        &self,
        py: Python,
        context: &CallContext,
        analyzer: &Analyzer,
        documents: Documents,
    ) -> PyResult<Vec<String>> {
        let documents = documents.to_slices()?;
        context.run(py, |context| self.0.clean_documents(context, &analyzer.0, &documents))
    }
}
