//! Term counting with a fixed vocabulary.

use std::sync::Mutex;

use super::analyzer::{Analyzer, AnalyzerScratch};
use super::csr::{CountBlock, CsrArrays, OutputElement, RowCounter, TermCount};
use super::term_frequency::TermFrequencies;
use super::term_table::{ProbeScratch, TermTable};
use super::weighting::Weighting;
use crate::runtime::Context;
use crate::{Result, ensure};

/// A mapping from terms to column indices.
pub struct Vocabulary {
    table: TermTable,
    /// Reused across calls, since zeroing `n_terms` counts is slower than analyzing a short text.
    cached_frequencies: Mutex<TermFrequencies>,
}

impl Vocabulary {
    /// Creates the vocabulary in which `terms[i]` has column `i`.
    pub fn new(context: &Context, terms: &[&[u8]]) -> Result<Self> {
        let table = TermTable::from_terms(context, terms)?;
        ensure!(
            table.len() == terms.len(),
            "vocabulary has {} terms, but only {} are distinct; remove the duplicates",
            terms.len(),
            table.len()
        );
        Ok(Self { table, cached_frequencies: Mutex::default() })
    }

    /// Returns the number of terms.
    pub fn n_terms(&self) -> usize {
        self.table.len()
    }

    /// Returns the weighted document-term matrix of `documents`.
    pub fn transform<V: OutputElement>(
        &self,
        context: &Context,
        analyzer: &Analyzer,
        documents: &[&[u8]],
        weighting: Weighting,
    ) -> Result<CsrArrays<V>> {
        let create_counter = || VocabularyCounter::new(analyzer, self);
        CsrArrays::from_documents(context, documents, create_counter, self.n_terms(), weighting)
    }
}

/// A per-thread counter that ignores out-of-vocabulary terms.
pub(super) struct VocabularyCounter<'a> {
    analyzer: &'a Analyzer,
    vocabulary: &'a Vocabulary,
    analyzer_scratch: AnalyzerScratch,
    probe_scratch: ProbeScratch,
    ids: Vec<u32>,
    frequencies: TermFrequencies,
}

impl<'a> VocabularyCounter<'a> {
    pub fn new(analyzer: &'a Analyzer, vocabulary: &'a Vocabulary) -> Self {
        let frequencies = vocabulary
            .cached_frequencies
            .try_lock()
            .map(|mut cached| std::mem::take(&mut *cached))
            .unwrap_or_default();
        Self {
            analyzer,
            vocabulary,
            analyzer_scratch: AnalyzerScratch::default(),
            probe_scratch: ProbeScratch::default(),
            ids: Vec::new(),
            frequencies,
        }
    }

    /// Counts the in-vocabulary terms of `document`.
    pub fn count_terms(
        &mut self,
        context: &Context,
        document: &[u8],
    ) -> Result<impl ExactSizeIterator<Item = TermCount>> {
        self.analyzer.analyze(context, document, &mut self.analyzer_scratch, |terms| {
            self.vocabulary.table.find_ids(terms, &mut self.ids, &mut self.probe_scratch);
            self.frequencies.add_ids(&self.ids, self.vocabulary.n_terms())
        })?;
        Ok(self.frequencies.drain())
    }
}

impl Drop for VocabularyCounter<'_> {
    fn drop(&mut self) {
        if self.frequencies.is_reusable()
            && let Ok(mut cached) = self.vocabulary.cached_frequencies.try_lock()
        {
            std::mem::swap(&mut *cached, &mut self.frequencies);
        }
    }
}

impl RowCounter for VocabularyCounter<'_> {
    fn count_row(
        &mut self,
        context: &Context,
        document: &[u8],
        block: &mut CountBlock,
    ) -> Result<()> {
        block.push_row(self.count_terms(context, document)?)
    }
}
