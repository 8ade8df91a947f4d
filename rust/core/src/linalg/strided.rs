//! A borrowed row-major matrix with padding between its rows.

/// Rows that start `stride` elements apart in `values`.
#[derive(Clone, Copy)]
pub struct StridedRows<'a, T> {
    /// The elements, including the padding.
    pub values: &'a [T],
    /// The offset from the start of one row to the start of the next.
    pub stride: usize,
}

impl<'a, T> StridedRows<'a, T> {
    /// Creates a view of `values`.
    #[inline(always)]
    pub fn new(values: &'a [T], stride: usize) -> Self {
        Self { values, stride }
    }
}
