//! The order in which guests' turns start.
//!
//! They start as they came. A few spare places are kept for a request that comes alone, so that an
//! editor does not wait behind a script's burst, or behind clients that never read their replies.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A request counts as alone once none has followed it for this long.
pub const ALONE_AFTER: Duration = Duration::from_millis(250);
const SPARE_PLACES: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    InOrder,
    Spare,
}

pub struct Queue<T> {
    places: usize,
    /// Each with the time at which it came.
    waiting: VecDeque<(T, Instant)>,
    last_arrival: Option<Instant>,
}

impl<T> Queue<T> {
    pub fn new(places: usize) -> Self {
        Self { places, waiting: VecDeque::new(), last_arrival: None }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn push(&mut self, request: T, came: Instant) {
        self.waiting.push_back((request, came));
        self.last_arrival = Some(came);
    }

    pub fn retain(&mut self, stays: impl Fn(&T) -> bool) {
        self.waiting.retain(|(request, _)| stays(request));
    }

    /// The request that may start beside those in the `taken` places.
    pub fn next(&mut self, taken: &[Place], now: Instant) -> Option<(T, Place)> {
        let count = |place| taken.iter().filter(|&&it| it == place).count();
        if count(Place::InOrder) < self.places {
            return Some((self.waiting.pop_front()?.0, Place::InOrder));
        }
        let may_start = |&mut (_, came): &mut (T, Instant)| {
            Some(came) == self.last_arrival
                && now >= came + ALONE_AFTER
                && count(Place::Spare) < SPARE_PLACES
        };
        Some((self.waiting.pop_back_if(may_start)?.0, Place::Spare))
    }
}

#[cfg(test)]
mod tests {
    use super::Place::{InOrder, Spare};
    use super::*;

    #[test]
    fn a_burst_leaves_a_spare_place_to_a_request_that_comes_alone() {
        let (mut queue, start) = (Queue::new(1), Instant::now());
        let at = |millis| start + Duration::from_millis(millis);
        (0..100).for_each(|number| queue.push(number, at(number)));
        assert_eq!(queue.next(&[], at(100)), Some((0, InOrder)));
        assert_eq!(queue.next(&[InOrder], at(100)), None);
        assert_eq!(queue.next(&[InOrder], at(400)), Some((99, Spare)));
        assert_eq!(queue.next(&[InOrder, Spare], at(900)), None);

        queue.push(1000, at(1000));
        assert_eq!(queue.next(&[InOrder, Spare, Spare], at(1300)), None);
        assert_eq!(queue.next(&[Spare, Spare], at(1300)), Some((1, InOrder)));
        assert_eq!(queue.next(&[InOrder, Spare], at(1300)), Some((1000, Spare)));
    }
}
