//! Getting the answer to a request that has been authorized and scrubbed.

use http::Response;
use portcullis_common::{Metrics, Refusal};
use portcullis_config::{self as config, Config, ConfigError};
use portcullis_policy::Application;

use crate::Body;
use crate::authorize::Permit;
use crate::exchange::Exchange;
use crate::upstream::{Origin, Outbound};

pub(crate) async fn fetch(
    _exchange: &Exchange<'_>,
    _permit: &Permit<'_>,
    origin: Origin,
    outbound: Outbound,
    body: Body,
) -> Result<Response<Body>, Refusal> {
    origin.send(&outbound, body).await
}

pub struct Meters;

impl Meters {
    pub fn new(_metrics: &Metrics) -> Self {
        Self
    }
}

/// The node's cache under one revision of the configuration.
pub struct Cache;

impl Cache {
    pub fn new(_config: &Config, _meters: &Meters, _previous: Option<&Cache>) -> Self {
        Self
    }

    pub(crate) fn for_app(
        &self,
        _config: &Config,
        _application: &Application,
        _table: &config::App,
    ) -> Result<AppCache, ConfigError> {
        Ok(AppCache)
    }
}

pub struct AppCache;
