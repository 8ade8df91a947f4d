//! Rank-encoded columns. Each column is sorted once for all trees of an ensemble, and DECORATE's
//! artificial samples are merged into that order.
//!
//! In the tree modules, `feature` is a column index of `X`, and `column_index` is an index into
//! `RankedMatrix::columns`. They differ only if `X` is sparse and has empty columns.

use super::rank_encoding::{encode_ranks, merge_ranks};
use crate::matrix::{Csr, Matrix, chunk_ranges};
use crate::runtime::memory::TryGrow;
use crate::runtime::{Context, memory};
use crate::simd::Float;
use crate::{Result, ensure};

/// The number of ranks that a `u8` can represent.
pub(super) const N_U8_RANKS: usize = 256;
/// The number of dense columns that are transposed together: one or two cache lines of each row.
const BLOCK_COLUMNS: usize = 16;
/// The exclusive upper bound on the number of rows and of columns.
const MAX_DIMENSION: usize = 1 << 31;

/// The rank-encoded columns of a matrix. Empty columns of a sparse matrix are omitted.
pub struct RankedMatrix {
    n_rows: usize,
    n_features: usize,
    pub(super) columns: Vec<RankedColumn>,
}

/// An entry of a column.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct RankEntry {
    pub row: u32,
    pub rank: u32,
}

pub(super) struct RankedColumn {
    pub feature: u32,
    pub is_nominal: bool,
    /// The number of distinct values or declared categories, and also the rank of a missing value.
    pub n_ranks: u32,
    pub has_missing: bool,
    /// The value of each rank, ascending. Empty for a nominal column, whose codes are its ranks.
    pub values: Vec<f64>,
    pub ranks: Ranks,
}

pub(super) enum Ranks {
    U8(Vec<u8>),
    U32(Vec<u32>),
    /// The nonzero `entries`, sorted by row, and the rank of the value zero.
    Sparse {
        entries: Vec<RankEntry>,
        zero_rank: u32,
    },
}

/// Evaluates `$body` with `$get_rank` bound to a function from a row to its rank in `$column`.
macro_rules! with_ranks {
    ($column:expr, $get_rank:ident => $body:expr) => {
        match &$column.ranks {
            $crate::tree::presort::Ranks::U8(ranks) => {
                let $get_rank = |row: u32| u32::from(ranks[row as usize]);
                $body
            }
            $crate::tree::presort::Ranks::U32(ranks) => {
                let $get_rank = |row: u32| ranks[row as usize];
                $body
            }
            $crate::tree::presort::Ranks::Sparse { entries, zero_rank } => {
                let $get_rank = |row: u32| {
                    let position = entries.binary_search_by_key(&row, |entry| entry.row);
                    position.map_or(*zero_rank, |index| entries[index].rank)
                };
                $body
            }
        }
    };
}
pub(super) use with_ranks;

impl RankedMatrix {
    /// Encodes `x`, in which NaN is a missing value.
    ///
    /// `n_categories` contains the number of categories of each feature, or zero for a numeric
    /// feature. It may be empty if all features are numeric, and must be empty if `x` is sparse.
    pub fn new<T: Float>(context: &Context, x: &Matrix<T>, n_categories: &[u32]) -> Result<Self> {
        let n_rows = x.n_rows();
        let n_features = x.n_columns();
        check_shape(n_rows, n_features)?;
        let expected_len = if x.is_sparse() { 0 } else { n_features };
        ensure!(
            n_categories.is_empty() || n_categories.len() == expected_len,
            "n_categories has length {}, but must be empty or, for dense X, have length \
             n_features={n_features}",
            n_categories.len()
        );
        let blocks = if x.is_sparse() {
            encode_sparse_blocks(context, x)
        } else {
            encode_dense_blocks(context, x, n_categories)
        }?;
        let mut columns = memory::with_capacity(blocks.iter().map(Vec::len).sum())?;
        columns.extend(blocks.into_iter().flatten());
        Ok(Self { n_rows, n_features, columns })
    }

    /// Returns the number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Returns the number of columns of the original matrix.
    pub fn n_features(&self) -> usize {
        self.n_features
    }

