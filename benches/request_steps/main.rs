//! Criterion benchmarks of the steps that every signed-in request takes. `benches/run` measures whole requests.

mod decisions;
mod installation;
mod paths;
mod sessions;

use anyhow::Result;
use criterion::Criterion;

/// The program's own allocator, since these steps allocate.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let policy = installation::policy()?;
    sessions::bench(&mut criterion)?;
    decisions::bench(&mut criterion, &policy)?;
    paths::bench(&mut criterion, &policy)?;
    criterion.final_summary();
    Ok(())
}
