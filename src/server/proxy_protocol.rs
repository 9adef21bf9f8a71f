//! The PROXY protocol, versions 1 and 2, with which a TCP balancer says whom a connection is from.

use std::io;
use std::net::IpAddr;

use ppp::{v1, v2};
use tokio::io::{AsyncRead, AsyncReadExt};

const V1_SHORTEST: usize = 15;
const V1_LONGEST: usize = 107;
/// Room for any extensions that a balancer adds.
const V2_LONGEST: usize = 4_096;

/// Reads the header and not a byte more. `None` if the balancer speaks for itself, as in its health checks.
pub async fn read_source(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<IpAddr>> {
    let invalid = || io::Error::other("the connection did not start with a valid PROXY header");
    let mut header = vec![0; V1_SHORTEST];
    stream.read_exact(&mut header).await?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        header.push(stream.read_u8().await?);
        let length = header.last_chunk().map(|&length| usize::from(u16::from_be_bytes(length)));
        let mut rest = vec![0; length.filter(|length| *length <= V2_LONGEST).ok_or_else(invalid)?];
        stream.read_exact(&mut rest).await?;
        header.extend(rest);
        let parsed = v2::Header::try_from(header.as_slice()).map_err(|_| invalid())?;
        return Ok(match (parsed.command, parsed.addresses) {
            (v2::Command::Proxy, v2::Addresses::IPv4(addresses)) => Some(addresses.source_address.into()),
            (v2::Command::Proxy, v2::Addresses::IPv6(addresses)) => Some(addresses.source_address.into()),
            _ => None,
        });
    }
    while header.starts_with(b"PROXY ") && !header.ends_with(b"\r\n") && header.len() < V1_LONGEST {
        header.push(stream.read_u8().await?);
    }
    Ok(match v1::Header::try_from(header.as_slice()).map_err(|_| invalid())?.addresses {
        v1::Addresses::Tcp4(addresses) => Some(addresses.source_address.into()),
        v1::Addresses::Tcp6(addresses) => Some(addresses.source_address.into()),
        v1::Addresses::Unknown => None,
    })
}
