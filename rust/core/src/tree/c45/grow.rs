//! Top-down growth of a C4.5 tree.

use super::builder::{BuilderNode, Partition, Split, TreeBuilder};
use super::compute_tolerance_scale;
use super::gain_ratio::{ColumnScorer, NodeContext, RowState, SplitScore, SplitStatus, XLogXTable};
use super::sorted_columns::{ColumnPartitioner, Segment, SortedColumns};
use crate::Result;
use crate::runtime::Context;
use crate::runtime::memory::{self, TryGrow};
use crate::tree::presort::RankedColumn;
use crate::tree::{TOLERANCE, TrainingData, compute_midpoint};

/// The target cost of one parallel scoring task, in numeric entries.
const ENTRIES_PER_TASK: usize = 1 << 13;
/// The number of samples of a nominal column that cost as much to score as one numeric entry.
const NOMINAL_SAMPLES_PER_ENTRY: usize = 4;
/// A nominal feature with at least this many categories per sample is excluded from the mean gain,
/// unless that is true of all features.
const HIGH_CARDINALITY_RATIO: f64 = 0.3;
/// J48's tolerance for comparing a gain with the mean gain.
const MEAN_GAIN_TOLERANCE: f64 = 1e-3;

struct Grower<'a> {
    builder: TreeBuilder<'a>,
    min_weight: f64,
    weights_are_counts: bool,
    x_log_x_table: XLogXTable,
    /// Whether the gain of each column is included in the mean gain.
    is_in_mean_gain: Vec<bool>,
    /// For each column, whether each rank occurs in the training samples.
    has_rank: Vec<Vec<bool>>,
    row_states: Vec<RowState>,
    scorers: Vec<ColumnScorer>,
    partitioner: ColumnPartitioner,
}

/// Grows an unpruned tree.
pub fn grow_tree<'a>(
    context: &Context,
    data: &TrainingData<'a>,
    min_weight: f64,
) -> Result<TreeBuilder<'a>> {
    let TrainingData { x, n_classes, weights_are_counts, .. } = *data;
    let root = BuilderNode::from_samples(data.collect_root_samples()?, n_classes)?;
    let n_samples = if weights_are_counts { root.weight } else { root.samples.len() as f64 };
    let has_high_cardinality = |column: &RankedColumn| {
        column.is_nominal
            && f64::from(column.n_ranks) > HIGH_CARDINALITY_RATIO * n_samples - TOLERANCE
    };
    let all_have_high_cardinality = match data.features {
        Some(features) => features
            .iter()
            .all(|&feature| x.columns.get(feature as usize).is_some_and(has_high_cardinality)),
        None => x.columns.iter().all(has_high_cardinality),
    };
    let mut grower = Grower {
        min_weight,
        weights_are_counts,
        x_log_x_table: XLogXTable::new(&root.samples)?,
        is_in_mean_gain: memory::collect(
            x.columns
                .iter()
                .map(|column| all_have_high_cardinality || !has_high_cardinality(column)),
        )?,
        has_rank: memory::collect(x.columns.iter().map(|_| Vec::new()))?,
        row_states: memory::zeroed(x.n_rows())?,
        partitioner: ColumnPartitioner::new(x.n_rows())?,
        scorers: context.create_scratch(),
        builder: TreeBuilder { x, n_classes, nodes: vec![root] },
    };
    let mut stack = Vec::new();
    if grower.is_splittable(0) {
        let samples = &grower.builder.nodes[0].samples;
        let sorted =
            SortedColumns::from_root_samples(context, data, samples, &mut grower.has_rank)?;
        stack.push((0, sorted));
    }
    while let Some((node_index, mut sorted)) = stack.pop() {
        context.check_interrupt()?;
        if let Some((column_index, score)) =
            grower.select_column(context, node_index, &mut sorted)?
        {
            let split = grower.create_split(column_index, score);
            grower.split_node(node_index, split, sorted, &mut stack)?;
        }
    }
    Ok(grower.builder)
}

