//! Tables whose columns and partitions a catalog declares, so that only their files are left to find.
//!
//! Everything here may block.

use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, Field, Fields, Options, Result, names};
use favilla_plan::{DataFile, FileTable};
use indexmap::IndexMap;
use itertools::Itertools;

use crate::format::{self, Format};
use crate::journal::Snapshot;
use crate::partition::{NULL_NAME, data_file, unescape};
use crate::store::{Location, configured};
use crate::table::{check_supported, partition_statistics};
use crate::{evaluate, listing, write};

pub struct Declared {
    pub format: String,
    pub options: Options,
    pub root: Location,
    pub data_schema: Fields,
    pub partition_schema: Fields,
    /// Each partition's values, as its folder would spell them without escapes, and its folder.
    /// A table without partition columns has one, with no values.
    pub partitions: Vec<(Vec<String>, Location)>,
}

impl Declared {
    /// The files that hold data, oldest first within each partition.
    pub fn files(&self, config: &Config) -> Result<Vec<DataFile>> {
        let config = &configured(config, &self.options);
        let zoned = listing::zoned(&self.options, config)?;
        let parse = |(at, field): (usize, &Field)| {
            let texts = self.partitions.iter().map(|(values, _)| Some(&*values[at]).filter(|text| *text != NULL_NAME));
            evaluate::parse_all(&texts.collect_vec(), &field.data_type, &zoned)
        };
        let columns: Vec<_> = self.partition_schema.iter().enumerate().map(parse).try_collect()?;
        let folders = self.partitions.iter().map(|(_, folder)| folder).collect_vec();
        let mut files = Vec::new();
        for (at, mut entries) in listing::list_folders(&folders, &self.options, config)?.into_iter().enumerate() {
            entries.sort_by_key(|entry| entry.modified_micros);
            let values = || columns.iter().map(|values| values[at].clone()).collect();
            files.extend(entries.iter().filter(|entry| entry.bytes > 0).map(|entry| data_file(entry, values())));
        }
        Ok(files)
    }

    /// Groups files by which of the data columns at `positions` they lack. The first group lacks none, and may be empty.
    pub fn by_absent_columns(
        &self,
        files: Vec<DataFile>,
        positions: &[usize],
        config: &Config,
    ) -> Result<IndexMap<Vec<usize>, Vec<DataFile>>> {
        let config = &configured(config, &self.options);
        let mut groups = IndexMap::from([(vec![], vec![])]);
        let format = format::lookup(Some(&self.format), config)?;
        for file in files {
            let absent = if positions.is_empty() { vec![] } else { self.absent(format, &file, positions, config) };
            groups.entry(absent).or_default().push(file);
        }
        Ok(groups)
    }

    fn absent(&self, format: &dyn Format, file: &DataFile, positions: &[usize], config: &Config) -> Vec<usize> {
        // The scan reports a file that cannot be read, or skips it.
        let Ok(Some(stored)) = format.infer_schema(std::slice::from_ref(file), &self.options, config) else {
            return vec![];
        };
        let lacks = |&at: &usize| match format.name() {
            "CSV" => at >= stored.len(),
            _ => !stored.iter().any(|f| names::same(&f.name, &self.data_schema[at].name, config.get(CASE_SENSITIVE))),
        };
        positions.iter().copied().filter(lacks).collect()
    }

    pub fn table(&self, files: Vec<DataFile>, config: &Config) -> Result<FileTable> {
        let config = &configured(config, &self.options);
        let format = format::lookup(Some(&self.format), config)?;
        check_supported(format, &self.data_schema)?;
        format.check_read(&self.data_schema, &self.options, config)?;
        let (width, partitions) = (self.data_schema.len(), 0..self.partition_schema.len());
        let mut statistics = format.statistics(&files, &self.data_schema, config);
        statistics.columns.resize_with(width, Default::default);
        statistics.columns.extend(partitions.clone().map(|at| partition_statistics(&files, at)));
        Ok(FileTable {
            format: format.name().to_lowercase(),
            options: self.options.clone(),
            roots: vec![self.root.to_string()],
            files,
            data_schema: self.data_schema.clone(),
            partition_schema: self.partition_schema.clone(),
            partition_columns: partitions.map(|at| width + at).collect(),
            statistics,
            ..Default::default()
        })
    }
}

/// Refuses columns that the format cannot hold, or that cannot partition a table.
pub fn check_columns(format: &str, schema: &[Field], partition_by: &[String], config: &Config) -> Result<()> {
    let partitions = write::partition_columns(schema, partition_by, config.get(CASE_SENSITIVE))?;
    let data = (0..schema.len()).filter(|at| !partitions.contains(at)).map(|at| schema[at].clone());
    check_supported(format::lookup(Some(format), config)?, &data.collect_vec())
}

/// The values and the folder of each partition that lies below `root`.
pub fn find_partitions(root: &Location, columns: &[&str], config: &Config) -> Result<Vec<(Vec<String>, Location)>> {
    Snapshot::consistently(|snapshot| {
        snapshot.load_trees(std::slice::from_ref(root), |name| name.contains('='))?;
        let mut level = vec![(vec![], root.clone())];
        for column in columns {
            for (values, folder) in std::mem::take(&mut level) {
                for entry in snapshot.list(&folder)?.into_iter().filter(|entry| entry.is_folder) {
                    if let Some((name, value)) = entry.location.name().split_once('=')
                        && names::same(&unescape(name), column, config.get(CASE_SENSITIVE))
                        && !value.is_empty()
                    {
                        level.push(([&values[..], &[unescape(value)]].concat(), entry.location.clone()));
                    }
                }
            }
        }
        Ok(level)
    })
}
