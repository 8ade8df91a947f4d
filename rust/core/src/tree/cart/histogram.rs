//! Histogram-based Gini split search for columns with at most 256 distinct values. It accumulates
//! the weight of each rank and class, and needs no sort.
//!
//! The weights of a bootstrap sample are counts, so the bins contain small integers.

use std::array::from_fn;
use std::ops::{Add, AddAssign, Mul, Sub};

use bytemuck::Pod;

use super::{Criterion, NodeContext, Split, SplitResult};
use crate::Result;
use crate::runtime::memory::AlignedBuffer;
use crate::simd;
use crate::tree::presort::N_U8_RANKS;

/// The number of columns that are accumulated together. A single column would stall on the
/// store-to-load dependency of its most frequent bin.
pub const N_INTERLEAVED: usize = 4;
const MAX_CLASSES: usize = 32;

/// An integer type that can represent the weight of a node.
trait Count: Pod + Default + AddAssign + Sub<Output = Self> {
    /// An integer type that can represent the squared weight.
    type Product: Copy
        + Default
        + From<Self>
        + Add<Output = Self::Product>
        + Mul<Output = Self::Product>;

    fn from_weight(weight: f64) -> Self;
    fn to_f64(product: Self::Product) -> f64;
}

macro_rules! impl_count {
    ($count:ty, $product:ty) => {
        impl Count for $count {
            type Product = $product;

            #[inline(always)]
            fn from_weight(weight: f64) -> Self {
                // Adding 2^52 to an integer puts that integer in the low bits of the mantissa.
                (weight + (1_u64 << 52) as f64).to_bits() as Self
            }
            #[inline(always)]
            fn to_f64(product: $product) -> f64 {
                product as f64
            }
        }
    };
}
impl_count!(i16, i32);
impl_count!(i32, i64);

/// The buffers of the histogram search. `bins` and `is_occupied` are zero between searches.
pub struct Histogram {
    has_integer_weights: bool,
    bins: AlignedBuffer<i32>,
    is_occupied: [[u8; N_U8_RANKS]; N_INTERLEAVED],
    candidates: CandidateSplits,
}

/// The ranks that occur in a node, and the statistics of the split after each of them.
struct CandidateSplits {
    ranks: [u8; N_U8_RANKS],
    left_weights: [f64; N_U8_RANKS],
    /// The term sums of the left and of the right child.
    term_sums: [[f64; N_U8_RANKS]; 2],
}

impl Histogram {
    pub fn new(has_integer_weights: bool) -> Result<Self> {
        Ok(Self {
            has_integer_weights,
            bins: AlignedBuffer::zeroed(N_INTERLEAVED * N_U8_RANKS * MAX_CLASSES)?,
            is_occupied: [[0; N_U8_RANKS]; N_INTERLEAVED],
            candidates: CandidateSplits {
                ranks: [0; N_U8_RANKS],
                left_weights: [0.0; N_U8_RANKS],
                term_sums: [[0.0; N_U8_RANKS]; 2],
            },
        })
    }

    /// Returns whether the weights and classes of `node` fit the bins, and every split is feasible.
    pub fn supports_node(&self, node: &NodeContext) -> bool {
        self.has_integer_weights
            && node.criterion == Criterion::Gini
            && node.class_weights.len() <= MAX_CLASSES
            && node.weight <= f64::from(i32::MAX)
            && node.min_samples_leaf <= 1
            && node.min_weight_leaf == 0.0
    }

    /// Returns the best split of each column. `columns[i][row * stride]` is the rank of `row`.
    pub fn find_splits<const N: usize>(
        &mut self,
        node: &NodeContext,
        columns: [&[u8]; N],
        stride: usize,
    ) -> [SplitResult; N] {
        match (node.weight <= f64::from(i16::MAX), node.class_weights.len()) {
            (true, ..=8) => self.accumulate_and_scan::<i16, 8, N>(node, columns, stride),
            (true, ..=16) => self.accumulate_and_scan::<i16, 16, N>(node, columns, stride),
            (true, _) => self.accumulate_and_scan::<i16, MAX_CLASSES, N>(node, columns, stride),
            (false, ..=8) => self.accumulate_and_scan::<i32, 8, N>(node, columns, stride),
            (false, _) => self.accumulate_and_scan::<i32, MAX_CLASSES, N>(node, columns, stride),
        }
    }

