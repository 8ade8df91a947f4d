//! Candidate pairs of near-duplicates, by locality-sensitive hashing of MinHash signatures
//! (Broder, 1997, "On the resemblance and containment of documents").
//!
//! A signature has `b = N_BANDS` bands of `r = BAND_WIDTH` hashes. Two documents with Jaccard
//! similarity `s` agree in at least one band with probability `1 - (1 - s^r)^b`, which is 0.999 at
//! the threshold `s = 0.7`.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use pulp::Simd;

use super::bigrams::BigramHasher;
use crate::runtime::memory::{self, TryGrow};
use crate::runtime::{Context, fmix32};
use crate::text::analyzer::AnalyzerScratch;
use crate::text::partition_documents;
use crate::{Result, simd};

const N_BANDS: usize = 16;
const BAND_WIDTH: usize = 3;
const N_HASHES: usize = N_BANDS * BAND_WIDTH;
/// A document is compared with the first document in its bucket, and with this many predecessors.
const WINDOW_LEN: usize = 3;

pub struct Signature {
    pub byte_digest: u64,
    /// Equals `byte_digest` if the document has no tokens.
    pub token_digest: u64,
    has_tokens: bool,
    min_hashes: [u32; N_HASHES],
}

pub fn compute_signatures(
    context: &Context,
    hasher: BigramHasher,
    documents: &[&[u8]],
) -> Result<Vec<Signature>> {
    let mut scratch = context.create_scratch::<(AnalyzerScratch, Vec<u32>)>();
    let digester = BuildHasherDefault::<DefaultHasher>::default();
    let ranges = partition_documents(documents)?.into_iter();
    let blocks = context.map_with(&mut scratch, ranges, |(scratch, hashes), range| {
        let mut signatures = memory::with_capacity(range.len())?;
        for document in &documents[range] {
            hasher.hash_bigrams(context, document, scratch, hashes)?;
            let byte_digest = digester.hash_one(document.trim_ascii());
            let has_tokens = hashes.len() > 1;
            signatures.push(Signature {
                byte_digest,
                token_digest: if has_tokens { digester.hash_one(&*hashes) } else { byte_digest },
                has_tokens,
                min_hashes: compute_min_hashes(hashes),
            });
        }
        Ok(signatures)
    })?;
    let mut signatures = memory::with_capacity(documents.len())?;
    blocks.into_iter().for_each(|block| signatures.extend(block));
    Ok(signatures)
}

#[pulp::with_simd(compute_min_hashes = simd::arch())]
#[inline(always)]
fn compute_min_hashes_with<S: Simd>(_: S, hashes: &[u32]) -> [u32; N_HASHES] {
    let multipliers: [u32; N_HASHES] = std::array::from_fn(|lane| fmix32(lane as u32 + 1) | 1);
    let mut minima = [u32::MAX; N_HASHES];
    for hash in hashes {
        for (minimum, multiplier) in minima.iter_mut().zip(&multipliers) {
            *minimum = hash.wrapping_mul(*multiplier).min(*minimum);
        }
    }
    minima
}

/// Returns the sorted pairs of documents that agree in one band and in at least half of their
/// hashes. Only the representatives of `normalized_groups` are considered.
pub fn find_candidates(
    context: &Context,
    signatures: &[Signature],
    normalized_groups: &[u32],
) -> Result<Vec<(u32, u32)>> {
    let is_similar = |index_a: u32, index_b: u32| {
        let hashes_a = &signatures[index_a as usize].min_hashes;
        let hashes_b = &signatures[index_b as usize].min_hashes;
        2 * hashes_a.iter().zip(hashes_b).filter(|(a, b)| a == b).count() >= N_HASHES
    };
    let pairs_by_band = context.map(0..N_BANDS, |band| {
        // The high 32 bits of an entry are the bucket key, and the low 32 bits the document index.
        let mut entries = memory::with_capacity::<u64>(signatures.len())?;
        for (index, signature) in signatures.iter().enumerate() {
            if signature.has_tokens && normalized_groups[index] as usize == index {
                let hashes = &signature.min_hashes[band * BAND_WIDTH..][..BAND_WIDTH];
                let key = hashes.iter().fold(0, |key, hash| fmix32(key ^ hash));
                entries.push(u64::from(key) << 32 | index as u64);
            }
        }
        entries.sort_unstable();
        context.check_interrupt()?;
        let mut pairs = Vec::new();
        for bucket in entries.chunk_by(|a, b| a >> 32 == b >> 32) {
            for (position, &entry) in bucket.iter().enumerate().skip(1) {
                let window = &bucket[position.saturating_sub(WINDOW_LEN).max(1)..position];
                for &predecessor in bucket[..1].iter().chain(window) {
                    if is_similar(predecessor as u32, entry as u32) {
                        pairs.try_push((predecessor as u32, entry as u32))?;
                    }
                }
            }
        }
        Ok(pairs)
    })?;
    let mut candidates = Vec::new();
    for pairs in pairs_by_band {
        context.check_interrupt()?;
        candidates.try_reserve(pairs.len())?;
        candidates.extend(pairs);
        candidates.sort();
        candidates.dedup();
    }
    Ok(candidates)
}
