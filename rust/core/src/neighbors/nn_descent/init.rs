//! Initial neighbor candidates in linear time: from random projection trees for dense data, and
//! from a truncated inverted index for sparse data.

use crate::Result;
use crate::matrix::Csr;
use crate::neighbors::dataset::{Dataset, Query};
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, Random};
use crate::simd::Float;

const N_TREES: usize = 6;
/// The length of a column's posting list.
const MAX_POSTINGS: usize = 192;
/// The number of a query's columns that are looked up.
const MAX_QUERY_TERMS: usize = 32;
const CANDIDATES_PER_NEIGHBOR: usize = 6;

/// The samples of one tree, from leaf to leaf.
pub struct TreeOrder {
    indices: Vec<u32>,
    /// The inverse permutation of `indices`.
    positions: Vec<u32>,
}

pub enum CandidateIndex {
    Trees(Vec<TreeOrder>),
    /// For each column, the samples with the largest normalized values, and those values.
    Inverted {
        indptr: Vec<usize>,
        postings: Vec<(u32, f32)>,
    },
}

/// One thread's buffers for [`CandidateIndex::visit_candidates`].
#[derive(Default)]
pub struct CandidateScratch {
    /// All zero between calls.
    similarities: Vec<f32>,
    terms: Vec<(f32, usize)>,
    candidates: Vec<(f32, usize)>,
}

impl CandidateIndex {
    pub fn new<T: Float>(
        context: &Context,
        dataset: &Dataset<T>,
        degree: usize,
        seed: u64,
    ) -> Result<Self> {
        if !dataset.x.is_sparse() {
            let trees = context.map(0..N_TREES, |tree| {
                build_tree_order(context, dataset, degree, Random::from_stream(seed, tree as u64))
            });
            return trees.map(Self::Trees);
        }
        let transpose = Csr::from_transpose(context, &dataset.x)?;
        let mut indptr = vec![0];
        let mut postings = Vec::new();
        let mut entries = Vec::new();
        for column in (0..dataset.x.n_columns()).map(|column| transpose.view().row(column)) {
            if column.values().len() > MAX_POSTINGS {
                context.check_interrupt()?;
            }
            entries.try_reserve(column.values().len())?;
            column.for_each(|index, value| {
                entries.push(((value.into() * dataset.get_inverse_norm(index)) as f32, index));
            });
            retain_largest(&mut entries, MAX_POSTINGS, f32::abs);
            entries
                .drain(..)
                .try_for_each(|(value, index)| postings.try_push((index as u32, value)))?;
            indptr.try_push(postings.len())?;
        }
        Ok(Self::Inverted { indptr, postings })
    }

    /// Calls `visit` with likely neighbors of the sample at `index`, which is loaded in `query`.
    pub fn visit_candidates(
        &self,
        index: usize,
        query: &Query,
        degree: usize,
        n_samples: usize,
        CandidateScratch { similarities, terms, candidates }: &mut CandidateScratch,
        mut visit: impl FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let (indptr, postings) = match self {
            Self::Inverted { indptr, postings } => (indptr, postings),
            Self::Trees(trees) => {
                return trees.iter().try_for_each(|tree| {
                    let position = tree.positions[index] as usize;
                    let window =
                        position.saturating_sub(degree)..n_samples.min(position + degree + 1);
                    tree.indices[window].iter().try_for_each(|&candidate| visit(candidate as usize))
                });
            }
        };
        similarities.try_grow_to(n_samples)?;
        terms.try_reserve(query.nonzero_columns.len())?;
        let inverse_norm = query.squared_norm.sqrt().recip();
        let columns = query.nonzero_columns.iter();
        terms.extend(columns.map(|&column| ((query.values[column] * inverse_norm) as f32, column)));
        retain_largest(terms, MAX_QUERY_TERMS, f32::abs);
        let get_postings = |column: usize| &postings[indptr[column]..indptr[column + 1]];
        for &(weight, column) in &*terms {
            for &(candidate, value) in get_postings(column) {
                similarities[candidate as usize] += weight * value;
            }
        }
        for &(candidate, _) in terms.drain(..).flat_map(|(_, column)| get_postings(column)) {
            let similarity = std::mem::take(&mut similarities[candidate as usize]);
            candidates.extend((similarity > 0.0).then_some((similarity, candidate as usize)));
        }
        retain_largest(candidates, CANDIDATES_PER_NEIGHBOR * degree, |similarity| similarity);
        candidates.drain(..).try_for_each(|(_, candidate)| visit(candidate))
    }
}

fn retain_largest(entries: &mut Vec<(f32, usize)>, count: usize, key: impl Fn(f32) -> f32) {
    if entries.len() > count {
        entries.select_nth_unstable_by(count, |a, b| {
            key(b.0).total_cmp(&key(a.0)).then(a.1.cmp(&b.1))
        });
        entries.truncate(count);
    }
}

/// Recursively splits the samples at the median of their margin between two random pivots.
fn build_tree_order<T: Float>(
    context: &Context,
    dataset: &Dataset<T>,
    leaf_size: usize,
    mut random: Random,
) -> Result<TreeOrder> {
    let n_samples = dataset.x.n_rows();
    let mut entries = memory::collect((0..n_samples).map(|index| (0.0, index)))?;
    let mut pivots = <[Query; 2]>::default();
    let mut stack = vec![&mut entries[..]];
    while let Some(node) = stack.pop() {
        for pivot in &mut pivots {
            dataset.load_query(pivot, node[random.next_index(node.len())].1)?;
        }
        for chunk in node.chunks_mut(1024) {
            context.check_interrupt()?;
            for (margin, index) in chunk {
                *margin = dataset.compute_distance(&pivots[0], *index)
                    - dataset.compute_distance(&pivots[1], *index);
            }
        }
        let median = node.len() / 2;
        node.select_nth_unstable_by(median, |a, b| f64::total_cmp(&a.0, &b.0).then(a.1.cmp(&b.1)));
        let children: [_; 2] = node.split_at_mut(median).into();
        stack.extend(children.into_iter().filter(|child| child.len() > leaf_size));
    }
    let mut positions = memory::zeroed::<u32>(n_samples)?;
    entries.iter().zip(0..).for_each(|(&(_, index), position)| positions[index] = position);
    let indices = memory::collect(entries.iter().map(|&(_, index)| index as u32))?;
    Ok(TreeOrder { indices, positions })
}
