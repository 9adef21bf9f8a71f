//! The metrics of form fill, rewriting and compression.

use portcullis_common::Metrics;
use portcullis_common::metrics::{Counter, Family};

pub struct Meters {
    form_fills: Family<Counter>,
    echoes: Family<Counter>,
    rewritten: Family<Counter>,
    compressed: Family<Counter>,
}

pub struct AppMeters {
    pub asked: Counter,
    pub filled: Counter,
    pub submitted: Counter,
    pub failed: Counter,
    pub refused: Counter,
    pub echoes: Counter,
    pub rewritten: Counter,
    pub compressed: Counter,
}

impl Meters {
    pub fn new(metrics: &Metrics) -> Self {
        Self {
            form_fills: metrics.counters("form_fills", "Steps of form fill, by result"),
            echoes: metrics.counters("hidden_echoes", "Secrets that were taken out of a response"),
            rewritten: metrics.counters("rewritten_responses", "Responses whose links were rewritten"),
            compressed: metrics.counters("compressed_responses", "Responses that the gateway compressed"),
        }
    }

    pub(super) fn for_app(&self, name: &str) -> AppMeters {
        let [asked, filled, submitted, failed, refused] = ["asked", "filled", "submitted", "failed", "refused"]
            .map(|result| self.form_fills.with(&[("application", name), ("result", result)]));
        let [echoes, rewritten, compressed] =
            [&self.echoes, &self.rewritten, &self.compressed].map(|family| family.with(&[("application", name)]));
        AppMeters { asked, filled, submitted, failed, refused, echoes, rewritten, compressed }
    }
}
