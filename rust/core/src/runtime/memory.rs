//! Fallible allocation. Every buffer whose size depends on the input is allocated here or grown
//! with `try_reserve`, because a failure of Rust's infallible allocation aborts the interpreter.

use std::ops::{Deref, DerefMut};

use bytemuck::{Pod, Zeroable};

use crate::{Error, Result};

/// The size of a cache line in bytes.
pub const CACHE_LINE: usize = 64;

/// Returns `n_rows * n_columns`, or [`Error::OutOfMemory`] on overflow.
pub fn checked_element_count(n_rows: usize, n_columns: usize) -> Result<usize> {
    n_rows.checked_mul(n_columns).ok_or(Error::OutOfMemory)
}

/// Allocates `len` zeros. The pages of a large buffer are not committed until they are written.
pub fn zeroed<T: Zeroable>(len: usize) -> Result<Vec<T>> {
    let mut buffer = bytemuck::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory)?;
    pages::advise_huge_pages(&mut buffer);
    Ok(buffer)
}

/// Allocates an empty vector with the specified `capacity`.
pub fn with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    let mut buffer = Vec::new();
    buffer.try_reserve_exact(capacity)?;
    pages::advise_huge_pages(&mut buffer);
    Ok(buffer)
}

/// Collects `items` into a vector.
pub fn collect<T>(items: impl ExactSizeIterator<Item = T>) -> Result<Vec<T>> {
    let mut buffer = with_capacity(items.len())?;
    buffer.extend(items);
    Ok(buffer)
}

/// Splits `values` into consecutive slices of `lengths`, whose sum must not exceed `values.len()`.
pub fn split_by_lengths<T>(
    mut values: &mut [T],
    lengths: impl ExactSizeIterator<Item = usize>,
) -> Result<Vec<&mut [T]>> {
    collect(lengths.map(|len| values.split_off_mut(..len).expect("sum(lengths) <= values.len()")))
}

/// Frees a buffer and returns its pages to the operating system, which the allocator may not do.
pub fn release<T: Pod>(mut buffer: Vec<T>) {
    pages::discard(&mut buffer);
}

/// Fallible growth of a vector.
pub trait TryGrow<T> {
    /// Appends one item.
    fn try_push(&mut self, item: T) -> Result<()>;
    /// Appends copies of `items`.
    fn try_extend(&mut self, items: &[T]) -> Result<()>
    where
        T: Copy;
    /// Appends zeros until the vector contains at least `len` items.
    fn try_grow_to(&mut self, len: usize) -> Result<()>
    where
        T: Pod;
}

impl<T> TryGrow<T> for Vec<T> {
    #[inline]
    fn try_push(&mut self, item: T) -> Result<()> {
        self.try_reserve(1)?;
        self.push(item);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, items: &[T]) -> Result<()>
    where
        T: Copy,
    {
        self.try_reserve(items.len())?;
        self.extend_from_slice(items);
        Ok(())
    }

    #[inline]
    fn try_grow_to(&mut self, len: usize) -> Result<()>
    where
        T: Pod,
    {
        if len > self.len() {
            self.try_reserve(len - self.len())?;
            self.resize(len, T::zeroed());
        }
        Ok(())
    }
}

/// A buffer aligned to a cache line, so that no SIMD load crosses a cache line boundary.
pub struct AlignedBuffer<T> {
    buffer: Vec<T>,
    start: usize,
    end: usize,
}

impl<T> Default for AlignedBuffer<T> {
    fn default() -> Self {
        Self { buffer: Vec::new(), start: 0, end: 0 }
    }
}

impl<T: Pod> AlignedBuffer<T> {
    /// Allocates `len` zeros.
    pub fn zeroed(len: usize) -> Result<Self> {
        let max_padding = CACHE_LINE / size_of::<T>();
        let mut buffer = zeroed::<T>(len.checked_add(max_padding).ok_or(Error::OutOfMemory)?)?;
        let start = buffer.as_ptr().align_offset(CACHE_LINE).min(max_padding);
        buffer.truncate(start + len);
        Ok(Self { buffer, start, end: start + len })
    }

