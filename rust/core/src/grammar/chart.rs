//! The inside pass of CKY, in the sum-product or the max-plus semiring.
//!
//! The cell `(symbol, length, start)` contains the inside score of `symbol` over the tokens
//! `start..start + length`. For a rule `A -> B C`, it is the semiring sum over `split` of
//! `score(A -> B C) * inside(B, split, start) * inside(C, length - split, start + split)`.
//!
//! Each symbol has one row per span length, with one cell per start. The spans of one length are
//! vectorized across SIMD lanes, which makes the parser fast without pruning. Every row is followed
//! by a cache line of semiring zeros, so vector loads from the rows of both children need no mask.
//!
//! Goodman (1999), "Semiring Parsing".

use std::ops::Range;

use pulp::Simd;

use super::rules::{Rule, RuleIndex, UnaryChain};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, AlignedBuffer, TryGrow};
use crate::simd::Float;
use crate::simd::semiring::Semiring;

#[derive(Default)]
pub struct Chart<T> {
    pub cells: AlignedBuffer<T>,
    pub n_tokens: usize,
    /// The `[min_length, max_length]` of the spans of each symbol. Other rows contain stale values.
    length_bounds: Vec<[u32; 2]>,
    /// The offset of each span length within the cells of a symbol, followed by their total number.
    row_offsets: Vec<usize>,
    /// For each symbol, the row of the current span length before unary rules are applied.
    base_scores: AlignedBuffer<T>,
    /// For each symbol, whether its row of `base_scores` has a nonzero score.
    has_base_scores: Vec<bool>,
}

impl<T: Float> Chart<T> {
    /// Returns the number of spans of `length` tokens, rounded up to whole cache lines.
    #[inline(always)]
    pub fn get_row_width(&self, length: usize) -> usize {
        (self.n_tokens + 1 - length).next_multiple_of(T::PER_CACHE_LINE)
    }

    #[inline(always)]
    pub fn get_cell_index(&self, symbol: usize, length: usize, start: usize) -> usize {
        symbol * self.row_offsets[self.n_tokens + 1] + self.row_offsets[length] + start
    }

    /// Returns whether the row of `symbol` for spans of `length` tokens is initialized.
    #[inline(always)]
    pub fn has_row(&self, symbol: usize, length: usize) -> bool {
        let [min_length, max_length] = self.length_bounds[symbol];
        (min_length..=max_length).contains(&(length as u32))
    }

    pub fn get_score(&self, symbol: usize, length: usize, start: usize) -> Option<T> {
        self.has_row(symbol, length).then(|| self.cells[self.get_cell_index(symbol, length, start)])
    }

    /// Returns the feasible lengths of the left child of a rule over a span of `length` tokens.
    #[inline(always)]
    pub fn get_split_range(&self, children: [u32; 2], length: usize) -> Range<usize> {
        let [left_min, left_max] = self.length_bounds[children[0] as usize];
        let [right_min, right_max] = self.length_bounds[children[1] as usize];
        let min_split = left_min.max((length as u32).saturating_sub(right_max));
        let max_split = left_max.min((length as u32).saturating_sub(right_min));
        min_split as usize..1 + max_split as usize
    }

    fn resize(&mut self, n_symbols: usize, n_tokens: usize) -> Result<()> {
        self.n_tokens = n_tokens;
        self.row_offsets.clear();
        self.row_offsets.try_extend(&[0, 0])?;
        for length in 1..=n_tokens {
            let padded_width = self.get_row_width(length) + T::PER_CACHE_LINE;
            self.row_offsets.try_push(self.row_offsets[length] + padded_width)?;
        }
        let cells_per_symbol = self.row_offsets[n_tokens + 1];
        self.cells.resize(memory::checked_element_count(n_symbols, cells_per_symbol)?)?;
        self.base_scores.resize(n_symbols * self.get_row_width(1))?;
        self.has_base_scores.try_reserve(n_symbols)?;
        self.has_base_scores.resize(n_symbols, false);
        self.length_bounds.try_grow_to(n_symbols)?;
        self.length_bounds.fill([u32::MAX, 0]);
        Ok(())
    }

