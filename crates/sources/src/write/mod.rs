//! The driver's side of a write: checks the request, applies the save mode, and commits what the tasks wrote.

mod folders;
mod task;

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use favilla_common::errors::unsupported;
use favilla_common::settings::CASE_SENSITIVE;
use favilla_common::{Config, DataType, Field, Fields, Result, names};
use favilla_events::notice;
pub use favilla_plan::WrittenFile;
use favilla_plan::{SaveMode, WriteRequest};
pub use task::WriteTask;

use crate::journal::{self, Commit, Snapshot, Transaction};
use crate::settings::{MARK_SUCCESS, MAX_RECORDS_PER_FILE, OVERWRITE_MODE, OverwriteMode, option_or};
use crate::store::{Location, configured};
use crate::table::{check_distinct_names, check_supported};
use crate::{blocking, errors, format};

/// A write whose tasks may run. Dropping it undoes the write.
pub struct WriteJob {
    task: WriteTask,
    ending: Ending,
}

enum Ending {
    Commit(Box<Journalled>),
    /// The caller gets the files, which are in their places but part of no table yet.
    HandOver(Arc<OnceLock<Vec<WrittenFile>>>),
}

struct Journalled {
    transaction: Transaction,
    /// The folder that is written. It differs from the task's target if that is a file, which it will replace.
    folder: Location,
    replaces: Option<OverwriteMode>,
    /// The save mode, if it wants a new folder on a store. Nothing claims one there, so that is checked at the commit.
    if_new: Option<SaveMode>,
    replaced_folder: String,
    relocated_folders: BTreeSet<String>,
    written_folders: Arc<OnceLock<BTreeSet<String>>>,
    mark_success: bool,
}

impl WriteJob {
    /// `None` if the save mode says to leave the target as it is.
    pub async fn begin(request: &WriteRequest, schema: &Fields, config: &Config) -> Result<Option<Self>> {
        let (request, schema, config) = (request.clone(), schema.clone(), config.clone());
        blocking(move || Self::open(request, schema, config)).await
    }

    pub fn task(&self) -> WriteTask {
        self.task.clone()
    }

    /// Makes the files `written`, from one successful attempt for each partition, part of the target, and drops all
    /// others. After an error it leaves the target as it was.
    pub async fn settle(self, written: Result<Vec<WrittenFile>>) -> Result<()> {
        blocking(move || match (self.ending, written) {
            (Ending::HandOver(slot), written) => written.map(|files| drop(slot.set(files))),
            (Ending::Commit(job), Ok(files)) => job.finish(&self.task.target, files),
            (Ending::Commit(job), Err(error)) => {
                job.transaction
                    .abort()
                    .unwrap_or_else(|error| notice::say(format_args!("A failed write left files behind: {error}")));
                Err(error)
            }
        })
        .await
    }

    fn open(request: WriteRequest, schema: Fields, config: Config) -> Result<Option<Self>> {
        let WriteRequest {
            format,
            path,
            mode,
            partition_by,
            options,
            replaced_folder,
            relocated_folders,
            written_folders,
            uncommitted,
            buckets,
        } = request;
        let config = configured(&config, &options);
        let format = format::lookup(format.as_deref(), &config)?;
        let mut schema: Vec<_> =
            schema.iter().map(|f| Field { data_type: f.data_type.without_char_lengths(), ..f.clone() }).collect();
        check_distinct_names(&schema, config.get(CASE_SENSITIVE))?;
        favilla_common::collation::check_determinate(&schema)?;
        let partition_columns = partition_columns(&schema, &partition_by, config.get(CASE_SENSITIVE))?;
        // Folders spell a column as `partitionBy` does.
        for (&column, name) in partition_columns.iter().zip(partition_by) {
            schema[column].name = name.into();
        }
        let position =
            |name: &String| schema.iter().position(|f| names::same(&f.name, name, config.get(CASE_SENSITIVE)));
        let buckets = buckets.map(|it| (it.columns.iter().filter_map(position).collect(), it.count));
        let data_columns: Vec<_> = (0..schema.len()).filter(|column| !partition_columns.contains(column)).collect();
        let data_schema: Fields = data_columns.iter().map(|&column| schema[column].clone()).collect();
        check_supported(format, &data_schema)?;
        if DataType::Struct(data_schema.clone()).contains(&|t| matches!(t, DataType::Struct(f) if f.is_empty())) {
            return Err(errors::empty_schema(format.name()));
        }
        format.writer(&data_schema, &options, &config)?;
        let max_rows = option_or(&options, "maxRecordsPerFile", &config, MAX_RECORDS_PER_FILE)?;
        let overwrite = option_or(&options, "partitionOverwriteMode", &config, OVERWRITE_MODE)?;
        let overwrite = if partition_columns.is_empty() { OverwriteMode::Static } else { overwrite };
        let replaces = (mode == SaveMode::Overwrite).then_some(overwrite);
        let mark_success = option_or(&options, MARK_SUCCESS.key(), &config, MARK_SUCCESS)?;

        let target = Location::of(&path, &config)?;
        let task = |staging| WriteTask {
            format: format.name().into(),
            staging,
            max_rows: usize::try_from(max_rows).ok().filter(|&rows| rows > 0).unwrap_or(usize::MAX),
            target: target.clone(),
            schema: schema.into(),
            data_columns,
            partition_columns,
            buckets,
            options,
            config,
        };
        if let Some(slot) = uncommitted {
            return Ok(Some(Self { task: task(target.clone()), ending: Ending::HandOver(slot) }));
        }
        // Azure shows an empty folder as an empty file.
        let is_file = target.file()?.is_some_and(|file| target.is_local() || file.bytes > 0);
        let folder = match target.parent() {
            Some(parent) if is_file && replaces.is_some() => parent.join(&format!(".{}.replacement", target.name())),
            _ => target.clone(),
        };
        journal::recover(&folder)?;
        let created_folders = create_folders(&folder)?;
        let if_new =
            Some(mode).filter(|mode| matches!(mode, SaveMode::ErrorIfExists | SaveMode::Ignore) && !folder.is_local());
        let is_new = created_folders > 0 || (if_new.is_some() && journal::holds_only_journal(&folder)?);
        match mode {
            SaveMode::ErrorIfExists if !is_new => return Err(errors::path_exists(&target)),
            SaveMode::Ignore if !is_new => return Ok(None),
            SaveMode::Append if is_file => {
                return Err(errors::storage(&target, "it is a file, and only a folder can be appended to"));
            }
            _ => {}
        }
        let transaction = Transaction::begin(&folder, replaces.is_some() || if_new.is_some(), created_folders)?;
        let task = task(transaction.staging());
        let job = Journalled {
            transaction,
            folder,
            replaces,
            if_new,
            replaced_folder,
            relocated_folders,
            written_folders,
            mark_success,
        };
        Ok(Some(Self { task, ending: Ending::Commit(job.into()) }))
    }
}

