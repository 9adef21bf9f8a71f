//! The gateway's metrics. Looking a series up takes a lock, so each is resolved when the configuration is loaded.

use http::StatusCode;
use portcullis_common::Metrics;
use portcullis_common::metrics::{Counter, Family, Gauge};

use crate::{cache, content};

pub struct Meters {
    pub(crate) cache: cache::Meters,
    pub(crate) content: content::Meters,
    requests: Family<Counter>,
    websockets: Family<Gauge>,
    upstream_up: Family<Gauge>,
    upstream_failures: Family<Counter>,
    upstream_connections: Family<Counter>,
}

pub(crate) struct AppMeters {
    by_class: [Counter; 5],
    pub websockets: Gauge,
}

pub(crate) struct UpstreamMeters {
    pub up: Gauge,
    pub failures: Counter,
    pub connections: Counter,
}

impl Meters {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            cache: cache::Meters::new(metrics),
            content: content::Meters::new(metrics),
            requests: metrics.counters("requests", "Requests to applications, by class of status"),
            websockets: metrics.gauges("websockets", "Open WebSockets"),
            upstream_up: metrics.gauges("upstream_up", "Whether an upstream is taken to be well"),
            upstream_failures: metrics.counters("upstream_failures", "Exchanges with an upstream that failed"),
            upstream_connections: metrics.counters("upstream_connections", "Connections opened to an upstream"),
        }
    }

    pub(crate) fn for_app(&self, name: &str) -> AppMeters {
        let requests = |class| self.requests.with(&[("application", name), ("status", class)]);
        AppMeters {
            by_class: ["1xx", "2xx", "3xx", "4xx", "5xx"].map(requests),
            websockets: self.websockets.with(&[("application", name)]),
        }
    }

    pub(crate) fn for_upstream(&self, application: &str, url: &str) -> UpstreamMeters {
        let labels = [("application", application), ("upstream", url)];
        UpstreamMeters {
            up: self.upstream_up.with(&labels),
            failures: self.upstream_failures.with(&labels),
            connections: self.upstream_connections.with(&labels),
        }
    }
}

impl AppMeters {
    pub fn count(&self, status: StatusCode) {
        if let Some(counter) = self.by_class.get(usize::from(status.as_u16() / 100).wrapping_sub(1)) {
            counter.inc();
        }
    }
}
