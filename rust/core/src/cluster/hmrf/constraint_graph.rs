//! The transitive closure of the constraints, in memory proportional to the provided constraints.
//!
//! Samples that must-links connect form a *component*. All of its pairs are must-linked, with the
//! minimum weight of its must-links. If a cannot-link connects two components, all pairs between
//! them are cannot-linked, with the minimum weight of the constraints between and inside them. The
//! weight of a provided constraint in excess of the inferred weight is stored as a *residual edge*.
//! A component that contains a cannot-link is contradictory, so nothing is inferred from it, and
//! each of its samples is a separate component.

use std::collections::VecDeque;

use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::{Result, ensure};

/// The index of a missing component or sample.
const NO_INDEX: u32 = u32::MAX;

/// A must-link or cannot-link.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Constraint {
    /// The indices of the two samples.
    pub samples: [u32; 2],
    /// The penalty of a violation, as a multiple of the pair penalty.
    pub weight: f64,
}

/// A constraint as seen from one of its samples.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Edge {
    pub neighbor: u32,
    pub is_must_link: bool,
    pub weight: f64,
}

/// One list for each key in `0..len()`, stored in CSR format.
pub(super) struct AdjacencyLists<V> {
    offsets: Vec<usize>,
    items: Vec<V>,
}

impl<V: Copy + Default> AdjacencyLists<V> {
    fn new(n_keys: usize, entries: impl Iterator<Item = (u32, V)> + Clone) -> Result<Self> {
        // A counting sort. The counts are shifted by two, so that after the scatter
        // `offsets[key + 1]` is the end of the list of `key`.
        let mut offsets = memory::zeroed::<usize>(n_keys + 2)?;
        entries.clone().for_each(|(key, _)| offsets[key as usize + 2] += 1);
        (1..offsets.len()).for_each(|index| offsets[index] += offsets[index - 1]);
        let mut items = memory::collect((0..offsets[n_keys + 1]).map(|_| V::default()))?;
        for (key, item) in entries {
            items[offsets[key as usize + 1]] = item;
            offsets[key as usize + 1] += 1;
        }
        offsets.pop();
        Ok(Self { offsets, items })
    }

    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Returns the concatenation of the lists.
    pub fn items(&self) -> &[V] {
        &self.items
    }

    #[inline(always)]
    pub fn get(&self, key: usize) -> &[V] {
        &self.items[self.offsets[key]..self.offsets[key + 1]]
    }
}

/// The closure of the constraints. Components are numbered in the order of their first samples.
pub struct ConstraintGraph {
    /// The component of each sample, or `NO_INDEX` if it is unconstrained.
    pub(super) component_indices: Vec<u32>,
    pub(super) members: AdjacencyLists<u32>,
    /// The weight of every pair inside each component.
    pub(super) must_link_weights: Vec<f64>,
    /// For each component, its cannot-linked components with the weight of every pair.
    pub(super) cannot_links: AdjacencyLists<(u32, f64)>,
    /// For each component, `(member, edge)` pairs sorted by member.
    residual_edges: AdjacencyLists<(u32, Edge)>,
    /// The components of each color. No constraint connects two components of the same color.
    pub(super) color_classes: AdjacencyLists<u32>,
    /// A path of must-links whose endpoints are cannot-linked, or empty if there is none.
    pub contradiction_path: Vec<u32>,
    /// The number of cannot-links that contradict must-links.
    pub n_contradictions: usize,
}

/// A provided constraint, and the part of its weight that the closure accounts for.
struct ProvidedConstraint {
    constraint: Constraint,
    is_must_link: bool,
    inferred_weight: f64,
}

