//! Detection of duplicate and near-duplicate documents.
//!
//! Two documents are near-duplicates if the Jaccard similarity of their sets of token bigrams is
//! high, with a limited contribution from boilerplate ([`jaccard`]). The candidate pairs come from
//! MinHash with banding ([`minhash`]), so the time is linear in the corpus size.
//!
//! The groups are the connected components of that relation. Short messages with a common long
//! footer would still form one component, so each large component is regrouped without its footer.
//! Instances of a template that differ in a name or a number remain in one group.

mod bigrams;
mod jaccard;
mod minhash;

use std::collections::HashSet;

use self::bigrams::BigramHasher;
use self::jaccard::verify_candidates;
use self::minhash::{compute_signatures, find_candidates};
use super::analyzer::Analyzer;
use crate::runtime::{Context, memory};
use crate::{Result, ensure};

/// A bigram that occurs in more candidate documents than this is boilerplate.
const MAX_DOCUMENT_FREQUENCY: u32 = 20;
/// The maximum number of ignored footers per document, such as a signature and a disclaimer.
const MAX_FOOTERS: usize = 3;

/// Three partitions of the documents, from finest to coarsest. Each maps a document to the smallest
/// document index in its group.
pub struct DuplicateGroups {
    /// Groups with identical bytes, apart from leading and trailing whitespace.
    pub exact: Vec<u32>,
    /// Groups with identical token sequences.
    pub normalized: Vec<u32>,
    /// Groups of near-duplicates.
    pub near: Vec<u32>,
}

/// Groups `documents` by the tokens that `analyzer` extracts.
pub fn find_duplicates(
    context: &Context,
    analyzer: &Analyzer,
    documents: &[&[u8]],
) -> Result<DuplicateGroups> {
    let n_documents = documents.len();
    ensure!(
        n_documents < u32::MAX as usize,
        "n_documents={n_documents} must be less than {}",
        u32::MAX
    );
    let hasher = BigramHasher { analyzer, ignored_hashes: &HashSet::new(), mask_numbers: false };
    group_documents(context, hasher, documents, MAX_FOOTERS)
}

fn group_documents(
    context: &Context,
    hasher: BigramHasher,
    documents: &[&[u8]],
    max_footers: usize,
) -> Result<DuplicateGroups> {
    let signatures = compute_signatures(context, hasher, documents)?;
    let exact = group_by_digest(signatures.iter().map(|signature| signature.byte_digest))?;
    let normalized = group_by_digest(signatures.iter().map(|signature| signature.token_digest))?;
    let candidates = find_candidates(context, &signatures, &normalized)?;
    drop(signatures);
    // A union-find forest, in which the root of a set is its smallest index.
    let mut parents = memory::collect(normalized.iter().copied())?;
    for pair in verify_candidates(context, hasher, documents, &candidates)? {
        let [root_a, root_b] = <[u32; 2]>::from(pair).map(|index| find_root(&mut parents, index));
        parents[root_a.max(root_b) as usize] = root_a.min(root_b);
    }
    for index in 0..documents.len() {
        parents[index] = find_root(&mut parents, index as u32);
    }
    let mut groups = DuplicateGroups { exact, normalized, near: parents };
    if max_footers > 0 {
        split_footer_groups(context, hasher, documents, max_footers, &mut groups)?;
    }
    Ok(groups)
}

fn group_by_digest(digests: impl ExactSizeIterator<Item = u64>) -> Result<Vec<u32>> {
    let mut entries = memory::collect(digests.enumerate().map(|(i, digest)| (digest, i as u32)))?;
    entries.sort_unstable();
    let mut groups = memory::zeroed::<u32>(entries.len())?;
    for group in entries.chunk_by(|a, b| a.0 == b.0) {
        group.iter().for_each(|&(_, index)| groups[index as usize] = group[0].1);
    }
    Ok(groups)
}

/// Regroups each large group of near-duplicates that has a footer, ignoring that footer.
fn split_footer_groups(
    context: &Context,
    hasher: BigramHasher,
    documents: &[&[u8]],
    max_footers: usize,
    groups: &mut DuplicateGroups,
) -> Result<()> {
    let DuplicateGroups { normalized, near: near_groups, .. } = groups;
    // `(group, index)` for one document of each distinct token sequence.
    let mut entries = memory::collect(near_groups.iter().copied().zip(0..documents.len() as u32))?;
    entries.retain(|&(_, index)| normalized[index as usize] == index);
    entries.sort_unstable();
    let components = entries.chunk_by(|a, b| a.0 == b.0);
    for group in components.filter(|group| group.len() > MAX_DOCUMENT_FREQUENCY as usize) {
        let members = memory::collect(group.iter().map(|&(_, index)| documents[index as usize]))?;
        let footer = hasher.find_footer(context, &members)?;
        if footer.is_empty() {
            continue;
        }
        let hasher = BigramHasher { ignored_hashes: &(hasher.ignored_hashes | &footer), ..hasher };
        let subgroups = group_documents(context, hasher, &members, max_footers - 1)?;
        for (&(_, index), representative) in group.iter().zip(subgroups.near) {
            near_groups[index as usize] = group[representative as usize].1;
        }
    }
    for (index, &representative) in normalized.iter().enumerate() {
        near_groups[index] = near_groups[representative as usize];
    }
    Ok(())
}

/// Finds the root of `index` in a union-find forest, with path halving.
fn find_root(parents: &mut [u32], mut index: u32) -> u32 {
    while parents[index as usize] != index {
        parents[index as usize] = parents[parents[index as usize] as usize];
        index = parents[index as usize];
    }
    index
}
