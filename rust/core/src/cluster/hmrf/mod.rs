//! HMRF k-means: clustering with soft pairwise constraints (Basu, Bilenko and Mooney, 2004, "A
//! probabilistic framework for semi-supervised clustering").
//!
//! The objective is the sum of the distortions of the samples, plus `w φ(x, y)` for each violated
//! must-link and `w (φmax - φ(x, y))` for each violated cannot-link. `w` is the weight of the
//! constraint, and `φ` the distance between its samples `x` and `y`. An iteration updates the
//! labels by iterated conditional modes (ICM), then the centers, and optionally the metric. None of
//! these steps increases the objective. After convergence, a local search repairs violated
//! constraints, and the iterations resume if it lowers the objective.

mod constraint_graph;
mod constraint_neighbors;
mod feature_space;
mod icm;
mod init;
mod metric;
mod pair_penalty;
mod random_field;
mod repair;

pub use constraint_graph::{Constraint, ConstraintGraph};
pub use feature_space::{FeatureSpace, compute_background};

use self::metric::MetricLearner;
use self::random_field::{RandomField, Violations};
use self::repair::repair_violations;
use super::kmeans::assign::Assigner;
use super::kmeans::cluster_sums::ClusterSums;
use super::kmeans::init::sample_kmeans_plus_plus;
use super::kmeans::lloyd::compute_center_shift;
use super::kmeans::{Centers, Clustering, NO_CLUSTER, Strategy};
use crate::runtime::{Context, Random, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The initialization of the centers.
#[derive(Clone, Copy)]
pub enum Init<'a, T> {
    /// The means of large, distant must-link components, completed by k-means++.
    Neighborhoods,
    /// Greedy k-means++.
    KMeansPlusPlus,
    /// Row-major centers that the caller provides.
    Centers(&'a [T]),
}

/// The settings of a fit.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// The number of clusters.
    pub n_clusters: usize,
    /// The maximum number of iterations.
    pub max_iterations: usize,
    /// As in [`super::kmeans::lloyd::Settings`].
    pub tolerance: f64,
    /// Whether to learn a weight for each feature.
    pub learn_metric: bool,
    /// The random seed of the initialization.
    pub seed: u64,
}

/// Clusters the samples of `space`, and stores any learned feature weights in it. The returned
/// centers are in the weighted space.
pub fn fit<T: Float>(
    context: &Context,
    space: &mut FeatureSpace<T>,
    graph: &ConstraintGraph,
    init: Init<T>,
    settings: Settings,
) -> Result<Clustering<T>> {
    let Settings { n_clusters, max_iterations, tolerance, .. } = settings;
    let dataset = space.create_dataset(context)?;
    ensure!(
        graph.n_samples() == dataset.n_samples(),
        "the constraint graph has n_samples={}, but X has n_samples={}",
        graph.n_samples(),
        dataset.n_samples()
    );
    let random = &mut Random::new(settings.seed);
    let centers = match init {
        Init::Neighborhoods => {
            init::select_neighborhood_centers(context, &dataset, graph, n_clusters, random)
        }
        Init::KMeansPlusPlus => sample_kmeans_plus_plus(context, &dataset, n_clusters, random),
        Init::Centers(values) => Centers::new(&dataset, values),
    }?;
    let mut clustering = Clustering {
        centers: centers.into_values(),
        labels: memory::collect((0..dataset.n_samples()).map(|_| NO_CLUSTER))?,
        inertia: 0.0,
        objective: 0.0,
        n_iterations: 0,
    };
    context.set_progress_total(max_iterations);
    let field = RandomField::new(context, &dataset, graph)?;
    if settings.learn_metric {
        run_iterations(context, &field, &mut clustering, 1, tolerance)?;
        learn_metric(context, space, graph, &mut clustering, settings)?;
        return Ok(clustering);
    }
    loop {
        let n_remaining = max_iterations - clustering.n_iterations;
        let violations = run_iterations(context, &field, &mut clustering, n_remaining, tolerance)?;
        if clustering.n_iterations == max_iterations
            || !repair_violations(context, &field, violations, &mut clustering)?
        {
            return Ok(clustering);
        }
    }
}

/// Alternates an update of the feature weights with one iteration, until convergence.
fn learn_metric<T: Float>(
    context: &Context,
    space: &mut FeatureSpace<T>,
    graph: &ConstraintGraph,
    clustering: &mut Clustering<T>,
    settings: Settings,
) -> Result<()> {
    let mut learner = MetricLearner::default();
    let mut is_repaired = false;
    while clustering.n_iterations < settings.max_iterations {
        let old_objective = clustering.objective;
        // A repair leaves `clustering.objective` stale, and the line search compares with it.
        if !is_repaired {
            learner.update_weights(context, space, graph, clustering)?;
        }
        let dataset = space.create_dataset(context)?;
        let field = RandomField::new(context, &dataset, graph)?;
        let violations = run_iterations(context, &field, clustering, 1, settings.tolerance)?;
        clustering.objective += learner.compute_regularization(space);
        let is_converged = !is_repaired
            && old_objective - clustering.objective <= settings.tolerance * old_objective.abs();
        is_repaired = is_converged
            && clustering.n_iterations < settings.max_iterations
            && repair_violations(context, &field, violations, clustering)?;
        if is_converged && !is_repaired {
            break;
        }
    }
    Ok(())
}

/// Runs up to `max_iterations` iterations with a fixed metric. The labels are updated before the
/// first iteration and after the last.
fn run_iterations<T: Float>(
    context: &Context,
    field: &RandomField<T>,
    clustering: &mut Clustering<T>,
    max_iterations: usize,
    tolerance: f64,
) -> Result<Violations> {
    let dataset = field.pair_penalty.dataset;
    let shift_tolerance = dataset
        .compute_shift_tolerance(context, if max_iterations > 1 { tolerance } else { 0.0 })?;
    let mut centers = Centers::new(dataset, &clustering.centers)?;
    let mut assigner = Assigner::new(dataset, centers.len(), Strategy::Auto)?;
    let mut sums = ClusterSums::new(dataset, centers.len())?;
    assigner.assign_samples(context, dataset, &centers, None)?;
    icm::update_labels(context, field, &centers, &assigner.labels, &mut clustering.labels)?;
    for _ in 0..max_iterations {
        clustering.n_iterations += 1;
        sums.apply_labels(context, dataset, &clustering.labels)?;
        // Moving a constrained sample could increase the objective, so only ICM moves those.
        let is_movable = |sample| !field.graph.is_constrained(sample);
        let has_moved_samples =
            sums.relocate_empty_clusters(context, dataset, &centers, is_movable)?;
        let mut drifts = centers.move_to_means(context, dataset, &mut sums.clusters)?;
        let shift = compute_center_shift(&drifts);
        let has_moved_empty_centers =
            init::move_empty_centers(context, dataset, &mut centers, &sums, &mut drifts)?;
        if shift == 0.0 && !has_moved_empty_centers {
            break;
        }
        assigner.assign_samples(context, dataset, &centers, Some(&drifts))?;
        icm::update_labels(context, field, &centers, &assigner.labels, &mut clustering.labels)?;
        context.advance_progress(1);
        if clustering.labels == sums.labels
            || (shift <= shift_tolerance && !has_moved_samples && !has_moved_empty_centers)
        {
            break;
        }
    }
    clustering.inertia = centers.compute_inertia(context, dataset, &clustering.labels)?;
    let violations = field.find_violations(context, &clustering.labels)?;
    clustering.objective = clustering.inertia + violations.total_penalty;
    clustering.centers = centers.into_values();
    Ok(violations)
}
