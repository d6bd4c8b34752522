//! Each contender's measurements for one row, and their ratios.

use std::time::Duration;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Millis,
    TokensPerSecond,
    Megabytes,
    /// Multiples of the usual time between two tokens.
    Gaps,
}

/// nkeep comes first.
pub struct Results(Unit, Vec<(String, Vec<f64>)>);

pub fn median(values: &mut [f64]) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

impl Results {
    pub fn new(unit: Unit) -> Self {
        Self(unit, Vec::new())
    }

    pub fn add(&mut self, name: &str, value: f64) {
        match self.1.iter_mut().find(|(known, _)| *known == name) {
            Some((_, values)) => values.push(value),
            None => self.1.push((name.into(), vec![value])),
        }
    }

    pub fn add_time(&mut self, name: &str, time: Duration) {
        self.add(name, time.as_secs_f64() * 1e3);
    }

    pub fn print(self, title: &str) {
        println!("\n{title}");
        let mut ours = None;
        for (name, mut values) in self.1 {
            let each: Vec<_> = values.iter().map(|value| format!("{value:.1}")).collect();
            let median = median(&mut values);
            let ours = *ours.get_or_insert(median);
            let (unit, ratio) = match self.0 {
                Unit::Millis => ("ms", median / ours),
                Unit::TokensPerSecond => ("tok/s", ours / median),
                Unit::Megabytes => ("MB", ours / median),
                Unit::Gaps => ("gaps", median / ours),
            };
            println!("  {name:<30}{median:>9.1} {unit:<6}{ratio:>8.2}×   ({})", each.join(", "));
        }
    }
}
