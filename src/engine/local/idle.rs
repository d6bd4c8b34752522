//! Background jobs, such as a summary, which run one at a time while nothing else needs the engine.

use std::collections::VecDeque;

use anyhow::{Result, anyhow};

use super::generation::{Generation, Status};
use crate::chat::StopReason;
use crate::engine::cache::{KvCache, Step};
use crate::engine::protocol::{Steer, TurnId};

#[derive(Default)]
pub struct IdleJobs<'a> {
    /// Oldest first. Only the first may have a sequence.
    jobs: VecDeque<Generation<'a>>,
}

impl<'a> IdleJobs<'a> {
    /// It forks the cached conversation at once, since a swap may soon drop what it is to read.
    pub fn push(&mut self, job: Generation<'a>, cache: &mut KvCache) {
        cache.set_aside(job.tokens());
        self.jobs.push_back(job);
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn steer(&mut self, id: TurnId, steer: Steer, cache: &mut KvCache) {
        let Some(index) = self.jobs.iter().position(|job| job.id() == id) else { return };
        match steer {
            Steer::Stop | Steer::Abandon => self.finish(index, Ok(StopReason::Cancel), cache),
            steer => self.jobs[index].steer(steer),
        }
    }

    /// Leaves the running job's cells to whoever needs them. It resumes from what is left.
    pub fn suspend(&mut self, cache: &mut KvCache) {
        if let Some(job) = self.jobs.front_mut() {
            job.release(cache);
        }
    }

    /// Draws what can be drawn, and gives the next step of at most so many tokens.
    pub fn plan(&mut self, cache: &mut KvCache, most: usize) -> Option<Step> {
        loop {
            let job = self.jobs.front_mut()?;
            if !job.is_admitted() && !job.admit(cache) {
                return None;
            }
            let outcome = match job.advance(cache) {
                Ok(Status::Going) => {
                    return job.plan_decode(cache).or_else(|| job.plan_prefill(cache, most));
                }
                // A paused reply has the cells.
                Ok(Status::NoRoom) => {
                    job.release(cache);
                    return None;
                }
                Ok(Status::Ended(stop)) => Ok(stop),
                Err(error) => Err(error),
            };
            self.finish(0, outcome, cache);
        }
    }

    pub fn note_batch(&mut self, steps: &[Step]) {
        self.jobs.iter_mut().for_each(|job| job.note_batch(steps));
    }

    pub fn fail_batch(&mut self, steps: &[Step], error: &anyhow::Error, cache: &mut KvCache) {
        if self.jobs.front().is_some_and(|job| job.is_in(steps)) {
            self.finish(0, Err(anyhow!("{error:#}")), cache);
        }
    }

    pub fn cancel_all(&mut self, cache: &mut KvCache) {
        self.jobs.drain(..).for_each(|job| job.finish(cache, Ok(StopReason::Cancel)));
    }

    fn finish(&mut self, index: usize, outcome: Result<StopReason>, cache: &mut KvCache) {
        if let Some(job) = self.jobs.remove(index) {
            job.finish(cache, outcome);
        }
        if self.jobs.is_empty() {
            cache.discard_set_aside();
        }
    }
}
