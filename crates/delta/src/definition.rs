//! What a table is apart from its rows: its protocol, columns, partitioning and properties.

use favilla_common::errors::unsupported;
use favilla_common::{Config, DataType, Field, Fields, Result, type_json};
use itertools::Itertools;

use crate::actions::{Metadata, Protocol};
use crate::changes::CHANGE_COLUMNS;
use crate::properties::{self, *};
use crate::schema::{self, COLUMN_ID, PHYSICAL_NAME};
use crate::{errors, now};

/// After a change, [`Self::settled`] checks it and works out what follows from it.
#[derive(Clone, PartialEq)]
pub struct Definition {
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// With Delta's notes. Partition columns keep their places.
    pub schema: Fields,
}

impl Definition {
    pub(crate) fn from_log(protocol: Protocol, metadata: Metadata) -> Result<Self> {
        protocol.check_readable()?;
        if !metadata.format.provider.eq_ignore_ascii_case("parquet") {
            return Err(unsupported(format_args!("a Delta table of {} files", metadata.format.provider)));
        }
        let DataType::Struct(schema) = type_json::from_json(&metadata.schema_string)? else {
            return Err(favilla_common::errors::invalid_json_type(&metadata.schema_string));
        };
        let definition = Self { protocol, metadata, schema };
        definition.check_partitions_exist().map(|()| definition)
    }

    /// A new table, with the properties that the session gives to all of them.
    pub fn new(schema: Fields, partition_by: &[String], config: &Config) -> Result<Self> {
        let metadata = Metadata {
            id: uuid::Uuid::new_v4().to_string(),
            partition_columns: partition_by.to_vec(),
            created_time: Some(now()),
            ..Default::default()
        };
        let mut definition = Self { protocol: Protocol::of(1, 2), metadata, schema };
        properties::defaults(config).try_for_each(|(key, value)| definition.set(&key, value))?;
        Ok(definition)
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.configuration.get(key).map(String::as_str)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.property(key).is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    pub fn number(&self, key: &str) -> Option<i64> {
        self.property(key)?.parse().ok()
    }

    /// In milliseconds.
    pub(crate) fn retention(&self, key: &str, default_days: i64) -> Result<i64> {
        let given = |text| duration(text).ok_or_else(|| errors::invalid_property(key, text, "a length of time"));
        self.property(key).map_or(Ok(default_days * 86_400_000), given)
    }

    /// For how many milliseconds a removed file stays.
    pub fn file_retention(&self) -> Result<i64> {
        self.retention(FILE_RETENTION, 7)
    }

    /// Sets a property as a user does. Those that name a version or a feature go to the protocol.
    pub fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let (key, value) = properties::checked(key, value)?;
        let version = value.parse().unwrap_or(1);
        match (key.as_str(), key.to_lowercase().starts_with(FEATURE_PREFIX)) {
            (READER_VERSION, _) => self.protocol = self.protocol.raised((version, 1), &[])?,
            (WRITER_VERSION, _) => self.protocol = self.protocol.raised((1, version), &[])?,
            (_, true) => self.protocol = self.protocol.raised((1, 7), &[&key[FEATURE_PREFIX.len()..]])?,
            _ => drop(self.metadata.configuration.insert(key, value)),
        }
        Ok(())
    }

    /// The name and the SQL text of each CHECK constraint.
    pub fn constraints(&self) -> impl Iterator<Item = (&str, &str)> {
        let all = self.metadata.configuration.iter();
        all.filter_map(|(key, text)| Some((key.strip_prefix(CONSTRAINT_PREFIX)?, text.as_str())))
    }

    pub(crate) fn mapping_mode(&self) -> String {
        self.property(MAPPING_MODE).unwrap_or("none").to_lowercase()
    }

    pub fn is_mapped(&self) -> bool {
        self.mapping_mode() != "none"
    }

    pub fn uses_vectors(&self) -> bool {
        self.flag(DELETION_VECTORS) && self.protocol.features().contains("deletionVectors")
    }

    /// The positions of the partition columns.
    pub fn partitions(&self) -> Vec<usize> {
        self.metadata.partition_columns.iter().filter_map(|name| schema::position(&self.schema, name)).collect()
    }

