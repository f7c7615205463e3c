//! The `FROM` clause: joins and lateral views.

use favilla_common::Result;
use favilla_plan::JoinKind;
use favilla_plan::unresolved::{JoinCriteria, Relation, RelationKind};

use crate::errors;
use crate::parser::Parser;

impl Parser<'_> {
    /// What follows `FROM`. A comma binds as tightly as `JOIN`, so a join's condition sees every table before it.
    pub(super) fn sources(&mut self) -> Result<Relation> {
        let start = self.position;
        let mut left = self.joined_table()?;
        while self.eat(",") {
            let (right, lateral) = self.lateral_table()?;
            let join = RelationKind::Join { left, right, kind: JoinKind::Inner, criteria: JoinCriteria::None, lateral };
            left = self.extensions(start, self.relation_from(start, join))?;
        }
        let left = self.lateral_views(left)?;
        match self.key(0) {
            "PIVOT" => Err(self.here(errors::lateral_with_pivot())),
            "UNPIVOT" => Err(self.here(errors::lateral_with_unpivot())),
            _ => Ok(left),
        }
    }

    pub(super) fn joined_table(&mut self) -> Result<Relation> {
        let start = self.position;
        let (first, _) = self.lateral_table()?;
        self.extensions(start, first)
    }

    /// A table, and whether `LATERAL` came before it.
    fn lateral_table(&mut self) -> Result<(Relation, bool)> {
        let lateral = self.eat_operator("LATERAL");
        if lateral && !self.at_subquery(0) && self.key(1) != "(" {
            return Err(self.here(errors::lateral_table()));
        }
        Ok((self.table()?, lateral))
    }

    fn extensions(&mut self, start: usize, mut left: Relation) -> Result<Relation> {
        loop {
            self.refuse(&[("ASOF JOIN", "ASOF JOIN"), ("BIN BY", "BIN BY")])?;
            left = match self.key(0) {
                "PIVOT" => self.pivot(left)?,
                "UNPIVOT" => self.unpivot(left)?,
                "JOIN" | "NATURAL" | "INNER" | "CROSS" | "LEFT" | "RIGHT" | "FULL" | "SEMI" | "ANTI" => {
                    self.join(start, left)?
                }
                _ => return Ok(left),
            };
        }
    }

    fn join(&mut self, start: usize, left: Relation) -> Result<Relation> {
        let first = self.position;
        let natural = self.eat("NATURAL");
        let (kind, written) = self.join_kind();
        self.refuse(&[("ASOF JOIN", "ASOF JOIN")])?;
        self.expect("JOIN")?;
        let (right, lateral) = self.lateral_table()?;
        self.refuse(&[("APPROX NEAREST", "NEAREST BY joins"), ("EXACT NEAREST", "NEAREST BY joins")])?;
        let criteria = if natural {
            JoinCriteria::Natural
        } else if self.eat("USING") {
            JoinCriteria::Using(self.identifier_list()?)
        } else {
            self.after("ON", Self::expression)?.map_or(JoinCriteria::None, JoinCriteria::On)
        };
        let error = match criteria {
            JoinCriteria::Natural if lateral => errors::incompatible_joins("LATERAL", "NATURAL"),
            JoinCriteria::Natural if written == "CROSS" => errors::incompatible_joins("NATURAL", written),
            JoinCriteria::Using(_) if lateral => errors::lateral_using(),
            _ if lateral && !matches!(kind, JoinKind::Inner | JoinKind::Left) => errors::invalid_lateral_join(written),
            _ => return Ok(self.relation_from(start, RelationKind::Join { left, right, kind, criteria, lateral })),
        };
        Err(self.since(first, error))
    }

    /// The kind of a join, and its full name.
    fn join_kind(&mut self) -> (JoinKind, &'static str) {
        let outer = match self.eat_any(&[
            "LEFT SEMI",
            "SEMI",
            "LEFT ANTI",
            "ANTI",
            "LEFT",
            "RIGHT",
            "FULL",
            "CROSS",
            "INNER",
        ]) {
            Some("LEFT SEMI" | "SEMI") => return (JoinKind::Semi, "LEFT SEMI"),
            Some("LEFT ANTI" | "ANTI") => return (JoinKind::Anti, "LEFT ANTI"),
            Some("LEFT") => (JoinKind::Left, "LEFT OUTER"),
            Some("RIGHT") => (JoinKind::Right, "RIGHT OUTER"),
            Some("FULL") => (JoinKind::Full, "FULL OUTER"),
            other => return (JoinKind::Inner, other.unwrap_or("INNER")),
        };
        self.eat("OUTER");
        outer
    }

    pub(super) fn lateral_views(&mut self, mut input: Relation) -> Result<Relation> {
        loop {
            let start = self.position;
            if !self.eat("LATERAL VIEW") {
                return Ok(input);
            }
            let outer = self.key(1) != "(" && self.eat("OUTER");
            let generator = self.generator()?;
            // Spark reads the `AS` of `explode(a) AS x` as the table's name.
            let alias = Some(self.identifier()?);
            let mut columns = Vec::new();
            if self.eat("AS") || self.at_table_alias() {
                columns = self.list(Self::identifier)?;
            }
            input = self.relation_from(start, RelationKind::Generate { input, generator, outer, alias, columns });
        }
    }
}
