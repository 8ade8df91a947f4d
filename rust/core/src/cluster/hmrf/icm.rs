//! Iterated conditional modes (Besag, 1986, "On the statistical analysis of dirty pictures"). Each
//! sample in turn takes the label that minimizes the objective, with all other labels fixed.
//!
//! No constraint connects two components of the same color, so they are updated in parallel with a
//! result that does not depend on their order. High-weight must-links would prevent any single
//! sample from moving, so a component that is unassigned or in one cluster first moves as a block.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};

use super::constraint_neighbors::{ConstraintNeighbors, MoveScope};
use super::random_field::{MIXED_LABEL, RandomField, find_common_label};
use crate::Result;
use crate::cluster::kmeans::{Centers, NO_CLUSTER};
use crate::runtime::{Context, memory};
use crate::simd::Float;

/// A move must lower the cost by this fraction, so that rounding errors cannot cause cycles.
const MIN_RELATIVE_GAIN: f64 = 1e-12;
const MAX_SWEEPS: usize = 100;

/// Updates `labels` until no sample moves. Unconstrained samples take their `nearest_centers`.
pub fn update_labels<T: Float>(
    context: &Context,
    field: &RandomField<T>,
    centers: &Centers<T>,
    nearest_centers: &[u32],
    labels: &mut [u32],
) -> Result<()> {
    let graph = field.graph;
    let atomic_labels = memory::collect((0..labels.len()).map(|sample| {
        AtomicU32::new(if graph.is_constrained(sample) {
            labels[sample]
        } else {
            nearest_centers[sample]
        })
    }))?;
    let component_labels =
        memory::collect(field.compute_component_labels(labels)?.into_iter().map(AtomicU32::new))?;
    let is_pending = memory::collect(component_labels.iter().map(|_| AtomicBool::new(true)))?;
    let state = IcmState {
        field,
        centers,
        nearest_centers,
        labels: &atomic_labels,
        component_labels: &component_labels,
        is_pending: &is_pending,
    };
    for _ in 0..MAX_SWEEPS {
        let has_moved = AtomicBool::new(false);
        for color in 0..graph.color_classes.len() {
            let tasks = graph.color_classes.get(color).chunks(field.compute_components_per_task());
            context.for_each(tasks, |components| {
                for component in components.iter().map(|&component| component as usize) {
                    if is_pending[component].load(Relaxed)
                        && state.update_component(context, component)?
                    {
                        has_moved.store(true, Relaxed);
                    }
                }
                Ok(())
            })?;
        }
        if !has_moved.into_inner() {
            break;
        }
    }
    labels
        .iter_mut()
        .zip(atomic_labels)
        .for_each(|(label, new_label)| *label = new_label.into_inner());
    Ok(())
}

/// The state that the threads share. The update of a component writes only its own labels.
struct IcmState<'a, T> {
    field: &'a RandomField<'a, T>,
    centers: &'a Centers<T>,
    nearest_centers: &'a [u32],
    labels: &'a [AtomicU32],
    component_labels: &'a [AtomicU32],
    /// Whether a component or an adjacent one has changed since its last update.
    is_pending: &'a [AtomicBool],
}

