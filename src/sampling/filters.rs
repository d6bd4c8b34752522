//! The stages that narrow the vocabulary to a pool of survivors, and weigh them for the draw.

use std::cmp::Ordering;
use std::f64::consts::LN_2;

use super::field::{Field, NO_FLOOR, TokenLogit};
use super::kernel::MASS_ERROR;
use super::{Param, Settings, Stage};

/// Tokens whose fate someone wants to know, each with the first stage that removed it.
#[derive(Default)]
pub struct Trace(pub Vec<(TokenLogit, Option<Stage>)>);

impl Trace {
    pub fn note(&mut self, stage: Stage, mut survives: impl FnMut(&TokenLogit) -> bool) {
        for (entry, cut) in &mut self.0 {
            if cut.is_none() && !survives(entry) {
                *cut = Some(stage);
            }
        }
    }

    pub fn note_pool(&mut self, stage: Stage, pool: &[TokenLogit]) {
        self.note(stage, |entry| pool.iter().any(|kept| kept.id == entry.id));
    }

    fn lowest(&self) -> f64 {
        let standing = self.0.iter().filter(|(_, cut)| cut.is_none());
        standing.map(|(entry, _)| f64::from(entry.logit)).fold(f64::INFINITY, f64::min)
    }
}

/// Runs every stage before XTC, and leaves at least one survivor in `pool`, in order of id.
/// `surprise_limit` is Mirostat's, if that is on.
pub fn narrow(
    field: &mut Field,
    settings: &Settings,
    surprise_limit: Option<f64>,
    pool: &mut Vec<TokenLogit>,
    trace: &mut Trace,
) {
    let temperature = settings.effective(Param::Temperature);
    if temperature == 0.0 {
        field.likeliest(1, pool);
        trace.note_pool(Stage::Temperature, pool);
    } else if let Some(limit) = surprise_limit {
        mirostat(field, temperature, limit, pool);
        trace.note_pool(Stage::Mirostat, pool);
    } else {
        truncate(field, settings, pool, trace);
    }
    pool.sort_unstable_by_key(|entry| entry.id);
}

fn truncate(field: &mut Field, settings: &Settings, pool: &mut Vec<TokenLogit>, trace: &mut Trace) {
    let [sigmas, top_k, typical_p, top_p, min_p] =
        [Param::TopNSigma, Param::TopK, Param::Typical, Param::TopP, Param::MinP]
            .map(|param| settings.effective(param));
    let top_k = Some(top_k as usize).filter(|k| (1..field.size()).contains(k));
    let min_p_floor = |top: f32| f64::from(top) + min_p.ln();

    if sigmas > 0.0 || top_k.is_some() || typical_p < 1.0 {
        let floor =
            if sigmas > 0.0 { f64::from(field.top) - sigmas * field.deviation() } else { NO_FLOOR };
        trace.note(Stage::TopNSigma, reaches(floor));
        if let Some(top_k) = top_k {
            field.likeliest(top_k, pool);
            pool.retain(reaches(floor));
            trace.note_pool(Stage::TopK, pool);
        } else {
            field.gather(floor, pool);
        }
        if typical_p < 1.0 {
            typical(pool, typical_p);
            trace.note_pool(Stage::Typical, pool);
        }
        if top_p < 1.0 {
            self::top_p(pool, top_p);
        }
    } else {
        // The pool would be the whole vocabulary, so leave out what min-p is sure to remove.
        let floor = min_p_floor(field.top).min(trace.lowest());
        if top_p < 1.0 {
            nucleus_of_field(field, floor, top_p, pool);
        } else {
            field.gather(floor, pool);
        }
    }
    trace.note_pool(Stage::TopP, pool);
    let floor = min_p_floor(top_of(pool));
    pool.retain(reaches(floor));
    trace.note(Stage::MinP, reaches(floor));
}

pub fn reaches(floor: f64) -> impl Fn(&TokenLogit) -> bool {
    move |entry| f64::from(entry.logit) >= floor
}

pub fn top_of(pool: &[TokenLogit]) -> f32 {
    pool.iter().map(|entry| entry.logit).fold(f32::NEG_INFINITY, f32::max)
}

fn mass_of(pool: &[TokenLogit], top: f32) -> f64 {
    pool.iter().map(|entry| entry.weight(top, 1.0)).sum()
}

/// The sum of the weights, and how far below `top` a drawn logit lies on average.
fn mass_and_mean_gap(pool: &[TokenLogit], top: f32) -> (f64, f64) {
    let (mass, gaps) = pool.iter().fold((0.0, 0.0), |(mass, gaps), entry| {
        let weight = entry.weight(top, 1.0);
        (mass + weight, gaps + weight * (f64::from(top) - f64::from(entry.logit)))
    });
    (mass, gaps / mass)
}

/// Sorts only as much of the pool as it takes to have `enough`, and returns how much that is.
fn shortest_prefix(
    pool: &mut [TokenLogit],
    order: impl Fn(&TokenLogit, &TokenLogit) -> Ordering + Copy,
    mut enough: impl FnMut(&TokenLogit) -> bool,
) -> usize {
    let mut sorted = 0;
    while sorted < pool.len() {
        let rest = &mut pool[sorted..];
        let more = (64 + 3 * sorted).min(rest.len());
        if more < rest.len() {
            rest.select_nth_unstable_by(more, order);
        }
        rest[..more].sort_unstable_by(order);
        if let Some(last) = rest[..more].iter().position(&mut enough) {
            return sorted + last + 1;
        }
        sorted += more;
    }
    sorted
}

