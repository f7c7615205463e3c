//! `CREATE TABLE` and `REPLACE TABLE`.

use favilla_common::{Field, Result};
use favilla_plan::unresolved::catalog::{Buckets, CatalogCommand, ColumnDefinition, Content, CreateTable, take_path};
use favilla_plan::unresolved::delta::{DeltaAction, DeltaCommand, Replacement};
use favilla_plan::{ReadRequest, SaveMode};

use super::clauses::{Declaration, GENERATED};
use super::errors;
use crate::parser::Parser;
use crate::settings::{CATALOG_KIND, CatalogKind};

const CLAUSES: [&str; 13] = [
    "OPTIONS",
    "PARTITIONED BY",
    "CLUSTERED BY",
    "CLUSTER BY",
    "LOCATION",
    "COMMENT",
    "TBLPROPERTIES",
    "DEFAULT COLLATION",
    "SKEWED BY",
    "ROW FORMAT",
    "STORED AS",
    "STORED BY",
    "USING",
];

const HIVE_FORMATS: [&str; 6] = ["PARQUET", "PARQUETFILE", "ORC", "ORCFILE", "AVRO", "AVROFILE"];

#[derive(Default)]
struct Draft {
    table: CreateTable,
    columns: Vec<ColumnDefinition>,
    /// Partition columns that come with their types, as in Hive.
    partition_columns: Vec<ColumnDefinition>,
    /// A feature that tables of files lack.
    lacking: Option<&'static str>,
    is_hive: bool,
    /// The format of a Hive table whose files are the same as those of a table with `USING`.
    stored_as: Option<&'static str>,
}

