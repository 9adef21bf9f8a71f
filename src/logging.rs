//! The log: text or JSON lines on standard error, written by a thread of its own so that a slow reader stalls no request.

use std::io::{self, BufWriter, IsTerminal, Stderr, Write};
use std::sync::OnceLock;
use std::time::Duration;

use portcullis_config::{Log, LogFormat, LogLevel};
use tracing::level_filters::LevelFilter;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Layer, Registry, fmt, reload};

/// Beyond this, lines are dropped and counted.
const MAX_WAITING_LINES: usize = 16_384;

type Output = Box<dyn Layer<Registry> + Send + Sync>;

static RUNNING: OnceLock<(reload::Handle<Output, Registry>, NonBlocking)> = OnceLock::new();

/// Dropping the guard writes out what is waiting.
pub fn start() -> WorkerGuard {
    let (writer, guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_WAITING_LINES)
        .finish(Unhurried(BufWriter::new(std::io::stderr())));
    let (layer, handle) = reload::Layer::new(output(&Log::default(), &writer));
    if tracing_subscriber::registry().with(layer).try_init().is_ok() {
        _ = RUNNING.set((handle, writer));
    }
    guard
}

pub fn configure(log: &Log) {
    if let Some((handle, writer)) = RUNNING.get() {
        _ = handle.reload(output(log, writer));
    }
}

pub fn dropped_lines() -> usize {
    RUNNING.get().map_or(0, |(_, writer)| writer.error_counter().dropped_lines())
}

fn output(log: &Log, writer: &NonBlocking) -> Output {
    let level = match log.level {
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
    };
    // Only our own lines: a library's may quote what it was sent, passwords included.
    let filter = Targets::new().with_target("portcullis", level).with_target("access", LevelFilter::INFO);
    let lines = fmt::layer().with_writer(writer.clone()).with_target(false);
    match log.format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).and_then(filter).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).and_then(filter).boxed(),
    }
}

/// Rests after each batch of lines, so that a busy node does not wake the log's thread for every one.
struct Unhurried(BufWriter<Stderr>);

impl Write for Unhurried {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.write(line)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect(|()| std::thread::sleep(Duration::from_millis(10)))
    }
}