/// Moves the fewest tokens that hold `share` of `mass` to the front, and counts them.
fn nucleus(pool: &mut [TokenLogit], top: f32, mass: f64, share: f64) -> usize {
    let mut held = 0.0;
    shortest_prefix(pool, TokenLogit::rank, |entry| {
        held += entry.weight(top, 1.0);
        held / mass >= share
    })
}

pub fn top_p(pool: &mut Vec<TokenLogit>, share: f64) {
    let top = top_of(pool);
    let mass = mass_of(pool, top);
    let kept = nucleus(pool, top, mass, share);
    pool.truncate(kept);
}

/// The part at or above `floor` of the whole vocabulary's nucleus.
fn nucleus_of_field(field: &Field, floor: f64, share: f64, pool: &mut Vec<TokenLogit>) {
    let mass = field.rough_mass(1.0);
    for depth in [4.0, 7.0, 10.0, 13.0, 17.0, f64::INFINITY] {
        let level = f64::from(field.top) - depth;
        field.gather(level.max(floor), pool);
        if level <= floor || mass_of(pool, field.top) >= share * mass * (1.0 + MASS_ERROR) {
            break;
        }
    }
    let kept = field.decide(1.0, mass, |mass| nucleus(pool, field.top, mass, share));
    // Each answer may shuffle the tokens past its own prefix.
    pool.select_nth_unstable_by(kept - 1, TokenLogit::rank);
    pool.truncate(kept);
}

pub fn typical(pool: &mut Vec<TokenLogit>, share: f64) {
    let top = top_of(pool);
    let (mass, mean_gap) = mass_and_mean_gap(pool, top);
    // Equal to the distance between the token's surprise and the entropy.
    let oddness = |entry: &TokenLogit| (f64::from(top) - f64::from(entry.logit) - mean_gap).abs();
    let order =
        |a: &TokenLogit, b: &TokenLogit| oddness(a).total_cmp(&oddness(b)).then_with(|| a.rank(b));
    let mut held = 0.0;
    let kept = shortest_prefix(pool, order, |entry| {
        held += entry.weight(top, 1.0);
        held / mass > share
    });
    pool.truncate(kept);
}

/// Keeps the tokens that surprise by at most `limit` bits, or else the likeliest.
fn mirostat(field: &mut Field, temperature: f64, limit: f64, pool: &mut Vec<TokenLogit>) {
    let top = f64::from(field.top);
    let floor = |mass: f64| top + temperature * (mass.ln() - limit * LN_2);
    let mass = field.rough_mass(temperature);
    field.gather(floor(mass * (1.0 - MASS_ERROR)), pool);
    let kept = field.decide(temperature, mass, |mass| {
        let survives = reaches(floor(mass));
        pool.iter().filter(|entry| survives(entry)).count()
    });
    if kept == 0 || kept < pool.len() {
        field.likeliest(kept.max(1), pool);
    }
}

/// The chance that XTC acts on a draw.
pub fn xtc_chance(settings: &Settings) -> f64 {
    let idle = settings.get(Param::XtcThreshold) > 0.5 || !settings.has_effect(Param::XtcThreshold);
    if idle { 0.0 } else { settings.get(Param::XtcProbability) }
}

/// Removes every token at or above the threshold but the least likely of them.
pub fn xtc(pool: &mut Vec<TokenLogit>, settings: &Settings) {
    let top = top_of(pool);
    let (mass, threshold) = (mass_of(pool, top), settings.get(Param::XtcThreshold));
    let obvious = pool.iter().filter(|entry| entry.weight(top, 1.0) / mass >= threshold);
    if let Some(least) = obvious.copied().max_by(TokenLogit::rank) {
        pool.retain(|entry| least.rank(entry).is_le());
    }
}

/// Applies the temperature, and fills `chances` with each survivor's probability.
pub fn weigh(pool: &[TokenLogit], temperature: f64, chances: &mut Vec<f64>) {
    let top = top_of(pool);
    chances.clear();
    if temperature > 0.0 {
        chances.extend(pool.iter().map(|entry| entry.weight(top, temperature)));
        let mass: f64 = chances.iter().sum();
        chances.iter_mut().for_each(|chance| *chance /= mass);
    } else {
        let best = pool.iter().position(|entry| entry.logit == top);
        chances.extend((0..pool.len()).map(|index| f64::from(Some(index) == best)));
    }
}

/// With dynamic temperature, it depends on the pool's entropy.
pub fn temperature(pool: &[TokenLogit], settings: &Settings) -> f64 {
    let centre = settings.effective(Param::Temperature);
    if pool.len() < 2 || !settings.has_effect(Param::DynatempExponent) {
        return centre;
    }
    let range = settings.get(Param::DynatempRange);
    let (low, high) = ((centre - range).max(0.0), centre + range);
    let (mass, mean_gap) = mass_and_mean_gap(pool, top_of(pool));
    let doubt = (mass.ln() + mean_gap) / (pool.len() as f64).ln();
    low + (high - low) * doubt.powf(settings.get(Param::DynatempExponent))
}