    /// Returns the rows of `self` followed by those of `other`, which must have the same storage
    /// format and feature types, and no column that `self` omits.
    pub fn concat_rows(&self, context: &Context, other: &Self) -> Result<Self> {
        let n_rows = self.n_rows + other.n_rows;
        check_shape(n_rows, self.n_features)?;
        let row_counts = [self.n_rows as u32, other.n_rows as u32];
        let empty_column = RankedColumn::from_sparse(0, &[], Vec::new())?;
        let mut other_columns = other.columns.iter().peekable();
        let mut columns = memory::with_capacity(self.columns.len())?;
        for column in &self.columns {
            context.check_interrupt()?;
            let other_column = other_columns.next_if(|other| other.feature == column.feature);
            columns.push(column.concat_rows(other_column.unwrap_or(&empty_column), row_counts)?);
        }
        Ok(Self { n_rows, n_features: self.n_features, columns })
    }
}

fn check_shape(n_rows: usize, n_features: usize) -> Result<()> {
    ensure!(
        n_rows.max(n_features) < MAX_DIMENSION,
        "X has shape ({n_rows}, {n_features}), but a tree requires both dimensions to be less than \
         {MAX_DIMENSION}"
    );
    Ok(())
}

fn encode_dense_blocks<T: Float>(
    context: &Context,
    x: &Matrix<T>,
    n_categories: &[u32],
) -> Result<Vec<Vec<RankedColumn>>> {
    let n_rows = x.n_rows();
    let blocks = chunk_ranges(x.n_columns(), BLOCK_COLUMNS);
    context.map_with(&mut context.create_scratch::<Vec<f64>>(), blocks, |transpose, features| {
        transpose.try_grow_to(memory::checked_element_count(features.len(), n_rows)?)?;
        for row in 0..n_rows {
            for (offset, &value) in x.row(row).values()[features.clone()].iter().enumerate() {
                transpose[offset * n_rows + row] = value.into();
            }
        }
        let encode_column = |(feature, values): (usize, &[f64])| {
            context.check_interrupt()?;
            match n_categories.get(feature) {
                Some(&count) if count > 0 => {
                    RankedColumn::from_codes(feature as u32, values, count)
                }
                _ => {
                    let (distinct_values, ranks) = encode_ranks(values)?;
                    RankedColumn::from_ranks(feature as u32, None, distinct_values, ranks)
                }
            }
        };
        features.zip(transpose.chunks(n_rows.max(1))).map(encode_column).collect()
    })
}

fn encode_sparse_blocks<T: Float>(
    context: &Context,
    x: &Matrix<T>,
) -> Result<Vec<Vec<RankedColumn>>> {
    let transpose = Csr::from_transpose(context, x)?;
    let transpose = transpose.view();
    context.map(transpose.row_blocks(), |features| {
        let mut columns = Vec::new();
        let mut rows = Vec::new();
        for feature in features.filter(|&feature| !transpose.row(feature).values().is_empty()) {
            let n_stored = transpose.row(feature).values().len();
            let mut nonzeros = memory::with_capacity(n_stored + 1)?;
            rows.clear();
            rows.try_reserve(n_stored)?;
            transpose.row(feature).for_each(|row, value| {
                if value != T::ZERO {
                    rows.push(row as u32);
                    nonzeros.push(value.into());
                }
            });
            columns.try_push(RankedColumn::from_sparse(feature as u32, &rows, nonzeros)?)?;
        }
        Ok(columns)
    })
}

impl RankedColumn {
    /// Creates a dense column. `n_categories` is `None` for a numeric feature.
    fn from_ranks(
        feature: u32,
        n_categories: Option<u32>,
        values: Vec<f64>,
        ranks: Vec<u32>,
    ) -> Result<Self> {
        let n_ranks = n_categories.unwrap_or(values.len() as u32);
        let max_rank = ranks.iter().copied().max().unwrap_or(0);
        let ranks = if (max_rank.max(n_ranks.saturating_sub(1)) as usize) < N_U8_RANKS {
            Ranks::U8(memory::collect(ranks.iter().map(|&rank| rank as u8))?)
        } else {
            Ranks::U32(ranks)
        };
        let is_nominal = n_categories.is_some();
        let has_missing = max_rank == n_ranks;
        Ok(Self { feature, is_nominal, n_ranks, has_missing, values, ranks })
    }

