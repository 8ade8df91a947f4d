//! Metric learning: a weight `a` for each feature, updated by a line search on `ln a`.
//!
//! The geometric mean of the weights is fixed at 1, which excludes the trivial solution `a = 0`.
//! The regularization term `λ Σ (a - 1)` bounds the weight of a feature that has no cost.

use super::constraint_neighbors::ConstraintNeighbors;
use super::random_field::RandomField;
use super::{ConstraintGraph, FeatureSpace};
use crate::Result;
use crate::cluster::kmeans::cluster_sums::ClusterSums;
use crate::cluster::kmeans::dataset::SMOOTHING;
use crate::cluster::kmeans::{Centers, Clustering, Dataset, Distortion};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// `λ`, as a fraction of the initial cost of the median feature.
const RELATIVE_REGULARIZATION: f64 = 0.3;
/// The maximum change of `ln a` in one step.
const MAX_STEP: f64 = 2.0;
/// The number of step sizes that the line search tries, each half of the previous one.
const MAX_LINE_SEARCH_STEPS: usize = 4;
/// The violated constraints between a sample and one cluster are subsampled to about this number.
/// An approximate gradient is enough, because the line search evaluates the exact objective.
const MAX_SAMPLED_NEIGHBORS: usize = 16;

#[derive(Default)]
pub struct MetricLearner {
    /// `λ`, which the first step sets.
    regularization: Option<f64>,
}

impl MetricLearner {
    /// Returns the regularization term of the objective.
    pub fn compute_regularization<T>(&self, space: &FeatureSpace<T>) -> f64 {
        self.regularization.unwrap_or(0.0)
            * space.feature_weights.iter().map(|weight| weight - 1.0).sum::<f64>()
    }

    /// Updates the feature weights and the centers, if a step lowers the objective.
    pub fn update_weights<T: Float>(
        &mut self,
        context: &Context,
        space: &mut FeatureSpace<T>,
        graph: &ConstraintGraph,
        clustering: &mut Clustering<T>,
    ) -> Result<()> {
        let direction = self.compute_direction(context, space, graph, clustering)?;
        let old_scales = space.compute_column_scales()?;
        for n_halvings in 0..MAX_LINE_SEARCH_STEPS {
            let weights = memory::collect(direction.iter().enumerate().map(|(feature, step)| {
                space.get_feature_weight(feature) * (step / f64::from(1 << n_halvings)).exp()
            }))?;
            let new_space = FeatureSpace::new(context, space.x, space.distortion, weights)?;
            let dataset = new_space.create_dataset(context)?;
            let new_scales = new_space.compute_column_scales()?;
            let ratios = new_scales.iter().zip(&old_scales).map(|(new, old)| new / old).cycle();
            let mut values = memory::collect(clustering.centers.iter().copied())?;
            for (value, ratio) in values.iter_mut().zip(ratios) {
                *value = T::from_f64(ratio * (*value).into());
            }
            let labels = &clustering.labels;
            let mut centers = Centers::new(&dataset, &values)?;
            let mut sums = ClusterSums::new(&dataset, centers.len())?;
            sums.apply_labels(context, &dataset, labels)?;
            centers.move_to_means(context, &dataset, &mut sums.clusters)?;
            let inertia = centers.compute_inertia(context, &dataset, labels)?;
            let field = RandomField::new(context, &dataset, graph)?;
            let penalty = field.find_violations(context, labels)?.total_penalty;
            if inertia + penalty + self.compute_regularization(&new_space) < clustering.objective {
                clustering.centers = centers.into_values();
                *space = new_space;
                break;
            }
        }
        Ok(())
    }

    /// Returns the search direction: a change of `ln a` for each feature, with zero mean.
    fn compute_direction<T: Float>(
        &mut self,
        context: &Context,
        space: &FeatureSpace<T>,
        graph: &ConstraintGraph,
        clustering: &Clustering<T>,
    ) -> Result<Vec<f64>> {
        let dataset = space.create_dataset(context)?;
        let n_features = dataset.n_features();
        let labels = &clustering.labels;
        let (mut gradient, cost_scales) = compute_distortion_gradient(
            context,
            &dataset,
            &Centers::new(&dataset, &clustering.centers)?,
            labels,
        )?;
        add_penalty_gradient(
            context,
            &RandomField::new(context, &dataset, graph)?,
            labels,
            &mut gradient,
        )?;
        let regularization = *self.regularization.get_or_insert_with(|| {
            let mut positive_scales: Vec<_> =
                cost_scales.iter().copied().filter(|&scale| scale > 0.0).collect();
            positive_scales.sort_unstable_by(f64::total_cmp);
            RELATIVE_REGULARIZATION * positive_scales.get(positive_scales.len() / 2).unwrap_or(&1.0)
        });
        // `λ a` is both the first and the second derivative of the regularization by `ln a`.
        let compute_derivative =
            |feature: usize| regularization * space.get_feature_weight(feature);
        let mean_derivative =
            (0..n_features).map(compute_derivative).sum::<f64>() / n_features as f64;
        let compute_step = |feature: usize| match dataset.distortion {
            Distortion::Cosine => {
                (mean_derivative - compute_derivative(feature) - gradient[feature])
                    / (cost_scales[feature] + compute_derivative(feature))
            }
            // The objective is linear in the weights, and minimal when all features cost the same.
            _ => -(gradient[feature].max(0.0) + compute_derivative(feature)).ln(),
        };
        let mut direction = memory::collect((0..n_features).map(compute_step))?;
        for limit in [MAX_STEP, f64::INFINITY] {
            let mean = direction.iter().sum::<f64>() / n_features as f64;
            direction.iter_mut().for_each(|step| *step = (*step - mean).clamp(-limit, limit));
        }
        Ok(direction)
    }
}

