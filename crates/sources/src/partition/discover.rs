//! Finds the partition columns of listed files, and with them which files belong to the table.

use std::collections::{BTreeSet, HashSet};

use favilla_common::errors::invalid_option;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, DataType, Field, Fields, Options, Result, Value, names};
use favilla_plan::DataFile;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{NULL_NAME, infer, unescape};
use crate::listing::{Found, Listing, zoned};
use crate::settings::INFER_PARTITION_TYPES;
use crate::store::{Entry, Location};
use crate::{errors, evaluate};

/// The names and the still escaped values that a folder's path spells, outermost first.
type Spelling = Vec<(String, String)>;

/// The partition columns and the table's files. Columns that `declared` names have the types given there.
pub fn discover(
    listing: &Listing,
    declared: &[Field],
    options: &Options,
    config: &Config,
) -> Result<(Fields, Vec<DataFile>)> {
    let recursive = options.flag("recursiveFileLookup")?.unwrap_or(false);
    let folders = if recursive { IndexMap::new() } else { partition_folders(listing, options, config)? };
    let Some(first) = folders.values().next() else {
        // Without partitions, Spark reads only the files that lie directly in a root.
        let files = listing.files.iter().filter(|file| recursive || file.at_root);
        return Ok((Fields::from([]), files.map(|file| data_file(&file.entry, vec![])).collect()));
    };

    let config = zoned(options, config)?;
    let (mut fields, mut columns) = (Vec::new(), Vec::new());
    for (position, (name, _)) in first.iter().enumerate() {
        let raw = folders.values().map(|spelling| spelling[position].1.as_str());
        let field = match declared.iter().find(|field| names::same(&field.name, name, config.get(CASE_SENSITIVE))) {
            Some(field) => Field::new(field.name.clone(), field.data_type.without_char_lengths(), true),
            None if !config.get(INFER_PARTITION_TYPES) => Field::new(name.as_str(), DataType::String, true),
            None => Field::new(name.as_str(), infer::column_type(raw.clone().unique(), &config)?, true),
        };
        columns.push(parse_values(raw, &field, &config)?);
        fields.push(field);
    }
    let with_values = |file: &Found| {
        let folder = folders.get_index_of(&file.entry.location.parent()?)?;
        Some(data_file(&file.entry, columns.iter().map(|values| values[folder].clone()).collect()))
    };
    let files = listing.files.iter().unique_by(|file| &file.entry.location).filter_map(with_values);
    Ok((fields.into(), files.collect()))
}

pub fn data_file(entry: &Entry, partition_values: Vec<Value>) -> DataFile {
    let Entry { location, bytes, modified_micros, .. } = entry;
    DataFile {
        url: location.to_string(),
        bytes: *bytes,
        modified_micros: *modified_micros,
        partition_values,
        ..Default::default()
    }
}

fn parse_values<'a>(raw: impl Iterator<Item = &'a str>, field: &Field, config: &Config) -> Result<Vec<Value>> {
    if field.data_type.is_nested() {
        return Err(errors::invalid_partition_type(&field.data_type));
    }
    let plain: Vec<_> = raw.map(|raw| (raw != NULL_NAME).then(|| unescape(raw))).collect();
    let plain: Vec<_> = plain.iter().map(Option::as_deref).collect();
    if field.data_type == DataType::Null {
        return Ok(vec![Value::Null; plain.len()]);
    }
    let values = evaluate::parse_all(&plain, &field.data_type, config)?;
    match plain.iter().zip(&values).find_map(|(text, value)| text.filter(|_| value.is_null())) {
        Some(text) => Err(errors::invalid_partition_value(text, &field.data_type, &*field.name)),
        None => Ok(values),
    }
}

/// The folders that hold files and spell partition values. All name the same columns below the same root.
fn partition_folders(listing: &Listing, options: &Options, config: &Config) -> Result<IndexMap<Location, Spelling>> {
    let bases = base_folders(listing, options, config)?;
    let (mut folders, mut roots) = (IndexMap::new(), BTreeSet::new());
    for folder in listing.files.iter().filter_map(|file| file.entry.location.parent()).unique() {
        if let Some((spelling, root)) = spelling(&folder, &bases)? {
            roots.insert(root);
            folders.insert(folder, spelling);
        }
    }
    if roots.len() > 1 && options.flag("ignoreInvalidPartitionPaths")? != Some(true) {
        return Err(errors::conflicting_folders(roots.iter().map(|root| format!("\n\t{root}")).join("")));
    }

    let column_list = |spelling: &Spelling| spelling.iter().map(|(name, _)| name).join(", ");
    let key = |list: String| if config.get(CASE_SENSITIVE) { list } else { list.to_lowercase() };
    let kinds: Vec<_> =
        folders.iter().unique_by(|(_, spelling)| (spelling.len(), key(column_list(spelling)))).collect();
    if kinds.len() > 1 {
        let lists = kinds.iter().map(|(_, spelling)| format!("\n\t{}", column_list(spelling))).join("");
        let paths = kinds.iter().map(|(folder, _)| format!("\n\t{folder}")).join("");
        return Err(errors::conflicting_partition_names(lists + "\n", paths));
    }
    Ok(folders)
}

/// The folders whose own names, and all above, are not partitions.
fn base_folders(listing: &Listing, options: &Options, config: &Config) -> Result<HashSet<Location>> {
    let Some(text) = options.get("basePath") else {
        let folder = |root: &Entry| if root.is_folder { Some(root.location.clone()) } else { root.location.parent() };
        return Ok(listing.roots.iter().filter_map(folder).collect());
    };
    let base = Location::of(text, config)?;
    let holds_roots = listing.roots.iter().all(|root| root.location.relative_to(&base).is_some());
    if !holds_roots || !base.entry()?.is_some_and(|entry| entry.is_folder) {
        return Err(invalid_option("basePath", text, "a folder that holds all the paths to read"));
    }
    Ok([base].into())
}

/// The innermost run of `name=value` folders at or above `folder`, and the folder that holds that run.
fn spelling(folder: &Location, bases: &HashSet<Location>) -> Result<Option<(Spelling, Location)>> {
    let mut spelling = Spelling::new();
    for part in folder.ancestors() {
        let is_base = bases.contains(&part);
        match part.name().split_once('=').filter(|_| !is_base) {
            Some(("", _)) => return Err(errors::empty_partition_name(part.name())),
            Some((_, "")) => return Err(errors::empty_partition_value(part.name())),
            Some((name, value)) => spelling.insert(0, (unescape(name), value.into())),
            None if !spelling.is_empty() => return Ok(Some((spelling, part))),
            None if is_base => break,
            None => {}
        }
    }
    Ok(None)
}
