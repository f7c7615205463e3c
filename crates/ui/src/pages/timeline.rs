//! Spans of time as bars, in as few lanes as they fit in.

use favilla_status::units::duration;
use favilla_status::{Millis, State};
use maud::{Markup, html};

use super::state_class;

/// The longest are drawn.
pub(super) const MAX_BARS: usize = 500;

const WIDTH: f64 = 1200.0;
const LANE: usize = 20;
const MAX_LANES: usize = 24;
const TICKS: i64 = 6;
const LETTER_WIDTH: f64 = 6.8;

pub(super) struct Bar {
    pub start: Millis,
    pub length: Millis,
    pub state: State,
    pub label: String,
    pub link: Option<String>,
}

/// Times are shown from `origin`.
pub(super) fn timeline(mut bars: Vec<Bar>, origin: Millis) -> Markup {
    bars.sort_by_key(|bar| -bar.length);
    bars.truncate(MAX_BARS);
    bars.sort_by_key(|bar| bar.start);
    let Some(end) = bars.iter().map(|bar| bar.start + bar.length).max() else { return html! {} };
    let first = bars[0].start;
    let x = |time: Millis| ((time - first) as f64 * WIDTH / (end - first).max(1) as f64).round();
    let mut ends = Vec::new();
    let mut lane_of = |bar: &Bar| {
        let lane = ends.iter().position(|end| *end <= bar.start).unwrap_or(ends.len().min(MAX_LANES - 1));
        ends.resize(ends.len().max(lane + 1), 0);
        ends[lane] = bar.start + bar.length;
        lane
    };
    let lanes: Vec<_> = bars.iter().map(&mut lane_of).collect();
    let height = ends.len() * LANE;
    html! {
        svg.timeline viewBox={ "0 0 " (WIDTH) " " (height + LANE) } role="img" aria-label="Timeline" {
            @for time in (0..TICKS).map(|tick| first + tick * (end - first) / TICKS) {
                line x1=(x(time)) x2=(x(time)) y1="0" y2=(height + LANE) {}
                text.tick x=(x(time) + 4.0) y=(height + 14) { (duration((time - origin).max(0))) }
            }
            @for (bar, lane) in bars.iter().zip(lanes) {
                @let width = (x(bar.start + bar.length) - x(bar.start) - 1.0).max(2.0);
                a href=[&bar.link] {
                    title { (bar.label) ": " (duration(bar.length)) }
                    rect class=(state_class(bar.state)) x=(x(bar.start)) y=(lane * LANE) width=(width) height=(LANE - 2) rx="2" {}
                    @if width > 40.0 {
                        text x=(x(bar.start) + 4.0) y=(lane * LANE + 13) {
                            (String::from_iter(bar.label.chars().take((width / LETTER_WIDTH) as usize - 1)))
                        }
                    }
                }
            }
        }
    }
}
