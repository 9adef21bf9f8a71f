//! Getting the answer to a request that has been authorized and scrubbed.

use http::Response;
use portcullis_common::Refusal;

use crate::Body;
use crate::authorize::Permit;
use crate::exchange::Exchange;
use crate::upstream::{Origin, Outbound};

pub async fn fetch(
    _exchange: &Exchange<'_>,
    _permit: &Permit<'_>,
    origin: Origin,
    outbound: Outbound,
    body: Body,
) -> Result<Response<Body>, Refusal> {
    origin.send(&outbound, body).await
}
