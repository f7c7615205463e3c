//! Where in the user's program something was written, for error messages.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A place in the user's program, if known.
///
/// All origins compare equal, so the same expression written in two places is one expression.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Origin(Option<Arc<Place>>);

#[derive(Debug, Serialize, Deserialize)]
pub enum Place {
    /// The bytes `start..end` of a SQL text.
    Sql { text: Arc<str>, start: usize, end: usize },
    /// A DataFrame method and the source line that called it.
    DataFrame { fragment: String, call_site: String },
}

impl Origin {
    pub fn sql(text: &Arc<str>, start: usize, end: usize) -> Self {
        Self(Some(Arc::new(Place::Sql { text: text.clone(), start, end })))
    }

    pub fn data_frame(fragment: String, call_site: String) -> Self {
        Self(Some(Arc::new(Place::DataFrame { fragment, call_site })))
    }

    pub fn place(&self) -> Option<&Place> {
        self.0.as_deref()
    }
}

impl Place {
    /// The lines that follow an error message and point at this place.
    pub fn summary(&self) -> String {
        match self {
            Place::DataFrame { fragment, call_site } => {
                format!("== DataFrame ==\n\"{fragment}\" was called from\n{call_site}\n")
            }
            Place::Sql { text, start, end } => point_at(text, *start, *end),
        }
    }
}

fn point_at(text: &str, start: usize, end: usize) -> String {
    const CONTEXT_CHARS: usize = 60;
    let (before, rest) = text.split_at(text.floor_char_boundary(start));
    let line = before.matches('\n').count() + 1;
    let lead = before.rsplit('\n').next().unwrap_or_default();
    let column = lead.chars().count();
    let shown_lead: String = lead.chars().skip(column.saturating_sub(CONTEXT_CHARS)).collect();
    let shown_rest: String = rest.chars().take_while(|c| *c != '\n').take(2 * CONTEXT_CHARS).collect();
    let width = shown_rest.char_indices().take_while(|(at, _)| start + at < end).count().max(1);
    let (indent, marks) = (" ".repeat(column.min(CONTEXT_CHARS)), "^".repeat(width));
    format!("== SQL (line {line}, position {}) ==\n{shown_lead}{shown_rest}\n{indent}{marks}\n", column + 1)
}

impl PartialEq for Origin {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_at_the_line_and_character() {
        assert_eq!(
            point_at("SELECT\n 'é', x FROM t", 14, 15),
            "== SQL (line 2, position 7) ==\n 'é', x FROM t\n      ^\n"
        );
    }
}