    /// Implements [`Self::find_splits`] with `K` counters of type `C` in each bin.
    fn accumulate_and_scan<C: Count, const K: usize, const N: usize>(
        &mut self,
        node: &NodeContext,
        columns: [&[u8]; N],
        stride: usize,
    ) -> [SplitResult; N] {
        let counters: &mut [C] = bytemuck::cast_slice_mut(&mut self.bins);
        let histograms = &mut counters.as_chunks_mut::<K>().0.as_chunks_mut::<N_U8_RANKS>().0[..N];
        for sample in node.samples {
            let class = sample.class as usize % K;
            let count = C::from_weight(sample.weight);
            let mut ranks = [0; N];
            for column in 0..N {
                ranks[column] = columns[column][sample.row as usize * stride];
            }
            for (column, &rank) in ranks.iter().enumerate() {
                histograms[column][usize::from(rank)][class] += count;
                self.is_occupied[column][usize::from(rank)] = 1;
            }
        }
        let class_counts: [C; K] =
            from_fn(|class| C::from_weight(*node.class_weights.get(class).unwrap_or(&0.0)));
        from_fn(|column| {
            scan_bins(
                &mut histograms[column],
                &mut self.is_occupied[column],
                &class_counts,
                node.weight,
                &mut self.candidates,
            )
        })
    }
}

/// Returns the best split of one histogram, and resets `bins` and `is_occupied` to zero.
#[pulp::with_simd(scan_bins = simd::arch())]
#[inline(always)]
fn scan_bins_with<'a, S: pulp::Simd, C: Count, const K: usize>(
    _: S,
    bins: &'a mut [[C; K]; N_U8_RANKS],
    is_occupied: &'a mut [u8; N_U8_RANKS],
    class_counts: &'a [C; K],
    node_weight: f64,
    candidates: &'a mut CandidateSplits,
) -> SplitResult {
    let CandidateSplits { ranks, left_weights, term_sums: [left_sums, right_sums] } = candidates;
    let n_splits = drain_flags(is_occupied, ranks) - 1;
    let class_counts = *class_counts;
    let mut left_counts = [C::default(); K];
    for (index, &rank) in ranks[..n_splits].iter().enumerate() {
        let bin = std::mem::replace(&mut bins[usize::from(rank)], [C::default(); K]);
        (0..K).for_each(|class| left_counts[class] += bin[class]);
        let mut left_weight = C::Product::default();
        let mut left_sum = C::Product::default();
        let mut right_sum = C::Product::default();
        for class in 0..K {
            let left_count = C::Product::from(left_counts[class]);
            let right_count = C::Product::from(class_counts[class] - left_counts[class]);
            left_weight = left_weight + left_count;
            left_sum = left_sum + left_count * left_count;
            right_sum = right_sum + right_count * right_count;
        }
        left_weights[index] = C::to_f64(left_weight);
        left_sums[index] = C::to_f64(left_sum);
        right_sums[index] = C::to_f64(right_sum);
    }
    bins[usize::from(ranks[n_splits])] = [C::default(); K];
    // The purities overwrite `left_sums`. Positive floats have the same order as their bit
    // patterns, and an integer maximum can be vectorized.
    let purities = left_sums;
    let mut max_bits = 0;
    for index in 0..n_splits {
        let weights = [left_weights[index], node_weight - left_weights[index]];
        let term_sums = [purities[index], right_sums[index]];
        purities[index] = Criterion::Gini.compute_split_purity(weights, term_sums);
        max_bits = max_bits.max(purities[index].to_bits() as i64);
    }
    let max_purity = f64::from_bits(max_bits as u64);
    match purities[..n_splits].iter().position(|&purity| purity == max_purity) {
        Some(index) => SplitResult::Valid(Split {
            purity: max_purity,
            boundary_ranks: [ranks[index], ranks[index + 1]].map(u32::from),
            missing_branch: None,
        }),
        None => SplitResult::Constant,
    }
}

/// Writes the indices of the set `flags` to `indices`, clears `flags`, and returns the count.
#[inline(always)]
fn drain_flags(flags: &mut [u8; N_U8_RANKS], indices: &mut [u8; N_U8_RANKS]) -> usize {
    let mut count = 0;
    for (block, flags) in flags.as_chunks::<64>().0.iter().enumerate() {
        // The multiplication collects the low bit of each of eight bytes in the top byte.
        let pack_bits =
            |&bytes| u64::from_le_bytes(bytes).wrapping_mul(0x0102_0408_1020_4080) >> 56;
        let byte_masks = flags.as_chunks::<8>().0.iter().map(pack_bits);
        let mut mask =
            byte_masks.enumerate().fold(0, |mask, (byte, bits)| mask | bits << (8 * byte));
        while mask != 0 {
            indices[count % N_U8_RANKS] = (64 * block as u32 + mask.trailing_zeros()) as u8;
            mask &= mask - 1;
            count += 1;
        }
    }
    flags.fill(0);
    count
}
