//! The dependency model with valence (DMV), with Eisner's split-head dynamic program.
//!
//! For a sentence of `n` tokens, a head `h` and an end position `e` in either direction from `h`,
//! the chart contains the scores of three types of item:
//!
//! - *open*: `h` has dependents that span up to `e`, and its stop decision is not yet included;
//! - *closed*: the open item times the probability of stopping;
//! - *arc*: `e` is the outermost dependent of `h` so far, and only its half between the two is
//!   included.
//!
//! The *width* of an item is `|e - h|`.
//!
//! - Klein and Manning (2004), "Corpus-Based Induction of Syntactic Structure: Models of Dependency
//!   and Constituency".
//! - Eisner and Satta (1999), "Efficient Parsing for Bilexical Context-Free Grammars and Head
//!   Automaton Grammars".

use std::ops::Range;

use super::{add_in_place, check_max_length, get_parsable_sentence, partition_sentences};
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::text::Sentences;
use crate::{Result, ensure};

const LEFT: usize = 0;
const RIGHT: usize = 1;
const STOP: usize = 0;
const CONTINUE: usize = 1;

/// The cost of a block of sentences, in the units of [`partition_sentences`].
const BLOCK_COST: usize = 1 << 16;
/// The lower bound of the divisor of a token's arc weights, which prevents division by zero.
const MIN_WEIGHT_SCALE: f64 = 1e-100;
/// The E-step treats a sentence as unparsable unless its scaled likelihood exceeds this.
const MIN_SCALED_LIKELIHOOD: f64 = 1e-280;

/// The probabilities of a DMV, or the expected counts of its events. Direction 0 is left.
pub struct DmvArrays<T> {
    /// Indexed by the tag of the root.
    pub root: T,
    /// Indexed by `[head_tag, direction, dependent_tag]`.
    pub attachment: T,
    /// Indexed by `[head_tag, direction, has_dependent, decision]`. Decision 0 is to stop.
    pub decision: T,
}

/// The output of the E-step.
pub struct DmvCounts {
    /// The expected count of each event.
    pub counts: DmvArrays<Vec<f64>>,
    /// The log-likelihood of each sentence, or minus infinity if it is unparsable.
    pub log_likelihoods: Vec<f64>,
}

/// A DMV, bound to a set of tag sequences.
pub struct Dmv<'a> {
    sentences: Sentences<'a>,
    probabilities: DmvArrays<&'a [f64]>,
    max_length: usize,
    /// Whether each arc weight is divided by the arc length, as in the harmonic initializer.
    is_harmonic: bool,
}

/// The buffers of one thread.
#[derive(Default)]
struct Chart {
    n_tokens: usize,
    inside: ItemScores,
    outside: ItemScores,
    /// Indexed by `[head, dependent]`, with the root as head `n`. Each column is scaled separately.
    arc_weights: Vec<f64>,
}

/// Scores indexed by direction and `[head, end]`. The directions need separate matrices because
/// they differ where `head == end`.
#[derive(Default)]
struct ItemScores {
    open: [Vec<f64>; 2],
    closed: [Vec<f64>; 2],
    arc: [Vec<f64>; 2],
}

impl ItemScores {
    fn reset(&mut self, n_tokens: usize) -> Result<()> {
        for matrix in [&mut self.open, &mut self.closed, &mut self.arc].into_iter().flatten() {
            matrix.clear();
            matrix.try_grow_to(n_tokens * n_tokens)?;
        }
        Ok(())
    }
}

/// The tokens from `head` up to `width` positions away in `direction`.
#[derive(Clone, Copy)]
struct Span {
    direction: usize,
    head: usize,
    width: usize,
}

impl Span {
    /// Returns the position at `distance` from the head in the direction of the span.
    #[inline]
    fn get_position(self, distance: usize) -> usize {
        if self.direction == LEFT { self.head - distance } else { self.head + distance }
    }

    #[inline]
    fn end(self) -> usize {
        self.get_position(self.width)
    }
}

fn iter_spans(n_tokens: usize, width: usize) -> impl Iterator<Item = Span> {
    let left_spans = (width..n_tokens).map(move |head| Span { direction: LEFT, head, width });
    left_spans.chain((0..n_tokens - width).map(move |head| Span { direction: RIGHT, head, width }))
}