impl ConstraintGraph {
    /// Computes the closure. A duplicate constraint counts once, with its maximum weight.
    pub fn new(
        context: &Context,
        n_samples: usize,
        must_links: Vec<Constraint>,
        cannot_links: Vec<Constraint>,
    ) -> Result<Self> {
        ensure!(n_samples < NO_INDEX as usize, "n_samples={n_samples} must be less than 2^32 - 1");
        for Constraint { samples, weight } in must_links.iter().chain(&cannot_links) {
            ensure!(
                samples.iter().all(|&sample| (sample as usize) < n_samples)
                    && (0.0..f64::INFINITY).contains(weight),
                "a constraint has samples={samples:?} and weight={weight}, but its indices must be \
                 less than n_samples={n_samples} and its weight finite and non-negative"
            );
        }
        let must_links = canonicalize_constraints(must_links);
        let cannot_links = canonicalize_constraints(cannot_links);
        context.check_interrupt()?;

        let mut roots = find_component_roots(n_samples, &must_links)?;
        let contradictions = cannot_links
            .iter()
            .filter(|link| roots[link.samples[0] as usize] == roots[link.samples[1] as usize]);
        let n_contradictions = contradictions.clone().count();
        let contradiction_path = match contradictions.clone().next() {
            Some(link) => {
                find_shortest_path(n_samples, &must_links, link.samples[0], link.samples[1])?
            }
            None => Vec::new(),
        };
        let mut is_contradictory = memory::zeroed::<bool>(n_samples)?;
        contradictions
            .for_each(|link| is_contradictory[roots[link.samples[0] as usize] as usize] = true);
        for (sample, root) in (0..).zip(&mut roots) {
            *root = if is_contradictory[*root as usize] { sample } else { *root };
        }

        let (component_indices, n_components) =
            number_components(&roots, must_links.iter().chain(&cannot_links))?;
        let get_components =
            |link: &Constraint| link.samples.map(|sample| component_indices[sample as usize]);
        let members = AdjacencyLists::new(
            n_components,
            component_indices
                .iter()
                .copied()
                .zip(0..)
                .filter(|&(component, _)| component != NO_INDEX),
        )?;

        let mut must_link_weights = memory::collect((0..n_components).map(|_| f64::INFINITY))?;
        for link in &must_links {
            let [a, b] = get_components(link);
            if a == b {
                must_link_weights[a as usize] = must_link_weights[a as usize].min(link.weight);
            }
        }
        let mut provided_constraints = Vec::new();
        for &constraint in &must_links {
            let [a, b] = get_components(&constraint);
            let inferred_weight = if a == b { must_link_weights[a as usize] } else { 0.0 };
            provided_constraints.try_push(ProvidedConstraint {
                constraint,
                is_must_link: true,
                inferred_weight,
            })?;
        }
        context.check_interrupt()?;

        let mut links_by_components = memory::collect(cannot_links.iter().map(|link| {
            let [a, b] = get_components(link);
            ([a.min(b), a.max(b)], *link)
        }))?;
        links_by_components.sort_unstable_by_key(|&(components, link)| (components, link.samples));
        let mut component_links = Vec::new();
        for links in links_by_components.chunk_by(|a, b| a.0 == b.0) {
            let components = links[0].0;
            let inferred_weight = links
                .iter()
                .map(|(_, link)| link.weight)
                .chain(components.map(|component| must_link_weights[component as usize]))
                .fold(f64::INFINITY, f64::min);
            component_links.try_push((components, inferred_weight))?;
            for &(_, constraint) in links {
                provided_constraints.try_push(ProvidedConstraint {
                    constraint,
                    is_must_link: false,
                    inferred_weight,
                })?;
            }
        }
        let cannot_links = AdjacencyLists::new(
            n_components,
            component_links
                .iter()
                .flat_map(|&([a, b], weight)| [(a, (b, weight)), (b, (a, weight))]),
        )?;
        let residual_edges =
            build_residual_edges(&provided_constraints, &component_indices, n_components)?;
        context.check_interrupt()?;

        let mut graph = Self {
            component_indices,
            members,
            must_link_weights,
            cannot_links,
            residual_edges,
            color_classes: AdjacencyLists::new(0, [].into_iter())?,
            contradiction_path,
            n_contradictions,
        };
        graph.color_classes = graph.color_components()?;
        Ok(graph)
    }

    pub(super) fn n_samples(&self) -> usize {
        self.component_indices.len()
    }

    pub(super) fn n_components(&self) -> usize {
        self.members.len()
    }

    pub(super) fn is_constrained(&self, sample: usize) -> bool {
        self.component_indices[sample] != NO_INDEX
    }

    /// Yields the residual edges of all members of `component`.
    pub(super) fn iter_component_edges(&self, component: usize) -> impl Iterator<Item = Edge> {
        self.residual_edges.get(component).iter().map(|&(_, edge)| edge)
    }

    /// Yields the residual edges of `sample`, which is a member of `component`.
    pub(super) fn iter_sample_edges(
        &self,
        component: usize,
        sample: u32,
    ) -> impl Iterator<Item = Edge> {
        let edges = self.residual_edges.get(component);
        let start = edges.partition_point(|&(member, _)| member < sample);
        edges[start..]
            .iter()
            .take_while(move |&&(member, _)| member == sample)
            .map(|&(_, edge)| edge)
    }

    /// Yields each component that a constraint connects to `component`, possibly more than once.
    pub(super) fn iter_adjacent_components(&self, component: usize) -> impl Iterator<Item = u32> {
        let edge_neighbors = self
            .iter_component_edges(component)
            .map(|edge| self.component_indices[edge.neighbor as usize]);
        self.cannot_links.get(component).iter().map(|&(neighbor, _)| neighbor).chain(edge_neighbors)
    }

    /// Yields every constraint on `sample` in the closure. A provided constraint can occur twice,
    /// as an inferred and as a residual edge, and then the weights add up.
    pub(super) fn iter_constraints(&self, sample: u32) -> impl Iterator<Item = Edge> {
        let component = self.component_indices[sample as usize] as usize;
        let link_members = |component: usize, is_must_link: bool, weight: f64| {
            self.members.get(component).iter().map(move |&neighbor| Edge {
                neighbor,
                is_must_link,
                weight,
            })
        };
        let must_links = link_members(component, true, self.must_link_weights[component])
            .filter(move |edge| edge.neighbor != sample);
        let cannot_links =
            self.cannot_links.get(component).iter().flat_map(move |&(neighbor, weight)| {
                link_members(neighbor as usize, false, weight)
            });
        must_links.chain(cannot_links).chain(self.iter_sample_edges(component, sample))
    }