impl<T: Float> IcmState<'_, T> {
    fn get_label(&self, sample: u32) -> u32 {
        self.labels[sample as usize].load(Relaxed)
    }

    fn set_labels(&self, samples: &[u32], label: u32) {
        samples.iter().for_each(|&sample| self.labels[sample as usize].store(label, Relaxed));
    }

    /// Updates the labels of the members of `component`, and returns whether any changed.
    fn update_component(&self, context: &Context, component: usize) -> Result<bool> {
        let RandomField { pair_penalty, graph } = self.field;
        let members = graph.members.get(component);
        let get_label = |sample| self.get_label(sample);
        let get_component_label = |component: usize| self.component_labels[component].load(Relaxed);
        let get_nearest_center = |sample: u32| self.nearest_centers[sample as usize];
        let current_label = get_component_label(component);
        let nearest_label = find_common_label(members, get_nearest_center);
        self.is_pending[component].store(false, Relaxed);
        if nearest_label == current_label
            && self.field.is_satisfied(component, get_component_label, get_label)
        {
            return Ok(false);
        }
        if nearest_label != MIXED_LABEL
            && current_label == NO_CLUSTER
            && graph.iter_component_edges(component).next().is_none()
            && self.field.satisfies_cannot_links(component, nearest_label, get_component_label)
        {
            self.set_labels(members, nearest_label);
            self.record_move(component);
            return Ok(true);
        }
        let compute_distortion = |sample: u32, cluster: u32| {
            self.centers.compute_distance(pair_penalty.dataset, sample as usize, cluster as usize)
        };
        let mut neighbors = ConstraintNeighbors::new(pair_penalty, graph, component, get_label)?;
        let mut has_moved = false;
        let mut candidates = Vec::new();
        if members.len() > 1 && current_label != MIXED_LABEL {
            candidates.try_reserve(members.len())?;
            candidates.extend(members.iter().map(|&sample| get_nearest_center(sample)));
            self.expand_candidates(&mut candidates, |cluster| {
                neighbors.cannot_linked.contains_key(&cluster)
            });
            let best_label = find_best_label(current_label, &candidates, |cluster, cutoff| {
                let mut cost = 0.0;
                for (index, &sample) in members.iter().enumerate() {
                    if index % 8 == 7 {
                        context.check_interrupt()?;
                    }
                    cost += compute_distortion(sample, cluster)
                        + neighbors.compute_penalty(
                            sample,
                            cluster,
                            MoveScope::Component,
                            cutoff - cost,
                        );
                    if cost >= cutoff {
                        break;
                    }
                }
                Ok(cost)
            })?;
            if best_label != current_label {
                self.set_labels(members, best_label);
                neighbors = ConstraintNeighbors::new(pair_penalty, graph, component, get_label)?;
                has_moved = true;
            }
        }
        for (index, &sample) in members.iter().enumerate() {
            if index % 4 == 3 {
                context.check_interrupt()?;
            }
            // Any other cluster is no nearer than the nearest center, and violates every must-link.
            candidates.clear();
            candidates.push(get_nearest_center(sample));
            self.expand_candidates(&mut candidates, |cluster| {
                neighbors.cannot_linked.contains_key(&cluster)
            });
            candidates.extend(neighbors.must_linked.keys());
            let must_links =
                graph.iter_sample_edges(component, sample).filter(|edge| edge.is_must_link);
            candidates.extend(must_links.map(|edge| get_label(edge.neighbor)));
            candidates.sort_unstable();
            candidates.dedup();
            let best_label = find_best_label(get_label(sample), &candidates, |cluster, cutoff| {
                let distortion = compute_distortion(sample, cluster);
                let penalty = if distortion < cutoff {
                    neighbors.compute_penalty(
                        sample,
                        cluster,
                        MoveScope::Sample,
                        cutoff - distortion,
                    )
                } else {
                    0.0
                };
                Ok(distortion + penalty)
            })?;
            if best_label != get_label(sample) {
                neighbors.move_sample(sample, get_label(sample), best_label)?;
                self.labels[sample as usize].store(best_label, Relaxed);
                has_moved = true;
            }
        }
        if has_moved {
            self.record_move(component);
        }
        Ok(has_moved)
    }

    /// Updates the label of `component`, and marks it and its adjacent components as pending.
    fn record_move(&self, component: usize) {
        let graph = self.field.graph;
        let label =
            find_common_label(graph.members.get(component), |sample| self.get_label(sample));
        self.component_labels[component].store(label, Relaxed);
        graph
            .iter_adjacent_components(component)
            .chain([component as u32])
            .for_each(|component| self.is_pending[component as usize].store(true, Relaxed));
    }

    /// Sorts and deduplicates `candidates`. If one of them contains a cannot-linked sample, they
    /// are replaced by all clusters.
    fn expand_candidates(&self, candidates: &mut Vec<u32>, has_cannot_link: impl Fn(u32) -> bool) {
        candidates.sort_unstable();
        candidates.dedup();
        if candidates.iter().any(|&cluster| has_cannot_link(cluster)) {
            candidates.clear();
            candidates.extend(0..self.centers.len() as u32);
        }
    }
}

/// Returns the label with the minimum cost. A tie goes to `current_label`, and then to the first of
/// `candidates`. `compute_cost(cluster, cutoff)` may stop early once it reaches `cutoff`.
fn find_best_label(
    current_label: u32,
    candidates: &[u32],
    compute_cost: impl Fn(u32, f64) -> Result<f64>,
) -> Result<u32> {
    if candidates == [current_label] {
        return Ok(current_label);
    }
    let mut best_label = candidates[0];
    let mut min_cost = f64::INFINITY;
    if current_label != NO_CLUSTER {
        best_label = current_label;
        min_cost = compute_cost(current_label, f64::INFINITY)?;
    }
    for &cluster in
        candidates.iter().filter(|&&cluster| cluster != current_label && cluster != NO_CLUSTER)
    {
        let cutoff = min_cost * (1.0 - MIN_RELATIVE_GAIN);
        let cost = compute_cost(cluster, cutoff)?;
        if cost < cutoff {
            best_label = cluster;
            min_cost = cost;
        }
    }
    Ok(best_label)
}