/// Iterates over the derivation scores of an open item, by the distance of its outermost dependent,
/// starting at 1.
#[inline]
fn iter_open_scores(n: usize, inside: &ItemScores, span: Span) -> impl Iterator<Item = f64> {
    let Span { direction, head, width } = span;
    (1..=width).map(move |distance| {
        let dependent = span.get_position(distance);
        inside.arc[direction][head * n + dependent]
            * inside.closed[direction][dependent * n + span.end()]
    })
}

/// Iterates over the scores of the complete trees, by the position of the root.
fn iter_root_scores(chart: &Chart) -> impl Iterator<Item = f64> {
    let n = chart.n_tokens;
    let closed = &chart.inside.closed;
    (0..n).map(move |root| {
        chart.arc_weights[n * n + root] * closed[LEFT][root * n] * closed[RIGHT][root * n + n - 1]
    })
}

/// Returns the index of the first maximum of the non-negative `scores`.
fn argmax(scores: impl Iterator<Item = f64>) -> usize {
    let select_best = |best: (usize, f64), candidate: (usize, f64)| {
        if candidate.1 > best.1 { candidate } else { best }
    };
    scores.enumerate().fold((0, -1.0), select_best).0
}

impl<'a> Dmv<'a> {
    /// Validates `probabilities`. The word ids of `sentences` are the tags of the model.
    pub fn new(
        sentences: Sentences<'a>,
        probabilities: DmvArrays<&'a [f64]>,
        max_length: usize,
        is_harmonic: bool,
    ) -> Result<Self> {
        check_max_length(max_length)?;
        let n_tags = sentences.n_words();
        let check_array = |name: &str, values: &[f64], expected_length: usize| -> Result<()> {
            ensure!(
                values.len() == expected_length,
                "{name} has {} elements, but expected {expected_length} for n_tags={n_tags}",
                values.len()
            );
            for value in values {
                ensure!(
                    (0.0..=1.0).contains(value),
                    "{name} probabilities must be between 0 and 1, got {value:?}"
                );
            }
            Ok(())
        };
        check_array("root", probabilities.root, n_tags)?;
        check_array("attachment", probabilities.attachment, 2 * n_tags * n_tags)?;
        check_array("decision", probabilities.decision, 8 * n_tags)?;
        Ok(Self { sentences, probabilities, max_length, is_harmonic })
    }

    fn get_attachment_index(&self, tags: &[u32], head: usize, dependent: usize) -> usize {
        let direction = usize::from(dependent > head);
        (tags[head] as usize * 2 + direction) * self.sentences.n_words() + tags[dependent] as usize
    }

    /// Returns the index and the probability of `decision`, for a head whose item has `width`.
    #[inline]
    fn get_decision(
        &self,
        tag: u32,
        direction: usize,
        width: usize,
        decision: usize,
    ) -> (usize, f64) {
        let index = ((tag as usize * 2 + direction) * 2 + usize::from(width > 0)) * 2 + decision;
        (index, self.probabilities.decision[index])
    }

    /// Computes `chart.arc_weights`, and returns the sum of the logarithms of the column divisors.
    ///
    /// Each token has exactly one head, so its divisor is a common factor of all trees.
    fn compute_arc_weights(&self, tags: &[u32], chart: &mut Chart) -> Result<f64> {
        let n = tags.len();
        let mut log_scale = 0.0;
        chart.n_tokens = n;
        chart.arc_weights.try_grow_to((n + 1) * n)?;
        for dependent in 0..n {
            let compute_weight = |head: usize| match head {
                _ if head == n => self.probabilities.root[tags[dependent] as usize],
                _ if head == dependent => 0.0,
                _ => {
                    let distance = if self.is_harmonic { head.abs_diff(dependent) } else { 1 };
                    let index = self.get_attachment_index(tags, head, dependent);
                    self.probabilities.attachment[index] / distance as f64
                }
            };
            let max_weight = (0..=n).map(compute_weight).fold(MIN_WEIGHT_SCALE, f64::max);
            (0..=n).for_each(|head| {
                chart.arc_weights[head * n + dependent] = compute_weight(head) / max_weight;
            });
            log_scale += max_weight.ln();
        }
        Ok(log_scale)
    }

