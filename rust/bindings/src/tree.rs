//! Decision trees.

use clfast_core::ensure;
use clfast_core::runtime::memory;
use clfast_core::tree::{self, ClassProbability, Node, NodeStats, NodeType};
use clfast_core::tree::{RankedMatrix, TrainingData, Voting, c45, cart};
use numpy::{Element, PyArray1};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::call_context::{CallContext, to_py_err};
use crate::matrix::{InputArray1, Matrix, as_optional_slice, as_slice, into_numpy, with_matrix};

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Tree>()?;
    module.add_function(wrap_pyfunction!(fit_c45, module)?)?;
    module.add_function(wrap_pyfunction!(compute_tree_votes, module)?)?;
    module.add_function(wrap_pyfunction!(find_tree_leaves, module)?)
}

/// A fitted and validated tree.
#[pyclass(frozen, module = "clfast._core")]
pub struct Tree(pub tree::Tree);

/// The result of [`Tree::to_arrays`]: one array for each field of [`Node`], [`NodeStats`] and
/// [`ClassProbability`]. `clfast.tree._base` maps these names to the keys in model files.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct TreeArrays<'py> {
    node_type: InputArray1<'py, u8>,
    feature: InputArray1<'py, u32>,
    n_entries: InputArray1<'py, u32>,
    split_value: InputArray1<'py, f64>,
    threshold: InputArray1<'py, f64>,
    missing_fraction: InputArray1<'py, f64>,
    weight: InputArray1<'py, f64>,
    impurity_decrease: InputArray1<'py, f64>,
    leaf_class: InputArray1<'py, u32>,
    leaf_probability: InputArray1<'py, f64>,
}

#[pymethods]
impl Tree {
    #[new]
    fn new(n_features: usize, n_classes: usize, arrays: TreeArrays) -> PyResult<Self> {
        let node_types = as_slice(&arrays.node_type)?;
        let features = as_slice(&arrays.feature)?;
        let entry_counts = as_slice(&arrays.n_entries)?;
        let split_values = as_slice(&arrays.split_value)?;
        let thresholds = as_slice(&arrays.threshold)?;
        let missing_fractions = as_slice(&arrays.missing_fraction)?;
        let weights = as_slice(&arrays.weight)?;
        let impurity_decreases = as_slice(&arrays.impurity_decrease)?;
        let leaf_classes = as_slice(&arrays.leaf_class)?;
        let leaf_probabilities = as_slice(&arrays.leaf_probability)?;
        let build_tree = || {
            let n_nodes = node_types.len();
            for (name, len) in [
                ("feature", features.len()),
                ("n_entries", entry_counts.len()),
                ("split_value", split_values.len()),
                ("threshold", thresholds.len()),
                ("missing_fraction", missing_fractions.len()),
                ("weight", weights.len()),
                ("impurity_decrease", impurity_decreases.len()),
            ] {
                ensure!(
                    len == n_nodes,
                    "the tree array {name} has length {len}, but node_type has length {n_nodes}"
                );
            }
            ensure!(
                leaf_classes.len() == leaf_probabilities.len(),
                "the tree array leaf_class has length {}, but leaf_probability has length {}",
                leaf_classes.len(),
                leaf_probabilities.len()
            );
            let mut nodes = memory::with_capacity(n_nodes)?;
            for (index, &node_type) in node_types.iter().enumerate() {
                nodes.push(Node {
                    node_type: NodeType::try_from(node_type)?,
                    feature: features[index],
                    offset: 0,
                    n_entries: entry_counts[index],
                    split_value: split_values[index],
                });
            }
            let stats = memory::collect((0..n_nodes).map(|index| NodeStats {
                threshold: thresholds[index],
                missing_fraction: missing_fractions[index],
                weight: weights[index],
                impurity_decrease: impurity_decreases[index],
            }))?;
            let leaf_entries = leaf_classes.iter().zip(leaf_probabilities);
            let leaf_entries = memory::collect(
                leaf_entries.map(|(&class, &probability)| ClassProbability { class, probability }),
            )?;
            tree::Tree::new(n_features, n_classes, nodes, stats, leaf_entries)
        };
        build_tree().map(Self).map_err(to_py_err)
    }

