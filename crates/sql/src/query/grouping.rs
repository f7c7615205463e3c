//! What follows `GROUP BY`.

use favilla_common::Result;
use favilla_plan::unresolved::{Expr, Grouping, GroupingElement};

use crate::parser::Parser;
use crate::settings::GROUP_BY_ORDINAL;

impl Parser<'_> {
    pub(super) fn grouping(&mut self) -> Result<Grouping> {
        let elements = self.list(|parser| match parser.grouping_analytics()? {
            Some(element) => Ok(element),
            None => parser.grouping_key().map(GroupingElement::Key),
        })?;
        let key =
            |element: &GroupingElement| if let GroupingElement::Key(key) = element { Some(key.clone()) } else { None };
        let Some(keys) = elements.iter().map(key).collect::<Option<Vec<_>>>() else {
            return Ok(Grouping::Elements(elements));
        };
        let units = || keys.iter().map(|key| vec![key.clone()]).collect();
        Ok(match self.eat_any(&["WITH ROLLUP", "WITH CUBE", "GROUPING SETS"]) {
            Some("WITH ROLLUP") => Grouping::Elements(vec![GroupingElement::Rollup(units())]),
            Some("WITH CUBE") => Grouping::Elements(vec![GroupingElement::Cube(units())]),
            Some(_) => Grouping::SetsOver { keys, sets: self.tuple(Self::grouping_set)? },
            None => Grouping::Elements(elements),
        })
    }

    fn grouping_analytics(&mut self) -> Result<Option<GroupingElement>> {
        let Some(phrase) = ["ROLLUP (", "CUBE (", "GROUPING SETS ("].into_iter().find(|phrase| self.at(phrase)) else {
            return Ok(None);
        };
        self.eat(phrase.trim_end_matches(" ("));
        let member = |parser: &mut Self| match parser.nested(Self::grouping_analytics)? {
            Some(element) => Ok(element),
            None => parser.grouping_set().map(GroupingElement::Set),
        };
        Ok(Some(match phrase {
            "ROLLUP (" => GroupingElement::Rollup(self.tuple(Self::grouping_unit)?),
            "CUBE (" => GroupingElement::Cube(self.tuple(Self::grouping_unit)?),
            _ => GroupingElement::Sets(self.tuple(member)?),
        }))
    }

    /// A set that is not empty, as `ROLLUP` and `CUBE` need.
    fn grouping_unit(&mut self) -> Result<Vec<Expr>> {
        if self.at("( )") { Err(self.here(crate::errors::empty_grouping_unit())) } else { self.grouping_set() }
    }

    fn grouping_set(&mut self) -> Result<Vec<Expr>> {
        let is_list = self.at("(") && !self.at_subquery(0) && self.is_terminator(self.past_group(0));
        if is_list { self.arguments(Self::grouping_key) } else { Ok(vec![self.grouping_key()?]) }
    }

    fn grouping_key(&mut self) -> Result<Expr> {
        let key = self.expression()?;
        Ok(self.as_ordinal(key, GROUP_BY_ORDINAL))
    }
}
