//! SQL text in a plan, with its parameters and the DataFrames that it names.
//!
//! `spark.sql` checks a query at once, and the client sends its text again to use it. The checked query waits in the
//! session under a ticket that travels with the text, so that its first use need not parse and analyze it again.

use std::sync::atomic::{AtomicI64, Ordering};

use arrow::compute::concat_batches;
use favilla_common::Result;
use favilla_plan::unresolved::catalog::CatalogCommand;
use favilla_plan::unresolved::routine::Arguments;
use favilla_plan::unresolved::{Cte, Relation, RelationKind, Statement};
use favilla_proto as proto;
use favilla_proto::expression::literal::LiteralType;
use favilla_proto::expression::{ExprType, Literal};
use favilla_proto::relation::RelType;

use super::relation::local;
use super::{Decoder, required};
use crate::arrow_data::Encoder;
use crate::errors::invalid_request;
use crate::stored::StoredPlan;

/// The key of the ticket among the message's arguments. No marker can have this name.
const TICKET: &str = "\0ticket";

/// How many checked queries a session keeps. A later one may take an earlier one's slot.
const SLOTS: i64 = 64;

fn slot(ticket: i64) -> String {
    format!("checked/{}", ticket % SLOTS)
}

/// The `Sql` message of `spark.sql`, and the DataFrames that it names.
fn sql_parts(input: &mut proto::Relation) -> Result<(&mut proto::Sql, Vec<proto::Relation>)> {
    let (root, named) = match &mut input.rel_type {
        Some(RelType::WithRelations(with)) => {
            (with.root.as_mut().and_then(|root| root.rel_type.as_mut()), with.references.clone())
        }
        other => (other.as_mut(), vec![]),
    };
    match root {
        Some(RelType::Sql(sql)) => Ok((sql, named)),
        _ => Err(invalid_request("a SQL command has no SQL")),
    }
}

/// The rows of a command, as the client gets them.
pub fn as_relation(table: &favilla_engine::Table) -> Result<proto::Relation> {
    let encoder = Encoder::new(&table.schema, false);
    let data = match table.data.0.first() {
        Some(first) => encoder.encode(&concat_batches(&first.schema(), table.data.0.iter())?)?,
        None => encoder.encode_empty()?,
    };
    let schema = favilla_common::type_json::to_json(&favilla_common::DataType::Struct(table.schema.clone()));
    let rows = proto::LocalRelation { data: Some(data), schema: Some(schema) };
    Ok(proto::Relation { common: None, rel_type: Some(RelType::LocalRelation(rows)) })
}

impl Decoder<'_> {
    pub(super) fn sql(&mut self, mut sql: proto::Sql, named: Vec<proto::Relation>) -> Result<RelationKind> {
        if let Some(checked) = sql.named_arguments.remove(TICKET).and_then(|ticket| self.redeem(ticket)) {
            return Ok(checked.kind().clone());
        }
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
    pub(super) fn sql_command(&mut self, mut input: proto::Relation) -> Result<proto::Relation> {
        let (sql, named) = sql_parts(&mut input)?;
        // A DataFrame in the text may hold observations, which each use must decode.
        let can_keep = named.is_empty();
        let table = match self.statement(sql.clone(), named)? {
            Statement::Query(query) => {
                self.context.analyze(&query)?;
                sql.named_arguments.extend(can_keep.then(|| (TICKET.into(), self.keep(query))));
                return Ok(input);
            }
            command => self.context.run_statement(command)?,
        };
        as_relation(&table)
    }

    /// Keeps a checked query, and returns its ticket.
    fn keep(&self, query: Relation) -> proto::Expression {
        static NEXT: AtomicI64 = AtomicI64::new(0);
        let ticket = NEXT.fetch_add(1, Ordering::Relaxed);
        let kept = RelationKind::With { ctes: vec![], recursive: false, body: query };
        let relation = Relation::new(kept, Some(ticket), Default::default());
        self.client.stored.insert(slot(ticket), StoredPlan { relation, observed: vec![] });
        let literal = Literal { literal_type: Some(LiteralType::Long(ticket)), ..Default::default() };
        proto::Expression { common: None, expr_type: Some(ExprType::Literal(literal)) }
    }

    /// A ticket is good once, because each later use must list its files anew.
    fn redeem(&self, ticket: proto::Expression) -> Option<Relation> {
        let Some(ExprType::Literal(Literal { literal_type: Some(LiteralType::Long(ticket)), .. })) = ticket.expr_type
        else {
            return None;
        };
        let kept = self
            .client
            .stored
            .get(&slot(ticket))
            .ok()
            .map(|kept| kept.relation)
            .filter(|kept| kept.plan_id() == Some(ticket))?;
        self.client.stored.remove(&slot(ticket));
        Some(kept)
    }

    fn statement(&mut self, sql: proto::Sql, named: Vec<proto::Relation>) -> Result<Statement> {
        let named_value = |(name, value)| Ok((name, self.expression(value)?));
        let arguments = Arguments {
            named: sql.named_arguments.into_iter().map(named_value).collect::<Result<_>>()?,
            positional: self.expressions(sql.pos_arguments)?,
        };
        let mut statement = self.context.parse(&sql.query, arguments)?;
        if named.is_empty() {
            return Ok(statement);
        }
        let ctes: Vec<_> = named.into_iter().map(|relation| self.named_data_frame(relation)).collect::<Result<_>>()?;
        let define = |query: &mut Relation| {
            *query = Relation::from(RelationKind::With { ctes: ctes.clone(), recursive: false, body: query.clone() });
        };
        if let Statement::Catalog(command) = &mut statement
            && let CatalogCommand::Insert(inserts) = &mut **command
        {
            inserts.iter_mut().map(|insert| &mut insert.query).for_each(define);
        } else {
            statement.query_mut().into_iter().for_each(define);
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
