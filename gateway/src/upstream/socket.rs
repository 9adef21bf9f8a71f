//! A socket to an upstream.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::sync::LazyLock;
use std::task::{Context, Poll};

use portcullis_common::shedding::{Load, Share, sockets_each_way};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

/// Takes no notice of an upstream that has stopped listening. One that refuses an upload answers and closes without
/// reading the rest, and a failed write would hide that answer; if there is none, the read fails instead.
pub struct Socket {
    stream: TcpStream,
    _room: Share,
}

/// Room for one more socket. An HTTP/2 client can ask for many, and files must be left to accept connections with.
pub fn reserve() -> Option<Share> {
    static OPEN: LazyLock<Load> = LazyLock::new(Load::default);
    OPEN.try_take(1, sockets_each_way())
}

impl Socket {
    pub async fn connect(host: &str, port: u16, room: Share) -> io::Result<Self> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        Ok(Self { stream, _room: room })
    }
}

fn unless_closed(written: io::Result<usize>, offered: impl FnOnce() -> usize) -> io::Result<usize> {
    match written {
        Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => Ok(offered()),
        written => written,
    }
}

impl AsyncRead for Socket {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, bytes).map(|written| unless_closed(written, || bytes.len()))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let offered = || slices.iter().map(|slice| slice.len()).sum();
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices).map(|written| unless_closed(written, offered))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
