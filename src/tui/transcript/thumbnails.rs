//! The thumbnails that were last on screen. They are made one at a time, off the UI thread.

use std::collections::VecDeque;
use std::rc::Rc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use ratatui_image::picker::ProtocolType;

use super::thumbnail::{LARGEST, Scaled, Thumbnail};
use crate::chat::Image;
use crate::tui::graphics::Graphics;
use crate::tui::text::Row;

/// More than the tallest screen shows at once, at two rows for a label and the smallest image.
const KEPT: usize = 128;
const POLL: Duration = Duration::from_millis(15);

#[derive(Default)]
pub struct Thumbnails {
    /// `None` shows no thumbnails.
    graphics: Option<Graphics>,
    /// By digest, the most recently used last.
    made: VecDeque<(String, Rc<Thumbnail>)>,
    /// The next to make.
    wanted: Option<Image>,
    making: Option<(String, JoinHandle<Scaled>)>,
}

impl Thumbnails {
    pub fn new(graphics: Option<Graphics>) -> Self {
        Self { graphics, ..Self::default() }
    }

    pub fn use_graphics(&mut self, graphics: Graphics) {
        if self.graphics.is_some_and(|old| old != graphics) {
            *self = Self { wanted: self.wanted.take(), ..Self::new(Some(graphics)) };
        }
    }

    /// Call when the terminal may have dropped its images, or changed the size of its cells.
    pub fn forget_graphics(&mut self) {
        if self.graphics.is_some_and(|graphics| graphics.protocol != ProtocolType::Halfblocks) {
            *self = Self::new(self.graphics);
        }
    }

    pub fn get(&self, image: &Image) -> Option<Rc<Thumbnail>> {
        self.made.iter().rfind(|(digest, _)| digest == image.digest()).map(|(_, made)| made.clone())
    }

    /// Blank until the thumbnail is made, which this asks for.
    pub fn rows(&mut self, image: &Image) -> Rc<Vec<Rc<Row>>> {
        let found = self.made.iter().rposition(|(digest, _)| digest == image.digest());
        if let Some(entry) = found.and_then(|index| self.made.remove(index)) {
            let rows = entry.1.rows.clone();
            self.made.push_back(entry);
            return rows;
        }
        if self.graphics.is_none() {
            return Rc::default();
        }
        if self.making.is_none() {
            self.wanted = Some(image.clone());
        }
        Rc::new((0..LARGEST.height).map(|_| Rc::default()).collect())
    }

    /// The next [`Self::tick`] starts on a thumbnail.
    pub fn is_about_to_make(&self) -> bool {
        self.wanted.is_some()
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let wait = if self.wanted.is_some() { Duration::ZERO } else { POLL };
        (self.wanted.is_some() || self.making.is_some()).then(|| Instant::now() + wait)
    }

    pub fn tick(&mut self) {
        if let Some((digest, thread)) = self.making.take_if(|(_, thread)| thread.is_finished())
            && let Ok(scaled) = thread.join()
        {
            self.made.push_back((digest, Rc::new(scaled.into())));
            self.made.drain(..self.made.len().saturating_sub(KEPT));
        }
        if let (Some(image), Some(graphics)) = (self.wanted.take(), self.graphics) {
            let digest = image.digest().to_owned();
            let thread = std::thread::spawn(move || Scaled::new(image.bytes(), graphics));
            self.making = Some((digest, thread));
        }
    }
}
