//! `INSERT`, and the start of every statement that changes rows.

use favilla_common::{Options, Result};
use favilla_plan::unresolved::catalog::{CatalogCommand, Insert, InsertTarget, TableInsert};
use favilla_plan::unresolved::delta::{DeltaAction, DeltaCommand, Overwritten};
use favilla_plan::unresolved::{Relation, RelationKind};

use super::errors;
use crate::lexer::Kind;
use crate::parser::Parser;

impl Parser<'_> {
    /// Whether a statement that changes rows starts here, maybe with `WITH` or `FROM`.
    pub(super) fn at_modification(&self) -> bool {
        let is_verb = |ahead| match (self.key(ahead), self.key(ahead + 1)) {
            ("INSERT", "INTO" | "OVERWRITE" | "WITH") | ("DELETE", "FROM") | ("MERGE", "INTO" | "WITH") => true,
            ("UPDATE", _) => ahead == 0 || self.key(ahead - 1) == ")",
            (verb, _) => ahead == 0 && verb == "INSERT",
        };
        if !self.at("WITH") && !self.at("FROM") {
            return is_verb(0);
        }
        let mut ahead = 1;
        while self.kind(ahead) != Kind::End && !matches!(self.key(ahead), "SELECT" | ";" | "|>") {
            if is_verb(ahead) {
                return true;
            }
            ahead = if self.key(ahead) == "(" { self.past_group(ahead) } else { ahead + 1 };
        }
        false
    }

    pub(super) fn modification(&mut self) -> Result<CatalogCommand> {
        let (start, with) = (self.position, self.at("WITH").then(|| self.with_clause()).transpose()?);
        let mut command = match self.key(0) {
            "FROM" => self.several_inserts()?,
            "INSERT" => match self.insert_target()? {
                Ok(target) => CatalogCommand::Insert(vec![Insert { target, query: self.query()? }]),
                Err(refusal) => refusal,
            },
            _ => self.change_in_place()?,
        };
        let Some((ctes, recursive)) = with else { return Ok(command) };
        let define = |query: &mut Relation| {
            *query =
                self.relation_from(start, RelationKind::With { ctes: ctes.clone(), recursive, body: query.clone() });
        };
        match &mut command {
            CatalogCommand::Insert(inserts) => inserts.iter_mut().map(|insert| &mut insert.query).for_each(define),
            CatalogCommand::Delta(delta) => match &mut delta.action {
                DeltaAction::Change(change) => change.with = Some((ctes, recursive)),
                _ => delta.query_mut().into_iter().for_each(define),
            },
            _ => {}
        }
        Ok(command)
    }

    fn several_inserts(&mut self) -> Result<CatalogCommand> {
        // `INSERT` may be an alias, so the sources are read with the verb hidden.
        let mut verb = self.position;
        while !(self.tokens[verb].key == "INSERT" && matches!(self.tokens[verb + 1].key, "INTO" | "OVERWRITE" | "WITH"))
        {
            if self.tokens[verb].kind == Kind::End {
                return Err(self.unexpected());
            }
            verb += 1;
        }
        self.expect("FROM")?;
        let source = self.up_to(verb, Self::sources)?;
        let mut inserts = vec![];
        while self.at("INSERT") {
            let target = match self.insert_target()? {
                Ok(target) => target,
                Err(refusal) => return Ok(refusal),
            };
            let is_next = |at: &usize| {
                self.tokens[*at - 1].key == "INSERT" && matches!(self.tokens[*at].key, "INTO" | "OVERWRITE")
            };
            let end = (self.position + 1..self.tokens.len()).find(is_next).unwrap_or(self.tokens.len()) - 1;
            let query = self.up_to(end, |parser| parser.select_from(source.clone()))?;
            inserts.push(Insert { target, query });
        }
        Ok(CatalogCommand::Insert(inserts))
    }

    /// Runs `rule` as if the text ended at the token `end`.
    fn up_to<T>(&mut self, end: usize, rule: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let hidden = self.tokens[end];
        self.tokens[end] = self.tokens[self.tokens.len() - 1];
        let result = rule(self);
        self.tokens[end] = hidden;
        result
    }

    /// The target, or the whole command if it is not a plain insert.
    fn insert_target(&mut self) -> Result<std::result::Result<InsertTarget, CatalogCommand>> {
        let start = self.position;
        self.expect("INSERT")?;
        if self.eat("WITH SCHEMA EVOLUTION") {
            return Err(self.since(start, errors::schema_evolution()));
        }
        let overwrite = self.eat_any(&["INTO", "OVERWRITE"]).ok_or_else(|| self.unexpected())? == "OVERWRITE";
        let at_folder =
            self.at("DIRECTORY") && (self.kind(1) == Kind::String || matches!(self.key(1), "USING" | ":" | "?"));
        if overwrite && (at_folder || self.at("LOCAL DIRECTORY")) {
            return self.folder_target(start);
        }
        if self.is_name(1) && !self.starts_query(1) {
            self.eat("TABLE");
        }
        let mut insert = TableInsert { name: self.object_name()?, overwrite, ..Default::default() };
        if self.eat("WITH (") {
            self.position -= 1;
            insert.options = self.options()?;
        }
        if self.at("PARTITION") {
            insert.partition = self.partition_spec()?;
            insert.if_partition_is_new = self.eat("IF NOT EXISTS");
        }
        if insert.if_partition_is_new && (!overwrite || insert.partition.iter().any(|(_, value)| value.is_none())) {
            return Err(
                self.since(start, errors::not_allowed("IF NOT EXISTS, unless static partitions are overwritten"))
            );
        }
        insert.by_name = self.eat("BY NAME");
        if !insert.by_name && self.at("(") && !self.at_subquery(0) {
            insert.columns = self.identifier_list()?;
        }
        if !overwrite && self.eat("REPLACE WHERE") {
            let (name, scope) = (insert.name.clone(), Overwritten::Where(self.written(Self::expression)?));
            let action = DeltaAction::Insert { insert, scope, query: self.query()? };
            return Ok(Err(DeltaCommand::instead_of("INSERT ... REPLACE", name, action).into()));
        } else if !overwrite && self.at("REPLACE") {
            self.skip_rest();
            return Ok(Err(CatalogCommand::Unavailable { name: insert.name, operation: "INSERT ... REPLACE".into() }));
        }
        Ok(Ok(InsertTarget::Table(insert)))
    }

    fn folder_target(&mut self, start: usize) -> Result<std::result::Result<InsertTarget, CatalogCommand>> {
        self.eat("LOCAL");
        self.expect("DIRECTORY")?;
        let written = self.at_string().then(|| self.string()).transpose()?;
        let Some(format) = self.after("USING", Self::object_name)? else {
            self.skip_rest();
            return Ok(Err(CatalogCommand::NeedsHive("INSERT OVERWRITE DIRECTORY with the Hive format".into())));
        };
        let mut options: Options = self.after("OPTIONS", Self::options)?.unwrap_or_default();
        match (written, options.remove("path")) {
            (Some(path), None) | (None, Some(path)) => {
                Ok(Ok(InsertTarget::Folder { path, format: format.join("."), options }))
            }
            _ => Err(self.since(start, errors::not_allowed("a directory with no path, or with two"))),
        }
    }
}
