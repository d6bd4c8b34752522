//! The chain written for clarity alone: copy everything, sort everything, recount everything.

use nkeep::sampling::{Param, Settings, TokenId};
use rand::{Rng as _, SeedableRng};

use super::Rng;

/// Tokens with their logits, likeliest first.
pub type Ranked = Vec<(TokenId, f64)>;

pub struct Reference {
    pub settings: Settings,
    pub history: Vec<TokenId>,
    pub rng: Rng,
    mirostat_drift: f64,
}

impl Reference {
    pub fn new(seed: u64) -> Self {
        let rng = Rng::seed_from_u64(seed);
        Self { settings: Settings::default(), history: Vec::new(), rng, mirostat_drift: 0.0 }
    }

    fn get(&self, param: Param) -> f64 {
        self.settings.get(param)
    }

    fn mirostat(&self) -> bool {
        self.get(Param::Mirostat) == 2.0
    }

    fn recent(&self, param: Param) -> &[TokenId] {
        &self.history[self.history.len().saturating_sub(self.get(param) as usize)..]
    }

    fn uniform(&mut self) -> f64 {
        (self.rng.next_u64() >> 11) as f64 / 2f64.powi(53)
    }

    pub fn sample(&mut self, logits: &[f32]) -> TokenId {
        let survivors = self.filter(self.rank(logits));
        self.draw(survivors)
    }

    pub fn rank(&self, logits: &[f32]) -> Ranked {
        let adjusted = (0..).zip(logits).map(|(id, &logit)| (id, self.adjust(id, logit).into()));
        let mut ranked: Ranked = adjusted.collect();
        ranked.retain(|token| token.1.is_finite());
        sort(&mut ranked);
        ranked
    }

    fn adjust(&self, id: TokenId, mut logit: f32) -> f32 {
        logit += self.settings.logit_bias.get(&id).unwrap_or(&0.0);
        if self.mirostat() {
            return logit;
        }
        let uses = self.recent(Param::RepeatLastN).iter().filter(|&&token| token == id).count();
        if uses > 0 {
            let repeat = self.get(Param::RepeatPenalty) as f32;
            logit = if logit <= 0.0 { logit * repeat } else { logit / repeat };
            logit -= uses as f32 * self.get(Param::FrequencyPenalty) as f32
                + self.get(Param::PresencePenalty) as f32;
        }
        let recent = self.recent(Param::DryLastN);
        let repeated_before = |at: usize| {
            recent[..at].iter().rev().zip(recent.iter().rev()).take_while(|(a, b)| a == b).count()
        };
        let longest = (1..recent.len()).filter(|&at| recent[at] == id).map(repeated_before).max();
        let allowed = self.get(Param::DryAllowedLength) as usize;
        if let Some(excess) = longest.and_then(|length| length.checked_sub(allowed)) {
            let growth = self.get(Param::DryBase).powf(excess as f64);
            logit -= (self.get(Param::DryMultiplier) * growth) as f32;
        }
        logit
    }

    pub fn filter(&self, mut tokens: Ranked) -> Ranked {
        let temperature = self.get(Param::Temperature);
        if temperature == 0.0 {
            return vec![tokens[0]];
        }
        if self.mirostat() {
            let limit = 2.0 * self.get(Param::MirostatTarget) + self.mirostat_drift;
            let kept = softmax(&tokens, temperature).iter().filter(|p| -p.log2() <= limit).count();
            tokens.truncate(kept.max(1));
            return tokens;
        }
        if self.get(Param::TopNSigma) > 0.0 {
            let count = tokens.len() as f64;
            let mean = tokens.iter().map(|token| token.1).sum::<f64>() / count;
            let variance = tokens.iter().map(|token| (token.1 - mean).powi(2)).sum::<f64>() / count;
            let floor = tokens[0].1 - self.get(Param::TopNSigma) * variance.sqrt();
            tokens.retain(|token| token.1 >= floor);
        }
        if self.get(Param::TopK) > 0.0 {
            tokens.truncate(self.get(Param::TopK) as usize);
        }
        if self.get(Param::Typical) < 1.0 {
            let p = softmax(&tokens, 1.0);
            let entropy = entropy(&p);
            let mut scored: Vec<_> =
                p.iter().map(|p| (-p.ln() - entropy).abs()).zip(tokens).collect();
            scored.sort_by(|a, b| a.0.total_cmp(&b.0));
            tokens = scored.into_iter().map(|(_, token)| token).collect();
            keep_until(&mut tokens, |share| share > self.get(Param::Typical));
            sort(&mut tokens);
        }
        if self.get(Param::TopP) < 1.0 {
            keep_until(&mut tokens, |share| share >= self.get(Param::TopP));
        }
        let floor = tokens[0].1 + self.get(Param::MinP).ln();
        tokens.retain(|token| token.1 >= floor);
        tokens
    }

    pub fn draw(&mut self, mut tokens: Ranked) -> TokenId {
        let (chance, threshold) = (self.get(Param::XtcProbability), self.get(Param::XtcThreshold));
        if !self.mirostat() && chance > 0.0 && threshold <= 0.5 && self.uniform() < chance {
            let obvious = softmax(&tokens, 1.0).iter().filter(|&&p| p >= threshold).count();
            tokens.drain(..obvious.saturating_sub(1));
        }
        let mut temperature = self.get(Param::Temperature);
        let range = self.get(Param::DynatempRange);
        if !self.mirostat() && range > 0.0 && tokens.len() > 1 {
            let doubt = entropy(&softmax(&tokens, 1.0)) / (tokens.len() as f64).ln();
            let (low, high) = ((temperature - range).max(0.0), temperature + range);
            temperature = low + (high - low) * doubt.powf(self.get(Param::DynatempExponent));
        }
        let mut point = self.uniform();
        if temperature == 0.0 {
            return tokens[0].0;
        }
        tokens.sort_by_key(|token| token.0);
        let p = softmax(&tokens, temperature);
        let passes = |p: &f64| {
            point -= p;
            point < 0.0
        };
        let drawn = p.iter().position(passes).expect("the probabilities sum to 1");
        if self.mirostat() {
            let excess = -p[drawn].log2() - self.get(Param::MirostatTarget);
            self.mirostat_drift -= self.get(Param::MirostatRate) * excess;
        }
        tokens[drawn].0
    }
}

fn sort(tokens: &mut Ranked) {
    tokens.sort_by(|a, b| b.1.partial_cmp(&a.1).expect("no NaN").then(a.0.cmp(&b.0)));
}

fn weights(tokens: &Ranked, temperature: f64) -> (Vec<f64>, f64) {
    let top = tokens.iter().map(|token| token.1).fold(f64::MIN, f64::max);
    let weights: Vec<_> =
        tokens.iter().map(|token| ((token.1 - top) / temperature).exp()).collect();
    let total = weights.iter().sum();
    (weights, total)
}

pub fn softmax(tokens: &Ranked, temperature: f64) -> Vec<f64> {
    let (weights, total) = weights(tokens, temperature);
    weights.iter().map(|weight| weight / total).collect()
}

fn entropy(p: &[f64]) -> f64 {
    p.iter().filter(|&&p| p > 0.0).map(|p| -p * p.ln()).sum()
}

fn keep_until(tokens: &mut Ranked, enough: impl Fn(f64) -> bool) {
    let (weights, total) = weights(tokens, 1.0);
    let mut sum = 0.0;
    for (index, weight) in weights.iter().enumerate() {
        sum += weight;
        if enough(sum / total) {
            return tokens.truncate(index + 1);
        }
    }
}
