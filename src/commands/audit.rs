//! `audit`: reading the audit trail.

use std::path::Path;

use anyhow::Result;

use super::output::{say_json, say_table};
use crate::control::{self, Order};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the latest events, newest first
    List {
        /// Only this user's
        #[arg(long, value_name = "NAME")]
        user: Option<String>,
        /// How many
        #[arg(long, default_value_t = 50)]
        limit: u16,
        /// Print an array of JSON objects
        #[arg(long)]
        json: bool,
    },
}

pub async fn run(config: &Path, Command::List { user, limit, json }: Command) -> Result<()> {
    let events = control::give(config, Order::ListEvents { user, limit }).await?;
    match events.as_array().filter(|_| !json) {
        Some(rows) => say_table(rows, &["time", "kind", "user_name", "application", "address", "code", "detail"]),
        None => say_json(&events),
    }
    Ok(())
}
