//! One row of a [`Matrix`](super::Matrix).

use std::ops::Range;

use super::Index;
use crate::simd::{Float, prefetch};

/// A dense or sparse row. Use [`with_entries!`](crate::with_entries) to run one
/// generic loop on any of them.
#[derive(Clone, Copy)]
pub enum Row<'a, T> {
    /// A value for every column.
    Dense(&'a [T]),
    /// Stored entries with 32-bit column indices.
    Sparse32(SparseRow<'a, T, i32>),
    /// Stored entries with 64-bit column indices.
    Sparse64(SparseRow<'a, T, i64>),
}

/// Stored entries. `columns` and `values` have equal lengths, and each index is below `n_columns`.
#[derive(Clone, Copy)]
pub struct SparseRow<'a, T, I> {
    pub(super) columns: &'a [I],
    pub(super) values: &'a [T],
    pub(super) n_columns: usize,
}

impl<'a, T, I: Index> SparseRow<'a, T, I> {
    /// Creates a row. `columns` need not be sorted.
    ///
    /// # Panics
    /// If the lengths differ or a column index is not below `n_columns`.
    pub fn new(columns: &'a [I], values: &'a [T], n_columns: usize) -> Self {
        assert_eq!(columns.len(), values.len());
        assert!(
            columns
                .iter()
                .fold(true, |is_in_range, column| is_in_range & (column.to_usize() < n_columns))
        );
        Self { columns, values, n_columns }
    }

    /// Returns the column indices, each below `n_columns`, and the values.
    #[inline(always)]
    pub fn as_slices(&self) -> (&'a [I], &'a [T]) {
        (self.columns, self.values)
    }

    #[inline(always)]
    fn slice_columns(&self, columns: Range<usize>) -> Self {
        let [start, end] = [columns.start, columns.end]
            .map(|bound| self.columns.partition_point(|column| column.to_usize() < bound));
        Self {
            columns: &self.columns[start..end],
            values: &self.values[start..end],
            n_columns: self.n_columns,
        }
    }
}

mod sealed {
    pub trait Sealed {}

    impl<T> Sealed for &[T] {}
    impl<T, I> Sealed for super::SparseRow<'_, T, I> {}
}

/// The stored entries of a dense or sparse row.
///
/// Every index from [`Self::column`] and [`Self::indexed_values`] is below [`Self::n_columns`].
/// Unsafe code relies on that, so the trait is sealed:
///
/// ```compile_fail,E0277
/// #[derive(Clone, Copy)]
/// struct OutOfRange;
///
/// impl clfast_core::matrix::Entries<f32> for OutOfRange {
///     fn values(&self) -> &[f32] { &[1.0] }
///     fn column(&self, _: usize) -> usize { usize::MAX }
///     fn n_columns(&self) -> usize { 1 }
/// }
/// ```
pub trait Entries<T>: Copy + sealed::Sealed {
    /// Returns the stored values.
    fn values(&self) -> &[T];
    /// Returns the column index of the stored value at `position`.
    fn column(&self, position: usize) -> usize;
    /// Returns the number of columns.
    fn n_columns(&self) -> usize;

    /// Iterates over the column index and value of each stored entry.
    #[inline(always)]
    fn indexed_values(&self) -> impl Iterator<Item = (usize, T)>
    where
        T: Float,
    {
        self.values().iter().enumerate().map(|(position, &value)| (self.column(position), value))
    }
}

// In a dense row, the column index equals the position, and `n_columns` equals the length.
impl<T> Entries<T> for &[T] {
    #[inline(always)]
    fn values(&self) -> &[T] {
        self
    }
    #[inline(always)]
    fn column(&self, position: usize) -> usize {
        position
    }
    #[inline(always)]
    fn n_columns(&self) -> usize {
        self.len()
    }
}

// `SparseRow::new` and the constructors of `Matrix` check each index against `n_columns`.
impl<T: Copy, I: Index> Entries<T> for SparseRow<'_, T, I> {
    #[inline(always)]
    fn values(&self) -> &[T] {
        // Slicing to `columns.len()` lets the compiler eliminate the bounds check in `column`.
        &self.values[..self.columns.len()]
    }
    #[inline(always)]
    fn column(&self, position: usize) -> usize {
        self.columns[position].to_usize()
    }
    #[inline(always)]
    fn n_columns(&self) -> usize {
        self.n_columns
    }
}

