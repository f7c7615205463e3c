//! `spark.read.json(df)`, `.csv(df)` and `.xml(df)`: finds the schema and the header. The query reads the records.

use arrow::array::AsArray;
use favilla_common::errors::unsupported;
use favilla_common::{DataType, Fields, Options, Result};
use favilla_engine::Analyzed;
use favilla_plan::unresolved::frame::{FrameMethod, RecordFormat};
use favilla_plan::unresolved::{Expr, Relation, RelationKind};
use favilla_proto as proto;
use favilla_proto::parse::ParseFormat;
use favilla_records::{csv, json, xml};
use futures::TryStreamExt;
use tokio::runtime::Handle;

use super::Decoder;
use super::frame::applied;
use crate::errors::{self, invalid_request};
use crate::types;

const LINE: &str = "value";

impl Decoder<'_> {
    pub(super) fn parse(&mut self, parse: proto::Parse) -> Result<RelationKind> {
        let format = match parse.format() {
            ParseFormat::Csv => RecordFormat::Csv,
            ParseFormat::Json => RecordFormat::Json,
            ParseFormat::Xml => RecordFormat::Xml,
            ParseFormat::Unspecified => return Err(invalid_request("it lacks a format to parse")),
        };
        let given = match parse.schema.map(|schema| types::decode(schema, self.config())).transpose()? {
            None => None,
            Some(DataType::Struct(fields)) => Some(fields),
            Some(other) => return Err(invalid_request(format_args!("{other} is not a schema"))),
        };
        let options: Options = parse.options.into_iter().collect();
        if options.get("badRecordsPath").is_some() {
            return Err(unsupported("badRecordsPath for records that are not in files"));
        }
        let input = self.input(parse.input)?;
        let query = self.context.analyze(&input)?;
        match &query.schema()[..] {
            [column] if column.data_type.collation().is_some() => {}
            [column] => return Err(errors::input_not_text(&column.data_type)),
            columns => return Err(errors::input_not_one_column(columns.len())),
        }
        let (input, schema) = match (format, given) {
            (RecordFormat::Json | RecordFormat::Xml, Some(schema)) => (input, schema),
            (RecordFormat::Xml, None) => (input, self.xml_schema(&query, &options)?),
            (RecordFormat::Json, None) => (input, self.json_schema(&query, &options)?),
            (RecordFormat::Csv, given) => self.csv_records(input, &query, given, &options)?,
        };
        Ok(applied(input, FrameMethod::Parse { format, schema, options }))
    }

    fn json_schema(&self, query: &Analyzed, options: &Options) -> Result<Fields> {
        let mut inference = json::Inference::new(options, self.config())?;
        self.visit_lines(query, |line| inference.add_record(line.unwrap_or("null")).map(|()| true))?;
        Ok(if let Some(DataType::Struct(fields)) = inference.data_type() { fields } else { [].into() })
    }

    fn xml_schema(&self, query: &Analyzed, options: &Options) -> Result<Fields> {
        let mut inference = xml::Inference::new(options, self.config())?;
        self.visit_lines(query, |line| line.map(|line| inference.add_record(line)).transpose().map(|_| true))?;
        Ok(if let DataType::Struct(fields) = inference.data_type() { fields } else { [].into() })
    }

    /// The lines without those that equal the header, and their schema.
    fn csv_records(
        &self,
        input: Relation,
        query: &Analyzed,
        given: Option<Fields>,
        options: &Options,
    ) -> Result<(Relation, Fields)> {
        let (has_header, mut tokenizer) = (options.flag("header")? == Some(true), csv::Tokenizer::new(options)?);
        let mut first = None;
        if has_header || given.is_none() {
            self.visit_lines(query, |line| {
                first = line.filter(|line| !tokenizer.skips(line)).map(String::from);
                Ok(first.is_none())
            })?;
        }
        let Some(first) = first else { return Ok((input, given.unwrap_or_default())) };
        let record = tokenizer.record(&first)?;
        let schema = match given {
            Some(schema) => {
                let all = Vec::from_iter(0..schema.len());
                csv::Parser::new(&schema, &all, options, self.config())?.check_header(&record)?;
                schema
            }
            None => {
                let names = csv::column_names(&record, has_header, self.config());
                let mut inference = csv::Inference::new(names.len(), options, self.config())?;
                if options.flag("inferSchema")? == Some(true) {
                    self.visit_lines(query, |line| {
                        if let Some(line) = line.filter(|line| !(tokenizer.skips(line) || has_header && *line == first))
                        {
                            inference.add(&tokenizer.record(line)?);
                        }
                        Ok(true)
                    })?;
                }
                inference.schema(names)
            }
        };
        if !has_header {
            return Ok((input, schema));
        }
        let condition = Expr::call("!=", vec![Expr::column(LINE), Expr::literal(first, DataType::String)]);
        let input = RelationKind::RenameAll { input, names: vec![LINE.into()] }.into();
        Ok((RelationKind::Filter { input, condition }.into(), schema))
    }

    /// Runs a query of one string column, for as long as `visit` returns true.
    fn visit_lines(&self, query: &Analyzed, mut visit: impl FnMut(Option<&str>) -> Result<bool>) -> Result<()> {
        let mut batches = self.context.execute(query.plan())?;
        while let Some(batch) = Handle::current().block_on(batches.try_next())? {
            for line in batch.column(0).as_string_view() {
                if !visit(line)? {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}
