//! Symmetrization heuristics, which combine the links of both directions into one set.
//!
//! Koehn, Och and Marcu (2003), "Statistical Phrase-Based Translation".

use std::collections::BTreeSet;

use super::{SOURCE, TARGET};

/// A source position and a target position.
pub type Link = [u32; 2];

/// A symmetrization heuristic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symmetrization {
    /// Only the forward links.
    Forward,
    /// Only the reverse links.
    Reverse,
    /// The links that are in both directions.
    Intersection,
    /// The links that are in either direction.
    Union,
    /// The intersection, extended by adjacent links of the union that have an unaligned token.
    GrowDiag,
    /// [`Self::GrowDiag`], followed by each link of the union that has an unaligned token.
    GrowDiagFinal,
    /// [`Self::GrowDiag`], followed by each link of the union that has two unaligned tokens.
    GrowDiagFinalAnd,
}

#[derive(Default)]
struct Alignment {
    links: BTreeSet<Link>,
    /// Indexed by language.
    aligned_positions: [BTreeSet<u32>; 2],
}

impl Alignment {
    fn insert_link(&mut self, link: Link) {
        self.links.insert(link);
        self.aligned_positions[SOURCE].insert(link[SOURCE]);
        self.aligned_positions[TARGET].insert(link[TARGET]);
    }

    fn count_unaligned_tokens(&self, link: Link) -> usize {
        (0..2)
            .filter(|&language| !self.aligned_positions[language].contains(&link[language]))
            .count()
    }

    /// Returns whether the 3×3 neighborhood of `[i, j]` contains a link.
    fn has_adjacent_link(&self, [i, j]: Link) -> bool {
        (i.saturating_sub(1)..=i.saturating_add(1)).any(|i| {
            self.links.range([i, j.saturating_sub(1)]..=[i, j.saturating_add(1)]).next().is_some()
        })
    }
}

/// Returns the symmetrized links in sorted order. Candidate links are also visited in that order.
pub fn symmetrize_links(forward: &[Link], reverse: &[Link], method: Symmetrization) -> Vec<Link> {
    let forward: BTreeSet<Link> = forward.iter().copied().collect();
    let reverse: BTreeSet<Link> = reverse.iter().copied().collect();
    let min_unaligned_tokens = match method {
        Symmetrization::Forward => return forward.into_iter().collect(),
        Symmetrization::Reverse => return reverse.into_iter().collect(),
        Symmetrization::Intersection => return forward.intersection(&reverse).copied().collect(),
        Symmetrization::Union => return forward.union(&reverse).copied().collect(),
        // A link has only two tokens, so this disables the final step.
        Symmetrization::GrowDiag => 3,
        Symmetrization::GrowDiagFinal => 1,
        Symmetrization::GrowDiagFinalAnd => 2,
    };
    let mut alignment = Alignment::default();
    forward.intersection(&reverse).for_each(|&link| alignment.insert_link(link));
    let mut previous_link_count = 0;
    while previous_link_count < alignment.links.len() {
        previous_link_count = alignment.links.len();
        for &link in forward.symmetric_difference(&reverse) {
            if alignment.count_unaligned_tokens(link) > 0 && alignment.has_adjacent_link(link) {
                alignment.insert_link(link);
            }
        }
    }
    for &link in forward.iter().chain(&reverse) {
        if alignment.count_unaligned_tokens(link) >= min_unaligned_tokens {
            alignment.insert_link(link);
        }
    }
    alignment.links.into_iter().collect()
}
