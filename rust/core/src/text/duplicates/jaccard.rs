//! Verification of candidate pairs by the Jaccard similarity `|A ∩ B| / |A ∪ B|` of their bigram
//! sets. The boilerplate in `A ∩ B` counts as at most [`MAX_BOILERPLATE_BIGRAMS`] elements.

use std::collections::HashMap;

use super::MAX_DOCUMENT_FREQUENCY;
use super::bigrams::BigramHasher;
use crate::Result;
use crate::runtime::{Context, memory};
use crate::text::analyzer::AnalyzerScratch;

const MIN_SIMILARITY: f64 = 0.7;
const MAX_BOILERPLATE_BIGRAMS: usize = 40;
const DOCUMENTS_PER_TASK: usize = 64;
const PAIRS_PER_TASK: usize = 256;

/// Returns the `candidates` whose similarity is at least [`MIN_SIMILARITY`].
pub fn verify_candidates(
    context: &Context,
    hasher: BigramHasher,
    documents: &[&[u8]],
    candidates: &[(u32, u32)],
) -> Result<Vec<(u32, u32)>> {
    let mut is_candidate = memory::zeroed::<bool>(documents.len())?;
    for &(index_a, index_b) in candidates {
        is_candidate[index_a as usize] = true;
        is_candidate[index_b as usize] = true;
    }
    let mut bigram_sets = memory::collect(documents.iter().map(|_| Vec::<u32>::new()))?;
    context.for_each_with(
        &mut context.create_scratch::<AnalyzerScratch>(),
        bigram_sets.chunks_mut(DOCUMENTS_PER_TASK).enumerate(),
        |scratch, (task_index, sets)| {
            let indexed_sets = sets.iter_mut().zip(task_index * DOCUMENTS_PER_TASK..);
            for (set, index) in indexed_sets.filter(|&(_, index)| is_candidate[index]) {
                hasher.hash_bigrams(context, documents[index], scratch, set)?;
                set.sort_unstable();
                set.dedup();
            }
            Ok(())
        },
    )?;
    let mut frequencies = HashMap::<u32, u32>::new();
    for set in bigram_sets.iter().filter(|set| !set.is_empty()) {
        context.check_interrupt()?;
        frequencies.try_reserve(set.len())?;
        set.iter().for_each(|&hash| *frequencies.entry(hash).or_default() += 1);
    }
    // The lowest bit of each hash is replaced by a boilerplate flag.
    context.for_each(bigram_sets.chunks_mut(DOCUMENTS_PER_TASK), |sets| {
        for hash in sets.iter_mut().flatten() {
            *hash = *hash & !1 | u32::from(frequencies[hash] > MAX_DOCUMENT_FREQUENCY);
        }
        Ok(())
    })?;
    let blocks = context.map(candidates.chunks(PAIRS_PER_TASK), |pairs| {
        let is_match = |pair: &&(u32, u32)| {
            compute_similarity(&bigram_sets[pair.0 as usize], &bigram_sets[pair.1 as usize])
                >= MIN_SIMILARITY
        };
        Ok(Vec::from_iter(pairs.iter().filter(is_match).copied()))
    })?;
    let mut matches = memory::with_capacity(blocks.iter().map(Vec::len).sum())?;
    blocks.into_iter().for_each(|block| matches.extend(block));
    Ok(matches)
}

/// Computes the similarity of two sorted sets of hashes, whose lowest bit flags boilerplate.
fn compute_similarity(set_a: &[u32], set_b: &[u32]) -> f64 {
    let mut index_a = 0;
    let mut index_b = 0;
    let mut n_shared = 0;
    let mut n_boilerplate = 0;
    while let (Some(a), Some(b)) = (set_a.get(index_a), set_b.get(index_b)) {
        n_shared += usize::from(a == b);
        n_boilerplate += usize::from(a == b && a & 1 == 1);
        index_a += usize::from(a <= b);
        index_b += usize::from(b <= a);
    }
    let n_different = set_a.len() + set_b.len() - 2 * n_shared;
    let n_counted = n_shared - n_boilerplate.saturating_sub(MAX_BOILERPLATE_BIGRAMS);
    n_counted as f64 / (n_counted + n_different) as f64
}
