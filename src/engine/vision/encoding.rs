//! Encodes the pieces of one image, on a thread of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, Sender, TryRecvError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};

use super::turnstile::Turnstile;
use crate::chat::Image;
use crate::engine::llama::projector::{Chunk, Pause, Projector};
use crate::picture;

/// How long the encoder keeps the cores while a reply waits for them.
const SLICE: Duration = Duration::from_millis(40);

/// What to encode.
pub struct Task {
    pub image: Image,
    pub size: (u32, u32),
    /// The numbers of the pieces, in order.
    pub pieces: Vec<usize>,
}

pub enum News {
    /// The embeddings of the piece with this number.
    Piece(usize, Vec<f32>),
    Ended(Result<()>),
}

#[derive(Default)]
struct Shared {
    is_stopped: AtomicBool,
    /// Those done of the piece in progress.
    layers: AtomicUsize,
}

/// Dropping it stops the thread, and waits for that.
pub struct Encoding {
    shared: Arc<Shared>,
    news: Receiver<News>,
    thread: Option<JoinHandle<()>>,
}

impl Encoding {
    pub fn start(task: Task, projector: Arc<Projector>, cores: Arc<Turnstile>) -> Self {
        let (shared, (sender, news)) = (Arc::new(Shared::default()), mpsc::channel());
        let worker = Worker { projector, cores, shared: shared.clone(), news: sender };
        let thread = std::thread::spawn(move || {
            let _ = worker.news.send(News::Ended(worker.run(task)));
        });
        Self { shared, news, thread: Some(thread) }
    }

    pub fn next(&self) -> Option<News> {
        match self.news.try_recv() {
            Ok(news) => Some(news),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => {
                Some(News::Ended(Err(anyhow!("its decoder crashed; save it in another format"))))
            }
        }
    }

    pub fn layers_done(&self) -> usize {
        self.shared.layers.load(Ordering::Relaxed)
    }

    /// It ends after the step in progress.
    pub fn stop(&self) {
        self.shared.is_stopped.store(true, Ordering::Relaxed);
    }
}

impl Drop for Encoding {
    fn drop(&mut self) {
        self.stop();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

struct Worker {
    projector: Arc<Projector>,
    cores: Arc<Turnstile>,
    shared: Arc<Shared>,
    news: Sender<News>,
}

impl Worker {
    fn run(&self, Task { image, size, pieces: wanted }: Task) -> Result<()> {
        let pixels = picture::resize(picture::decode(image.bytes())?, size);
        let chunks = self.projector.cut(size, Some(&pixels.into_raw()))?;
        let pieces = Vec::from_iter(chunks.iter().filter_map(|chunk| match chunk {
            Chunk::Piece(piece) => Some(piece),
            Chunk::Markers(_) => None,
        }));
        for index in wanted {
            let piece = pieces.get(index).context("the projector cut it in two different ways")?;
            let started = Instant::now();
            let rows = self.cores.pass(|| self.projector.encode(piece, self.pause()))?;
            if self.shared.is_stopped.load(Ordering::Relaxed) {
                break;
            }
            let (cells, millis) = (piece.cells(), started.elapsed().as_millis());
            tracing::info!(cells, millis, "encoded a piece of an image");
            self.shared.layers.store(0, Ordering::Relaxed);
            let _ = self.news.send(News::Piece(index, rows));
        }
        Ok(())
    }

    fn pause(&self) -> Pause {
        let (cores, shared, mut since) = (self.cores.clone(), self.shared.clone(), Instant::now());
        Box::new(move |is_layer| {
            shared.layers.fetch_add(is_layer.into(), Ordering::Relaxed);
            if since.elapsed() >= SLICE {
                cores.give_way();
                since = Instant::now();
            }
            !shared.is_stopped.load(Ordering::Relaxed)
        })
    }
}
