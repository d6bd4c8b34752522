//! Shares one batch among the jobs. Every streaming reply gets its next token, and prompts get what
//! is left: the chats' first, then the user's draft, and then those of other programs.

use super::claim::Priority;
use super::generation::Generation;
use super::prefill::Prefill;
use super::speculation::Offer;
use super::tuning::Tuning;
use crate::engine::cache::{KvCache, Step};
use crate::engine::llama::setup::ContextSetup;

struct Batch {
    steps: Vec<Step>,
    /// The tokens that may still be added.
    left: usize,
}

impl Batch {
    fn add(&mut self, step: Option<Step>) {
        // An image that cannot be read in parts may be larger than what was left.
        self.left = self.left.saturating_sub(step.as_ref().map_or(0, |step| step.tokens.len()));
        self.steps.extend(step);
    }

    fn limit(&mut self, most: usize) {
        self.left = self.left.min(most);
    }
}

/// `generations` are in the order of their priority.
pub fn plan(
    generations: &mut [Generation],
    draft: Option<&Prefill>,
    cache: &KvCache,
    setup: &ContextSetup,
    tuning: &Tuning,
) -> Vec<Step> {
    let count = generations.iter().filter(|job| job.is_streaming(cache)).count();
    let first = generations.iter_mut().find(|job| job.is_streaming(cache));
    let streaming = first.as_ref().map(|job| job.priority());
    // Only one drafts: the context has outputs for one run of draft tokens.
    if let Some(job) = first {
        let (costs, is_timed) = (tuning.costs(), tuning.is_timed());
        job.draft(Offer { costs, batch: count, most: setup.batch.saturating_sub(count), is_timed });
    }
    let mut batch = Batch { steps: Vec::new(), left: setup.batch };
    generations.iter().for_each(|job| batch.add(job.plan_decode(cache)));
    generations.iter().for_each(|job| batch.add(job.plan_standby(cache, batch.left)));
    // However small the batch, a prompt does not wait for the end of the replies that fill it.
    batch.left = batch.left.max(1);

    let add_prompts = |jobs: &mut [Generation], batch: &mut Batch| {
        for job in jobs {
            if streaming.is_some_and(|first| first > job.priority()) {
                batch.limit(setup.shared_batch);
            }
            batch.add(job.plan_prefill(cache, batch.left));
        }
    };
    let chats = generations.partition_point(|job| job.priority() > Priority::Request);
    let (chats, others) = generations.split_at_mut(chats);
    add_prompts(chats, &mut batch);
    // A chat's next token, and its user's next key, wait for the whole batch.
    let has_chat = chats.iter().any(|job| job.is_in(&batch.steps));
    if let Some(draft) = draft {
        batch.limit(if has_chat { setup.shared_batch } else { setup.idle_batch });
        batch.add(draft.plan(cache, batch.left));
    }
    if has_chat {
        batch.limit(setup.guest_batch);
    }
    add_prompts(others, &mut batch);
    batch.steps
}
