//! Reads documents in parts, while the reply that needs all of them stays due.

use std::task::Poll;

use super::job::{Job, Urgency};
use crate::app::outbox::Update;
use crate::app::services::Services;
use crate::chat::{Conversation, MessageId, Reading};
use crate::engine::{TurnEvent, TurnId};

pub(super) struct Reader {
    pub reply: MessageId,
    /// `None` until the model has loaded, since its window decides the parts.
    reading: Option<Reading>,
    job: Option<Job>,
}

impl Reader {
    pub fn new(reply: MessageId) -> Self {
        Self { reply, reading: None, job: None }
    }

    /// Parts done, and in all.
    pub fn progress(&self) -> Option<(usize, usize)> {
        self.reading.as_ref().map(Reading::progress)
    }

    /// Starts the next part, if one is left. Then it is ready with the conversation that gives the
    /// answer, or with none if the `request` has no document.
    pub fn advance(
        &mut self,
        request: impl FnOnce(&Services) -> Conversation,
        window: usize,
        on_screen: bool,
        with: &mut Services,
    ) -> Poll<Option<Conversation>> {
        if self.job.is_some() {
            return Poll::Pending;
        }
        self.reading = self.reading.take().or_else(|| Reading::new(&request(with), window));
        let Some(reading) = &mut self.reading else { return Poll::Ready(None) };
        let (done, total) = reading.progress();
        if on_screen && total > 1 {
            with.outbox.update(Update::Reading { done, total });
        }
        let Some((part, limit)) = reading.next_part() else {
            return Poll::Ready(Some(reading.answer()));
        };
        self.job = Some(Job::start(part, limit, Urgency::Awaited, with));
        Poll::Pending
    }

    pub fn owns(&self, turn: TurnId) -> bool {
        self.job.as_ref().is_some_and(|job| job.is(turn))
    }

    /// A part that fails ends the reading, since the answer would silently lack it.
    pub fn on_event(&mut self, event: &TurnEvent, with: &mut Services) -> Result<(), String> {
        let is_too_long = self.job.as_ref().is_some_and(|job| job.overflows(event));
        if is_too_long && self.reading.as_mut().is_some_and(Reading::shrink) {
            self.job.take().into_iter().for_each(|job| job.cancel(with));
        }
        let notes = self.job.as_mut().and_then(|job| job.follow(event));
        if let (Some(notes), Some(reading)) = (notes, &mut self.reading) {
            self.job = None;
            reading.take_notes(&notes?);
        }
        Ok(())
    }

    pub fn cancel(self, with: &mut Services) {
        self.job.into_iter().for_each(|job| job.cancel(with));
    }
}
