//! The constraints on a dataset, and the penalty of the constraints that a labelling violates.

use super::ConstraintGraph;
use super::constraint_neighbors::{ConstraintNeighbors, MoveScope};
use super::pair_penalty::PairPenalty;
use crate::Result;
use crate::cluster::kmeans::{Dataset, NO_CLUSTER};
use crate::matrix::chunk_ranges;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::Float;

/// The label of a component whose members have different labels.
pub const MIXED_LABEL: u32 = NO_CLUSTER - 1;

/// The constraints that a labelling violates.
#[derive(Default)]
pub struct Violations {
    pub total_penalty: f64,
    /// The members of the components that have a violation, each with the penalty of its
    /// constraints.
    pub sample_penalties: Vec<(u32, f64)>,
}

/// The pairwise terms of the hidden Markov random field.
pub struct RandomField<'a, T> {
    pub pair_penalty: PairPenalty<'a, T>,
    pub graph: &'a ConstraintGraph,
}

impl<'a, T: Float> RandomField<'a, T> {
    pub fn new(
        context: &Context,
        dataset: &'a Dataset<'a, T>,
        graph: &'a ConstraintGraph,
    ) -> Result<Self> {
        Ok(Self { pair_penalty: PairPenalty::new(context, dataset)?, graph })
    }

    pub fn compute_components_per_task(&self) -> usize {
        let samples_per_component =
            self.graph.n_samples().div_ceil(self.graph.n_components().max(1));
        (4 * self.pair_penalty.dataset.x.rows_per_block()).div_ceil(samples_per_component)
    }

    /// Returns [`find_common_label`] for each component.
    pub fn compute_component_labels(&self, labels: &[u32]) -> Result<Vec<u32>> {
        memory::collect((0..self.graph.n_components()).map(|component| {
            find_common_label(self.graph.members.get(component), |sample| labels[sample as usize])
        }))
    }

    /// Returns whether `component` is in one cluster and violates no constraint.
    pub fn is_satisfied(
        &self,
        component: usize,
        get_component_label: impl Fn(usize) -> u32,
        get_label: impl Fn(u32) -> u32,
    ) -> bool {
        let label = get_component_label(component);
        label < MIXED_LABEL
            && self.satisfies_cannot_links(component, label, get_component_label)
            && self
                .graph
                .iter_component_edges(component)
                .all(|edge| (get_label(edge.neighbor) == label) == edge.is_must_link)
    }

    /// Returns whether no component that is cannot-linked to `component` has `label` or is mixed.
    pub fn satisfies_cannot_links(
        &self,
        component: usize,
        label: u32,
        get_component_label: impl Fn(usize) -> u32,
    ) -> bool {
        self.graph.cannot_links.get(component).iter().all(|&(neighbor, _)| {
            ![label, MIXED_LABEL].contains(&get_component_label(neighbor as usize))
        })
    }

    /// Returns the components that are not [satisfied](Self::is_satisfied).
    pub fn find_unsatisfied_components(&self, labels: &[u32]) -> Result<Vec<usize>> {
        let component_labels = self.compute_component_labels(labels)?;
        let get_component_label = |component: usize| component_labels[component];
        let get_label = |sample: u32| labels[sample as usize];
        let mut components = memory::collect(0..self.graph.n_components())?;
        components
            .retain(|&component| !self.is_satisfied(component, get_component_label, get_label));
        Ok(components)
    }

    pub fn find_violations(&self, context: &Context, labels: &[u32]) -> Result<Violations> {
        let get_label = |sample: u32| labels[sample as usize];
        let components = self.find_unsatisfied_components(labels)?;
        let tasks = chunk_ranges(components.len(), self.compute_components_per_task());
        let task_results = context.map(tasks, |range| {
            let mut sample_penalties = Vec::new();
            for &component in &components[range] {
                let neighbors =
                    ConstraintNeighbors::new(&self.pair_penalty, self.graph, component, get_label)?;
                for &sample in self.graph.members.get(component) {
                    context.check_interrupt()?;
                    let penalty = neighbors.compute_penalty(
                        sample,
                        get_label(sample),
                        MoveScope::Sample,
                        f64::INFINITY,
                    );
                    sample_penalties.try_push((sample, penalty))?;
                }
            }
            Ok(sample_penalties)
        })?;
        let mut violations = Violations::default();
        for sample_penalties in task_results {
            // Each violated constraint is counted at both of its samples.
            violations.total_penalty +=
                sample_penalties.iter().map(|(_, penalty)| penalty).sum::<f64>() / 2.0;
            violations.sample_penalties.try_extend(&sample_penalties)?;
        }
        Ok(violations)
    }
}

/// Returns the label of `members` if they all have the same one, and otherwise [`MIXED_LABEL`].
pub fn find_common_label(members: &[u32], get_label: impl Fn(u32) -> u32) -> u32 {
    let label = get_label(members[0]);
    if members[1..].iter().all(|&sample| get_label(sample) == label) { label } else { MIXED_LABEL }
}