    /// Sets the length of a scratch buffer to `len`. Its contents are then unspecified.
    #[inline]
    pub fn resize(&mut self, len: usize) -> Result<()> {
        if len > self.buffer.len() - self.start {
            *self = Self::zeroed(len.saturating_add(len / 4))?;
        }
        self.end = self.start + len;
        Ok(())
    }

    /// Returns the underlying vector and the offset of the first element in it.
    pub fn into_parts(mut self) -> (Vec<T>, usize) {
        self.buffer.truncate(self.end);
        (self.buffer, self.start)
    }

    /// Truncates each row of `stride` elements to `n_columns`, and makes the rows contiguous.
    pub fn truncate_columns(&mut self, stride: usize, n_columns: usize) {
        let n_rows = self.len() / stride;
        for row in (1..n_rows).filter(|_| n_columns < stride) {
            self.copy_within(row * stride..row * stride + n_columns, row * n_columns);
        }
        self.end = self.start + n_rows * n_columns;
    }
}

impl<T> Deref for AlignedBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.buffer[self.start..self.end]
    }
}

impl<T> DerefMut for AlignedBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.buffer[self.start..self.end]
    }
}

#[cfg(target_os = "linux")]
mod pages {
    /// A multiple of every base page size that Linux uses.
    const PAGE_SIZE: usize = 64 << 10;
    const HUGE_PAGE_SIZE: usize = 2 << 20;

    /// Requests 2 MB pages, which cause 512 times fewer page faults and far fewer TLB misses.
    pub fn advise_huge_pages<T>(buffer: &mut Vec<T>) {
        if let Some((start, len)) = find_aligned_range(buffer, HUGE_PAGE_SIZE) {
            // SAFETY: the range lies inside `buffer`, and this advice changes no contents.
            unsafe { libc::madvise(start, len, libc::MADV_HUGEPAGE) };
        }
    }

    pub fn discard<T: bytemuck::Pod>(buffer: &mut Vec<T>) {
        if let Some((start, len)) = find_aligned_range(buffer, PAGE_SIZE) {
            // SAFETY: the range lies inside `buffer`, which is borrowed exclusively. Its contents
            // become zeros, which are valid for a `Pod` type.
            unsafe { libc::madvise(start, len, libc::MADV_DONTNEED) };
        }
    }

    fn find_aligned_range<T>(
        buffer: &mut Vec<T>,
        page_size: usize,
    ) -> Option<(*mut libc::c_void, usize)> {
        let base = buffer.as_mut_ptr().cast::<libc::c_void>();
        let start = base.addr().next_multiple_of(page_size);
        let end = (base.addr() + buffer.capacity() * size_of::<T>()) / page_size * page_size;
        (start < end).then(|| (base.with_addr(start), end - start))
    }
}

#[cfg(not(target_os = "linux"))]
mod pages {
    pub fn advise_huge_pages<T>(_: &mut [T]) {}
    pub fn discard<T>(_: &mut [T]) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oversized_allocations_return_out_of_memory() {
        assert_eq!(checked_element_count(usize::MAX, 2), Err(Error::OutOfMemory));
        assert_eq!(zeroed::<f64>(1 << 58), Err(Error::OutOfMemory));
        assert_eq!(vec![0_u8].try_grow_to(1 << 62), Err(Error::OutOfMemory));
    }

    #[test]
    fn aligned_buffers_start_on_a_cache_line() {
        for len in [1, 17, 1000] {
            let buffer = AlignedBuffer::<f32>::zeroed(len).unwrap();
            assert_eq!((buffer.len(), buffer.as_ptr().addr() % CACHE_LINE), (len, 0));
        }
    }
}