    /// Creates a nominal column. NaN and out-of-range `codes` are missing values.
    fn from_codes(feature: u32, codes: &[f64], n_categories: u32) -> Result<Self> {
        let to_rank =
            |&code: &f64| if code >= 0.0 { n_categories.min(code as u32) } else { n_categories };
        let ranks = memory::collect(codes.iter().map(to_rank))?;
        Self::from_ranks(feature, Some(n_categories), Vec::new(), ranks)
    }

    /// Creates a sparse column that contains `nonzeros` at `rows`.
    fn from_sparse(feature: u32, rows: &[u32], mut nonzeros: Vec<f64>) -> Result<Self> {
        nonzeros.try_push(0.0)?;
        let (values, ranks) = encode_ranks(&nonzeros)?;
        let n_ranks = values.len() as u32;
        let entries =
            memory::collect(rows.iter().zip(&ranks).map(|(&row, &rank)| RankEntry { row, rank }))?;
        let has_missing = ranks.contains(&n_ranks);
        let ranks = Ranks::Sparse { entries, zero_rank: ranks[rows.len()] };
        Ok(Self { feature, is_nominal: false, n_ranks, has_missing, values, ranks })
    }

    /// Concatenates `self` and `other`, whose lengths are `row_counts`.
    fn concat_rows(&self, other: &Self, row_counts: [u32; 2]) -> Result<Self> {
        let (values, mut rank_maps) = merge_ranks([&self.values, &other.values])?;
        let n_ranks = if self.is_nominal { self.n_ranks } else { values.len() as u32 };
        rank_maps.iter_mut().for_each(|rank_map| rank_map.push(n_ranks));
        let inputs = [self, other].into_iter().zip(&rank_maps);
        if let Some(zero_rank) = self.zero_rank() {
            let mut entries = Vec::new();
            for ((column, rank_map), row_offset) in inputs.zip([0, row_counts[0]]) {
                for &RankEntry { row, rank } in column.sparse_entries().unwrap_or_default() {
                    let rank = rank_map[rank as usize];
                    entries.try_push(RankEntry { row: row_offset + row, rank })?;
                }
            }
            let ranks = Ranks::Sparse { entries, zero_rank: rank_maps[0][zero_rank as usize] };
            let has_missing = self.has_missing || other.has_missing;
            return Ok(Self { n_ranks, has_missing, values, ranks, ..*self });
        }
        let mut ranks = memory::with_capacity((row_counts[0] + row_counts[1]) as usize)?;
        for ((column, rank_map), n_rows) in inputs.zip(row_counts) {
            with_ranks!(column, get_rank => if self.is_nominal {
                ranks.extend((0..n_rows).map(get_rank));
            } else {
                ranks.extend((0..n_rows).map(|row| rank_map[get_rank(row) as usize]));
            });
        }
        Self::from_ranks(self.feature, self.is_nominal.then_some(n_ranks), values, ranks)
    }

    pub fn is_constant(&self) -> bool {
        self.n_ranks + u32::from(self.has_missing) < 2
    }

    /// Returns the ranks of a dense column, if they are stored as `u8`.
    pub fn u8_ranks(&self) -> Option<&[u8]> {
        if let Ranks::U8(ranks) = &self.ranks { Some(ranks) } else { None }
    }

    /// Returns the nonzero entries of a sparse column.
    pub fn sparse_entries(&self) -> Option<&[RankEntry]> {
        if let Ranks::Sparse { entries, .. } = &self.ranks { Some(entries) } else { None }
    }

    /// Returns the rank of the implicit zeros of a sparse column.
    pub fn zero_rank(&self) -> Option<u32> {
        if let Ranks::Sparse { zero_rank, .. } = self.ranks { Some(zero_rank) } else { None }
    }
}