impl Grower<'_> {
    fn is_splittable(&self, node_index: usize) -> bool {
        let node = &self.builder.nodes[node_index];
        node.weight > 2.0 * self.min_weight - TOLERANCE && node.compute_leaf_errors() >= TOLERANCE
    }

    /// Scores the segments of `sorted` in parallel, and returns their statuses grouped by task.
    fn score_columns(
        &mut self,
        context: &Context,
        node_index: usize,
        sorted: &SortedColumns,
    ) -> Result<Vec<Vec<SplitStatus>>> {
        let columns = &self.builder.x.columns;
        let node = NodeContext::new(
            &self.builder.nodes[node_index],
            &mut self.row_states,
            &self.x_log_x_table,
            self.min_weight,
            self.weights_are_counts,
        )?;
        let nominal_cost = node.samples.len() / NOMINAL_SAMPLES_PER_ENTRY;
        let mut tasks = Vec::new();
        let mut first_segment = 0;
        let mut entry_range = 0..0;
        let mut task_cost = 0;
        for (index, segment) in sorted.segments.iter().enumerate() {
            entry_range.end += segment.len as usize;
            task_cost += if segment.len > 0 { segment.len as usize } else { nominal_cost };
            if task_cost >= ENTRIES_PER_TASK || index + 1 == sorted.segments.len() {
                let segments = &sorted.segments[first_segment..=index];
                tasks.try_push((segments, &sorted.entries[entry_range.clone()]))?;
                first_segment = index + 1;
                entry_range.start = entry_range.end;
                task_cost = 0;
            }
        }
        context.map_with(&mut self.scorers, tasks.into_iter(), |scorer, (segments, mut entries)| {
            let mut statuses = memory::with_capacity(segments.len())?;
            for segment in segments {
                let column = &columns[segment.column_index as usize];
                let column_entries = entries.split_off(..segment.len as usize).unwrap_or_default();
                statuses.push(scorer.score_column(&node, column, column_entries)?);
            }
            Ok(statuses)
        })
    }

    /// Returns the index and the score of the column with the highest gain ratio among those with
    /// at least the mean gain. Marks the exhausted segments of `sorted`.
    fn select_column(
        &mut self,
        context: &Context,
        node_index: usize,
        sorted: &mut SortedColumns,
    ) -> Result<Option<(u32, SplitScore)>> {
        let statuses = self.score_columns(context, node_index, sorted)?;
        let iter_valid_scores = || {
            let results = sorted.segments.iter().zip(statuses.iter().flatten());
            results.filter_map(|(segment, status)| match status {
                SplitStatus::Valid(score) => Some((segment.column_index, *score)),
                _ => None,
            })
        };
        let mut gain_sum = 0.0;
        let mut n_gains = 0.0;
        for (column_index, score) in iter_valid_scores() {
            if self.is_in_mean_gain[column_index as usize] {
                gain_sum += score.gain;
                n_gains += 1.0;
            }
        }
        let mut best: Option<(u32, SplitScore)> = None;
        for (column_index, score) in iter_valid_scores() {
            if n_gains > 0.0
                && score.gain >= gain_sum / n_gains - MEAN_GAIN_TOLERANCE
                && score.gain_ratio > best.map_or(0.0, |(_, best)| best.gain_ratio) + TOLERANCE
            {
                best = Some((column_index, score));
            }
        }
        for (segment, status) in sorted.segments.iter_mut().zip(statuses.iter().flatten()) {
            if let SplitStatus::Exhausted = status {
                segment.column_index = Segment::EXHAUSTED;
            }
        }
        Ok(best)
    }

    /// Creates the split for `score`. A numeric threshold is the largest training value that does
    /// not exceed the midpoint of the boundary values.
    fn create_split(&self, column_index: u32, score: SplitScore) -> Split {
        let column = &self.builder.x.columns[column_index as usize];
        if column.is_nominal {
            return Split { column_index, ..Split::default() };
        }
        let [lower_rank, upper_rank] = score.boundary_ranks.map(|rank| rank as usize);
        let values = &column.values;
        let tolerance = TOLERANCE * compute_tolerance_scale(column);
        let find_max_rank = |max_value: f64| {
            lower_rank
                + values[lower_rank + 1..upper_rank].partition_point(|&value| value <= max_value)
        };
        let midpoint_rank =
            find_max_rank(compute_midpoint(values[lower_rank], values[upper_rank]) + tolerance);
        let threshold_rank =
            (lower_rank..=midpoint_rank).rfind(|&rank| self.has_rank[column_index as usize][rank]);
        let threshold = values[threshold_rank.unwrap_or(lower_rank)];
        let padded_threshold = threshold + tolerance;
        let split_value =
            if padded_threshold < values[upper_rank] { padded_threshold } else { threshold };
        Split {
            column_index,
            max_left_rank: find_max_rank(split_value) as u32,
            threshold,
            split_value,
        }
    }

    /// Creates the children of a node, and pushes the splittable ones onto `stack`.
    fn split_node(
        &mut self,
        node_index: usize,
        split: Split,
        sorted: SortedColumns,
        stack: &mut Vec<(usize, SortedColumns)>,
    ) -> Result<()> {
        let samples = std::mem::take(&mut self.builder.nodes[node_index].samples);
        let Partition { branch_samples, has_missing } =
            self.builder.partition_samples(split, &samples, 0..0)?;
        let first_child = self.builder.nodes.len();
        let children = first_child..first_child + branch_samples.len();
        self.builder.nodes.try_reserve(children.len())?;
        for child_samples in branch_samples {
            self.builder
                .nodes
                .push(BuilderNode::from_samples(child_samples, self.builder.n_classes)?);
        }
        let node = &mut self.builder.nodes[node_index];
        node.split = split;
        node.children = children.clone();
        node.has_missing = has_missing;
        let nodes = &self.builder.nodes;
        let mut splittable = Vec::from_iter(children.filter(|&child| self.is_splittable(child)));
        // The largest child is popped last, which bounds the number of entries on the stack.
        splittable.sort_by_key(|&child| std::cmp::Reverse(nodes[child].samples.len()));
        let child_columns = match splittable.len() {
            0 => return Ok(()),
            1 | 2 => self.partitioner.partition_binary(sorted, &samples, nodes, &splittable)?,
            _ => self.partitioner.partition_multiway(&sorted, &samples, nodes, &splittable)?,
        };
        stack.extend(splittable.into_iter().zip(child_columns));
        Ok(())
    }
}
