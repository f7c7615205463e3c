//! Describes a plan for the events, within limits that every reader of the log can take.

use favilla_events::{Describe, PlanInfo};

use super::Line;
use super::words::Words;
use crate::physical::{Operator, PhysicalPlan};

const MAX_DEPTH: usize = 200;
const MAX_OPERATORS: usize = 2000;
const MAX_TEXT_BYTES: usize = 2000;

impl PhysicalPlan {
    pub fn for_events(&self) -> Describe {
        let plan = self.clone().without_cached_rows();
        Box::new(move |redaction| {
            let mut lines = plan.lines(Words(Some(redaction))).into_iter();
            let mut root = lines.next().expect("a plan has a root");
            root.children.extend(lines);
            plan.info(root, 0, &mut { MAX_OPERATORS })
        })
    }

    fn info(&self, line: Line, depth: usize, room: &mut usize) -> PlanInfo {
        *room = room.saturating_sub(1);
        let Line { simple, name, details, children, node } = match line {
            _ if depth == MAX_DEPTH || *room == 0 => Line::new("Omitted", "the plan is too large to show"),
            line => line,
        };
        let operator = node.map(|id| (id as u32, &self.nodes[id].operator)).filter(|(_, own)| own.is_metered());
        let files =
            operator.and_then(|(_, own)| if let Operator::Scan { spec, .. } = own { Some(spec.files()) } else { None });
        PlanInfo {
            // A join's kind and side follow its name in a formatted plan.
            name: if files.is_some() { name } else { name.split(' ').take(1).collect() },
            text: shortened(simple),
            details: details
                .into_iter()
                .filter(|_| files.is_some())
                .map(|(key, text)| (key, shortened(text)))
                .collect(),
            operator: operator.map(|(id, _)| id),
            files,
            children: children.into_iter().map(|child| self.info(child, depth + 1, room)).collect(),
        }
    }
}

fn shortened(text: String) -> String {
    if text.len() > MAX_TEXT_BYTES { text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned() + "..." } else { text }
}
