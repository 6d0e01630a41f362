//! The figures that a soak records, and the rule by which one counts as growing.

/// How far a figure may pass the highest value that it had during the warm-up.
#[derive(Clone, Copy)]
pub(crate) enum Bound {
    /// To this many times that value.
    Times(f64),
    /// By this much.
    Plus(f64),
    /// By a fixed amount, and by more with each block, as what is kept for good must.
    Linear { fixed: f64, per_block: f64 },
    /// For times, which one sample can overstate: the median of the last third may be twice that
    /// value, and this much more.
    Time(f64),
    /// It depends on the machine's other load, and is only recorded.
    None,
}

struct Series {
    name: String,
    bound: Bound,
    /// After how many blocks, and the value.
    samples: Vec<(u64, f64)>,
}

pub(crate) struct Figures {
    warm_up: u64,
    all: Vec<Series>,
}

impl Figures {
    pub(crate) fn new(warm_up: u64) -> Self {
        Self { warm_up, all: Vec::new() }
    }

    pub(crate) fn record(&mut self, blocks: u64, name: &str, value: f64, bound: Bound) {
        if let Some(series) = self.all.iter_mut().find(|series| series.name == name) {
            series.samples.push((blocks, value));
        } else {
            self.all.push(Series { name: name.into(), bound, samples: vec![(blocks, value)] });
        }
    }

    /// Prints the latest samples as a row of CSV, and before the first row its heading.
    pub(crate) fn print_row(&self, blocks: u64) {
        if self.all.iter().all(|series| series.samples.len() == 1) {
            let names: Vec<_> = self.all.iter().map(|series| series.name.as_str()).collect();
            println!("blocks,{}", names.join(","));
        }
        let latest = self.all.iter().filter_map(|series| series.samples.last());
        let values: Vec<_> = latest.map(|(_, value)| format!("{value:.1}")).collect();
        println!("{blocks},{}", values.join(","));
    }

    /// A sentence for each figure that has passed its bound.
    pub(crate) fn growing(&self) -> Vec<String> {
        self.all.iter().filter_map(|series| series.excess(self.warm_up)).collect()
    }
}

impl Series {
    fn excess(&self, warm_up: u64) -> Option<String> {
        let (early, later) =
            self.samples.split_at(self.samples.partition_point(|(blocks, _)| *blocks <= warm_up));
        let base = early.iter().map(|(_, value)| *value).fold(0.0, f64::max);
        let above = |limit: &dyn Fn(u64) -> f64| {
            later.iter().rev().copied().find(|(blocks, value)| *value > limit(*blocks))
        };
        let (blocks, value) = match self.bound {
            Bound::Times(factor) => above(&|_| base * factor)?,
            Bound::Plus(more) => above(&|_| base + more)?,
            Bound::Linear { fixed, per_block } => {
                above(&|blocks| base + fixed + per_block * (blocks - warm_up) as f64)?
            }
            Bound::Time(more) => {
                let mut last_third = self.samples[self.samples.len() * 2 / 3..].to_vec();
                last_third.sort_by(|(_, a), (_, b)| a.total_cmp(b));
                let median = *last_third.get(last_third.len() / 2)?;
                Some(median).filter(|(_, value)| *value > 2.0 * base + more)?
            }
            Bound::None => return None,
        };
        let name = &self.name;
        Some(format!("{name} keeps growing: from {base:.1} to {value:.1} after {blocks} blocks"))
    }
}

#[test]
fn a_figure_that_grows_is_named_and_one_that_wavers_is_not() {
    let linear = Bound::Linear { fixed: 10.0, per_block: 1.0 };
    for bound in [Bound::Times(1.2), Bound::Plus(10.0), linear, Bound::Time(1.0)] {
        let mut figures = Figures::new(3);
        for blocks in 1..=30 {
            figures.record(blocks, "level", 100.0 + (blocks % 7) as f64, bound);
            figures.record(blocks, "square", 100.0 + (blocks * blocks) as f64, bound);
        }
        let growing = figures.growing();
        assert!(
            growing.len() == 1 && growing[0].starts_with("square keeps growing"),
            "{growing:?}"
        );
    }
}
