//! The samples that constraints connect to one component, grouped by their current clusters.

use std::collections::BTreeMap;

use super::ConstraintGraph;
use super::pair_penalty::{PairPenalty, WeightedMoments};
use crate::Result;
use crate::cluster::kmeans::NO_CLUSTER;
use crate::runtime::memory::TryGrow;
use crate::simd::Float;

/// Moments are cheaper than individual pairs if the component and the group both have this size.
const MIN_SIZE_FOR_MOMENTS: usize = 12;
/// Moments are dense, so a group needs at least one stored value for this many features.
const MAX_FEATURES_PER_NONZERO: usize = 16;

/// The neighbors that are in one cluster.
#[derive(Default)]
pub struct NeighborGroup {
    /// Each neighbor with the weight of its constraint.
    pub samples: Vec<(u32, f64)>,
    moments: Option<WeightedMoments>,
}

impl NeighborGroup {
    /// Returns the penalty for violating all constraints between `sample` and this group. The sum
    /// may stop early once it reaches `cutoff`.
    fn compute_penalty<T: Float>(
        &self,
        pair_penalty: &PairPenalty<T>,
        sample: usize,
        is_must_link: bool,
        cutoff: f64,
    ) -> f64 {
        if let Some(moments) = &self.moments {
            return moments.compute_penalty(pair_penalty, sample, is_must_link);
        }
        let mut penalty = 0.0;
        for &(neighbor, weight) in &self.samples {
            if penalty >= cutoff {
                break;
            }
            penalty +=
                weight * pair_penalty.compute_penalty(sample, neighbor as usize, is_must_link);
        }
        penalty
    }
}

/// The samples that move in a proposed change of cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum MoveScope {
    Sample,
    /// The entire component, so that must-links are not counted.
    Component,
}

pub struct ConstraintNeighbors<'a, T, L> {
    pair_penalty: &'a PairPenalty<'a, T>,
    graph: &'a ConstraintGraph,
    component: usize,
    get_label: L,
    /// The members of the component, by cluster. Unassigned samples cause no penalty.
    pub must_linked: BTreeMap<u32, NeighborGroup>,
    /// The members of the cannot-linked components, by cluster.
    pub cannot_linked: BTreeMap<u32, NeighborGroup>,
}

impl<'a, T: Float, L: Fn(u32) -> u32> ConstraintNeighbors<'a, T, L> {
    pub fn new(
        pair_penalty: &'a PairPenalty<'a, T>,
        graph: &'a ConstraintGraph,
        component: usize,
        get_label: L,
    ) -> Result<Self> {
        let members = graph.members.get(component);
        let mut must_linked = BTreeMap::new();
        let mut cannot_linked = BTreeMap::new();
        let add_samples =
            |groups: &mut BTreeMap<_, NeighborGroup>, samples: &[u32], weight: f64| {
                let mut assigned_samples =
                    samples.iter().filter(|&&sample| get_label(sample) != NO_CLUSTER);
                assigned_samples.try_for_each(|&sample| {
                    groups.entry(get_label(sample)).or_default().samples.try_push((sample, weight))
                })
            };
        if members.len() > 1 {
            add_samples(&mut must_linked, members, graph.must_link_weights[component])?;
        }
        for &(neighbor, weight) in graph.cannot_links.get(component) {
            add_samples(&mut cannot_linked, graph.members.get(neighbor as usize), weight)?;
        }
        if pair_penalty.supports_moments() && members.len() >= MIN_SIZE_FOR_MOMENTS {
            let dataset = pair_penalty.dataset;
            let min_group_size = MIN_SIZE_FOR_MOMENTS.max(
                dataset.n_features() / (MAX_FEATURES_PER_NONZERO * (dataset.nnz_per_sample() + 1)),
            );
            let groups = must_linked.values_mut().chain(cannot_linked.values_mut());
            for group in groups.filter(|group| group.samples.len() >= min_group_size) {
                let moments = group.moments.insert(WeightedMoments::new(dataset.n_features())?);
                for &(sample, weight) in &group.samples {
                    moments.add_sample(dataset, sample as usize, weight);
                }
            }
        }
        Ok(Self { pair_penalty, graph, component, get_label, must_linked, cannot_linked })
    }

    /// Returns the penalty of the constraints on `sample` if it is in `cluster`. The sum may stop
    /// early once it reaches `cutoff`.
    pub fn compute_penalty(&self, sample: u32, cluster: u32, scope: MoveScope, cutoff: f64) -> f64 {
        let counts_must_links = scope == MoveScope::Sample;
        let edges = self.graph.iter_sample_edges(self.component, sample);
        let sample = sample as usize;
        let mut penalty = 0.0;
        for edge in edges.filter(|edge| counts_must_links || !edge.is_must_link) {
            let label = (self.get_label)(edge.neighbor);
            if label != NO_CLUSTER && (label != cluster) == edge.is_must_link {
                penalty += edge.weight
                    * self.pair_penalty.compute_penalty(
                        sample,
                        edge.neighbor as usize,
                        edge.is_must_link,
                    );
            }
        }
        if let Some(group) = self.cannot_linked.get(&cluster) {
            penalty += group.compute_penalty(self.pair_penalty, sample, false, cutoff - penalty);
        }
        for (&label, group) in &self.must_linked {
            if counts_must_links && label != cluster && penalty < cutoff {
                penalty += group.compute_penalty(self.pair_penalty, sample, true, cutoff - penalty);
            }
        }
        penalty
    }

    /// Records that `sample`, a member of the component, has moved from `source` to `target`.
    pub fn move_sample(&mut self, sample: u32, source: u32, target: u32) -> Result<()> {
        if self.graph.members.get(self.component).len() == 1 {
            return Ok(());
        }
        let dataset = self.pair_penalty.dataset;
        let weight = self.graph.must_link_weights[self.component];
        match self.must_linked.get_mut(&source) {
            Some(NeighborGroup { moments: Some(moments), .. }) => {
                moments.add_sample(dataset, sample as usize, -weight)
            }
            Some(NeighborGroup { samples, .. }) => samples.retain(|&(member, _)| member != sample),
            None => {}
        }
        match self.must_linked.entry(target).or_default() {
            NeighborGroup { moments: Some(moments), .. } => {
                moments.add_sample(dataset, sample as usize, weight)
            }
            NeighborGroup { samples, .. } => samples.try_push((sample, weight))?,
        }
        Ok(())
    }
}
