//! Where a login form posts to, and whether a password may go there.

use std::borrow::Cow;

use portcullis_policy::Path;
use url::Url;

use super::scan::Found;
use crate::exchange::Exchange;

/// A URL within the application.
pub struct Within {
    /// Normal, and from the host's root.
    pub path: String,
    pub query: Option<String>,
}

pub struct Action {
    pub url: Within,
    /// The public URL to write into the form, where the page has the upstream's own.
    pub corrected: Option<String>,
}

impl Action {
    /// The error says, for the operator, why the form is not to be filled in. `base` is the upstream's path.
    pub fn of(exchange: &Exchange<'_>, base: &str, found: &Found<'_>) -> Result<Self, &'static str> {
        if !found.tag.is_post {
            return Err("its method is not POST, and a password must not go into a URL");
        }
        let written = found.tag.action.trim_ascii();
        let document = request_url(exchange).ok_or("the page's URL is not valid")?;
        // An empty action is the page itself, whatever `<base>` says.
        let from = found.base.as_ref().filter(|_| !written.is_empty()).and_then(|base| document.join(base).ok());
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| found.charset.encode(query).0;
        let options = Url::options().base_url(from.as_ref().or(Some(&document))).encoding_override(Some(encode));
        let resolve = |url: &str| Within::new(exchange, &options.parse(url).ok()?);

        let corrected = resolve(written).is_none().then(|| exchange.entrance.url_map.url(base, written)).flatten();
        let url =
            resolve(corrected.as_deref().unwrap_or(written)).ok_or("it posts to somewhere outside the application")?;
        let relative = exchange.target.url.relative(&url.path).filter(|path| !path.is_empty()).unwrap_or("/");
        if found.form.action.as_ref().is_some_and(|allowed| !allowed.covers(relative, url.query.as_deref())) {
            return Err("it does not post to `action`");
        }
        Ok(Self { url, corrected })
    }
}

impl Within {
    /// Where an upstream's `Location` takes the browser, if that is within the application.
    pub fn location(exchange: &Exchange<'_>, base: &str, location: &str) -> Option<Self> {
        let public = exchange.entrance.url_map.url(base, location);
        Self::new(exchange, &request_url(exchange)?.join(public.as_deref().unwrap_or(location)).ok()?)
    }

    fn new(exchange: &Exchange<'_>, url: &Url) -> Option<Self> {
        let (own, path) = (exchange.target.url, Path::parse(url.path()).ok()?);
        let is_within = url.origin().ascii_serialization() == own.origin && own.relative(&path).is_some();
        is_within.then(|| Self { path: path.to_string(), query: url.query().map(str::to_owned) })
    }
}

fn request_url(exchange: &Exchange<'_>) -> Option<Url> {
    Url::parse(&format!("{}{}", exchange.target.url.origin, exchange.path_and_query())).ok()
}
