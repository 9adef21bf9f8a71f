//! Deciding whether a user may reach a resource: the first time, by Cedar, and then from memory.

use std::net::Ipv4Addr;

use anyhow::Result;
use criterion::{BatchSize, Criterion};
use http::Method;
use portcullis_common::{Clock, User};
use portcullis_policy::{Circumstances, Policy};

use crate::installation;

const USERS: usize = 1_000;

pub fn bench(criterion: &mut Criterion, policy: &Policy) -> Result<()> {
    let matched = policy.locate(&installation::host(), false, "/area0/page")?.resource(&Method::GET)?;
    let asked =
        Circumstances { method: Method::GET, address: Ipv4Addr::LOCALHOST.into(), time: Clock::default().now() };
    let allow = |user: &User| assert!(policy.decide(&matched, user, &asked).is_ok());

    let users: Vec<User> = (0..USERS).map(installation::user).collect();
    users.iter().for_each(allow);
    let mut users = users.iter().cycle();

    let mut group = criterion.benchmark_group("policy decision");
    group.bench_function("remembered", |bencher| bencher.iter(|| users.next().map(allow)));
    // Each `User` value is a new edition, for which nothing is remembered.
    group.bench_function("first", |bencher| {
        bencher.iter_batched_ref(|| installation::user(0), |user| allow(user), BatchSize::SmallInput);
    });
    group.finish();
    Ok(())
}