    /// The columns as files, statistics and partition values name them.
    pub fn physical_schema(&self) -> Fields {
        schema::nullable(&if self.is_mapped() { schema::physical(&self.schema) } else { schema::visible(&self.schema) })
    }

    fn check_partitions_exist(&self) -> Result<()> {
        let mut names = self.metadata.partition_columns.iter();
        let unknown = names.find(|name| schema::position(&self.schema, name).is_none());
        unknown.map_or(Ok(()), |name| Err(errors::unknown_partition_column(name)))
    }

    /// Checks this definition, maps its new columns and raises its protocol. `kept` is that of the files that stay.
    pub fn settled(mut self, kept: Option<&Self>) -> Result<Self> {
        schema::check(&self.schema, self.is_mapped())?;
        self.check_partitions_exist()?;
        let partitions: Vec<Field> = self.partitions().into_iter().map(|at| self.schema[at].clone()).collect();
        schema::check_distinct(&partitions)?;
        let is_unfit = |t: &DataType| t.is_nested() || matches!(t, DataType::Null | DataType::Variant);
        if let Some(field) = partitions.iter().find(|field| is_unfit(&field.data_type)) {
            return Err(errors::invalid_partition_type(&*field.name, &field.data_type));
        } else if partitions.len() == self.schema.iter().filter(|field| field.data_type != DataType::Null).count() {
            return Err(errors::only_partition_columns());
        }
        let reserved = CHANGE_COLUMNS.iter().find(|name| schema::position(&self.schema, name).is_some());
        if let Some(name) = reserved.filter(|_| self.flag(CHANGE_FEED)) {
            return Err(errors::reserved_column(name));
        }
        self.metadata.partition_columns = partitions.iter().map(|field| field.name.to_string()).collect_vec();
        self.map_columns(kept)?;
        self.metadata.schema_string = type_json::to_json(&DataType::Struct(self.schema.clone()));
        self.protocol = self.protocol.raised((1, 1), &self.needed_features())?;
        self.check_writable().map(|()| self)
    }

    fn map_columns(&mut self, kept: Option<&Self>) -> Result<()> {
        let mode = self.mapping_mode();
        let old_mode = kept.map_or(mode.clone(), Self::mapping_mode);
        let is_upgrade = old_mode == "none" && mode == "name";
        if old_mode != mode && !is_upgrade {
            return Err(errors::mapping_change(old_mode, mode));
        } else if mode == "none" {
            return Ok(());
        }
        let mut last = kept.into_iter().chain([&*self]).filter_map(|d| d.number(MAX_COLUMN_ID)).max().unwrap_or(0);
        schema::rewrite(&self.schema, &mut |field| {
            last = last.max(schema::note(field, COLUMN_ID).and_then(|id| id.as_i64()).unwrap_or(0));
        });
        self.schema = schema::rewrite(&self.schema, &mut |field| {
            if schema::note(field, COLUMN_ID).is_none() {
                // The files of an upgraded table have the columns under the names that they had then.
                let name = if is_upgrade { field.name.to_string() } else { format!("col-{}", uuid::Uuid::new_v4()) };
                last += 1;
                let mapping = [(COLUMN_ID.into(), last.into()), (PHYSICAL_NAME.into(), name.into())];
                schema::edit_notes(field, |notes| notes.extend(mapping));
            }
        });
        self.metadata.configuration.insert(MAX_COLUMN_ID.into(), last.to_string());
        Ok(())
    }

    /// This definition once more, after `current`. A protocol never goes back, and no column id is used twice.
    pub fn restored_over(&self, current: &Self) -> Result<Self> {
        let mut restored = Self { protocol: current.protocol.clone(), ..self.clone() };
        if self.is_mapped() != current.is_mapped() {
            return Err(errors::mapping_change(current.mapping_mode(), self.mapping_mode()));
        }
        let last_id = current.property(MAX_COLUMN_ID).map(|id| (MAX_COLUMN_ID.into(), id.into()));
        restored.metadata.configuration.extend(last_id);
        Ok(restored)
    }

    /// Whether each of these columns is still in `later`, with its name, its type and its data.
    pub fn is_kept_in(&self, later: &Self) -> bool {
        schema::can_read(&self.schema, &later.schema)
            && schema::can_read(&self.physical_schema(), &later.physical_schema())
            && self.metadata.partition_columns == later.metadata.partition_columns
    }
}
