//! An open-addressing hash table, with linear probing, that maps terms to consecutive ids.
//!
//! A term of up to 15 bytes is stored inline as a 128-bit key, so it is loaded, hashed and compared
//! without a loop. Keys are stored in insertion order, which packs the frequent ones into few cache
//! lines, and a slot has only 32 bits. Lookups are batched, so that their cache misses overlap.

use std::hash::{BuildHasher, RandomState};

use super::StringArray;
use super::tokenize::Span;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::simd::prefetch;
use crate::{Result, ensure};

pub const KEY_BYTES: usize = size_of::<Key>();
/// The number of leading bytes of a term that every key contains.
pub const PREFIX_BYTES: usize = 11;
/// The id of a term that is not in the table.
pub const UNKNOWN_ID: u32 = u32::MAX;
/// Reading a long term takes three dependent loads: its key, its offset and its bytes.
pub const N_PREFETCH_STAGES: usize = 3;
/// Ids are used as `i32` column indices.
const MAX_TERMS: usize = i32::MAX as usize - 1;
/// The number of terms that are prefetched together. An index into a batch must fit in a `u8`.
const PROBE_BATCH_LEN: usize = 256;
/// A fixed table with fewer terms has a load factor of at most 1/4, so that few lookups need a
/// second probe. A larger one is bound by memory latency at any load factor.
const MAX_LOW_LOAD_TERMS: usize = 1 << 18;

/// A little-endian key. For a short term: its bytes, zero padding, and its length in the top byte.
/// For a long term: its prefix, its 1-based index in `long_terms`, and [`LONG_TERM_MARKER`].
type Key = u128;
const LONG_TERM_MARKER: u8 = 0xff;
/// Differs from every term's key, since its top byte is not a valid length.
const SENTINEL_KEY: Key = 0x80 << 120;

/// `PREFIX_MASKS[len]` selects the first `len` bytes of a key.
static PREFIX_MASKS: [u128; KEY_BYTES] = {
    let mut masks = [0; KEY_BYTES];
    let mut len = 0;
    while len < KEY_BYTES {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};

/// Terms as spans of `text`, which has at least [`KEY_BYTES`] of padding after the last span.
#[derive(Clone, Copy)]
pub struct TermBatch<'a> {
    pub text: &'a [u8],
    pub spans: &'a [Span],
}

/// Per-thread buffers for a batch of lookups.
pub struct ProbeScratch {
    keys: [Key; PROBE_BATCH_LEN],
    hashes: [u64; PROBE_BATCH_LEN],
    /// The batch indices of the terms that the first probe did not resolve.
    unresolved: [u8; PROBE_BATCH_LEN],
}

impl Default for ProbeScratch {
    fn default() -> Self {
        Self {
            keys: [0; PROBE_BATCH_LEN],
            hashes: [0; PROBE_BATCH_LEN],
            unresolved: [0; PROBE_BATCH_LEN],
        }
    }
}

pub struct TermTable {
    /// The length is a power of two, and the load factor is at most 1/2. An empty slot is zero.
    /// Otherwise the low `log2(len)` bits are `id + 1`, and the high bits are a tag from the hash.
    slots: Vec<u32>,
    keys: Vec<Key>,
    long_terms: StringArray,
    /// Random, to prevent hash flooding. No result depends on them.
    seeds: [u64; 2],
}

impl Default for TermTable {
    fn default() -> Self {
        let random_state = RandomState::new();
        Self {
            slots: vec![0; 16],
            keys: Vec::new(),
            long_terms: StringArray::default(),
            seeds: [0, 1].map(|index| random_state.hash_one(index)),
        }
    }
}

