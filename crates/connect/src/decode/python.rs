//! Python functions, and the relations that call them.

use std::sync::Arc;

use favilla_common::errors::unsupported;
use favilla_common::{DataType, Result};
use favilla_plan::unresolved::{ExprKind, GroupedInput, PythonRelation, Relation, RelationKind, TableArgument};
use favilla_plan::{Convention, Purpose, PythonFunction, ReadRequest, Role};
use favilla_proto as proto;
use favilla_proto::common_inline_user_defined_data_source::DataSource;
use favilla_proto::common_inline_user_defined_function::Function;
use favilla_proto::common_inline_user_defined_table_function::Function as TableFunction;
use favilla_proto::subquery_expression::TableArgOptions;

use super::relation::Input;
use super::{Decoder, required};
use crate::errors::invalid_request;
use crate::types;

type Udf = proto::CommonInlineUserDefinedFunction;
type Udtf = proto::CommonInlineUserDefinedTableFunction;

/// What a function is for, its convention, and whether it iterates.
type Style = (Purpose, Convention, bool);

/// Reads PySpark's `PythonEvalType`.
fn style(eval_type: i32) -> Result<Style> {
    use {Convention::*, Purpose::*};
    Ok(match eval_type {
        100 => (Scalar, Pickled, false),
        101 => (Scalar, Objects, false),
        200 | 204 => (Scalar, Pandas, eval_type == 204),
        250 | 251 => (Scalar, Arrow, eval_type == 251),
        202 | 203 | 217 => (Aggregate, Pandas, eval_type == 217),
        252..=254 => (Aggregate, Arrow, eval_type == 254),
        201 | 205 | 206 | 216 => (Map, Pandas, matches!(eval_type, 205 | 216)),
        207 | 209 | 210 | 215 => (Map, Arrow, matches!(eval_type, 207 | 215)),
        300 => (Table, Pickled, false),
        301 => (Table, Objects, false),
        302 => (Table, Arrow, false),
        208 | 211..=214 => return Err(unsupported("streaming")),
        other => return Err(unsupported(format_args!("Python functions of the evaluation type {other}"))),
    })
}

impl Decoder<'_> {
    pub(super) fn python_function(&self, udf: Udf) -> Result<Arc<PythonFunction>> {
        let Function::PythonUdf(python) = required(udf.function, "a function")? else {
            let name = udf.function_name;
            return Err(unsupported(format_args!(
                "Java and Scala functions, such as {name}: it has no JVM. Use a Python or SQL function"
            )));
        };
        let function = self.pickled(udf.function_name, &python.command, python.python_ver, style(python.eval_type)?)?;
        let returns = self.result_type(required(python.output_type, "a function's result type")?)?;
        Ok(Arc::new(PythonFunction { returns: Some(returns), deterministic: udf.deterministic, ..function }))
    }

    pub(super) fn table_function(&self, udtf: Udtf) -> Result<Arc<PythonFunction>> {
        let TableFunction::PythonUdtf(python) = required(udtf.function, "a function")?;
        let function =
            self.pickled(udtf.function_name, &python.command, python.python_ver, style(python.eval_type)?)?;
        let returns = python.return_type.map(|returns| self.result_type(returns)).transpose()?;
        if let Some(returns) = returns.as_ref().filter(|returns| !matches!(returns, DataType::Struct(_))) {
            return Err(invalid_request(format_args!("a table function must return a struct, not {returns}")));
        }
        Ok(Arc::new(PythonFunction { returns, deterministic: udtf.deterministic, ..function }))
    }

    pub(super) fn data_source(&self, source: proto::CommonInlineUserDefinedDataSource) -> Result<Arc<PythonFunction>> {
        let DataSource::PythonDataSource(python) = required(source.data_source, "a data source")?;
        let style = (Purpose::Source, Convention::Objects, false);
        self.pickled(source.name, &python.command, python.python_ver, style).map(Arc::new)
    }

    fn pickled(&self, name: String, pickle: &[u8], version: String, style: Style) -> Result<PythonFunction> {
        let (name, version, (purpose, convention, iterates)) = (name.into(), version.into(), style);
        // A function that arrives is likely to run soon.
        self.context.warm_python();
        let pickle = favilla_python::depot::pickle(pickle)?;
        Ok(PythonFunction { name, pickle, version, purpose, convention, iterates, returns: None, deterministic: true })
    }

    fn result_type(&self, declared: proto::DataType) -> Result<DataType> {
        Ok(types::decode(declared, self.config())?.without_char_lengths())
    }

    pub(super) fn python_call(&self, mut udf: Udf) -> Result<ExprKind> {
        let args = self.expressions(std::mem::take(&mut udf.arguments))?;
        match self.python_function(udf)? {
            function if function.purpose == Purpose::Map => Err(invalid_request("a function over groups is no column")),
            function => Ok(ExprKind::Python { function, args }),
        }
    }

    pub(super) fn python_table(&self, mut udtf: Udtf) -> Result<RelationKind> {
        let args = self.expressions(std::mem::take(&mut udtf.arguments))?;
        Ok(RelationKind::Python(PythonRelation::Table { function: self.table_function(udtf)?, args }.into()))
    }

    pub(super) fn table_argument(&self, query: Relation, options: TableArgOptions) -> Result<ExprKind> {
        Ok(ExprKind::Table(TableArgument {
            query,
            single_partition: options.with_single_partition(),
            partition_by: self.expressions(options.partition_spec)?,
            order_by: self.sort_keys(options.order_spec)?,
        }))
    }

    /// Barrier mode changes no result unless the function uses its `BarrierTaskContext`, which then says that it has none.
    pub(super) fn map_partitions(&mut self, map: proto::MapPartitions) -> Result<RelationKind> {
        let function = self.python_function(required(map.func, "a function")?)?;
        Ok(RelationKind::Python(
            PythonRelation::Map { input: self.input(map.input)?, function, role: Role::Map }.into(),
        ))
    }

    pub(super) fn map_groups(&mut self, map: proto::GroupMap) -> Result<RelationKind> {
        let function = self.python_function(required(map.func, "a function")?)?;
        let input = self.grouped_input(map.input, map.grouping_expressions)?;
        Ok(RelationKind::Python(PythonRelation::Groups { input, function }.into()))
    }

    pub(super) fn map_cogroups(&mut self, map: proto::CoGroupMap) -> Result<RelationKind> {
        let function = self.python_function(required(map.func, "a function")?)?;
        let left = self.grouped_input(map.input, map.input_grouping_expressions)?;
        let right = self.grouped_input(map.other, map.other_grouping_expressions)?;
        Ok(RelationKind::Python(PythonRelation::Cogroups { left, right, function }.into()))
    }

    fn grouped_input(&mut self, rows: Input, keys: Vec<proto::Expression>) -> Result<GroupedInput> {
        Ok(GroupedInput { rows: self.input(rows)?, keys: self.expressions(keys)? })
    }

    pub(super) fn files_or_python_source(&self, request: ReadRequest) -> Result<RelationKind> {
        match self.context.python_source(request.format.as_deref()) {
            Some(source) => self.context.read_python_source(&source, &request),
            None => Ok(RelationKind::Read(request)),
        }
    }
}
