//! DataFrame methods that the other kinds of relation cannot spell.

mod errors;
mod fingerprint;
mod matching;
mod observe;
mod placement;
mod statistics;
mod transpose;
mod zip;

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Fields, Options, Result, Value, type_json};
use favilla_plan::unresolved::frame::{FrameMethod, RecordFormat};
use favilla_plan::{Column, Expr, Generate, Named, Plan};

use crate::analyzer::Analyzer;
use crate::correlation::free_columns;
use crate::expr::fields::field_of;
use crate::expr::{Bound, nullable, string};
use crate::resolved::{Resolved, shared_use};
use crate::scope::Attribute;

impl Analyzer<'_> {
    pub(super) fn frame_method(&mut self, input: &Resolved, method: &FrameMethod) -> Result<Resolved> {
        use FrameMethod as M;
        match method {
            M::Transpose(index) => self.transpose(input, index),
            M::Crosstab(columns) => self.crosstab(input, columns),
            M::Covariance(columns) => self.pair_statistic(input, "cov", "covar_samp", columns, 0.0),
            M::Correlation(columns) => self.pair_statistic(input, "corr", "corr", columns, f64::NAN),
            M::Quantiles { columns, probabilities, relative_error } => {
                self.quantiles(input, columns, probabilities, *relative_error)
            }
            M::FrequentItems { columns, support } => self.frequent_items(input, columns, *support),
            M::SampleBy { column, strata, seed } => self.sample_by(input, column, strata, *seed),
            M::Observe(metrics) => self.observe(input, metrics),
            M::WithIndex { name, first } => self.with_index(input, name, *first),
            M::RepartitionById { partitions, id } => self.repartition_by_id(input, *partitions, id),
            M::Parse { format, schema, options } => self.parse_records(input, *format, schema, options),
            M::Zip(right) => self.zip(input, right),
            M::NearestBy(join) => self.nearest_by_join(input, join),
            M::AsOf(join) => self.as_of_join(input, join),
        }
    }

    fn parse_records(
        &self,
        input: &Resolved,
        format: RecordFormat,
        schema: &Fields,
        options: &Options,
    ) -> Result<Resolved> {
        let text = input.attributes().first().map_or_else(|| Expr::null(DataType::String), |first| first.expr.clone());
        let options = Value::Map(options.iter().map(|(key, value)| (key.into(), value.into())).collect());
        let args = [
            text,
            string(&type_json::to_json(&DataType::Struct(schema.clone()))),
            Expr::literal(options, DataType::map(DataType::String, DataType::String, true)),
        ];
        let function = match format {
            RecordFormat::Csv => "csv_records",
            RecordFormat::Json => "json_records",
            RecordFormat::Xml => "xml_records",
        };
        let collection = self.call(function, args)?;
        let row_type = DataType::Struct(schema.clone()).without_char_lengths().as_nullable();
        let row = Column::new("record", row_type.clone(), false);
        let DataType::Struct(fields) = &row_type else { unreachable!("a struct stays one") };
        let record = Bound::new(Expr::column(&row), "");
        let items: Vec<_> = (0..fields.len())
            .map(|at| Named::new(fields[at].name.clone(), nullable(field_of(&record, fields, at).expr)))
            .collect();
        let attributes = items.iter().zip(schema.iter());
        let attributes =
            attributes.map(|(item, field)| Attribute::new(item.column.clone(), field.metadata.clone())).collect();
        let rows = Generate { input: input.plan.clone(), collection, outer: false, position: None, columns: vec![row] };
        Ok(Resolved::leaf(Plan::from(rows).project(items), attributes))
    }
}

/// One of several uses of `plan`, which all see the same rows.
fn shared(plan: &Plan, method: &str) -> Result<Plan> {
    match free_columns(plan).is_empty() {
        true => Ok(shared_use(plan).0),
        false => Err(unsupported(format_args!("outer references below {method}"))),
    }
}