/// Returns the gradient of the inertia with respect to `ln a`, and the scale of each feature's
/// cost.
fn compute_distortion_gradient<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    centers: &Centers<T>,
    labels: &[u32],
) -> Result<(Vec<f64>, Vec<f64>)> {
    let compute_term = |feature: usize, x: f64, center: f64| match dataset.distortion {
        Distortion::IDivergence(background) => {
            let x = (1.0 - SMOOTHING) * x + SMOOTHING * background[feature];
            if x > 0.0 && center > 0.0 { x * (x / center).ln() - x + center } else { center }
        }
        _ => (x - center) * (x - center),
    };
    let mut gradient = memory::zeroed::<f64>(dataset.n_features())?;
    let mut cost_scales = memory::zeroed::<f64>(dataset.n_features())?;
    let mut sparse_sample_counts = memory::zeroed::<f64>(centers.len())?;
    for block in dataset.x.row_blocks() {
        context.check_interrupt()?;
        for sample in block.filter(|&sample| !dataset.is_degenerate(sample)) {
            let cluster = labels[sample] as usize;
            let center = centers.row(cluster);
            if dataset.distortion == Distortion::Cosine {
                // The center is optimal for its samples, so only their own change contributes.
                let scale = dataset.sample_scale(sample);
                let cosine = 1.0 - centers.compute_distance(dataset, sample, cluster);
                dataset.row(sample).for_each(|feature, value| {
                    let x = scale * value.into();
                    gradient[feature] += x * (cosine * x - center[feature].into()) / 2.0;
                    cost_scales[feature] += x * x / 4.0;
                });
            } else {
                // The implicit zeros of sparse samples are added below, once for each cluster.
                let sparse_indicator = f64::from(dataset.x.is_sparse());
                sparse_sample_counts[cluster] += sparse_indicator;
                dataset.row(sample).for_each(|feature, value| {
                    let center = center[feature].into();
                    gradient[feature] += compute_term(feature, value.into(), center)
                        - sparse_indicator * compute_term(feature, 0.0, center);
                });
            }
        }
    }
    for (cluster, &count) in
        sparse_sample_counts.iter().enumerate().filter(|&(_, &count)| count > 0.0)
    {
        context.check_interrupt()?;
        for (feature, &center) in centers.row(cluster).iter().enumerate() {
            gradient[feature] += count * compute_term(feature, 0.0, center.into());
        }
    }
    if dataset.distortion != Distortion::Cosine {
        cost_scales.copy_from_slice(&gradient);
    }
    Ok((gradient, cost_scales))
}

/// Adds the gradient of the constraint penalties with respect to `ln a` to `gradient`.
fn add_penalty_gradient<T: Float>(
    context: &Context,
    field: &RandomField<T>,
    labels: &[u32],
    gradient: &mut [f64],
) -> Result<()> {
    let RandomField { pair_penalty, graph } = field;
    let get_label = |sample: u32| labels[sample as usize];
    let mut violated_cannot_link_weight = 0.0;
    for component in field.find_unsatisfied_components(labels)? {
        let neighbors = ConstraintNeighbors::new(pair_penalty, graph, component, get_label)?;
        for (index, &sample) in graph.members.get(component).iter().enumerate() {
            context.check_interrupt()?;
            let cluster = get_label(sample);
            let mut add_violation = |neighbor: u32, is_must_link: bool, weight: f64| {
                // Each constraint is visited from both of its samples.
                let weight = weight / 2.0;
                pair_penalty.add_gradient(
                    sample as usize,
                    neighbor as usize,
                    is_must_link,
                    weight,
                    gradient,
                );
                violated_cannot_link_weight += if is_must_link { 0.0 } else { weight };
            };
            for edge in graph.iter_sample_edges(component, sample) {
                if (get_label(edge.neighbor) != cluster) == edge.is_must_link {
                    add_violation(edge.neighbor, edge.is_must_link, edge.weight);
                }
            }
            let must_linked_groups = neighbors
                .must_linked
                .iter()
                .filter(|&(&label, _)| label != cluster)
                .map(|(_, group)| (group, true));
            let cannot_linked_group =
                neighbors.cannot_linked.get(&cluster).map(|group| (group, false));
            for (group, is_must_link) in must_linked_groups.chain(cannot_linked_group) {
                let stride = group.samples.len().div_ceil(MAX_SAMPLED_NEIGHBORS);
                for &(neighbor, weight) in group.samples.iter().skip(index % stride).step_by(stride)
                {
                    add_violation(neighbor, is_must_link, weight * stride as f64);
                }
            }
        }
    }
    pair_penalty.add_max_distance_gradient(violated_cannot_link_weight, gradient)
}
