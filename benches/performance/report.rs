//! The table of results, and the arithmetic behind its cells.

use std::{fmt, sync::LazyLock, time::Instant};

use crate::{
    rig::machine,
    support::{api, text, tools},
};

/// Says what is under way, and when it began.
pub fn progress(what: impl fmt::Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("==> {:>3} s  {what}", START.elapsed().as_secs());
}

pub struct Row {
    pub what: String,
    pub figure: String,
    pub baseline: Option<String>,
    pub target: String,
    pub met: bool,
}

impl Row {
    /// A figure that must be at most one `part`th of the last release's.
    pub fn against_released(
        what: String,
        (unit, decimals): (&str, usize),
        [ours, released]: [f64; 2],
        part: u8,
    ) -> Self {
        Self {
            what,
            figure: format!("{ours:.decimals$} {unit} (1/{:.1})", released / ours),
            baseline: Some(format!("{released:.decimals$} {unit} for the last release")),
            target: format!("at most 1/{part}"),
            met: ours * f64::from(part) <= released,
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { what, figure, baseline, target, met } = self;
        let baseline = baseline.as_deref().unwrap_or("none");
        let verdict = if *met { "met" } else { "**missed**" };
        write!(f, "| {what} | {figure} | {baseline} | {target} | {verdict} |")
    }
}

/// A figure that has no target, and helps to size an installation.
pub struct Cost {
    pub what: String,
    pub figure: String,
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "| {} | {} |", self.what, self.figure)
    }
}

#[derive(Default)]
pub struct Report {
    rows: Vec<Row>,
    costs: Vec<Cost>,
}

impl Report {
    /// Shows the rows at once too, so that a later failure does not lose them.
    pub fn add(&mut self, rows: impl IntoIterator<Item = Row>) {
        self.rows.extend(rows.into_iter().inspect(|row| eprintln!("    {row}")));
    }

    pub fn add_costs(&mut self, costs: impl IntoIterator<Item = Cost>) {
        self.costs.extend(costs.into_iter().inspect(|cost| eprintln!("    {cost}")));
    }

    pub fn print(&self) {
        println!("\n| What | Figure | Baseline | Target | Result |\n|---|---|---|---|---|");
        for row in &self.rows {
            println!("{row}");
        }
        println!("\n| What | Cost |\n|---|---|");
        for cost in &self.costs {
            println!("{cost}");
        }
        println!("\n{}", setting());
    }
}

/// The hardware and the versions.
pub fn setting() -> String {
    let consul = tools::run("consul", &["version"], "");
    format!(
        "Measured on {}, with Kubernetes {} and {} on the same machine.",
        machine::describe(),
        text(&api::get("/version").unwrap()["gitVersion"]),
        consul.lines().next().unwrap(),
    )
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    f64::midpoint(values[(values.len() - 1) / 2], values[values.len() / 2])
}

pub fn most(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().reduce(f64::max).unwrap()
}

pub fn least(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().reduce(f64::min).unwrap()
}

pub fn ms(seconds: f64) -> String {
    format!("{:.1} ms", seconds * 1000.0)
}
