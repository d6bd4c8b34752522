//! Which image is encoded now, going by what the jobs have asked for in this step.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::encoding::{Encoding, News, Task};
use super::layout::Layout;
use crate::chat::Image;
use crate::engine::cache::Embeddings;

/// Sending a draft leaves its image unwanted for a moment, which must not lose the work on it.
const GRACE: Duration = Duration::from_secs(1);

/// An image, and the numbers of those of its pieces that are missing.
pub struct Wanted {
    pub image: Image,
    pub layout: Rc<Layout>,
    pub pieces: Vec<usize>,
}

struct Running {
    digest: String,
    layout: Rc<Layout>,
    encoding: Encoding,
    last_wanted: Instant,
}

#[derive(Default)]
pub struct Queue {
    /// The most urgent first.
    wanted: Vec<Wanted>,
    running: Option<Running>,
    /// The pieces that were encoded since nothing was last wanted.
    finished: usize,
}

impl Queue {
    pub fn want(&mut self, wanted: Wanted) {
        if !self.wanted.iter().any(|other| other.image.digest() == wanted.image.digest()) {
            self.wanted.push(wanted);
        }
    }

    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn stop_unwanted(&self) {
        let is_wanted = |running: &&Running| self.wants(&running.digest);
        if let Some(running) = self.running.as_ref().filter(|running| !is_wanted(running)) {
            running.encoding.stop();
        }
    }

    fn wants(&self, digest: &str) -> bool {
        self.wanted.iter().any(|wanted| wanted.image.digest() == digest)
    }

    /// Takes in the pieces that are ready. An error has the digest of an image, and what is wrong.
    pub fn collect(&mut self, embeddings: &Embeddings) -> Result<(), (String, anyhow::Error)> {
        while let Some(running) = &self.running
            && let Some(news) = running.encoding.next()
        {
            let digest = running.digest.clone();
            let outcome = match news {
                News::Piece(index, rows) => {
                    let (key, piece) = running.layout.pieces[index].clone();
                    self.finished += 1;
                    embeddings.put(key, piece, &rows)
                }
                News::Ended(outcome) => {
                    self.running = None;
                    outcome
                }
            };
            outcome.map_err(|error| (digest, error))?;
        }
        Ok(())
    }

    /// Ends the step. Returns how many layers are done and how many there are, given so many for
    /// each piece, or `None` if nothing is wanted.
    pub fn advance(
        &mut self,
        layers: usize,
        start: impl FnOnce(Task) -> Option<Encoding>,
    ) -> Option<(usize, usize)> {
        let is_wanted = self.running.as_ref().is_some_and(|running| self.wants(&running.digest));
        match (&mut self.running, self.wanted.first()) {
            (Some(running), _) if is_wanted => running.last_wanted = Instant::now(),
            (Some(running), None) if running.last_wanted.elapsed() < GRACE => {}
            (Some(running), _) => running.encoding.stop(),
            (None, Some(Wanted { image, layout, pieces })) => {
                let task = Task { image: image.clone(), size: layout.size, pieces: pieces.clone() };
                self.running = start(task).map(|encoding| Running {
                    digest: image.digest().into(),
                    layout: layout.clone(),
                    encoding,
                    last_wanted: Instant::now(),
                });
            }
            (None, None) => {}
        }
        let missing: usize = self.wanted.drain(..).map(|wanted| wanted.pieces.len()).sum();
        if missing == 0 {
            self.finished = 0;
            return None;
        }
        let running = self.running.as_ref().filter(|_| is_wanted);
        let begun = running.map_or(0, |running| running.encoding.layers_done().min(layers - 1));
        Some((self.finished * layers + begun, (self.finished + missing) * layers))
    }
}