    /// Colors the components greedily: each gets the first color that no preceding neighbor has.
    fn color_components(&self) -> Result<AdjacencyLists<u32>> {
        let mut colors = memory::with_capacity::<u32>(self.n_components())?;
        // For each color, the most recent component that has a neighbor of that color.
        let mut last_conflicts = Vec::new();
        for component in 0..self.n_components() {
            for neighbor in self.iter_adjacent_components(component) {
                if let Some(&color) = colors.get(neighbor as usize) {
                    last_conflicts[color as usize] = component;
                }
            }
            let n_colors = last_conflicts.len();
            let color = last_conflicts
                .iter()
                .position(|&conflict| conflict != component)
                .unwrap_or(n_colors);
            if color == n_colors {
                last_conflicts.try_push(usize::MAX)?;
            }
            colors.push(color as u32);
        }
        AdjacencyLists::new(last_conflicts.len(), colors.iter().copied().zip(0..))
    }
}

/// Sorts `constraints`, and removes self-loops, zero weights and the lower-weight duplicates.
fn canonicalize_constraints(mut constraints: Vec<Constraint>) -> Vec<Constraint> {
    constraints.retain(|link| link.weight > 0.0 && link.samples[0] != link.samples[1]);
    constraints.iter_mut().for_each(|link| link.samples.sort_unstable());
    constraints
        .sort_unstable_by(|a, b| a.samples.cmp(&b.samples).then(b.weight.total_cmp(&a.weight)));
    constraints.dedup_by_key(|link| link.samples);
    constraints
}

/// Returns the lowest sample index in the connected component of each sample, by union-find.
fn find_component_roots(n_samples: usize, must_links: &[Constraint]) -> Result<Vec<u32>> {
    let mut parents = memory::collect(0..n_samples as u32)?;
    for link in must_links {
        let [a, b] = link.samples.map(|mut node| {
            while parents[node as usize] != node {
                parents[node as usize] = parents[parents[node as usize] as usize];
                node = parents[node as usize];
            }
            node
        });
        parents[a.max(b) as usize] = a.min(b);
    }
    // One pass compresses all paths, because a parent has a lower index than its children.
    (0..n_samples).for_each(|node| parents[node] = parents[parents[node] as usize]);
    Ok(parents)
}

/// Returns the component index of each sample that occurs in `constraints` (and [`NO_INDEX`] for
/// the others), and the number of components.
fn number_components<'a>(
    roots: &[u32],
    constraints: impl Iterator<Item = &'a Constraint>,
) -> Result<(Vec<u32>, usize)> {
    let mut indices = memory::collect(roots.iter().map(|_| NO_INDEX))?;
    constraints.flat_map(|link| link.samples).for_each(|sample| indices[sample as usize] = 0);
    let mut n_components = 0;
    for (sample, &root) in roots.iter().enumerate() {
        if indices[sample] != NO_INDEX {
            let is_root = root as usize == sample;
            indices[sample] = if is_root { n_components } else { indices[root as usize] };
            n_components += u32::from(is_root);
        }
    }
    Ok((indices, n_components as usize))
}

fn build_residual_edges(
    constraints: &[ProvidedConstraint],
    component_indices: &[u32],
    n_components: usize,
) -> Result<AdjacencyLists<(u32, Edge)>> {
    let mut edges = Vec::new();
    for &ProvidedConstraint { constraint, is_must_link, inferred_weight } in constraints {
        if constraint.weight > inferred_weight {
            let [a, b] = constraint.samples;
            let weight = constraint.weight - inferred_weight;
            edges.try_push((a, Edge { neighbor: b, is_must_link, weight }))?;
            edges.try_push((b, Edge { neighbor: a, is_must_link, weight }))?;
        }
    }
    edges.sort_unstable_by_key(|&(sample, edge)| (sample, edge.neighbor, edge.is_must_link));
    let entries =
        edges.iter().map(|&(sample, edge)| (component_indices[sample as usize], (sample, edge)));
    AdjacencyLists::new(n_components, entries)
}

/// Returns a shortest path of must-links between two samples of one component.
fn find_shortest_path(
    n_samples: usize,
    must_links: &[Constraint],
    source: u32,
    target: u32,
) -> Result<Vec<u32>> {
    let neighbors = AdjacencyLists::new(
        n_samples,
        must_links.iter().flat_map(|&Constraint { samples: [a, b], .. }| [(a, b), (b, a)]),
    )?;
    let mut successors = memory::collect((0..n_samples).map(|_| NO_INDEX))?;
    let mut queue = VecDeque::from([target]);
    while let Some(sample) = queue.pop_front() {
        for &neighbor in neighbors.get(sample as usize) {
            if successors[neighbor as usize] == NO_INDEX && neighbor != target {
                successors[neighbor as usize] = sample;
                queue.push_back(neighbor);
            }
        }
    }
    let get_successor = |&sample: &u32| (sample != target).then(|| successors[sample as usize]);
    Ok(std::iter::successors(Some(source), get_successor).collect())
}
