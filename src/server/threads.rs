//! The node's threads: a single-threaded runtime for each gateway worker, and one runtime for everything else, so that
//! a storm of sign-ins cannot slow proxying.

use std::io;
use std::thread::JoinHandle;
use std::time::Duration;

use portcullis_common::shedding::Load;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio_util::sync::CancellationToken;

pub struct Threads {
    /// `None` only once stopped.
    runtime: Option<Runtime>,
    services: Handle,
    workers: Vec<(Handle, JoinHandle<()>)>,
    stopping: CancellationToken,
}

pub struct Worker {
    pub runtime: Handle,
    pub connections: Load,
}

impl Threads {
    pub fn start(workers: usize) -> io::Result<Self> {
        let runtime = Builder::new_multi_thread().thread_name("services").enable_all().build()?;
        let services = runtime.handle().clone();
        let mut threads =
            Self { runtime: Some(runtime), services, workers: Vec::new(), stopping: CancellationToken::new() };
        for number in 0..workers {
            let (sender, receiver) = std::sync::mpsc::sync_channel(1);
            let stopping = threads.stopping.clone();
            let thread = std::thread::Builder::new().name(format!("gateway-{number}")).spawn(move || {
                match Builder::new_current_thread().enable_all().build() {
                    Ok(runtime) => {
                        _ = sender.send(Ok(runtime.handle().clone()));
                        runtime.block_on(stopping.cancelled());
                        // A name may still be being resolved.
                        runtime.shutdown_background();
                    }
                    Err(error) => _ = sender.send(Err(error)),
                }
            })?;
            threads.workers.push((receiver.recv().map_err(io::Error::other)??, thread));
        }
        Ok(threads)
    }

    pub fn services(&self) -> Handle {
        self.services.clone()
    }

    pub fn workers(&self) -> impl Iterator<Item = &Handle> {
        self.workers.iter().map(|(runtime, _)| runtime)
    }

    /// Returns once no task runs any more.
    pub async fn stop(mut self) {
        let stopped = tokio::task::spawn_blocking(move || {
            self.stopping.cancel();
            self.workers.drain(..).for_each(|(_, thread)| _ = thread.join());
            if let Some(runtime) = self.runtime.take() {
                runtime.shutdown_timeout(Duration::from_secs(5));
            }
        });
        _ = stopped.await;
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.stopping.cancel();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Worker {
    pub fn new(runtime: &Handle) -> Self {
        Self { runtime: runtime.clone(), connections: Load::default() }
    }
}
