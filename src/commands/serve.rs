//! `serve`: a node, and the signals that reload and stop it.

use std::path::Path;

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::node::{Node, Options, Role};

#[derive(clap::Args)]
pub struct Arguments {
    /// Run only these roles
    #[arg(long, value_delimiter = ',', value_name = "ROLES")]
    only: Vec<Role>,
}

/// Taken before the node starts, so that an early signal is not the end of the process.
pub struct Signals {
    reload: Signal,
    terminate: Signal,
    interrupt: Signal,
}

pub async fn run(config: &Path, Arguments { only }: Arguments) -> Result<()> {
    let signals = Signals::take()?;
    signals.obey(Node::start(config, Options { only, ..Options::default() }).await?).await
}

impl Signals {
    pub fn take() -> Result<Self> {
        let (reload, terminate) = (signal(SignalKind::hangup())?, signal(SignalKind::terminate())?);
        Ok(Self { reload, terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    /// Returns once the node has been told to stop, and has.
    pub async fn obey(mut self, node: Node) -> Result<()> {
        loop {
            tokio::select! {
                // The node logs a failure itself.
                _ = self.reload.recv() => drop(node.reload().await),
                _ = self.terminate.recv() => break,
                _ = self.interrupt.recv() => break,
            }
        }
        tokio::select! {
            stopped = node.stop() => stopped,
            _ = self.interrupt.recv() => anyhow::bail!("interrupted while draining, so people will have to sign in again"),
        }
    }
}
