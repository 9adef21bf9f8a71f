//! From a host and a raw path to a resource, with the check of every other way to read that path.

use std::hint::black_box;

use anyhow::{Result, ensure};
use criterion::Criterion;
use http::Method;
use portcullis_policy::Policy;

use crate::installation;

/// A name, a path, and the pattern that must win.
const CASES: [(&str, &str, &str); 5] = [
    ("exact", "/area1/about", "/area1/about"),
    ("subtree", "/area1/reports/2024/summary", "/area1/reports/*"),
    ("suffix", "/area1/wiki/index.php", "/area1/*.php"),
    ("dot segments", "/area1//old/../reports/./summary", "/area1/reports/*"),
    ("capitals and escapes", "/area1/reports/Caf%C3%A9%20Menu;v=2", "/area1/reports/*"),
];

pub fn bench(criterion: &mut Criterion, policy: &Policy) -> Result<()> {
    let host = installation::host();
    let mut group = criterion.benchmark_group("path matching");
    for (name, path, pattern) in CASES {
        let find = || policy.locate(&host, false, black_box(path))?.resource(&Method::GET);
        ensure!(find()?.resource.path == pattern, "{path} did not match {pattern}");
        group.bench_function(name, |bencher| bencher.iter(find));
    }
    group.finish();
    Ok(())
}
