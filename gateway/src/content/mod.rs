//! What is done to the content of a request and of its answer on their way through.

use http::Response;
use portcullis_common::{Metrics, Refusal};
use portcullis_config::{self as config, Config, ConfigError};
use portcullis_policy::Application;

use crate::authorize::Permit;
use crate::exchange::Exchange;
use crate::upstream::{Origin, Outbound};
use crate::{Body, cache};

pub async fn pass(
    exchange: &Exchange<'_>,
    permit: &Permit<'_>,
    origin: Origin,
    outbound: Outbound,
    body: Body,
) -> Result<Response<Body>, Refusal> {
    cache::fetch(exchange, permit, origin, outbound, body).await
}

pub struct Meters;

impl Meters {
    pub fn new(_metrics: &Metrics) -> Self {
        Self
    }
}

/// One application's settings.
pub struct Content;

impl Content {
    pub fn new(
        _config: &Config,
        _application: &Application,
        _table: &config::App,
        _meters: &Meters,
    ) -> Result<Self, ConfigError> {
        Ok(Self)
    }

    pub fn replays_password(&self) -> bool {
        false
    }
}
