//! SQL text in a plan, with its parameters and the DataFrames that it names.

use favilla_common::Result;
use favilla_plan::unresolved::{Cte, Relation, RelationKind, Statement};
use favilla_proto as proto;
use favilla_proto::relation::RelType;
use favilla_sql::Parameters;

use super::relation::local;
use super::{Decoder, required};
use crate::arrow_data::Encoder;
use crate::errors::invalid_request;

impl Decoder<'_> {
    pub(super) fn sql(&mut self, sql: proto::Sql, named: Vec<proto::Relation>) -> Result<RelationKind> {
        Ok(match self.statement(sql, named)? {
            Statement::Query(query) => query.kind().clone(),
            command => local(self.context.run_statement(command)?),
        })
    }

    pub(super) fn with_relations(&mut self, with: proto::WithRelations) -> Result<RelationKind> {
        let root = *required(with.root, "a root")?;
        if let Some(RelType::Sql(sql)) = root.rel_type {
            return self.sql(sql, with.references);
        }
        for reference in with.references {
            let plan_id =
                required(reference.common.as_ref().and_then(|common| common.plan_id), "a subquery's plan id")?;
            let relation = self.relation(reference)?;
            self.references.insert(plan_id, relation);
        }
        // A `With` that defines nothing keeps both plan ids, the wrapper's and the root's.
        Ok(RelationKind::With { ctes: vec![], recursive: false, body: self.relation(root)? })
    }

    /// `spark.sql`: runs a command and returns its rows, or checks a query and returns it to run later.
    pub(super) fn sql_command(&mut self, input: proto::Relation) -> Result<proto::Relation> {
        let (root, named) = match input.rel_type.clone() {
            Some(RelType::WithRelations(with)) => (with.root.and_then(|root| root.rel_type), with.references),
            other => (other, vec![]),
        };
        let Some(RelType::Sql(sql)) = root else { return Err(invalid_request("a SQL command has no SQL")) };
        let table = match self.statement(sql, named)? {
            Statement::Query(query) => return self.context.analyze(&query).map(|_| input),
            command => self.context.run_statement(command)?,
        };
        let batch = required(table.data.0.first(), "a command's rows")?;
        let schema = favilla_common::type_json::to_json(&favilla_common::DataType::Struct(table.schema.clone()));
        let rows = proto::LocalRelation {
            data: Some(Encoder::new(&table.schema, false).encode(batch)?),
            schema: Some(schema),
        };
        Ok(proto::Relation { common: None, rel_type: Some(RelType::LocalRelation(rows)) })
    }

    fn statement(&mut self, sql: proto::Sql, named: Vec<proto::Relation>) -> Result<Statement> {
        let named_value = |(name, value)| Ok((name, self.expression(value)?));
        let parameters = Parameters {
            named: sql.named_arguments.into_iter().map(named_value).collect::<Result<_>>()?,
            positional: self.expressions(sql.pos_arguments)?,
        };
        let mut statement = favilla_sql::parse_statement(&sql.query, self.config(), &parameters)?;
        if let Some(query) = statement.query_mut().filter(|_| !named.is_empty()) {
            let ctes = named.into_iter().map(|relation| self.named_data_frame(relation)).collect::<Result<_>>()?;
            *query = Relation::from(RelationKind::With { ctes, recursive: false, body: query.clone() });
        }
        Ok(statement)
    }

    fn named_data_frame(&mut self, relation: proto::Relation) -> Result<Cte> {
        let Some(RelType::SubqueryAlias(alias)) = relation.rel_type else {
            return Err(invalid_request("a DataFrame in SQL text has no name"));
        };
        Ok(Cte { name: alias.alias, columns: vec![], query: self.input(alias.input)? })
    }
}
