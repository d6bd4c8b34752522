//! Reads attachments into the draft: small files at once, and the rest in turn on another thread.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, TryRecvError};

use anyhow::{Error, Result, anyhow, ensure};

use super::clipboard::{self, Pasted};
use crate::attach::{ATTACHED_LIMIT, Attached, Reader, Source};
use crate::chat::Part;
use crate::config::check_size;
use crate::models::Cancel;
use crate::tui::commands::Action;
use crate::tui::composer::{ClaimId, Draft};
use crate::tui::shared::Shared;

/// About three rows of a list of files.
const LISTING_BYTES: usize = 220;
/// What stands in the draft until the clipboard has answered.
const CLIPBOARD: &str = "[clipboard]";

#[derive(Default)]
pub struct Reads {
    /// The first is the one that runs.
    queue: VecDeque<Read>,
}

/// Dropping it stops the work.
struct Read {
    claim: ClaimId,
    /// What the user is told is being read.
    name: String,
    /// `None` for the clipboard.
    source: Option<Source>,
    result: Option<Receiver<Result<Pasted>>>,
    cancel: Cancel,
}

impl Reads {
    /// The name of what is being read.
    pub fn current(&self) -> Option<&str> {
        self.queue.front().map(|read| read.name.as_str())
    }

    /// Attaches `path` in place of the draft's `bytes`, now or once it has been read.
    pub fn start(
        &mut self,
        draft: &mut Draft,
        bytes: Range<usize>,
        path: &str,
        shared: &mut Shared,
    ) -> Result<()> {
        let source = Source::named(path);
        if source.is_quick() {
            let attached = Reader::new(sees(shared)).read(&source);
            return attach(draft, bytes, attached, shared);
        }
        self.queue.push_back(Read::new(draft.claim(bytes), path, Some(source)));
        Ok(())
    }

    pub fn start_clipboard(&mut self, draft: &mut Draft) {
        let at = draft.cursor();
        draft.replace(at..at, CLIPBOARD);
        self.queue.push_back(Read::new(draft.claim(at..draft.cursor()), "the clipboard", None));
    }

    /// Attaches what has been read. Returns the clipboard's text, if that is what it held.
    pub fn poll(&mut self, draft: &mut Draft, shared: &mut Shared) -> Result<Option<String>> {
        let Some(read) = self.queue.front_mut() else { return Ok(None) };
        let Some(bytes) = draft.claimed(read.claim) else {
            shared.inform(format!("Stopped reading {}", read.name));
            self.queue.pop_front();
            return Ok(None);
        };
        let Some(result) = read.poll(sees(shared)) else { return Ok(None) };
        let is_clipboard = read.source.is_none();
        draft.release(read.claim);
        self.queue.pop_front();
        match result {
            Ok(Pasted::Attachment(attached)) => attach(draft, bytes, Ok(attached), shared)?,
            Err(error) if !is_clipboard => attach(draft, bytes, Err(error), shared)?,
            Ok(Pasted::Text(text)) => {
                draft.remove(bytes);
                return Ok(Some(text));
            }
            Err(error) => {
                draft.remove(bytes);
                return Err(error);
            }
        }
        Ok(None)
    }

    /// What was being read stays in the draft as text.
    pub fn stop(&mut self, draft: &mut Draft, shared: &mut Shared) {
        for read in self.queue.drain(..) {
            if let Some(bytes) = draft.claimed(read.claim).filter(|_| read.source.is_none()) {
                draft.remove(bytes);
            }
            draft.release(read.claim);
            shared.inform(format!("Stopped reading {}", read.name));
        }
    }
}

impl Read {
    fn new(claim: ClaimId, name: &str, source: Option<Source>) -> Self {
        Self { claim, name: name.into(), source, result: None, cancel: Cancel::new() }
    }

    /// The first call starts the work.
    fn poll(&mut self, sees: bool) -> Option<Result<Pasted>> {
        let result = self.result.get_or_insert_with(|| {
            let reader = Reader::new(sees).cancelled_by(self.cancel.clone());
            let (source, (sender, result)) = (self.source.clone(), mpsc::channel());
            std::thread::spawn(move || {
                let result = match source {
                    Some(source) => reader.read(&source).map(Pasted::Attachment),
                    None => clipboard::read(),
                };
                // This fails only once the read has been stopped.
                drop(sender.send(result));
            });
            result
        });
        match result.try_recv() {
            Ok(result) => Some(result),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some(Err(anyhow!("cannot read {}", self.name))),
        }
    }
}

impl Drop for Read {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

fn attach(
    draft: &mut Draft,
    bytes: Range<usize>,
    attached: Result<Attached>,
    shared: &mut Shared,
) -> Result<()> {
    let is_mention = draft.shown()[bytes.clone()].starts_with('@');
    let with_way_out = |error: Error| match is_mention {
        true => anyhow!("{error:#}. {}", way_out(shared)),
        false => error,
    };
    let fitting = attached.and_then(|attached| {
        let size = draft.folded().attached_size() + attached.content.len();
        check_size(size, &format!("the draft with {}", attached.name), ATTACHED_LIMIT)?;
        Ok(attached)
    });
    let attached = fitting.map_err(with_way_out)?;
    attached.listing(LISTING_BYTES).into_iter().for_each(|line| shared.inform(line));
    draft.attach(bytes, &attached.name, attached.content);
    if let Err(error) = check_sight(draft, shared) {
        shared.notices.error(error.to_string());
    }
    Ok(())
}

/// Refuses a draft with an image that the model would not see.
pub fn check_sight(draft: &Draft, shared: &Shared) -> Result<()> {
    let mut parts = draft.folded().attachments().flat_map(|(content, _)| content.parts());
    // A command cannot be typed behind a draft.
    let palette = shared.look.keymap.first(Action::Palette).map(|key| format!("{key} and "));
    ensure!(
        sees(shared) || !parts.any(|part| matches!(part, Part::Image(_))),
        "This model cannot see images; choose one that can with {}/model, or delete the image",
        palette.unwrap_or_default()
    );
    Ok(())
}

/// A model that has not loaded yet is given the benefit of the doubt.
fn sees(shared: &Shared) -> bool {
    shared.app.model_info().is_none_or(|model| model.sees)
}

pub fn way_out(shared: &Shared) -> String {
    let key = shared.look.keymap.first(Action::Stop);
    format!("{} leaves the @ as text", key.as_deref().unwrap_or("/stop"))
}
