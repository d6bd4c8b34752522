//! Lets a model see: lays images out as tokens, and has their pieces encoded once.

mod encoding;
mod layout;
mod queue;
mod trial;
mod turnstile;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};
use xxhash_rust::xxh3::xxh3_128;

use self::encoding::Encoding;
use self::layout::Layout;
use self::queue::{Queue, Wanted};
pub use self::trial::try_projector_if_asked;
use self::turnstile::Turnstile;
use super::cache::{Embeddings, fingerprint_weights};
use super::cells::{self, PieceKey};
use super::llama::model::Model;
use super::llama::projector::Projector;
use super::llama::setup::ContextSetup;
use super::options::{ImageTokens, SnapshotOptions};
use super::protocol::{CacheKey, Event};
use crate::chat::{Conversation, Image, SpanKind, Tokenizer, Vocabulary};
use crate::sampling::TokenId;

/// The layouts are all dropped at this many, since each is quick to find again.
const MOST_LAYOUTS: usize = 1024;

/// A projector's file, whose header has been checked.
struct Source {
    path: PathBuf,
    fingerprint: u128,
    layers: usize,
}

impl Source {
    fn open(path: &Path, tokens: ImageTokens) -> Result<Self> {
        // The limits change how an image is cut, and so what each piece shows.
        let fingerprint = fingerprint_weights(path)? ^ xxh3_128(format!("{tokens:?}").as_bytes());
        Ok(Self { path: path.into(), fingerprint, layers: Projector::layers(path)? })
    }
}

/// It is also the model's tokenizer, with images added.
pub struct Vision<'a> {
    model: &'a Model,
    setup: &'a ContextSetup,
    /// Or why the model cannot see.
    source: Result<Source, String>,
    /// Loaded at the first image.
    projector: OnceCell<Result<Arc<Projector>, String>>,
    /// By digest: each image's layout, or why the model cannot see it.
    layouts: RefCell<HashMap<String, Result<Rc<Layout>, String>>>,
    embeddings: Embeddings,
    queue: RefCell<Queue>,
    cores: Arc<Turnstile>,
    /// As the front end last heard it.
    progress: Cell<Option<(usize, usize)>>,
}

impl<'a> Vision<'a> {
    pub fn new(
        model: &'a Model,
        setup: &'a ContextSetup,
        projector: Option<&Path>,
        snapshots: SnapshotOptions,
    ) -> Self {
        let source = match projector {
            Some(path) => {
                Source::open(path, setup.image_tokens).map_err(|error| unusable(path, &error))
            }
            None => Err(model.why_blind()),
        };
        Self {
            model,
            setup,
            source,
            projector: OnceCell::new(),
            layouts: RefCell::default(),
            embeddings: Embeddings::new(snapshots),
            queue: RefCell::default(),
            cores: Arc::default(),
            progress: Cell::new(None),
        }
    }

    /// Why the model cannot see, if it cannot.
    pub fn blindness(&self) -> Option<&String> {
        self.source.as_ref().err()
    }

    pub fn embeddings(&self) -> &Embeddings {
        &self.embeddings
    }

    #[allow(unsafe_code)]
    fn projector(&self) -> Result<(&Source, &Arc<Projector>), String> {
        let source = self.source.as_ref()?;
        let projector = self.projector.get_or_init(|| {
            tracing::info!("loading the projector");
            let (path, setup) = (&source.path, self.setup.into());
            // SAFETY: only this and its queue hold the projector, and this borrows the model.
            let load = |()| unsafe { Projector::load(path, self.model, setup) };
            let loaded = trial::check(path, self.model, setup).and_then(load);
            loaded.map(Arc::new).map_err(|error| unusable(path, &error))
        });
        Ok((source, projector.as_ref()?))
    }

    fn layout(&self, image: &Image) -> Result<Rc<Layout>, String> {
        let (source, projector) = self.projector()?;
        let mut layouts = self.layouts.borrow_mut();
        if layouts.len() >= MOST_LAYOUTS && !layouts.contains_key(image.digest()) {
            layouts.clear();
        }
        let layout = layouts.entry(image.digest().into()).or_insert_with(|| {
            let layout = Layout::new(image, projector, source.fingerprint, self.setup);
            layout.map(Rc::new).map_err(|error| format!("{error:#}"))
        });
        layout.clone().map_err(|reason| format!("the model cannot see {}: {reason}", image.name))
    }