impl Journalled {
    fn finish(self, target: &Location, files: Vec<WrittenFile>) -> Result<()> {
        let add: Vec<_> = files.into_iter().map(|file| file.path).collect();
        let written: BTreeSet<String> = add.iter().filter_map(|path| Some(path.rsplit_once('/')?.0.into())).collect();
        if let Some(folder) = written.intersection(&self.relocated_folders).next() {
            return Err(unsupported(format_args!("a dynamic insert into {folder}, a partition with its own location")));
        }
        let replaced = match self.replaces {
            None => BTreeSet::new(),
            Some(OverwriteMode::Static) => [self.replaced_folder.clone()].into(),
            Some(OverwriteMode::Dynamic) => written.clone(),
        };
        if self.replaces.is_some() || self.if_new.is_some() {
            self.transaction.exclude_rivals()?;
        }
        if let Some(mode) = self.if_new
            && !journal::holds_only_journal(&self.folder)?
        {
            return if mode == SaveMode::Ignore { Ok(()) } else { Err(errors::path_exists(&self.folder)) };
        }
        let old = old_content(&self.folder, &replaced)?;
        self.transaction.commit(Commit { add, mark_success: self.mark_success, ..old })?;
        self.written_folders.get_or_init(|| written);
        if self.folder != *target {
            target.delete()?;
            self.folder.move_to(target)?;
        }
        Ok(())
    }
}

pub(crate) fn partition_columns(schema: &[Field], names: &[String], case_sensitive: bool) -> Result<Vec<usize>> {
    let position = |name: &String| {
        let position = schema.iter().position(|field| names::same(&field.name, name, case_sensitive));
        position.ok_or_else(|| errors::unknown_partition_column(name, DataType::Struct(schema.into())))
    };
    let columns = names.iter().map(position).collect::<Result<Vec<_>>>()?;
    let fields: Vec<_> = columns.iter().map(|&column| schema[column].clone()).collect();
    check_distinct_names(&fields, case_sensitive)?;
    let unfit =
        |t: &&DataType| t.is_nested() || t.is_collated() || matches!(t, DataType::Null | DataType::CalendarInterval);
    match fields.iter().map(|field| &field.data_type).find(unfit) {
        Some(data_type) => Err(errors::invalid_partition_type(data_type)),
        None if !columns.is_empty() && columns.len() == schema.len() => Err(errors::only_partition_columns()),
        None => Ok(columns),
    }
}

/// Creates a folder and those above it. Returns how many, counting from the innermost, did not exist.
/// On a store, where folders come with their first file, it only tells whether the innermost is missing.
pub fn create_folders(folder: &Location) -> Result<usize> {
    if !folder.is_local() {
        return Ok(usize::from(!folder.exists()?));
    }
    let above = match folder.parent() {
        Some(parent) if !parent.exists()? => create_folders(&parent)?,
        _ => 0,
    };
    Ok(if folder.create_folder_if_absent()? { above + 1 } else { 0 })
}

/// Removes all that lies in the partition `folders` of `root`, as one transaction. An empty name stands for `root`.
pub fn clear(root: &Location, folders: &[String]) -> Result<()> {
    if !root.exists()? {
        return Ok(());
    }
    journal::recover(root)?;
    let transaction = Transaction::begin(root, true, 0)?;
    transaction.exclude_rivals()?;
    transaction.commit(old_content(root, folders)?)
}

fn old_content<'a>(root: &Location, folders: impl IntoIterator<Item = &'a String> + Copy) -> Result<Commit> {
    Snapshot::consistently(|snapshot| {
        let mut old = Commit::default();
        snapshot.load_trees(&folders.into_iter().map(|path| root.join(path)).collect::<Vec<_>>(), |_| false)?;
        folders.into_iter().try_for_each(|path| list_old(root, &root.join(path), snapshot, &mut old))?;
        Ok(old)
    })
}

/// Notes everything below `folder` for removal, hidden files too. A link goes, but not what it points to.
fn list_old(root: &Location, folder: &Location, snapshot: &mut Snapshot, old: &mut Commit) -> Result<()> {
    if folder.ancestors().take_while(|part| part != root).any(|part| part.is_link()) {
        return Err(unsupported(format_args!("replacing a partition behind a link ({folder})")));
    }
    for entry in snapshot.list(folder)? {
        let path = entry.location.relative_to(root).map(String::from);
        if entry.is_folder && !entry.location.is_link() {
            list_old(root, &entry.location, snapshot, old)?;
            old.prune.extend(path);
        } else {
            old.remove.extend(path);
        }
    }
    Ok(())
}
