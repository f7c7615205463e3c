//! A plan as a drawing, with its result at the top.

use favilla_status::plan::Operator;
use favilla_status::{Application, Query};
use itertools::Itertools;
use maud::{Markup, html};

const BOX_WIDTH: usize = 290;
const GAP: usize = 24;
const LINE: usize = 16;
const LETTERS: usize = 40;
const MAX_METRICS: usize = 6;

struct Placed<'a> {
    operator: &'a Operator,
    lines: Vec<String>,
    x: usize,
    y: usize,
}

impl Placed<'_> {
    fn height(&self) -> usize {
        (self.lines.len() + 2) * LINE
    }
}

pub(super) fn graph(app: &Application, query: &Query) -> Markup {
    let (stages, mut boxes, mut leaves) = (app.stages_of_query(query).collect_vec(), Vec::<Placed>::new(), 0);
    for operator in &query.plan.operators {
        let arguments = operator.text.strip_prefix(&operator.name).unwrap_or(&operator.text).trim();
        let metrics = query.shown_metrics(operator).filter(|(_, value)| !value.starts_with("0 ") && value != "0");
        let metrics = metrics.sorted_by_key(|(name, _)| !name.contains("rows")).take(MAX_METRICS);
        let ran = stages.iter().filter(|stage| operator.ran_in(stage)).map(|stage| stage.label()).join(", ");
        let lines = [arguments.to_owned()].into_iter().chain(metrics.map(|(name, value)| format!("{name}: {value}")));
        let lines = lines.chain((!ran.is_empty()).then(|| format!("stage {ran}"))).collect();
        let y = operator.parent.map_or(1, |parent| boxes[parent].y + boxes[parent].height() + GAP);
        boxes.push(Placed { operator, lines, x: 1 + leaves * (BOX_WIDTH + GAP), y });
        leaves += usize::from(operator.children.is_empty());
    }
    for place in (0..boxes.len()).rev() {
        let children = &boxes[place].operator.children;
        if let Some((&first, &last)) = children.first().zip(children.last()) {
            boxes[place].x = (boxes[first].x + boxes[last].x) / 2;
        }
    }
    let height = boxes.iter().map(|own| own.y + own.height() + 1).max().unwrap_or(0);
    let middle = |own: &Placed| own.x + BOX_WIDTH / 2;
    html! {
        div.scrolls { svg.plan width=(leaves * (BOX_WIDTH + GAP)) height=(height) role="img" aria-label="Plan" {
            @for own in &boxes {
                @if let Some(parent) = own.operator.parent.map(|parent| &boxes[parent]) {
                    path d={ "M" (middle(own)) " " (own.y) "v-" (GAP / 2) "H" (middle(parent)) "v-" (GAP / 2) } {}
                }
                g.shuffle[own.operator.name.contains("Exchange")].join[own.operator.is_join()] {
                    title { (own.operator.text) }
                    rect x=(own.x) y=(own.y) width=(BOX_WIDTH) height=(own.height()) rx="6" {}
                    text.name x=(own.x + 10) y=(own.y + LINE + 3) { (shortened(&own.operator.name, LETTERS - 8)) }
                    @for (line, number) in own.lines.iter().zip(2..) {
                        text.quiet[number == 2] x=(own.x + 10) y=(own.y + number * LINE + 4) { (shortened(line, LETTERS)) }
                    }
                }
            }
        } }
    }
}

fn shortened(text: &str, letters: usize) -> String {
    text.char_indices().nth(letters).map_or(text.into(), |(end, _)| format!("{}…", &text[..end]))
}
