//! The OpenAI-compatible API: a front end whose requests are the app's guests.

mod answer;
mod body;
mod error;
mod fields;
mod guard;
mod listener;
mod models;
mod options;
mod reply;
mod request;
mod routes;
mod sampling;
mod tools;

use std::net::{SocketAddr, TcpListener};
use std::thread::JoinHandle;

use anyhow::Result;
use tokio::sync::oneshot;

pub use models::id as model_id;
pub use options::Options;

use crate::app::GuestHandle;

/// Answers requests on a thread of its own. Dropping it closes every connection.
pub struct Serving {
    address: SocketAddr,
    needs_key: bool,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Serving {
    pub fn start(guests: GuestHandle, options: &Options) -> Result<Self> {
        Self::on(options.listen()?, guests, options)
    }

    /// `listener` is from [`Options::listen`].
    pub fn on(listener: TcpListener, guests: GuestHandle, options: &Options) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let address = listener.local_addr()?;
        listener.set_nonblocking(true)?;
        let listener = {
            let _runtime = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        runtime.spawn(listener::accept(listener, routes::router(guests, options.clone())));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new().name("server".into());
        let thread = thread.spawn(move || _ = runtime.block_on(stopped))?;
        tracing::info!(%address, "serving");
        Ok(Self { address, needs_key: options.key.is_some(), running: Some((stop, thread)) })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What a client takes as its base URL.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Whether clients must send `NKEEP_API_KEY`.
    pub fn needs_key(&self) -> bool {
        self.needs_key
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // The port is free again once this returns.
            thread.join().ok();
        }
    }
}
