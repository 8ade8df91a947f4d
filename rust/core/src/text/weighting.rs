//! TF-IDF weighting (Salton and Buckley, 1988, "Term-weighting approaches in automatic text
//! retrieval"): `value = tf(count) * idf[column] / norm(row)`, where each factor is optional.

use std::ops::Range;

use super::csr::TermCount;
use crate::simd::prefetch;
use crate::{Result, ensure};

/// Norms in this range are computed without overflow or underflow of the squares.
const SAFE_NORM_RANGE: Range<f64> = 1e-140..1e140;
/// Nearly all counts are less than this, so their `tf` is tabulated.
const TF_TABLE_LEN: usize = 32;

/// The norm in which each row is scaled to 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Norm {
    /// The sum of absolute values.
    L1,
    /// The Euclidean norm.
    L2,
}

impl Norm {
    #[inline(always)]
    fn compute_norm(self, values: &[f64]) -> f64 {
        match self {
            Self::L1 => values.iter().map(|value| value.abs()).sum(),
            Self::L2 => crate::linalg::vector::dot_f64(values, values).sqrt(),
        }
    }

    /// Computes the factor that normalizes `values`, which are first rescaled in place if their
    /// squares could overflow or underflow.
    #[inline(always)]
    fn compute_scale(self, values: &mut [f64]) -> f64 {
        let norm = self.compute_norm(values);
        if SAFE_NORM_RANGE.contains(&norm) {
            return 1.0 / norm;
        }
        let max_magnitude = values.iter().fold(0.0, |max, value| value.abs().max(max));
        if max_magnitude == 0.0 {
            return 1.0;
        }
        values.iter_mut().for_each(|value| *value /= max_magnitude);
        1.0 / self.compute_norm(values)
    }
}

/// The options of TF-IDF weighting.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weighting<'a> {
    /// Whether `tf` is 1 for every stored count.
    pub binary: bool,
    /// Whether `tf` is `1 + ln(count)`.
    pub sublinear: bool,
    /// The inverse document frequency of each column.
    pub idf: Option<&'a [f64]>,
    /// The row normalization.
    pub norm: Option<Norm>,
}

impl Weighting<'_> {
    fn compute_tf(self, count: f64) -> f64 {
        match (self.binary, self.sublinear) {
            (true, _) => 1.0,
            (false, true) if count != 0.0 => 1.0 + count.ln(),
            (false, _) => count,
        }
    }
}

/// A [`Weighting`] that is validated against the number of columns.
pub(super) struct RowWeighter<'a> {
    weighting: Weighting<'a>,
    tf_table: [f64; TF_TABLE_LEN],
}

impl<'a> RowWeighter<'a> {
    pub fn new(weighting: Weighting<'a>, n_columns: usize) -> Result<Self> {
        let idf_len = weighting.idf.map_or(n_columns, <[_]>::len);
        ensure!(
            idf_len == n_columns,
            "idf_ has length {idf_len}, but the vocabulary has {n_columns} terms"
        );
        let tf_table = std::array::from_fn(|count| weighting.compute_tf(count as f64));
        Ok(Self { weighting, tf_table })
    }

    #[inline(always)]
    pub fn prefetch_idf(&self, column: usize) {
        prefetch(self.weighting.idf.unwrap_or_default().as_ptr().wrapping_add(column));
    }

    /// Sets `values` to the unnormalized row, and returns the factor that normalizes it.
    #[inline]
    pub fn weight_counts(&self, entries: &[TermCount], values: &mut Vec<f64>) -> Result<f64> {
        let get_tf = |entry: &TermCount| match self.tf_table.get(entry.count as usize) {
            Some(&tf) => tf,
            None => self.weighting.compute_tf(entry.count.into()),
        };
        self.weight_terms(entries.iter().map(|entry| (entry.id as usize, get_tf(entry))), values)
    }

    /// Computes `tf` of a count that may be fractional.
    #[inline(always)]
    pub fn compute_tf(&self, count: f64) -> f64 {
        if self.weighting.sublinear
            && let Some(&tf) = self.tf_table.get(count as u32 as usize)
            && f64::from(count as u32) == count
        {
            return tf;
        }
        self.weighting.compute_tf(count)
    }

    /// Weights `(column, tf)` pairs, with the same outputs as [`Self::weight_counts`].
    #[inline(always)]
    pub fn weight_terms(
        &self,
        terms: impl ExactSizeIterator<Item = (usize, f64)>,
        values: &mut Vec<f64>,
    ) -> Result<f64> {
        values.clear();
        values.try_reserve(terms.len())?;
        match self.weighting.idf {
            Some(idf) => values.extend(terms.map(|(column, tf)| tf * idf[column])),
            None => values.extend(terms.map(|(_, tf)| tf)),
        }
        Ok(self.weighting.norm.map_or(1.0, |norm| norm.compute_scale(values)))
    }
}