    /// Computes the inside scores. `get_emission(tag, position)` returns the score of a tag.
    #[inline(always)]
    pub fn run_inside_pass<R: Semiring, S: Simd>(
        &mut self,
        simd: S,
        context: &Context,
        rules: &RuleIndex<T>,
        n_tags: usize,
        n_tokens: usize,
        get_emission: impl Fn(usize, usize) -> T,
    ) -> Result<()> {
        let n_symbols = rules.binary_rules.len();
        let zero = T::from_f64(R::ZERO);
        self.resize(n_symbols, n_tokens)?;
        for length in 1..=n_tokens {
            context.check_interrupt()?;
            let width = self.get_row_width(length);
            let mut base_scores = std::mem::take(&mut self.base_scores);
            for (symbol, row) in base_scores.chunks_exact_mut(width).take(n_symbols).enumerate() {
                let is_initialized = if length > 1 {
                    self.apply_binary_rules::<R, S>(simd, &rules.binary_rules[symbol], length, row)
                } else if symbol < n_tags {
                    row.fill(zero);
                    for (position, cell) in row[..n_tokens].iter_mut().enumerate() {
                        *cell = get_emission(symbol, position);
                    }
                    true
                } else {
                    false
                };
                self.has_base_scores[symbol] = is_initialized
                    && row.iter().fold(false, |has_nonzero, &cell| has_nonzero | (cell > zero));
            }
            for (symbol, chains) in rules.unary_chains[..n_symbols].iter().enumerate() {
                self.apply_unary_chains::<R, S>(simd, symbol, chains, length, &base_scores);
            }
            self.base_scores = base_scores;
        }
        Ok(())
    }

    /// Sets `row` to the scores of one parent under its binary `rules`. Returns `false`, and leaves
    /// `row` unchanged, if no rule has a feasible split.
    #[inline(always)]
    fn apply_binary_rules<R: Semiring, S: Simd>(
        &self,
        simd: S,
        rules: &[Rule<T>],
        length: usize,
        row: &mut [T],
    ) -> bool {
        let zero = T::from_f64(R::ZERO).splat(simd);
        let n_lanes = get_lane_count::<S, T>();
        let cells = &*self.cells;
        let row = T::as_vectors_mut::<S>(row).0;
        let mut is_initialized = false;
        let n_vectors = (self.n_tokens + 1 - length).div_ceil(n_lanes);
        for rule in rules {
            let splits = self.get_split_range(rule.children, length);
            if splits.is_empty() {
                continue;
            }
            if !std::mem::replace(&mut is_initialized, true) {
                row.fill(zero);
            }
            let [left, right] = rule.children.map(|child| child as usize);
            let rule_score = rule.score.splat(simd);
            for (vector_index, parent_scores) in row[..n_vectors].iter_mut().enumerate() {
                let start = vector_index * n_lanes;
                let mut sum = zero;
                for split in splits.clone() {
                    let left_index = self.get_cell_index(left, split, start);
                    let left_scores = load_vector::<S, T>(cells, left_index);
                    let right_index = self.get_cell_index(right, length - split, start + split);
                    let right_scores = load_vector::<S, T>(cells, right_index);
                    sum = R::mul_add::<S, T>(simd, left_scores, right_scores, sum);
                }
                *parent_scores = R::mul_add::<S, T>(simd, sum, rule_score, *parent_scores);
            }
        }
        is_initialized
    }

    /// Writes the row of `symbol` from its base scores and those of its unary descendants.
    #[inline(always)]
    fn apply_unary_chains<R: Semiring, S: Simd>(
        &mut self,
        simd: S,
        symbol: usize,
        chains: &[UnaryChain<T>],
        length: usize,
        base_scores: &[T],
    ) {
        let width = self.get_row_width(length);
        let zero = T::from_f64(R::ZERO);
        let chains = chains.iter().filter(|chain| self.has_base_scores[chain.descendant as usize]);
        if !self.has_base_scores[symbol] && chains.clone().next().is_none() {
            return;
        }
        // The rows between the previous `max_length` and `length` enter the bounds, so clear them.
        let [min_length, max_length] = self.length_bounds[symbol];
        let min_stale_length = if max_length == 0 { length } else { max_length as usize + 1 };
        let stale_start = self.get_cell_index(symbol, min_stale_length, 0);
        let row_start = self.get_cell_index(symbol, length, 0);
        self.length_bounds[symbol] = [min_length.min(length as u32), length as u32];
        let stale_cells = &mut self.cells[stale_start..row_start + width + T::PER_CACHE_LINE];
        T::as_vectors_mut::<S>(stale_cells).0.fill(zero.splat(simd));
        let row = T::as_vectors_mut::<S>(&mut self.cells[row_start..row_start + width]).0;
        let get_base_row =
            |symbol: usize| T::as_vectors::<S>(&base_scores[symbol * width..][..width]).0;
        if self.has_base_scores[symbol] {
            row.copy_from_slice(get_base_row(symbol));
        }
        for chain in chains {
            let descendant_row = get_base_row(chain.descendant as usize);
            for (scores, &descendant_scores) in row.iter_mut().zip(descendant_row) {
                *scores =
                    R::mul_add::<S, T>(simd, descendant_scores, chain.score.splat(simd), *scores);
            }
        }
    }
}

#[inline(always)]
pub fn get_lane_count<S: Simd, T: Float>() -> usize {
    size_of::<T::Vector<S>>() / size_of::<T>()
}

#[inline(always)]
pub fn load_vector<S: Simd, T: Float>(cells: &[T], index: usize) -> T::Vector<S> {
    T::as_vectors::<S>(&cells[index..index + get_lane_count::<S, T>()]).0[0]
}
