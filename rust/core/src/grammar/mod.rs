//! Parsing and the E-step for probabilistic context-free grammars (PCFGs) and for the dependency
//! model with valence (DMV).
//!
//! The M-steps are in Python, so that tests can compare each E-step with exhaustive enumeration.

mod chart;
mod dmv;
mod outside;
mod rules;
mod viterbi;

pub use dmv::{Dmv, DmvArrays, DmvCounts};
pub use outside::{PcfgCounts, compute_expected_counts};
pub use rules::{Grammar, Rules};
pub use viterbi::{Parse, parse_sentences};

use std::ops::Range;

use crate::text::Sentences;
use crate::{Result, ensure};

/// The maximum sentence length, up to which the scaled probabilities of a chart cannot overflow.
pub const MAX_LENGTH: usize = 300;

fn check_max_length(max_length: usize) -> Result<()> {
    ensure!(max_length <= MAX_LENGTH, "max_length must be at most {MAX_LENGTH}, got {max_length}");
    Ok(())
}

/// Partitions `sentences` into blocks of about `block_cost`, with a cost cubic in sentence length.
fn partition_sentences(
    sentences: Sentences,
    max_length: usize,
    block_cost: usize,
) -> Result<Vec<Range<usize>>> {
    sentences.partition_by_cost(block_cost, |index| {
        (4 + sentences.token_range(index).len().min(max_length)).pow(3)
    })
}

/// Returns sentence `index`, or `None` if it is empty or longer than `max_length`.
fn get_parsable_sentence(
    sentences: Sentences<'_>,
    index: usize,
    max_length: usize,
) -> Option<&[u32]> {
    Some(sentences.get(index)).filter(|sentence| (1..=max_length).contains(&sentence.len()))
}

/// Adds `values` to `sums` element by element, up to the length of the shorter slice.
#[inline]
fn add_in_place(sums: &mut [f64], values: &[f64]) {
    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
}
