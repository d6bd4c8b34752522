//! Chooses the number of threads while running.
//!
//! Threads meet at a barrier hundreds of times for each token, so one that has lost its core to
//! another program holds up the rest. Fewer threads are then faster. Too little processor time is
//! only the hint to try that: a trial's own speed decides.

use std::time::Duration;

/// Batches are judged in stretches this long, to span several of the system's time slices.
const STRETCH: Duration = Duration::from_millis(50);
/// The wait after a failed trial doubles each time, up to a limit. A trial of fewer threads comes
/// back sooner: it costs little, and fails by chance if one thread still shares a busy core.
const FIRST_WAIT_FOR_FEWER: Duration = Duration::from_millis(60);
const FIRST_WAIT_FOR_MORE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(8);
/// Getting this many cores fewer than there are threads suggests that another program is busy.
const SHORTFALL: f32 = 0.25;

/// What some batches took.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub elapsed: Duration,
    /// Of all threads together.
    pub processor: Duration,
    /// In any unit that is in proportion to the time on a quiet machine.
    pub work: f32,
}

#[derive(Clone, Copy)]
struct Trial {
    previous_threads: usize,
    previous_speed: f32,
}

pub struct ThreadTuner {
    most: usize,
    threads: usize,
    stretch: Timing,
    trial: Option<Trial>,
    wait: Duration,
    until_trial: Duration,
    /// The last trial had fewer threads, and failed.
    fewer_failed: bool,
}

impl ThreadTuner {
    pub fn new(most: usize) -> Self {
        Self {
            most,
            threads: most,
            stretch: Timing::default(),
            trial: None,
            wait: Duration::ZERO,
            until_trial: Duration::ZERO,
            fewer_failed: false,
        }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    pub fn record(&mut self, batch: Timing) {
        self.stretch.elapsed += batch.elapsed;
        self.stretch.processor += batch.processor;
        self.stretch.work += batch.work;
        if self.stretch.elapsed < STRETCH {
            return;
        }
        let Timing { elapsed, processor, work } = std::mem::take(&mut self.stretch);
        let speed = work / elapsed.as_secs_f32();
        self.until_trial = self.until_trial.saturating_sub(elapsed);
        match self.trial.take() {
            Some(trial) => self.judge(trial, speed, elapsed),
            None if self.until_trial.is_zero() => {
                self.try_other(speed, processor.div_duration_f32(elapsed))
            }
            None => {}
        }
    }

    fn try_other(&mut self, speed: f32, cores: f32) {
        let (threads, could_add) = (self.threads, self.threads < self.most);
        let is_short = threads > 1 && cores < threads as f32 - SHORTFALL;
        self.threads = match is_short && !(self.fewer_failed && could_add) {
            true => (cores as usize).clamp(threads.div_ceil(2), threads - 1),
            false if could_add => (threads + 1).midpoint(self.most),
            false => return,
        };
        self.trial = Some(Trial { previous_threads: threads, previous_speed: speed });
    }

    fn judge(&mut self, trial: Trial, speed: f32, elapsed: Duration) {
        let has_fewer = self.threads < trial.previous_threads;
        // Noise must not take a core away on a quiet machine.
        let is_better = speed > trial.previous_speed * if has_fewer { 1.1 } else { 1.0 };
        self.fewer_failed = has_fewer && !is_better;
        if is_better {
            tracing::debug!(self.threads, "changed the number of threads");
            self.wait = if has_fewer { FIRST_WAIT_FOR_MORE } else { Duration::ZERO };
            self.until_trial = self.wait;
        } else {
            self.threads = trial.previous_threads;
            // A trial that was slow must stay a small share of the time.
            let lost = elapsed.mul_f32(1.0 - (speed / trial.previous_speed).min(1.0));
            let least =
                if has_fewer { FIRST_WAIT_FOR_FEWER } else { FIRST_WAIT_FOR_MORE.max(30 * lost) };
            self.wait = (2 * self.wait).min(LONGEST_WAIT).max(least);
            self.until_trial = self.wait;
        }
    }
}

/// The processor time that this process has had.
#[cfg(unix)]
#[allow(unsafe_code)]
pub fn processor_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes to this one struct.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

#[cfg(windows)]
#[allow(unsafe_code)]
pub fn processor_time() -> Duration {
    use windows_sys::Win32::Foundation::FILETIME;
    use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes};

    let mut times = [FILETIME::default(); 4];
    let [created, exited, kernel, user] = &mut times;
    // SAFETY: it writes to these four structs.
    unsafe { GetProcessTimes(GetCurrentProcess(), created, exited, kernel, user) };
    let ticks =
        |time: &FILETIME| u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    Duration::from_nanos(100 * (ticks(kernel) + ticks(user)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Decodes for a minute with `free` cores, and returns the speed as a share of the best.
    fn share_of_best(tuner: &mut ThreadTuner, free: usize, reports_processor: bool) -> f32 {
        let token = |threads: usize| match threads > free {
            true => Duration::from_millis(90) / free as u32,
            false => Duration::from_millis(30) / threads as u32,
        };
        let (mut total, mut tokens) = (Duration::ZERO, 0);
        while total < Duration::from_secs(60) {
            let (threads, elapsed) = (tuner.threads(), token(tuner.threads()));
            let cores = (threads as f32).min(free as f32 + 0.4) * f32::from(reports_processor);
            tuner.record(Timing { elapsed, processor: elapsed.mul_f32(cores), work: 1.0 });
            (total, tokens) = (total + elapsed, tokens + 1);
        }
        (token(free) * tokens).div_duration_f32(total)
    }

    #[test]
    fn it_follows_a_rival_that_comes_and_goes() {
        for (most, reports_processor) in [(2, true), (8, true), (16, true), (8, false)] {
            let mut tuner = ThreadTuner::new(most);
            for free in [most, most - 1, most, most / 2, most] {
                let share = share_of_best(&mut tuner, free, reports_processor);
                let least = if reports_processor { 0.87 } else { 0.5 };
                assert!(share > least, "{free} of {most} cores: {share}");
            }
        }
    }

    #[test]
    fn a_quiet_machine_has_no_trials() {
        assert_eq!(share_of_best(&mut ThreadTuner::new(4), 4, true), 1.0);
    }
}
