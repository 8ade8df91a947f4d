//! Learns a vocabulary and counts its terms in one pass.
//!
//! Each thread assigns local ids to terms, so counting needs no synchronization. The local
//! vocabularies are then merged into a sorted one, which is independent of the thread count.

use super::StringArray;
use super::analyzer::{Analyzer, AnalyzerScratch};
use super::csr::{CountBlock, CsrArrays, OutputElement, RowCounter, count_blocks};
use super::merge::{MergedVocabulary, merge_vocabularies};
use super::term_frequency::TermFrequencies;
use super::term_table::{ProbeScratch, TermTable, UNKNOWN_ID};
use super::weighting::Weighting;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::{Result, ensure};

/// Accumulates term counts over batches of documents.
#[derive(Default)]
pub struct TermCounter {
    vocabularies: Vec<LocalVocabulary>,
    /// Each block, with the index of the vocabulary that defines its ids.
    blocks: Vec<(usize, CountBlock)>,
    n_documents: usize,
}

/// The terms of the documents that one thread has counted.
#[derive(Default)]
pub(super) struct LocalVocabulary {
    pub table: TermTable,
    pub document_frequencies: Vec<u32>,
}

/// A per-thread counter that adds new terms to its vocabulary.
struct InterningCounter<'a> {
    analyzer: &'a Analyzer,
    vocabulary: LocalVocabulary,
    analyzer_scratch: AnalyzerScratch,
    probe_scratch: ProbeScratch,
    ids: Vec<u32>,
    frequencies: TermFrequencies,
}

impl RowCounter for InterningCounter<'_> {
    fn count_row(
        &mut self,
        context: &Context,
        document: &[u8],
        block: &mut CountBlock,
    ) -> Result<()> {
        let LocalVocabulary { table, document_frequencies } = &mut self.vocabulary;
        self.analyzer.analyze(context, document, &mut self.analyzer_scratch, |terms| {
            table.intern_terms(terms, &mut self.ids, &mut self.probe_scratch)?;
            self.frequencies.add_ids(&self.ids, table.len())
        })?;
        document_frequencies.try_grow_to(table.len())?;
        let entries = self.frequencies.drain();
        block.push_row(entries.inspect(|entry| document_frequencies[entry.id as usize] += 1))
    }
}

impl TermCounter {
    /// Counts a batch of documents. After an error, the counter must be discarded.
    pub fn add_documents(
        &mut self,
        context: &Context,
        analyzer: &Analyzer,
        documents: &[&[u8]],
    ) -> Result<()> {
        self.n_documents += documents.len();
        ensure!(
            self.n_documents <= u32::MAX as usize,
            "the corpus has at least {} documents, but the limit is {}",
            self.n_documents,
            u32::MAX
        );
        let n_vocabularies = self.vocabularies.len().max(context.n_threads());
        self.vocabularies.resize_with(n_vocabularies, LocalVocabulary::default);
        let create_counter = |vocabulary| InterningCounter {
            analyzer,
            vocabulary,
            analyzer_scratch: AnalyzerScratch::default(),
            probe_scratch: ProbeScratch::default(),
            ids: Vec::new(),
            frequencies: TermFrequencies::default(),
        };
        let mut counters: Vec<_> = self.vocabularies.drain(..).map(create_counter).collect();
        let blocks = count_blocks(context, documents, &mut counters);
        self.vocabularies.extend(counters.into_iter().map(|counter| counter.vocabulary));
        self.blocks.extend(blocks?);
        Ok(())
    }

    /// Returns the number of documents that were added.
    pub fn n_documents(&self) -> usize {
        self.n_documents
    }

    /// Merges the local vocabularies. Also returns the document frequency of each sorted term.
    pub fn merge_vocabularies(self, context: &Context) -> Result<(CorpusCounts, Vec<u32>)> {
        let (vocabulary, document_frequencies) = merge_vocabularies(context, self.vocabularies)?;
        Ok((CorpusCounts { vocabulary, blocks: self.blocks }, document_frequencies))
    }
}

/// The sorted vocabulary of a corpus, and the term counts of each document.
pub struct CorpusCounts {
    vocabulary: MergedVocabulary,
    blocks: Vec<(usize, CountBlock)>,
}

impl CorpusCounts {
    /// Counts the occurrences of each term in the corpus.
    pub fn count_occurrences(&self, context: &Context) -> Result<Vec<i64>> {
        let mut totals = memory::zeroed::<i64>(self.vocabulary.terms.len())?;
        for (thread, block) in &self.blocks {
            context.check_interrupt()?;
            let ranks = &self.vocabulary.ranks[self.vocabulary.thread_offsets[*thread]..];
            for entry in &block.entries {
                totals[ranks[entry.id as usize] as usize] += i64::from(entry.count);
            }
        }
        Ok(totals)
    }

    /// Returns the terms at `term_indices`, in that order, and the weighted matrix that has those
    /// terms as its columns.
    pub fn select_terms<V: OutputElement>(
        self,
        context: &Context,
        term_indices: &[i64],
        weighting: Weighting,
    ) -> Result<(StringArray, CsrArrays<V>)> {
        let MergedVocabulary { mut terms, mut ranks, thread_offsets } = self.vocabulary;
        if !term_indices.iter().copied().eq(0..terms.len() as i64) {
            let mut selected_terms = StringArray::default();
            let mut columns = memory::collect((0..terms.len()).map(|_| UNKNOWN_ID))?;
            for rank in term_indices.iter().map(|&rank| rank as usize) {
                ensure!(
                    columns.get(rank) == Some(&UNKNOWN_ID),
                    "term_indices contains {rank}, which is a duplicate or is not in [0, {})",
                    terms.len()
                );
                columns[rank] = selected_terms.len() as u32;
                selected_terms.push(terms.get(rank))?;
            }
            ranks.iter_mut().for_each(|rank| *rank = columns[*rank as usize]);
            terms = selected_terms;
        }
        let blocks = context.map(self.blocks.into_iter(), |(thread, mut block)| {
            block.remap_ids(&ranks[thread_offsets[thread]..]);
            Ok(block)
        })?;
        memory::release(ranks);
        let matrix = CsrArrays::from_blocks(context, blocks, terms.len(), weighting)?;
        Ok((terms, matrix))
    }
}