impl Parser<'_> {
    pub(super) fn create_table(&mut self, start: usize, temporary: bool) -> Result<CatalogCommand> {
        self.eat("EXTERNAL");
        self.expect("TABLE")?;
        let mode = if self.eat("IF NOT EXISTS") { SaveMode::Ignore } else { SaveMode::ErrorIfExists };
        let Draft { table, lacking, is_hive, .. } = self.table_draft(start)?;
        if temporary {
            return self.temporary_table(start, table, mode);
        }
        Ok(match lacking {
            _ if is_hive => CatalogCommand::NeedsHive("CREATE Hive TABLE (AS SELECT)".into()),
            Some(GENERATED) => {
                let name = table.name.clone();
                let action =
                    DeltaAction::Create { table: CreateTable { mode, ..table }, replacement: Replacement::None };
                DeltaCommand::instead_of(&format!("CREATE {GENERATED}"), name, action).into()
            }
            Some(operation) => {
                CatalogCommand::Unavailable { name: table.name, operation: format!("CREATE {operation}") }
            }
            None => CatalogCommand::CreateTable(CreateTable { mode, ..table }),
        })
    }

    pub(super) fn replace_table(&mut self, start: usize) -> Result<CatalogCommand> {
        self.expect("TABLE")?;
        let Draft { table, lacking, .. } = self.table_draft(start)?;
        let suffix = if matches!(table.content, Content::Query(_)) { " AS SELECT" } else { "" };
        let (name, operation) = (table.name.clone(), format!("REPLACE TABLE{suffix}"));
        if let Some(feature) = lacking.filter(|feature| *feature != GENERATED) {
            return Ok(CatalogCommand::Unavailable { name, operation: format!("CREATE {feature}") });
        }
        let replacement =
            if self.tokens[start].key == "CREATE" { Replacement::IfExists } else { Replacement::Required };
        Ok(DeltaCommand::instead_of(&operation, name, DeltaAction::Create { table, replacement }).into())
    }

    /// An old way to write `CREATE TEMPORARY VIEW .. USING`.
    fn temporary_table(&self, start: usize, table: CreateTable, mode: SaveMode) -> Result<CatalogCommand> {
        let field = |column: &ColumnDefinition| {
            Field::new(
                &*column.name,
                crate::types::settled(&column.data_type, table.default_collation),
                column.nullable,
            )
        };
        let refusal = |what| Err(self.since(start, errors::not_allowed(what)));
        let schema = match &table.content {
            Content::Query(_) | Content::Like(_) => return refusal("a temporary table made from a query or a table"),
            _ if table.format.is_none() => return Err(self.since(start, errors::temp_table_without_format())),
            _ if mode == SaveMode::Ignore => return refusal("a temporary table with IF NOT EXISTS"),
            Content::Columns(columns) => Some(columns.iter().map(field).collect()),
            Content::Inferred => None,
        };
        let CreateTable { name, format, options, location, .. } = table;
        let files = ReadRequest {
            format,
            paths: location.into_iter().collect(),
            schema,
            options: options.into_iter().collect(),
        };
        Ok(CatalogCommand::CreateFileView { name, global: false, replace: false, files })
    }

    fn table_draft(&mut self, start: usize) -> Result<Draft> {
        let mut draft = Draft::default();
        draft.table.name = self.object_name()?;
        self.refuse(&[("SHALLOW CLONE", "CLONE"), ("DEEP CLONE", "CLONE"), ("CLONE", "CLONE")])?;
        let like = self.after("LIKE", Self::object_name)?;
        if like.is_none() && self.at("(") && !self.at_subquery(0) {
            self.tuple(|parser| parser.table_element(&mut draft))?;
        }
        draft.table.format = self.after("USING", Self::object_name)?.map(|name| name.join("."));
        let clauses = &CLAUSES[..CLAUSES.len() - usize::from(like.is_none())];
        self.unordered_clauses(clauses, |parser, clause| parser.table_clause(clause, &mut draft))?;
        let has_query = like.is_none() && (self.eat("AS") || self.at("(") || self.starts_query(0));
        let query = has_query.then(|| self.query()).transpose()?;
        let is_delta = draft.table.format.as_ref().is_some_and(|format| format.eq_ignore_ascii_case("delta"));
        if let Some(feature) = draft.lacking.filter(|feature| is_delta && *feature != GENERATED) {
            let feature = feature.replace("CONSTRAINT", "a constraint in the list of columns (use ADD CONSTRAINT)");
            return Err(
                self.since(start, favilla_common::errors::unsupported(format_args!("{feature} in a Delta table")))
            );
        }
        draft.finish(like.map(Content::Like).or(query.map(Content::Query))).map_err(|error| self.since(start, error))
    }

    fn table_element(&mut self, draft: &mut Draft) -> Result<()> {
        if self.at_constraint() {
            self.skip_item();
            draft.lacking = Some("CONSTRAINT");
            return Ok(());
        }
        let name = self.declared_identifier()?;
        let Declaration { column, lacking, .. } = self.column_definition(name, false)?;
        draft.columns.push(column);
        // Delta tables have generated columns, so any other lack comes first.
        draft.lacking = draft.lacking.filter(|first| *first != GENERATED).or(lacking).or(draft.lacking);
        Ok(())
    }

    fn table_clause(&mut self, clause: &str, draft: &mut Draft) -> Result<()> {
        let table = &mut draft.table;
        match clause {
            "USING" => table.format = Some(self.object_name()?.join(".")),
            "OPTIONS" => table.options = self.table_options()?,
            "PARTITIONED BY" => drop(self.tuple(|parser| parser.partition_field(draft))?),
            "CLUSTERED BY" => table.buckets = Some(self.buckets()?),
            "CLUSTER BY" => table.cluster_by = self.clustering_columns()?,
            "LOCATION" => table.location = Some(self.string()?),
            "COMMENT" => table.comment = Some(self.string()?),
            "TBLPROPERTIES" => table.properties = self.table_properties()?,
            "DEFAULT COLLATION" => table.default_collation = Some(self.collation()?),
            "SKEWED BY" => return Err(self.here(errors::not_in_spark("CREATE TABLE ... SKEWED BY"))),
            "STORED BY" => return Err(self.here(errors::not_in_spark("STORED BY"))),
            _ if table.format.is_some() => {
                return Err(self.here(errors::not_allowed(format_args!("both USING and {clause}"))));
            }
            "STORED AS"
                if self.config.get(CATALOG_KIND) == CatalogKind::Hive && HIVE_FORMATS.contains(&self.key(0)) =>
            {
                draft.stored_as = self.eat_any(&HIVE_FORMATS);
            }
            _ => {
                self.skip_rest();
                draft.is_hive = true;
            }
        }
        Ok(())
    }

    pub(super) fn clustering_columns(&mut self) -> Result<Vec<String>> {
        self.tuple(|parser| Ok(parser.object_name()?.join(".")))
    }

    fn partition_field(&mut self, draft: &mut Draft) -> Result<()> {
        let start = self.position;
        let mut name = self.object_name()?;
        if self.at("(") && name[0].eq_ignore_ascii_case("bucket") && draft.table.buckets.is_none() {
            self.expect("(")?;
            let (count, mut columns) = (self.unsigned()?, Vec::new());
            while columns.is_empty() || !self.at(")") {
                self.expect(",")?;
                columns.push(self.declared_identifier()?);
            }
            draft.table.buckets = Some(Buckets { count, columns, sort_columns: vec![] });
            return self.expect(")").map(drop);
        } else if self.at("(") {
            self.skip_item();
            return Err(self.since(start, errors::partition_transform(self.text_from(start))));
        } else if name.len() > 1 {
            return Err(self.since(start, errors::nested_partition(name)));
        }
        let name = name.remove(0);
        if !self.is_terminator(0) {
            draft.partition_columns.push(self.column_definition(name.clone(), false)?.column);
        }
        draft.table.partition_by.push(name);
        Ok(())
    }

    fn buckets(&mut self) -> Result<Buckets> {
        let columns = self.identifier_list()?;
        let sort_column = |parser: &mut Self| {
            let name = parser.declared_identifier()?;
            match parser.eat_any(&["ASC", "DESC"]) {
                Some("DESC") => Err(parser.here(errors::not_allowed("buckets in descending order"))),
                _ => Ok(name),
            }
        };
        let sort_columns = self.after("SORTED BY", |parser| parser.tuple(sort_column))?.unwrap_or_default();
        self.expect("INTO")?;
        let count = self.unsigned()?;
        self.expect("BUCKETS")?;
        Ok(Buckets { count, columns, sort_columns })
    }
}

