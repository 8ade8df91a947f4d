//! An array of variable-length byte strings in one buffer.

use crate::Result;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::prefetch;

/// Concatenated byte strings and their offsets: the layout of Arrow and of model files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct StringArray {
    bytes: Vec<u8>,
    /// The start offset of each string, followed by `bytes.len()`.
    offsets: Vec<i64>,
}

impl Default for StringArray {
    fn default() -> Self {
        Self { bytes: Vec::new(), offsets: vec![0] }
    }
}

impl StringArray {
    /// Creates an empty array with capacity for `n_bytes` of string data.
    pub fn with_capacity(n_bytes: usize) -> Result<Self> {
        Ok(Self { bytes: memory::with_capacity(n_bytes)?, offsets: vec![0] })
    }

    /// Maps each of `sources` to a string, which `write_string` appends to the buffer.
    pub fn from_mapped(
        sources: &[&[u8]],
        write_string: impl Fn(&[u8], &mut Vec<u8>) -> Result<()>,
    ) -> Result<Self> {
        let mut strings = Self::with_capacity(sources.iter().map(|source| source.len()).sum())?;
        for source in sources {
            write_string(source, &mut strings.bytes)?;
            strings.offsets.try_push(strings.bytes.len() as i64)?;
        }
        Ok(strings)
    }

    /// Appends a string.
    #[inline]
    pub fn push(&mut self, string: &[u8]) -> Result<()> {
        self.bytes.try_extend(string)?;
        self.offsets.try_push(self.bytes.len() as i64)
    }

    /// Concatenates `arrays`.
    pub fn concat<'a>(arrays: impl Iterator<Item = &'a Self> + Clone) -> Result<Self> {
        let mut bytes = memory::with_capacity(arrays.clone().map(|array| array.bytes.len()).sum())?;
        let mut offsets = memory::with_capacity(1 + arrays.clone().map(Self::len).sum::<usize>())?;
        offsets.push(0);
        for array in arrays {
            offsets.extend(array.offsets[1..].iter().map(|offset| bytes.len() as i64 + offset));
            bytes.extend_from_slice(&array.bytes);
        }
        Ok(Self { bytes, offsets })
    }

    /// Returns the number of strings.
    pub fn len(&self) -> usize {
        self.offsets.len() - 1
    }

    /// Returns whether the array has no strings.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Returns the string at `index`.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    #[inline]
    pub(super) fn prefetch_offset(&self, index: usize) {
        prefetch(&self.offsets[index]);
    }

    /// Prefetches the string at `index`. This loads its offset, which should be prefetched first.
    #[inline]
    pub(super) fn prefetch_bytes(&self, index: usize) {
        prefetch(self.bytes.as_ptr().wrapping_add(self.offsets[index] as usize));
    }

    /// Iterates over the strings.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Returns the bytes and the offsets.
    pub fn into_parts(self) -> (Vec<u8>, Vec<i64>) {
        (self.bytes, self.offsets)
    }
}