impl TermTable {
    /// Builds a table in which each id is an index into `terms`, after duplicates are removed.
    pub fn from_terms(context: &Context, terms: &[&[u8]]) -> Result<Self> {
        let mut table = Self::default();
        table.reserve(if terms.len() < MAX_LOW_LOAD_TERMS {
            2 * terms.len()
        } else {
            terms.len()
        })?;
        let mut text = Vec::new();
        let mut spans = Vec::new();
        let mut ids = Vec::new();
        let mut scratch = ProbeScratch::default();
        for terms in terms.chunks(PROBE_BATCH_LEN) {
            context.check_interrupt()?;
            text.clear();
            spans.clear();
            for term in terms {
                let end = text.len() + term.len();
                ensure!(
                    end < u32::MAX as usize,
                    "consecutive vocabulary terms total {end} bytes, but the limit is 4 GiB"
                );
                spans.push(Span { start: text.len() as u32, end: end as u32 });
                text.try_extend(term)?;
            }
            text.try_extend(&[0; KEY_BYTES])?;
            table.intern_terms(TermBatch { text: &text, spans: &spans }, &mut ids, &mut scratch)?;
        }
        Ok(table)
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Returns the bytes of a term. A short term is unpacked into `buffer`.
    #[inline]
    pub fn get_term<'a>(&'a self, id: usize, buffer: &'a mut [u8; KEY_BYTES]) -> &'a [u8] {
        *buffer = self.keys[id].to_le_bytes();
        match buffer[KEY_BYTES - 1] {
            LONG_TERM_MARKER => self.get_long_term(self.keys[id]),
            len => &buffer[..usize::from(len)],
        }
    }

    /// Returns the first [`PREFIX_BYTES`] of a term, little-endian, and its length, which is
    /// [`LONG_TERM_MARKER`] for a long term.
    #[inline]
    pub fn get_prefix(&self, id: usize) -> (u128, usize) {
        (self.keys[id] & PREFIX_MASKS[PREFIX_BYTES], (self.keys[id] >> 120) as usize)
    }

    /// Prefetches a term's key in `stage` 0, and a long term's offset and bytes in stages 1 and 2.
    #[inline]
    pub fn prefetch_term(&self, id: usize, stage: usize) {
        if stage == 0 {
            prefetch(&self.keys[id]);
        } else if is_long(self.keys[id]) {
            let index = get_long_term_index(self.keys[id]);
            match stage {
                1 => self.long_terms.prefetch_offset(index),
                _ => self.long_terms.prefetch_bytes(index),
            }
        }
    }

    /// Frees the slots. Afterwards, terms can be read by id but cannot be looked up.
    pub fn release_slots(&mut self) {
        memory::release(std::mem::take(&mut self.slots));
    }

    /// Drops the table, and returns the pages of its keys to the operating system.
    pub fn release_keys(self) {
        memory::release(self.keys);
    }

    #[inline]
    pub fn contains(&self, text: &[u8], span: Span) -> bool {
        let (key, hash) = self.compute_key_and_hash(text, span);
        self.probe_slots(key, hash, text, span).is_ok()
    }

    /// Sets `ids` to the ids of `terms`, with [`UNKNOWN_ID`] for those that are not in the table.
    pub fn find_ids(&self, terms: TermBatch, ids: &mut Vec<u32>, scratch: &mut ProbeScratch) {
        ids.resize(terms.spans.len(), 0);
        let span_batches = terms.spans.chunks(PROBE_BATCH_LEN);
        for (spans, ids) in span_batches.zip(ids.chunks_mut(PROBE_BATCH_LEN)) {
            for position in 0..self.probe_first_slots::<false>(terms.text, spans, ids, scratch) {
                let index = usize::from(scratch.unresolved[position]);
                let key = scratch.keys[index];
                let hash = scratch.hashes[index];
                ids[index] =
                    self.probe_slots(key, hash, terms.text, spans[index]).unwrap_or(UNKNOWN_ID);
            }
        }
    }

    /// Sets `ids` to the ids of `terms`, inserting those that are not in the table.
    pub fn intern_terms(
        &mut self,
        terms: TermBatch,
        ids: &mut Vec<u32>,
        scratch: &mut ProbeScratch,
    ) -> Result<()> {
        ids.resize(terms.spans.len(), 0);
        let span_batches = terms.spans.chunks(PROBE_BATCH_LEN);
        for (spans, ids) in span_batches.zip(ids.chunks_mut(PROBE_BATCH_LEN)) {
            self.reserve(spans.len())?;
            for position in 0..self.probe_first_slots::<true>(terms.text, spans, ids, scratch) {
                let index = usize::from(scratch.unresolved[position]);
                let key = scratch.keys[index];
                let hash = scratch.hashes[index];
                let span = spans[index];
                ids[index] = match self.probe_slots(key, hash, terms.text, span) {
                    Ok(id) => id,
                    Err(slot) => self.insert(slot, key, hash, span.get_bytes(terms.text))?,
                };
            }
        }
        Ok(())
    }

    /// Probes the first slot of each term without branching. That resolves a short term that is
    /// in the slot and, unless `INSERTING`, any term whose slot is empty. Lists the other terms in
    /// `scratch.unresolved`, and returns their count. Each loop prefetches for the next loop.
    #[inline(always)]
    fn probe_first_slots<const INSERTING: bool>(
        &self,
        text: &[u8],
        spans: &[Span],
        ids: &mut [u32],
        scratch: &mut ProbeScratch,
    ) -> usize {
        let len = spans.len().min(PROBE_BATCH_LEN);
        let slot_mask = self.slots.len() - 1;
        let slots = &self.slots[..=slot_mask];
        let ids = &mut ids[..len];
        for (index, &span) in spans[..len].iter().enumerate() {
            (scratch.keys[index], scratch.hashes[index]) = self.compute_key_and_hash(text, span);
            prefetch(slots.as_ptr().wrapping_add(scratch.hashes[index] as usize & slot_mask));
        }
        for (id, &hash) in ids.iter_mut().zip(&scratch.hashes) {
            // An empty slot wraps around to `UNKNOWN_ID`.
            *id = (slots[hash as usize & slot_mask] & slot_mask as u32).wrapping_sub(1);
            prefetch(self.keys.as_ptr().wrapping_add(*id as i32 as usize));
        }
        let stored_keys = if self.keys.is_empty() { &[SENTINEL_KEY] } else { &self.keys[..] };
        let mut n_unresolved = 0;
        for (chunk_index, (ids, keys)) in ids.chunks(64).zip(scratch.keys.chunks(64)).enumerate() {
            let mut unresolved_mask = 0_u64;
            for (bit, (&id, &key)) in ids.iter().zip(keys).enumerate() {
                let is_empty = id == UNKNOWN_ID;
                let is_match = stored_keys[(id as usize).min(stored_keys.len() - 1)] == key;
                let is_unresolved =
                    if INSERTING { is_empty | !is_match } else { !is_empty & !is_match };
                unresolved_mask |= u64::from(is_unresolved) << bit;
            }
            while unresolved_mask != 0 {
                scratch.unresolved[n_unresolved % PROBE_BATCH_LEN] =
                    64 * chunk_index as u8 + unresolved_mask.trailing_zeros() as u8;
                n_unresolved += 1;
                unresolved_mask &= unresolved_mask - 1;
            }
        }
        n_unresolved
    }

    /// Computes the lookup key and hash. The lookup key of a long term has no `long_terms` index,
    /// so it differs from every stored key.
    #[inline(always)]
    fn compute_key_and_hash(&self, text: &[u8], span: Span) -> (Key, u64) {
        let start = span.start as usize;
        let len = span.len();
        let leading_bytes = load_u128(&text[start..start + KEY_BYTES]);
        if len < KEY_BYTES {
            let key = leading_bytes & PREFIX_MASKS[len] | (len as u128) << 120;
            (key, self.hash_block(key, 0))
        } else {
            let prefix = leading_bytes & PREFIX_MASKS[PREFIX_BYTES];
            let key = prefix | u128::from(LONG_TERM_MARKER) << 120;
            (key, self.hash_long_term(span.get_bytes(text)))
        }
    }

    #[inline(always)]
    fn hash_block(&self, block: u128, state: u64) -> u64 {
        let low = block as u64 ^ self.seeds[0];
        let high = (block >> 64) as u64 ^ self.seeds[1] ^ state;
        let multiply_and_fold = |a: u64, b: u64| {
            let product = u128::from(a) * u128::from(b);
            product as u64 ^ (product >> 64) as u64
        };
        // With a single round, some seeds cluster short terms, which differ in few bits.
        multiply_and_fold(multiply_and_fold(low, high), 0x9e37_79b9_7f4a_7c15)
    }

    fn hash_long_term(&self, term: &[u8]) -> u64 {
        let blocks = term[..term.len() - 1].as_chunks::<KEY_BYTES>().0.iter();
        let state =
            blocks.fold(term.len() as u64, |state, block| self.hash_block(load_u128(block), state));
        self.hash_block(load_u128(&term[term.len() - KEY_BYTES..]), state)
    }

    #[inline(always)]
    fn get_long_term(&self, key: Key) -> &[u8] {
        self.long_terms.get(get_long_term_index(key))
    }

    /// Returns `Ok` with the term's id, or `Err` with the empty slot in which to insert it.
    #[inline(always)]
    fn probe_slots(
        &self,
        key: Key,
        hash: u64,
        text: &[u8],
        span: Span,
    ) -> std::result::Result<u32, usize> {
        let slot_mask = self.slots.len() - 1;
        let tag = compute_tag(hash, slot_mask);
        let mut slot = hash as usize & slot_mask;
        loop {
            let entry = self.slots[slot];
            if entry == 0 {
                return Err(slot);
            }
            if entry & !(slot_mask as u32) == tag {
                let id = (entry & slot_mask as u32) - 1;
                let stored_key = self.keys[id as usize];
                let is_match = if is_long(key) {
                    is_long(stored_key) && self.get_long_term(stored_key) == span.get_bytes(text)
                } else {
                    stored_key == key
                };
                if is_match {
                    return Ok(id);
                }
            }
            slot = (slot + 1) & slot_mask;
        }
    }

    #[inline(always)]
    fn insert(&mut self, slot: usize, mut key: Key, hash: u64, term: &[u8]) -> Result<u32> {
        if is_long(key) {
            self.long_terms.push(term)?;
            key |= (self.long_terms.len() as u128) << (8 * PREFIX_BYTES);
        }
        self.keys.push(key);
        self.slots[slot] = compute_tag(hash, self.slots.len() - 1) | self.keys.len() as u32;
        Ok(self.keys.len() as u32 - 1)
    }

    #[inline]
    fn reserve(&mut self, additional: usize) -> Result<()> {
        let min_capacity = self.keys.len().saturating_add(additional);
        if min_capacity > self.keys.capacity() || min_capacity > self.slots.len() / 2 {
            self.rehash(min_capacity)
        } else {
            Ok(())
        }
    }

    #[cold]
    fn rehash(&mut self, min_capacity: usize) -> Result<()> {
        validate_term_count(min_capacity)?;
        let n_slots = (2 * min_capacity).next_power_of_two().max(self.slots.len());
        let mut keys = memory::with_capacity(n_slots / 2)?;
        keys.extend_from_slice(&self.keys);
        memory::release(std::mem::replace(&mut self.keys, keys));
        let mut slots = memory::zeroed::<u32>(n_slots)?;
        let slot_mask = n_slots - 1;
        let mut hashes = [0; PROBE_BATCH_LEN];
        let first_ids = (0_u32..).step_by(PROBE_BATCH_LEN);
        for (keys, first_id) in self.keys.chunks(PROBE_BATCH_LEN).zip(first_ids) {
            for (&key, hash) in keys.iter().zip(&mut hashes) {
                *hash = if is_long(key) {
                    self.hash_long_term(self.get_long_term(key))
                } else {
                    self.hash_block(key, 0)
                };
                prefetch(&raw const slots[*hash as usize & slot_mask]);
            }
            for (id, &hash) in (first_id..).zip(&hashes[..keys.len()]) {
                let mut slot = hash as usize & slot_mask;
                while slots[slot] != 0 {
                    slot = (slot + 1) & slot_mask;
                }
                slots[slot] = compute_tag(hash, slot_mask) | (id + 1);
            }
        }
        memory::release(std::mem::replace(&mut self.slots, slots));
        Ok(())
    }
}

pub fn validate_term_count(n_terms: usize) -> Result<()> {
    ensure!(
        n_terms <= MAX_TERMS,
        "the vocabulary requires capacity for {n_terms} terms, but the limit is {MAX_TERMS}; use \
         HashingVectorizer"
    );
    Ok(())
}

#[inline(always)]
fn is_long(key: Key) -> bool {
    (key >> 120) as u8 == LONG_TERM_MARKER
}

#[inline(always)]
fn get_long_term_index(key: Key) -> usize {
    (key >> (8 * PREFIX_BYTES)) as u32 as usize - 1
}

#[inline(always)]
fn compute_tag(hash: u64, slot_mask: usize) -> u32 {
    (hash >> 32) as u32 & !(slot_mask as u32)
}

#[inline(always)]
fn load_u128(bytes: &[u8]) -> u128 {
    u128::from_le(bytemuck::pod_read_unaligned(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_differing_in_length_padding_or_suffix_get_distinct_ids() {
        let mut terms: Vec<Vec<u8>> =
            (0..70).flat_map(|len| [vec![0; len], vec![b'a'; len + 1]]).collect();
        terms.extend((0..3000).map(|n| format!("a long shared prefix {n}").into_bytes()));
        let duplicated_terms: Vec<_> = terms.iter().chain(&terms).map(Vec::as_slice).collect();
        let table = TermTable::from_terms(&Context::new(None, None), &duplicated_terms).unwrap();
        assert_eq!(table.len(), terms.len());
        for (id, term) in terms.iter().enumerate() {
            assert_eq!(table.get_term(id, &mut [0; KEY_BYTES]), term);
        }
    }
}
