//! Shares one operation's tasks among ggml's threads.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// ggml's own limit.
const MAX_THREADS: usize = 512;
const SPINS_BEFORE_YIELDING: usize = 2000;

/// Keeps a value off its neighbours' cache lines.
#[derive(Default)]
#[repr(align(128))]
pub struct Padded<T>(pub T);

pub struct Team {
    /// For each thread, how many tasks of its share have been taken.
    taken: Vec<Padded<AtomicUsize>>,
    waiting: Padded<AtomicUsize>,
    barriers_passed: Padded<AtomicUsize>,
}

impl Default for Team {
    fn default() -> Self {
        Self {
            taken: (0..MAX_THREADS).map(|_| Padded::default()).collect(),
            waiting: Padded::default(),
            barriers_passed: Padded::default(),
        }
    }
}

impl Team {
    /// Each of the operation's `threads` threads calls this once, before its first barrier.
    pub fn join(&self, index: usize, threads: usize) -> Thread<'_> {
        self.taken[index].0.store(0, Ordering::Relaxed);
        Thread { team: self, index, threads }
    }
}

#[derive(Clone, Copy)]
pub struct Thread<'a> {
    team: &'a Team,
    pub index: usize,
    pub threads: usize,
}

impl Thread<'_> {
    /// Waits for the other threads. They come within microseconds, too soon to sleep for.
    pub fn barrier(self) {
        let (waiting, passed) = (&self.team.waiting.0, &self.team.barriers_passed.0);
        let before = passed.load(Ordering::Acquire);
        if waiting.fetch_add(1, Ordering::AcqRel) + 1 == self.threads {
            waiting.store(0, Ordering::Relaxed);
            passed.fetch_add(1, Ordering::Release);
        }
        for spins in (0..).take_while(|_| passed.load(Ordering::Acquire) == before) {
            if spins < SPINS_BEFORE_YIELDING {
                std::hint::spin_loop()
            } else {
                std::thread::yield_now()
            }
        }
    }

    /// This thread's even part of `0..count`.
    pub fn share(self, count: usize) -> Range<usize> {
        count * self.index / self.threads..count * (self.index + 1) / self.threads
    }

    /// Runs the tasks of this thread's share in order, and then steals what is left of the
    /// others'. `task` is also told whether the share goes on, so that it can prefetch.
    /// Once for each operation, after a barrier.
    pub fn run_tasks(self, count: usize, mut task: impl FnMut(usize, bool)) {
        for index in (self.index..self.threads).chain(0..self.index) {
            let (share, taken) = (Self { index, ..self }.share(count), &self.team.taken[index].0);
            while taken.load(Ordering::Relaxed) < share.len() {
                let next = share.start + taken.fetch_add(1, Ordering::Relaxed);
                if next < share.end {
                    task(next, next + 1 < share.end);
                }
            }
        }
    }
}

/// Data that one thread writes before a barrier, and that all read after it.
#[derive(Default)]
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<T>);

// SAFETY: the callers of its methods keep writes apart from other uses.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// # Safety
    /// No thread may write it while the reference lives.
    pub unsafe fn read(&self) -> &T {
        // SAFETY: the caller's promise.
        unsafe { &*self.0.get() }
    }

    /// # Safety
    /// No other thread may use it while the reference lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn write(&self) -> &mut T {
        // SAFETY: the caller's promise.
        unsafe { &mut *self.0.get() }
    }
}

/// A growing array of which each thread writes a part, before a barrier.
#[derive(Default)]
pub struct SharedArray<T>(Shared<Vec<Shared<T>>>);

impl<T: Default> SharedArray<T> {
    /// # Safety
    /// No other thread may be using it.
    pub unsafe fn reserve(&self, len: usize) {
        // SAFETY: the caller's promise.
        let items = unsafe { self.0.write() };
        items.resize_with(len.max(items.len()), Shared::default);
    }

    /// # Safety
    /// No thread may write these items, or reserve, while the reference lives.
    pub unsafe fn read(&self, range: Range<usize>) -> &[T] {
        // SAFETY: the caller's promise, and a `Shared<T>` is laid out as a `T`.
        unsafe {
            let items = &self.0.read()[range];
            std::slice::from_raw_parts(items.as_ptr().cast(), items.len())
        }
    }

    /// # Safety
    /// No other thread may use these items, or reserve, while the reference lives.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn write(&self, range: Range<usize>) -> &mut [T] {
        // SAFETY: as for `read`. The items are in cells, so they may be written through this.
        unsafe {
            let items = &self.0.read()[range];
            std::slice::from_raw_parts_mut(items.as_ptr().cast_mut().cast(), items.len())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_thread_takes_over_the_tasks_of_those_that_are_held_up() {
        let team = Team::default();
        let threads = [0, 1, 2].map(|index| team.join(index, 3));
        let mut done = Vec::new();
        threads[1].run_tasks(7, |task, _| done.push(task));
        assert_eq!(done, [2, 3, 4, 5, 6, 0, 1]);
        threads[0].run_tasks(7, |task, _| panic!("task {task} ran twice"));
    }
}
