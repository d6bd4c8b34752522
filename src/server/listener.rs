//! Takes connections, and closes those that stall.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{Sleep, sleep};

/// How long a client may take to send its headers, or leave its answer unread.
const STALL_TIME: Duration = Duration::from_secs(30);
/// Further ones wait in the system's backlog.
const MOST_CONNECTIONS: usize = 512;
/// For each connection, both here and in the system. It also bounds the headers.
const BUFFER_BYTES: usize = 64 << 10;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// The address of this machine that a request came to.
#[derive(Clone, Copy)]
pub struct LocalIp(pub IpAddr);

pub async fn accept(listener: TcpListener, router: Router) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        match listener.accept().await {
            Ok((stream, _)) => {
                let served = serve(stream, router.clone());
                tokio::spawn(async move { drop((served.await, place)) });
            }
            Err(error) => {
                tracing::warn!("cannot take a connection: {error}");
                sleep(ACCEPT_RETRY).await;
            }
        }
    }
}

/// When the client hangs up, hyper drops the answer that is under way, which stops its turn.
async fn serve(stream: TcpStream, router: Router) -> Result<()> {
    let stream = with_small_buffer(stream)?;
    stream.set_nodelay(true)?;
    let local = LocalIp(stream.local_addr()?.ip().to_canonical());
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<Incoming>| {
        request.extensions_mut().insert(local);
        router.call(request)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(STALL_TIME)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(WriteTimeout { stream, deadline: None }), service);
    Ok(connection.await?)
}

/// The system would take megabytes for a client that does not read, and so hide that it stalls.
fn with_small_buffer(stream: TcpStream) -> io::Result<TcpStream> {
    let stream = stream.into_std()?;
    TcpSocket::from_std_stream(stream.try_clone()?).set_send_buffer_size(BUFFER_BYTES as u32)?;
    TcpStream::from_std(stream)
}

/// Fails a write that gets no further for [`STALL_TIME`]. hyper has no such limit.
struct WriteTimeout {
    stream: TcpStream,
    deadline: Option<Pin<Box<Sleep>>>,
}

impl AsyncRead for WriteTimeout {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for WriteTimeout {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(context, bytes) {
            self.deadline = None;
            return Poll::Ready(written);
        }
        let deadline = self.deadline.get_or_insert_with(|| Box::pin(sleep(STALL_TIME)));
        ready!(deadline.as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
