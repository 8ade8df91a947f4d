//! Rank encoding: replaces each value by its index among the sorted distinct values.

use crate::Result;
use crate::runtime::memory::{self, TryGrow};

/// The maximum number of distinct values for which a column is deduplicated by hashing.
const MAX_HASHED_VALUES: usize = 512;

/// Returns the distinct non-NaN `values` in ascending order, and the rank of each of `values`. The
/// rank of NaN is the number of distinct values.
pub fn encode_ranks(values: &[f64]) -> Result<(Vec<f64>, Vec<u32>)> {
    const NAN_KEY: i64 = i64::MAX;
    if values.len() > MAX_HASHED_VALUES
        && let Some((unsorted_values, mut codes)) = encode_by_hashing(values)?
    {
        let (distinct_values, code_ranks) = encode_ranks(&unsorted_values)?;
        codes.iter_mut().for_each(|code| *code = code_ranks[*code as usize]);
        return Ok((distinct_values, codes));
    }
    // Adding 0.0 converts -0.0 to 0.0.
    let to_sort_key = |value: f64| {
        let bits = (value + 0.0).to_bits() as i64;
        if value.is_nan() { NAN_KEY } else { bits ^ ((bits >> 63) & i64::MAX) }
    };
    let indexed_values = values.iter().zip(0..values.len() as u32);
    let mut keys =
        memory::collect(indexed_values.map(|(&value, index)| (to_sort_key(value), index)))?;
    keys.sort_unstable_by_key(|&(key, _)| key);
    let mut distinct_values = Vec::new();
    let mut ranks = memory::zeroed::<u32>(values.len())?;
    for group in keys.chunk_by(|a, b| a.0 == b.0) {
        group.iter().for_each(|&(_, index)| ranks[index as usize] = distinct_values.len() as u32);
        let (key, index) = group[0];
        if key != NAN_KEY {
            distinct_values.try_push(values[index as usize] + 0.0)?;
        }
    }
    Ok((distinct_values, ranks))
}

/// Returns the distinct `values` in order of first occurrence and the index of each value among
/// them, or `None` if there are more than [`MAX_HASHED_VALUES`]. This is several times faster than
/// sorting.
fn encode_by_hashing(values: &[f64]) -> Result<Option<(Vec<f64>, Vec<u32>)>> {
    const TABLE_BITS: u32 = 12;
    const EMPTY: u16 = u16::MAX;
    const FIBONACCI_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    let mut table = [EMPTY; 1 << TABLE_BITS];
    let mut distinct_values = Vec::<f64>::new();
    let mut codes = memory::with_capacity(values.len())?;
    for value in values {
        let bits = value.to_bits();
        let hash = (bits ^ bits >> 32).wrapping_mul(FIBONACCI_MULTIPLIER);
        let mut slot = (hash >> (64 - TABLE_BITS)) as usize;
        while table[slot] != EMPTY && distinct_values[usize::from(table[slot])].to_bits() != bits {
            slot = (slot + 1) % table.len();
        }
        if table[slot] == EMPTY {
            if distinct_values.len() == MAX_HASHED_VALUES {
                return Ok(None);
            }
            table[slot] = distinct_values.len() as u16;
            distinct_values.push(*value);
        }
        codes.push(u32::from(table[slot]));
    }
    Ok(Some((distinct_values, codes)))
}

/// Returns the union of two strictly ascending `lists`, and for each list a map from its ranks to
/// those of the union. Each map has capacity for one more entry, the rank of a missing value.
pub fn merge_ranks(lists: [&[f64]; 2]) -> Result<(Vec<f64>, [Vec<u32>; 2])> {
    let mut merged = memory::with_capacity(lists[0].len() + lists[1].len())?;
    let mut rank_maps =
        [memory::zeroed::<u32>(lists[0].len() + 1)?, memory::zeroed::<u32>(lists[1].len() + 1)?];
    let mut cursors = [0, 0];
    while cursors[0] < lists[0].len() || cursors[1] < lists[1].len() {
        let heads = [0, 1].map(|list| *lists[list].get(cursors[list]).unwrap_or(&f64::INFINITY));
        let min_value = heads[0].min(heads[1]);
        for list in [0, 1] {
            rank_maps[list][cursors[list]] = merged.len() as u32;
            cursors[list] += usize::from(heads[list] == min_value);
        }
        merged.push(min_value);
    }
    rank_maps.iter_mut().zip(cursors).for_each(|(rank_map, len)| rank_map.truncate(len));
    Ok((merged, rank_maps))
}