    /// Readies the pieces in `tokens` that lie past the `held` ones. Those that must be encoded are
    /// to be asked for again at each step, and it returns whether there are any.
    pub fn request(
        &self,
        tokens: &[TokenId],
        held: usize,
        conversation: &Conversation,
        session: Option<&CacheKey>,
    ) -> Result<bool> {
        let mut keys: HashSet<_> = piece_keys(tokens, held).collect();
        let (mut wanted, mut failure) = (Vec::new(), None);
        let spans =
            conversation.messages.iter().rev().flat_map(|message| message.spans.iter().rev());
        for span in spans {
            if keys.is_empty() {
                break;
            }
            let SpanKind::Image(image) = &span.kind else { continue };
            let layout = match self.layout(image) {
                Ok(layout) => layout,
                Err(reason) => {
                    failure.get_or_insert(reason);
                    continue;
                }
            };
            let pieces = Vec::from_iter((0..layout.pieces.len()).filter(|&index| {
                let (key, piece) = &layout.pieces[index];
                keys.remove(key) && !self.embeddings.fetch(*key, piece, session)
            }));
            if !pieces.is_empty() {
                wanted.push(Wanted { image: image.clone(), layout, pieces });
            }
        }
        if !keys.is_empty() {
            return Err(anyhow!(failure.context("an image is missing from the conversation")?));
        }
        let is_waiting = !wanted.is_empty();
        wanted.into_iter().rev().for_each(|wanted| self.queue.borrow_mut().want(wanted));
        Ok(is_waiting)
    }

    /// Keeps the embeddings of a window that `session` has sent, for after a restart.
    pub fn store(&self, tokens: &[TokenId], session: &CacheKey) {
        self.embeddings.store(piece_keys(tokens, 0), session);
    }

    /// Before the requests of a step.
    pub fn collect(&self) {
        if let Err((digest, error)) = self.queue.borrow_mut().collect(&self.embeddings) {
            tracing::warn!("cannot encode an image: {error:#}");
            self.layouts.borrow_mut().insert(digest, Err(format!("{error:#}")));
        }
    }

    /// After them: encodes what they asked for. The rest stops soon, or now if `is_stopped`.
    /// Returns the progress if it has changed.
    pub fn advance(&self, is_stopped: bool) -> Option<Event> {
        let mut queue = self.queue.borrow_mut();
        if is_stopped {
            queue.stop_unwanted();
        }
        let progress = queue.advance(self.source.as_ref().ok()?.layers, |task| {
            Some(Encoding::start(task, self.projector().ok()?.1.clone(), self.cores.clone()))
        });
        let (done, total) = match (self.progress.replace(progress), progress) {
            (before, now) if before == now => None,
            (before, now) => now.or(before.map(|(_, total)| (total, total))),
        }?;
        Some(Event::Encoding { done, total })
    }

    pub fn is_encoding(&self) -> bool {
        self.queue.borrow().is_running()
    }

    /// Runs a batch while the encoder stands still.
    pub fn with_cores<T>(&self, batch: impl FnOnce() -> T) -> T {
        self.cores.pass(batch)
    }
}

impl Tokenizer for Vision<'_> {
    fn vocabulary(&self) -> &Vocabulary {
        self.model.vocabulary()
    }

    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        self.model.tokenize(text)
    }

    fn bos(&self) -> Option<TokenId> {
        self.model.bos()
    }

    fn absorbs_space(&self, marker: TokenId) -> bool {
        self.model.absorbs_space(marker)
    }

    fn image(&self, image: &Image) -> Result<Vec<TokenId>, String> {
        Ok(self.layout(image)?.tokens.clone())
    }
}

fn piece_keys(tokens: &[TokenId], from: usize) -> impl Iterator<Item = PieceKey> {
    cells::pieces(tokens, from).map(|range| PieceKey::of(&tokens[range]))
}

fn unusable(projector: &Path, error: &anyhow::Error) -> String {
    format!(
        "cannot use the projector {}: {error:#}; download it again, or give --mmproj the one that \
         came with the model",
        projector.display()
    )
}