    /// Returns the arrays from which the constructor rebuilds the tree.
    fn to_arrays<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        fn insert_array<S, T: Element>(
            arrays: &Bound<PyDict>,
            name: &str,
            items: &[S],
            get_field: impl Fn(&S) -> T,
        ) -> PyResult<()> {
            let values = memory::collect(items.iter().map(get_field)).map_err(to_py_err)?;
            arrays.set_item(name, PyArray1::from_vec(arrays.py(), values))
        }
        let arrays = PyDict::new(py);
        let nodes = self.0.nodes();
        let stats = self.0.stats();
        let leaf_entries = self.0.leaf_probabilities();
        insert_array(&arrays, "node_type", nodes, |node| node.node_type as u8)?;
        insert_array(&arrays, "feature", nodes, |node| node.feature)?;
        insert_array(&arrays, "n_entries", nodes, |node| node.n_entries)?;
        insert_array(&arrays, "split_value", nodes, |node| node.split_value)?;
        insert_array(&arrays, "threshold", stats, |node| node.threshold)?;
        insert_array(&arrays, "missing_fraction", stats, |node| node.missing_fraction)?;
        insert_array(&arrays, "weight", stats, |node| node.weight)?;
        insert_array(&arrays, "impurity_decrease", stats, |node| node.impurity_decrease)?;
        insert_array(&arrays, "leaf_class", leaf_entries, |entry| entry.class)?;
        insert_array(&arrays, "leaf_probability", leaf_entries, |entry| entry.probability)?;
        Ok(arrays)
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let arguments = (self.0.n_features(), self.0.n_classes(), self.to_arrays(py)?);
        (py.get_type::<Self>(), arguments).into_pyobject(py)
    }

    #[getter]
    fn node_count(&self) -> usize {
        self.0.nodes().len()
    }

    #[getter]
    fn n_leaves(&self) -> usize {
        self.0.nodes().iter().filter(|node| node.node_type == NodeType::Leaf).count()
    }

    #[getter]
    fn max_depth(&self) -> usize {
        self.0.compute_depth()
    }
}

/// See [`c45::Settings`] and [`c45::PruningSettings`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct C45Settings {
    min_weight: f64,
    prune: bool,
    confidence: f64,
    z_score: f64,
    subtree_raising: bool,
}

impl From<C45Settings> for c45::Settings {
    fn from(settings: C45Settings) -> Self {
        let C45Settings { min_weight, prune, confidence, z_score, subtree_raising } = settings;
        let pruning =
            prune.then_some(c45::PruningSettings { confidence, z_score, subtree_raising });
        Self { min_weight, pruning }
    }
}

/// See [`cart::Settings`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct CartSettings {
    use_gini: bool,
    max_features: usize,
    max_depth: Option<usize>,
    max_leaf_nodes: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    min_impurity_decrease: f64,
    ccp_alpha: f64,
    balance_classes: bool,
}

impl From<CartSettings> for cart::Settings {
    fn from(settings: CartSettings) -> Self {
        use cart::Criterion::{Entropy, Gini};
        Self {
            criterion: if settings.use_gini { Gini } else { Entropy },
            max_features: settings.max_features,
            max_depth: settings.max_depth.unwrap_or(usize::MAX),
            max_leaf_nodes: settings.max_leaf_nodes,
            min_samples_split: settings.min_samples_split,
            min_samples_leaf: settings.min_samples_leaf,
            min_weight_fraction_leaf: settings.min_weight_fraction_leaf,
            min_impurity_decrease: settings.min_impurity_decrease,
            ccp_alpha: settings.ccp_alpha,
            balance_classes: settings.balance_classes,
        }
    }
}

/// The class index and the weight of each training sample.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct WeightedLabels<'py> {
    pub labels: InputArray1<'py, u32>,
    pub n_classes: usize,
    pub weights: InputArray1<'py, f64>,
}

/// Fits a C4.5 tree.
#[pyfunction]
pub fn fit_c45(
    py: Python,
    context: &CallContext,
    x: &Matrix,
    n_categories: Vec<u32>,
    targets: WeightedLabels,
    settings: C45Settings,
) -> PyResult<Tree> {
    let labels = as_slice(&targets.labels)?;
    let weights = as_slice(&targets.weights)?;
    let n_classes = targets.n_classes;
    context.run(py, |context| {
        let x = &with_matrix!(x, x => RankedMatrix::new(context, &x, &n_categories))?;
        let data = TrainingData {
            x,
            labels,
            n_classes,
            weights,
            weights_are_counts: false,
            features: None,
        };
        context.with_persistent_workers(|| c45::fit(context, &data, settings.into())).map(Tree)
    })
}

/// Returns the mean class probabilities of `trees` or, with `weights`, the total weight of the
/// trees that predict each class.
#[pyfunction]
pub fn compute_tree_votes(
    py: Python,
    context: &CallContext,
    trees: Vec<Py<Tree>>,
    x: &Matrix,
    weights: Option<InputArray1<f64>>,
) -> PyResult<Py<PyAny>> {
    let voting = as_optional_slice(&weights)?.map_or(Voting::Soft, Voting::Hard);
    let trees = Vec::from_iter(trees.iter().map(|tree| &tree.get().0));
    with_matrix!(x, x => {
        let votes = context.run(py, |context| tree::compute_votes(context, &trees, &x, voting))?;
        into_numpy(py, votes, [x.n_rows(), trees[0].n_classes()])
    })
}

/// Returns the leaf index of each sample in each tree.
#[pyfunction]
pub fn find_tree_leaves(
    py: Python,
    context: &CallContext,
    trees: Vec<Py<Tree>>,
    x: &Matrix,
) -> PyResult<Py<PyAny>> {
    let trees = Vec::from_iter(trees.iter().map(|tree| &tree.get().0));
    with_matrix!(x, x => {
        let leaves = context.run(py, |context| tree::find_leaves(context, &trees, &x))?;
        into_numpy(py, leaves, [x.n_rows(), trees.len()])
    })
}
