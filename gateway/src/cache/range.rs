//! `Range` (RFC 9110, section 14).

use std::ops::Range;

use super::directives::number;

#[derive(Debug, PartialEq, Eq)]
pub enum Extent {
    Whole,
    /// Within the body, and not empty.
    Part(Range<usize>),
    Unsatisfiable,
}

/// A header that is not one range of bytes is ignored, as section 14.2 allows. So no request can ask for more than all.
pub fn select(header: &[u8], length: usize) -> Extent {
    match bounds(header, length).filter(|_| length > 0) {
        None => Extent::Whole,
        Some(range) if range.is_empty() => Extent::Unsatisfiable,
        Some(range) => Extent::Part(range),
    }
}

/// The length of the whole, from a `Content-Range`.
pub fn whole_length(content_range: &[u8]) -> Option<u64> {
    number(content_range.rsplit(|&byte| byte == b'/').next()?)
}

fn bounds(header: &[u8], length: usize) -> Option<Range<usize>> {
    let (_, range) = header.split_at_checked(6).filter(|(unit, _)| unit.eq_ignore_ascii_case(b"bytes="))?;
    let mut ends = range.trim_ascii().splitn(2, |&byte| byte == b'-');
    let position = |digits| number(digits).map(|number| usize::try_from(number).unwrap_or(usize::MAX));
    match (ends.next()?, ends.next()?) {
        (b"", count) => Some(length.saturating_sub(position(count)?)..length),
        (first, b"") => Some(position(first)?..length),
        (first, last) => {
            let (first, last) = (position(first)?, position(last)?);
            (first <= last).then(|| first..last.saturating_add(1).min(length))
        }
    }
}
