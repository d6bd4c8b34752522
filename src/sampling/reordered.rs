//! The chain in an order of the user's. The usual order can leave most of the vocabulary unread;
//! this one runs each step over all the tokens that are left.

use super::field::{Field, NO_FLOOR, TokenLogit, deviation, keep_likeliest};
use super::filters::{self, Trace};
use super::order::Step;
use super::penalties::Penalties;
use super::{Param, Settings, Stage};

/// Dividing by a lower temperature could overflow, and leaves one token anyway.
const GREEDY_BELOW: f64 = 1e-6;

/// The steps that are on, split where the sampler has work of its own.
pub struct Reordered {
    /// Penalties that come first, and so can edit the logits in place.
    pub leading: Vec<Step>,
    before_xtc: Vec<Step>,
    after_xtc: Vec<Step>,
}

impl Reordered {
    /// `None` if the steps that are on stand in their usual order.
    pub fn new(settings: &Settings) -> Option<Self> {
        let steps: Vec<_> = settings.samplers.steps().filter(|&s| is_on(s, settings)).collect();
        if steps.is_sorted() {
            return None;
        }
        let (leading, rest) = steps.split_at(steps.iter().take_while(|&&s| s <= Step::Dry).count());
        let mut parts = rest.split(|&step| step == Step::Xtc).map(<[Step]>::to_vec);
        let (before_xtc, after_xtc) = (parts.next()?, parts.next().unwrap_or_default());
        Some(Self { leading: leading.to_vec(), before_xtc, after_xtc })
    }

    /// Fills the pool from logits that have had the `leading` steps, and runs those before XTC.
    pub fn narrow(&self, field: &mut Field, mut run: Run) {
        match self.before_xtc.first() {
            Some(Step::TopK) => field.likeliest(run.settings.get(Param::TopK) as usize, run.pool),
            _ => field.gather(NO_FLOOR, run.pool),
        }
        self.before_xtc.iter().for_each(|&step| run.step(step));
    }

    pub fn finish(&self, mut run: Run) {
        self.after_xtc.iter().for_each(|&step| run.step(step));
    }
}

fn is_on(step: Step, settings: &Settings) -> bool {
    let is_set = |param: Param| !param.is_off(settings.effective(param));
    let temperature = settings.effective(Param::Temperature);
    match step {
        Step::Penalties => is_set(Param::RepeatLastN),
        Step::Dry => is_set(Param::DryLastN),
        Step::TopNSigma => is_set(Param::TopNSigma),
        Step::TopK => is_set(Param::TopK),
        Step::TopP => is_set(Param::TopP),
        Step::MinP => is_set(Param::MinP),
        // These two may remove the likeliest token, which temperature 0 asks for.
        Step::Typical => temperature > 0.0 && is_set(Param::Typical),
        Step::Xtc => temperature > 0.0 && filters::xtc_chance(settings) > 0.0,
        Step::Temperature => temperature != 1.0 || is_set(Param::DynatempRange),
    }
}

/// What the steps work on. Each leaves at least one token in the pool, in order of id.
pub struct Run<'a> {
    pub pool: &'a mut Vec<TokenLogit>,
    pub settings: &'a Settings,
    pub penalties: &'a mut Penalties,
    pub trace: &'a mut Trace,
}

impl Run<'_> {
    fn step(&mut self, step: Step) {
        let Self { pool, settings, penalties, trace } = self;
        let top = filters::top_of(pool);
        let stage = match step {
            Step::Penalties | Step::Dry => return penalties.apply(step, settings, &mut pool[..]),
            // It depends on a random number, so the sampler runs it.
            Step::Xtc => return,
            Step::TopNSigma => {
                let spread = deviation(pool.iter().map(|entry| entry.logit), top);
                let floor = f64::from(top) - settings.get(Param::TopNSigma) * spread;
                pool.retain(filters::reaches(floor));
                Stage::TopNSigma
            }
            Step::TopK => {
                keep_likeliest(pool, settings.get(Param::TopK) as usize);
                Stage::TopK
            }
            Step::Typical => {
                filters::typical(pool, settings.get(Param::Typical));
                Stage::Typical
            }
            Step::TopP => {
                filters::top_p(pool, settings.get(Param::TopP));
                Stage::TopP
            }
            Step::MinP => {
                pool.retain(filters::reaches(f64::from(top) + settings.get(Param::MinP).ln()));
                Stage::MinP
            }
            Step::Temperature => {
                divide(pool, settings);
                Stage::Temperature
            }
        };
        pool.sort_unstable_by_key(|entry| entry.id);
        trace.note_pool(stage, pool);
    }
}

fn divide(pool: &mut Vec<TokenLogit>, settings: &Settings) {
    let temperature = filters::temperature(pool, settings);
    if temperature.min(settings.get(Param::Temperature)) < GREEDY_BELOW {
        return keep_likeliest(pool, 1);
    }
    for entry in pool {
        entry.logit = (entry.logit / temperature as f32).clamp(f32::MIN, f32::MAX);
    }
}