    /// Iterates over the derivation scores of an arc item, by the width of the open item that it
    /// extends. The scores exclude the arc weight.
    #[inline]
    fn iter_arc_scores<'c>(
        &'c self,
        tags: &'c [u32],
        inside: &'c ItemScores,
        span: Span,
    ) -> impl Iterator<Item = f64> + 'c {
        let Span { direction, head, width } = span;
        let n = tags.len();
        let end = span.end();
        (0..width).map(move |inner_width| {
            inside.open[direction][head * n + span.get_position(inner_width)]
                * self.get_decision(tags[head], direction, inner_width, CONTINUE).1
                * inside.closed[1 - direction][end * n + span.get_position(inner_width + 1)]
        })
    }

    /// Computes the inside scores, and returns their reduction over all trees. `reduce` is addition
    /// or the maximum.
    fn run_inside_pass(
        &self,
        tags: &[u32],
        chart: &mut Chart,
        reduce: impl Fn(f64, f64) -> f64,
    ) -> Result<f64> {
        let n = tags.len();
        let inside = &mut chart.inside;
        inside.reset(n)?;
        for width in 0..n {
            for span in iter_spans(n, width) {
                let Span { direction, head, .. } = span;
                let cell = head * n + span.end();
                let arc_score = self.iter_arc_scores(tags, inside, span).fold(0.0, &reduce);
                inside.arc[direction][cell] = arc_score * chart.arc_weights[cell];
                let open_score = if width == 0 {
                    1.0
                } else {
                    iter_open_scores(n, inside, span).fold(0.0, &reduce)
                };
                inside.open[direction][cell] = open_score;
                inside.closed[direction][cell] =
                    open_score * self.get_decision(tags[head], direction, width, STOP).1;
            }
        }
        Ok(iter_root_scores(chart).fold(0.0, reduce))
    }

    /// Backpropagates through [`Self::run_inside_pass`], whose result was `scaled_likelihood`, and
    /// adds the expected count of each event to `counts`.
    fn run_outside_pass(
        &self,
        tags: &[u32],
        chart: &mut Chart,
        scaled_likelihood: f64,
        counts: &mut DmvArrays<Vec<f64>>,
    ) -> Result<()> {
        let n = chart.n_tokens;
        let Chart { inside, outside, arc_weights, .. } = chart;
        outside.reset(n)?;
        for root in 0..n {
            let left_score = inside.closed[LEFT][root * n];
            let right_score = inside.closed[RIGHT][root * n + n - 1];
            let root_weight = arc_weights[n * n + root] / scaled_likelihood;
            counts.root[tags[root] as usize] += root_weight * left_score * right_score;
            outside.closed[LEFT][root * n] += root_weight * right_score;
            outside.closed[RIGHT][root * n + n - 1] += root_weight * left_score;
        }
        for width in (0..n).rev() {
            for span in iter_spans(n, width) {
                let Span { direction, head, .. } = span;
                let end = span.end();
                let cell = head * n + end;
                let (stop_index, stop_probability) =
                    self.get_decision(tags[head], direction, width, STOP);
                counts.decision[stop_index] +=
                    outside.closed[direction][cell] * inside.closed[direction][cell];
                let open_outside = outside.open[direction][cell]
                    + outside.closed[direction][cell] * stop_probability;
                for dependent in (1..=width).map(|distance| span.get_position(distance)) {
                    let arc_cell = head * n + dependent;
                    let closed_cell = dependent * n + end;
                    outside.arc[direction][arc_cell] +=
                        open_outside * inside.closed[direction][closed_cell];
                    outside.closed[direction][closed_cell] +=
                        open_outside * inside.arc[direction][arc_cell];
                }
                for inner_width in 0..width {
                    let (continue_index, continue_probability) =
                        self.get_decision(tags[head], direction, inner_width, CONTINUE);
                    let open_cell = head * n + span.get_position(inner_width);
                    let closed_cell = end * n + span.get_position(inner_width + 1);
                    let arc_outside =
                        outside.arc[direction][cell] * arc_weights[cell] * continue_probability;
                    let open_inside = inside.open[direction][open_cell];
                    let closed_inside = inside.closed[1 - direction][closed_cell];
                    let posterior = arc_outside * open_inside * closed_inside;
                    counts.decision[continue_index] += posterior;
                    counts.attachment[self.get_attachment_index(tags, head, end)] += posterior;
                    outside.open[direction][open_cell] += arc_outside * closed_inside;
                    outside.closed[1 - direction][closed_cell] += arc_outside * open_inside;
                }
            }
        }
        Ok(())
    }

    fn create_zero_counts(&self) -> Result<DmvCounts> {
        let counts = DmvArrays {
            root: memory::zeroed(self.probabilities.root.len())?,
            attachment: memory::zeroed(self.probabilities.attachment.len())?,
            decision: memory::zeroed(self.probabilities.decision.len())?,
        };
        Ok(DmvCounts { counts, log_likelihoods: Vec::new() })
    }

    /// Runs the E-step.
    pub fn compute_expected_counts(&self, context: &Context) -> Result<DmvCounts> {
        let process_block = |chart: &mut Chart, block: &Range<usize>| {
            let mut block_result = self.create_zero_counts()?;
            for index in block.clone() {
                let mut log_likelihood = f64::NEG_INFINITY;
                if let Some(tags) = get_parsable_sentence(self.sentences, index, self.max_length) {
                    let log_scale = self.compute_arc_weights(tags, chart)?;
                    let scaled_likelihood =
                        self.run_inside_pass(tags, chart, std::ops::Add::add)?;
                    if scaled_likelihood > MIN_SCALED_LIKELIHOOD {
                        self.run_outside_pass(
                            tags,
                            chart,
                            scaled_likelihood,
                            &mut block_result.counts,
                        )?;
                        log_likelihood = scaled_likelihood.ln() + log_scale;
                    }
                }
                block_result.log_likelihoods.try_push(log_likelihood)?;
            }
            Ok(block_result)
        };
        let mut result = self.create_zero_counts()?;
        let block_cost = BLOCK_COST + self.probabilities.attachment.len();
        let blocks = partition_sentences(self.sentences, self.max_length, block_cost)?;
        context.map_in_order(&blocks, process_block, |block_result: DmvCounts| {
            add_in_place(&mut result.counts.root, &block_result.counts.root);
            add_in_place(&mut result.counts.attachment, &block_result.counts.attachment);
            add_in_place(&mut result.counts.decision, &block_result.counts.decision);
            result.log_likelihoods.try_extend(&block_result.log_likelihoods)
        })?;
        Ok(result)
    }

    /// Returns the 1-based position of the head of each token in the most probable tree. The value
    /// is 0 for the root, and -1 for every token of an unparsable sentence.
    pub fn predict_heads(&self, context: &Context) -> Result<Vec<i32>> {
        let Self { sentences, max_length, .. } = *self;
        let mut heads = memory::collect((0..sentences.word_ids().len()).map(|_| -1))?;
        let blocks = partition_sentences(sentences, max_length, BLOCK_COST)?;
        let token_counts =
            blocks.iter().map(|block| sentences.block_token_range(block.clone()).len());
        let tasks = blocks.iter().zip(memory::split_by_lengths(&mut heads, token_counts)?);
        context.for_each_with(
            &mut context.create_scratch(),
            tasks,
            |chart, (block, mut block_heads)| {
                for index in block.clone() {
                    let sentence_heads =
                        block_heads.split_off_mut(..sentences.token_range(index).len());
                    if let Some(tags) = get_parsable_sentence(sentences, index, max_length)
                        && let Some(sentence_heads) = sentence_heads
                    {
                        self.compute_arc_weights(tags, chart)?;
                        if self.run_inside_pass(tags, chart, f64::max)? > 0.0 {
                            self.backtrack_heads(tags, chart, sentence_heads);
                        }
                    }
                }
                Ok(())
            },
        )?;
        Ok(heads)
    }

    fn backtrack_heads(&self, tags: &[u32], chart: &Chart, heads: &mut [i32]) {
        let n = chart.n_tokens;
        let root = argmax(iter_root_scores(chart));
        heads[root] = 0;
        let mut stack = vec![
            Span { direction: LEFT, head: root, width: root },
            Span { direction: RIGHT, head: root, width: n - 1 - root },
        ];
        while let Some(span) = stack.pop() {
            let Span { direction, head, width } = span;
            if width > 0 {
                let distance = 1 + argmax(iter_open_scores(n, &chart.inside, span));
                let arc_span = Span { width: distance, ..span };
                let inner_width = argmax(self.iter_arc_scores(tags, &chart.inside, arc_span));
                let dependent = arc_span.end();
                heads[dependent] = head as i32 + 1;
                stack.push(Span { width: inner_width, ..span });
                stack.push(Span { direction, head: dependent, width: width - distance });
                stack.push(Span {
                    direction: 1 - direction,
                    head: dependent,
                    width: distance - inner_width - 1,
                });
            }
        }
    }
}
