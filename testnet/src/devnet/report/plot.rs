//! Draws figures over the time of a run, as SVG that needs no script.

use super::html::{escape, short_number};

const WIDTH: f64 = 460.0;
const HEIGHT: f64 = 250.0;
const LEFT: f64 = 46.0;
const RIGHT: f64 = WIDTH - 14.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 26.0;
const MOST_TICKS: f64 = 5.0;
/// A longer series is thinned out, since a plot has no room to show more.
const MOST_POINTS: usize = 1500;
/// The style sheet has this many colours.
const COLOURS: usize = 6;
/// Marks closer than this share one label.
const LEAST_LABEL_GAP: f64 = 14.0;

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Dots,
    Line,
    /// A value holds until the next one.
    Steps,
}

pub(super) struct Series {
    /// Series of one name share a colour, and an entry in the legend.
    pub(super) name: String,
    pub(super) shape: Shape,
    /// Seconds into the run, and a value.
    pub(super) points: Vec<(f64, f64)>,
}

pub(super) struct Plot {
    pub(super) title: &'static str,
    pub(super) caption: &'static str,
    /// The axis goes at least this high, so that a count of 1 gets no fractions.
    pub(super) least_top: f64,
    pub(super) series: Vec<Series>,
}

/// What all the plots of a run have in common.
pub(super) struct TimeAxis {
    pub(super) seconds: f64,
    /// When each event of the timeline happened.
    pub(super) events_s: Vec<f64>,
}

/// From seconds and values to places in the picture.
struct Scale {
    seconds: f64,
    top: f64,
}

impl Scale {
    fn x(&self, seconds: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * seconds / self.seconds
    }

    fn y(&self, value: f64) -> f64 {
        BOTTOM - (BOTTOM - TOP) * value / self.top
    }
}

impl Plot {
    pub(super) fn render(&self, time: &TimeAxis) -> String {
        let values = self.series.iter().flat_map(|series| &series.points).map(|(_, value)| *value);
        let highest = values.fold(self.least_top, f64::max);
        let step = tick_step(highest);
        let scale = Scale { seconds: time.seconds.max(1.0), top: (highest / step).ceil() * step };

        let mut names: Vec<&str> = Vec::new();
        let mut drawing = axes(&scale, step) + &event_marks(&scale, &time.events_s);
        for series in &self.series {
            if !names.contains(&series.name.as_str()) {
                names.push(&series.name);
            }
            let colour = names.iter().take_while(|name| **name != series.name).count() % COLOURS;
            drawing += &draw(series, &scale, colour);
        }
        if self.series.iter().all(|series| series.points.is_empty()) {
            let x = (LEFT + RIGHT) / 2.0;
            drawing += &format!(
                "<text x=\"{x}\" y=\"115\" text-anchor=\"middle\">There were none.</text>"
            );
        }
        let Self { title, caption, .. } = self;
        format!(
            "<figure><h3>{title}</h3>{}<svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" \
             aria-label=\"{title}\">\n{drawing}</svg><figcaption>{caption}</figcaption></figure>\n",
            legend(&names)
        )
    }
}

/// 1, 2 or 5 times a power of ten, so that a few steps reach `highest`.
fn tick_step(highest: f64) -> f64 {
    let least = highest / MOST_TICKS;
    let power = 10_f64.powf(least.log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power);
    steps.find(|&step| step >= least).unwrap_or(10.0 * power)
}

fn ticks(step: f64, last: f64) -> impl Iterator<Item = f64> {
    (0..=(last / step + 1e-9) as u32).map(move |count| f64::from(count) * step)
}

fn axes(scale: &Scale, value_step: f64) -> String {
    let mut drawing = String::new();
    for value in ticks(value_step, scale.top) {
        let y = scale.y(value);
        drawing += &format!(
            "<path class=\"grid\" d=\"M{LEFT} {y:.1}H{RIGHT}\"/>\
             <text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{}</text>\n",
            LEFT - 6.0,
            y + 4.0,
            short_number(value)
        );
    }
    for seconds in ticks(tick_step(scale.seconds), scale.seconds) {
        drawing += &format!(
            "<text x=\"{:.1}\" y=\"{}\" text-anchor=\"middle\">{} s</text>\n",
            scale.x(seconds),
            BOTTOM + 18.0,
            short_number(seconds)
        );
    }
    drawing
}

/// A line for each event, under its number in the table of events.
fn event_marks(scale: &Scale, events_s: &[f64]) -> String {
    let mut drawing = String::new();
    let mut labelled_x = f64::NEG_INFINITY;
    for (number, &seconds) in (1..).zip(events_s) {
        let x = scale.x(seconds);
        drawing += &format!("<path class=\"event\" d=\"M{x:.1} {}V{BOTTOM}\"/>", TOP - 4.0);
        if x - labelled_x >= LEAST_LABEL_GAP {
            labelled_x = x;
            drawing +=
                &format!("<text x=\"{x:.1}\" y=\"12\" text-anchor=\"middle\">{number}</text>\n");
        }
    }
    drawing
}

fn draw(series: &Series, scale: &Scale, colour: usize) -> String {
    let stride = series.points.len().div_ceil(MOST_POINTS).max(1);
    let mut path = String::new();
    for &(seconds, value) in series.points.iter().step_by(stride).chain(series.points.last()) {
        let x = scale.x(seconds);
        let y = scale.y(value);
        path += &match series.shape {
            // A line of no length with round ends is a dot.
            Shape::Dots => format!("M{x:.1} {y:.1}h0"),
            _ if path.is_empty() => format!("M{x:.1} {y:.1}"),
            Shape::Line => format!("L{x:.1} {y:.1}"),
            Shape::Steps => format!("H{x:.1}V{y:.1}"),
        };
    }
    let class = if matches!(series.shape, Shape::Dots) { "dots" } else { "line" };
    format!("<path class=\"{class} colour-{colour}\" d=\"{path}\"/>\n")
}

fn legend(names: &[&str]) -> String {
    let entry = |(place, name): (usize, &&str)| {
        format!("<li><i class=\"colour-{}\"></i>{}</li>", place % COLOURS, escape(name))
    };
    format!("<ul class=\"legend\">{}</ul>", names.iter().enumerate().map(entry).collect::<String>())
}
