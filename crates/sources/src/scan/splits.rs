//! Cuts files into splits and packs those into partitions. The result depends only on the files and the settings.
//!
//! The sizes and the order are Spark's, so small inputs get the same partitions and the same row order. Unlike Spark,
//! we cut a file into equal parts, and make the parts of a large input fill a whole number of rounds of tasks.

use favilla_common::{Config, Result};
use favilla_plan::DataFile;

use crate::bucket;
use crate::format::Split;
use crate::settings::{MAX_PARTITION_BYTES, MAX_PARTITIONS, MIN_PARTITIONS, OPEN_COST};

/// Bounds the plan's size whatever the settings say.
const MAX_SPLITS_OF_FILE: u64 = 100_000;

pub fn assign(
    files: &[&DataFile],
    can_split: impl Fn(&DataFile) -> bool,
    parallelism: usize,
    config: &Config,
) -> Vec<Vec<Split>> {
    let open_cost = config.get(OPEN_COST).0.clamp(0, 1 << 40) as u64;
    let largest = config.get(MAX_PARTITION_BYTES).0.max(1) as u64;
    let tasks = config.get(MIN_PARTITIONS).unwrap_or(parallelism).max(1) as u64;
    let total: u64 = files.iter().map(|file| file.bytes + open_cost).sum();
    let target = match (total / tasks).div_ceil(largest) {
        0 | 1 => (total / tasks).max(open_cost).clamp(1, largest),
        rounds => (total / tasks).div_ceil(rounds),
    };

    let mut splits = Vec::new();
    for &file in files {
        let parts = if can_split(file) { file.bytes.div_ceil(target).clamp(1, MAX_SPLITS_OF_FILE) } else { 1 };
        let length = file.bytes.div_ceil(parts).max(1);
        for start in (0..file.bytes).step_by(length as usize) {
            splits.push((length, Split { file: file.clone(), start, end: file.bytes.min(start + length) }));
        }
    }
    splits.sort_by_key(|(length, _)| std::cmp::Reverse(*length));
    let splits: Vec<_> = splits.into_iter().map(|(_, split)| split).collect();

    let partitions = pack(splits, target, open_cost);
    match config.get(MAX_PARTITIONS).filter(|&most| most > 0 && partitions.len() > most) {
        Some(most) => {
            let splits: Vec<_> = partitions.into_iter().flatten().collect();
            let total: u64 = splits.iter().map(|split| split.end - split.start + open_cost).sum();
            pack(splits, total.div_ceil(most as u64), open_cost)
        }
        None => partitions,
    }
}

/// One partition for each bucket, with its files whole.
pub fn by_bucket(files: &[&DataFile], count: usize) -> Result<Vec<Vec<Split>>> {
    let mut partitions = vec![Vec::new(); count];
    for &file in files {
        let partition = bucket::of_file(file).and_then(|bucket| partitions.get_mut(bucket as usize));
        let partition = partition.ok_or_else(|| bucket::invalid_bucket_file(&file.url))?;
        partition.push(Split { file: file.clone(), start: 0, end: file.bytes });
    }
    Ok(partitions)
}

fn pack(splits: Vec<Split>, target: u64, open_cost: u64) -> Vec<Vec<Split>> {
    let (mut partitions, mut current, mut size) = (Vec::new(), Vec::new(), 0);
    for split in splits {
        let length = split.end - split.start;
        if !current.is_empty() && size + length > target {
            partitions.push(std::mem::take(&mut current));
            size = 0;
        }
        size += length + open_cost;
        current.push(split);
    }
    partitions.push(current);
    partitions
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(sizes: &[u64], parallelism: usize) -> Vec<Vec<u64>> {
        let file = |&bytes| DataFile { bytes, ..Default::default() };
        let files: Vec<_> = sizes.iter().map(file).collect();
        let partitions = assign(&files.iter().collect::<Vec<_>>(), |_| true, parallelism, &Config::default());
        partitions.iter().map(|splits| splits.iter().map(|split| split.end - split.start).collect()).collect()
    }

    #[test]
    fn small_files_are_packed_largest_first() {
        assert_eq!(lengths(&[10, 40, 20, 30], 2), [[40, 30], [20, 10]]);
        assert_eq!(lengths(&[], 2), [[0; 0]]);
    }

    #[test]
    fn a_large_file_fills_whole_rounds_of_tasks() {
        assert_eq!(lengths(&[300 << 20], 2), [[75 << 20]; 4]);
    }
}
