//! A table that can be sorted by any of its numbers, shown a page at a time.

use favilla_status::units;
use maud::{Markup, html};

use crate::routes::{Refusal, Request};

const PAGE_ROWS: usize = 100;

pub(super) struct Table<'a, T> {
    columns: Vec<(&'static str, Cell<'a, T>)>,
    /// The column that is sorted by, highest first, until another is chosen.
    first_order: &'static str,
}

/// Gets a row and its number.
type Spell<'a, T> = Box<dyn Fn(&T, i64) -> Markup + 'a>;

enum Cell<'a, T> {
    Text(Box<dyn Fn(&T) -> Markup + 'a>),
    Number(Box<dyn Fn(&T) -> i64 + 'a>, Spell<'a, T>),
}

impl<'a, T> Table<'a, T> {
    pub fn new(first_order: &'static str) -> Self {
        Self { columns: vec![], first_order }
    }

    pub fn text(mut self, title: &'static str, cell: impl Fn(&T) -> Markup + 'a) -> Self {
        self.columns.push((title, Cell::Text(Box::new(cell))));
        self
    }

    pub fn sorted(
        mut self,
        title: &'static str,
        key: impl Fn(&T) -> i64 + 'a,
        cell: impl Fn(&T) -> Markup + 'a,
    ) -> Self {
        self.columns.push((title, Cell::Number(Box::new(key), Box::new(move |row, _| cell(row)))));
        self
    }

    pub fn number(mut self, title: &'static str, value: impl Fn(&T) -> i64 + 'a, spell: fn(i64) -> String) -> Self {
        self.columns.push((title, Cell::Number(Box::new(value), Box::new(move |_, value| html! { (spell(value)) }))));
        self
    }

    /// Zero is left blank, so that the rest stands out.
    pub fn bytes(self, title: &'static str, value: impl Fn(&T) -> i64 + 'a) -> Self {
        self.number(title, value, |bytes| if bytes == 0 { String::new() } else { units::bytes(bytes) })
    }

    pub fn time(self, title: &'static str, value: impl Fn(&T) -> i64 + 'a) -> Self {
        self.number(title, value, |time| if time == 0 { String::new() } else { units::duration(time) })
    }

    pub fn show(&self, rows: Vec<&T>, request: &Request) -> Result<Markup, Refusal> {
        let (order, ascends) =
            (request.parameter("sort").unwrap_or(self.first_order), request.parameter("order") == Some("up"));
        let pages = rows.len().div_ceil(PAGE_ROWS).max(1);
        let page = request.parsed("page")?.unwrap_or(1_usize).clamp(1, pages);
        let key = |row: &T| match self.columns.iter().find(|(title, _)| *title == order) {
            Some((_, Cell::Number(key, _))) if ascends => key(row),
            Some((_, Cell::Number(key, _))) => !key(row),
            _ => 0,
        };
        let mut keys: Vec<_> = rows.iter().map(|row| key(row)).zip(0..).collect();
        // Only this page is put in order, as there may be millions of rows.
        let (start, end) = ((page - 1) * PAGE_ROWS, page * PAGE_ROWS);
        if end < keys.len() {
            keys.select_nth_unstable(end);
            keys.truncate(end);
        }
        if start < keys.len() {
            keys.select_nth_unstable(start);
            keys[start..].sort_unstable();
        }
        let to_page = |page: usize| request.link(&[("page", &page.to_string())]);
        Ok(html! {
            div.scrolls { table {
                tr { @for (title, cell) in &self.columns {
                    @if let Cell::Number(..) = cell {
                        @let next = if *title == order && !ascends { "up" } else { "down" };
                        th.number { a href=(request.link(&[("sort", title), ("order", next), ("page", "1")])) {
                            (title) @if *title == order { (if ascends { " ▲" } else { " ▼" }) }
                        } }
                    } @else { th { (title) } }
                } }
                @for &(_, place) in &keys[start..] {
                    @let row: &T = rows[place];
                    tr { @for (_, cell) in &self.columns { @match cell {
                        Cell::Text(cell) => td { (cell(row)) },
                        Cell::Number(value, cell) => td.number { (cell(row, value(row))) },
                    } } }
                }
            } }
            @if rows.is_empty() { p.quiet { "None." } }
            @if pages > 1 { p.pages {
                @if page > 1 { a href=(to_page(page - 1)) { "Previous" } }
                span { "Page " (page) " of " (pages) }
                @if page < pages { a href=(to_page(page + 1)) { "Next" } }
            } }
        })
    }
}