impl Draft {
    fn finish(mut self, source: Option<Content>) -> Result<Self> {
        let table = &mut self.table;
        if !self.partition_columns.is_empty() && self.partition_columns.len() != table.partition_by.len() {
            return Err(errors::not_allowed("partition columns with types beside others without"));
        } else if !table.cluster_by.is_empty() && !table.partition_by.is_empty() {
            return Err(errors::clustered_and_partitioned());
        } else if !table.cluster_by.is_empty() && table.buckets.is_some() {
            return Err(errors::clustered_and_bucketed());
        }
        match (&table.location, take_path(&mut table.options)) {
            (Some(location), Some(path)) if location.trim_end_matches('/') != path.trim_end_matches('/') => {
                return Err(errors::two_locations(location, path));
            }
            (None, path) => table.location = path,
            _ => {}
        }
        if let Some(format) = self.stored_as {
            table.format = Some(format.trim_end_matches("FILE").to_lowercase());
            // Hive never replaces a partition that gets no rows.
            table.options.insert("partitionOverwriteMode".into(), "dynamic".into());
        }
        self.columns.append(&mut self.partition_columns);
        table.content = match source {
            Some(_) if !self.columns.is_empty() => {
                return Err(errors::not_allowed("a list of columns in a table that takes them from a query"));
            }
            Some(source) => source,
            None if self.columns.is_empty() => Content::Inferred,
            None => Content::Columns(std::mem::take(&mut self.columns)),
        };
        Ok(self)
    }
}