/// Evaluates `$body` with `$entries` bound to the [`Entries`] of the [`Row`] `$row`.
#[macro_export]
macro_rules! with_entries {
    ($row:expr, $entries:ident => $body:expr) => {
        match $row {
            $crate::matrix::Row::Dense($entries) => $body,
            $crate::matrix::Row::Sparse32($entries) => $body,
            $crate::matrix::Row::Sparse64($entries) => $body,
        }
    };
}

impl<'a, T: Float> Row<'a, T> {
    /// Returns the stored values.
    #[inline(always)]
    pub fn values(&self) -> &'a [T] {
        match self {
            Self::Dense(values) => values,
            Self::Sparse32(row) => row.values,
            Self::Sparse64(row) => row.values,
        }
    }

    /// Calls `visit` with the column and value of each stored entry.
    #[inline(always)]
    pub fn for_each(&self, mut visit: impl FnMut(usize, T)) {
        with_entries!(self, entries => {
            entries.indexed_values().for_each(|(column, value)| visit(column, value))
        });
    }

    /// Calls `visit` with each column that either row stores, and the values of both rows in it.
    /// `other` must be a row of the same matrix.
    #[inline(always)]
    pub fn for_each_pair(&self, other: &Self, visit: impl FnMut(usize, T, T)) {
        match (*self, *other) {
            (Self::Sparse32(a), Self::Sparse32(b)) => merge_entries(a, b, visit),
            (Self::Sparse64(a), Self::Sparse64(b)) => merge_entries(a, b, visit),
            (a, b) => merge_entries(a.values(), b.values(), visit),
        }
    }

    /// Returns the entries in the range `columns`. The row must be sparse, with sorted indices.
    #[inline]
    pub fn slice_columns(&self, columns: Range<usize>) -> Self {
        match self {
            Self::Dense(_) => unreachable!("slice_columns requires a sparse row"),
            Self::Sparse32(row) => Self::Sparse32(row.slice_columns(columns)),
            Self::Sparse64(row) => Self::Sparse64(row.slice_columns(columns)),
        }
    }

    /// Prefetches the start of the row. The hardware prefetcher loads the remainder of a long row.
    #[inline(always)]
    pub fn prefetch(&self) {
        const MAX_PREFETCHED_ENTRIES: usize = 256;
        let values = self.values().as_ptr();
        let len = self.values().len().min(MAX_PREFETCHED_ENTRIES);
        for position in (0..len).step_by(T::PER_CACHE_LINE) {
            prefetch(values.wrapping_add(position));
            match self {
                Self::Dense(_) => {}
                Self::Sparse32(row) => prefetch(row.columns.as_ptr().wrapping_add(position)),
                Self::Sparse64(row) => prefetch(row.columns.as_ptr().wrapping_add(position)),
            }
        }
    }
}

#[inline(always)]
fn merge_entries<T: Float, E: Entries<T>>(a: E, b: E, mut visit: impl FnMut(usize, T, T)) {
    let get_entry = |row: &E, position: usize| {
        row.values()
            .get(position)
            .map_or((usize::MAX, T::ZERO), |&value| (row.column(position), value))
    };
    let mut position_a = 0;
    let mut position_b = 0;
    while position_a < a.values().len() || position_b < b.values().len() {
        let (column_a, value_a) = get_entry(&a, position_a);
        let (column_b, value_b) = get_entry(&b, position_b);
        visit(
            column_a.min(column_b),
            if column_a <= column_b { value_a } else { T::ZERO },
            if column_b <= column_a { value_b } else { T::ZERO },
        );
        position_a += usize::from(column_a <= column_b);
        position_b += usize::from(column_b <= column_a);
    }
}
