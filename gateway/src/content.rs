//! What is done to the content of a request and of its answer on their way through.

use http::Response;
use portcullis_common::Refusal;

use crate::authorize::Permit;
use crate::exchange::Exchange;
use crate::upstream::{Origin, Outbound};
use crate::{Body, fetch};

pub async fn pass(
    exchange: &Exchange<'_>,
    permit: &Permit<'_>,
    origin: Origin,
    outbound: Outbound,
    body: Body,
) -> Result<Response<Body>, Refusal> {
    fetch::fetch(exchange, permit, origin, outbound, body).await
}
