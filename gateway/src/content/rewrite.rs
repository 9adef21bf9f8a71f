//! Rewriting the links in HTML and CSS, from the upstream's URLs to the public ones.

use std::sync::Arc;

use encoding_rs::WINDOWS_1252;
use http::Response;
use lol_html::errors::RewritingError;
use lol_html::html_content::ContentType;
use lol_html::send::{Element, HtmlRewriter, Settings};
use lol_html::{AsciiCompatibleEncoding, HandlerResult, MemorySettings, OutputSink, element, text};
use parking_lot::Mutex;
use portcullis_config as config;
use portcullis_policy::Application;

use super::coding;
use super::css::Css;
use super::filter::{self, Filter};
use super::media::{self, Media};
use crate::Body;
use crate::authorize::Permit;
use crate::body::BoxError;
use crate::exchange::Exchange;
use crate::url_map::UrlMap;

const URL_ATTRIBUTES: [&str; 9] =
    ["href", "src", "action", "formaction", "poster", "cite", "background", "longdesc", "xlink:href"];
/// For the tag being read and the elements that are open.
const PARSER_MEMORY: usize = 4 << 20;

pub struct Rewriter {
    html: bool,
    css: bool,
    attributes: Arc<[String]>,
    /// In the order of the application's `urls`.
    maps: Vec<Arc<UrlMap>>,
}

/// What one response's links are rewritten by. It outlives the request.
#[derive(Clone)]
struct Links {
    map: Arc<UrlMap>,
    base: Arc<str>,
    attributes: Arc<[String]>,
    css: bool,
}

struct Html {
    /// `None` once it has ended or given up.
    parser: Option<HtmlRewriter<'static, Sink>>,
    output: Sink,
}

#[derive(Clone, Default)]
struct Sink(Arc<Mutex<Vec<u8>>>);

impl Rewriter {
    pub fn new(application: &Application, table: &config::App, settings: &config::Rewrite) -> Self {
        let extra = settings.attributes.iter().map(|name| name.to_ascii_lowercase());
        Self {
            html: settings.html,
            css: settings.css,
            attributes: URL_ATTRIBUTES.map(str::to_owned).into_iter().chain(extra).collect(),
            maps: application.urls.iter().map(|url| Arc::new(UrlMap::new(url, table))).collect(),
        }
    }

    pub fn reads(&self, media: &Media) -> bool {
        (self.html && media.is_html()) || (self.css && media.essence == "text/css")
    }

    pub fn apply(&self, exchange: &Exchange<'_>, permit: &Permit<'_>, mut response: Response<Body>) -> Response<Body> {
        let media = Media::of(response.headers());
        let (Some(map), Some(group)) = (self.maps.get(exchange.target.alias), &permit.route.upstreams) else {
            return response;
        };
        let is_wanted =
            self.reads(&media) && media::is_whole(&response) && !media::forbids_transforming(response.headers());
        if !is_wanted || !coding::decode(&mut response) {
            return response;
        }
        media::weaken_etag(response.headers_mut());
        exchange.app.content.meters.rewritten.inc();
        let (base, attributes) = (group.base.as_str().into(), self.attributes.clone());
        let links = Links { map: map.clone(), base, attributes, css: self.css };
        if media.is_html() {
            filter::apply(response, Html::new(links))
        } else {
            filter::apply(response, Css::new(move |url: &str| links.url(url)))
        }
    }
}

/// A parser that is bounded in memory, and that guesses as a browser does where markup is ambiguous.
pub fn parser_settings<'h, 's>(charset: &'static encoding_rs::Encoding) -> Settings<'h, 's> {
    let memory = MemorySettings::new()
        .with_max_allowed_memory_usage(PARSER_MEMORY)
        .with_graceful_bail_out_on_memory_limit_exceeded(true);
    let charset = AsciiCompatibleEncoding::new(charset).or(AsciiCompatibleEncoding::new(WINDOWS_1252));
    let settings = Settings::new_send().with_memory_settings(memory).with_strict(false);
    settings.with_encoding(charset.unwrap_or_else(AsciiCompatibleEncoding::utf_8))
}

impl Links {
    fn url(&self, url: &str) -> Option<String> {
        self.map.url(&self.base, url.trim_ascii())
    }

    /// An attribute's value comes as it was written, and some templates escape every slash and colon.
    fn escaped_url(&self, url: &str) -> Option<String> {
        let references = [("&#x2F;", "/"), ("&#x2f;", "/"), ("&#47;", "/"), ("&#x3A;", ":"), ("&#x3a;", ":")];
        if !url.contains("&#") {
            return self.url(url);
        }
        self.url(&references.iter().fold(url.to_owned(), |url, (reference, plain)| url.replace(reference, plain)))
    }

    /// `/a.png 1x, /b.png 2x`. A URL may hold commas, so one starts only at the start or after a descriptor's comma.
    fn source_set(&self, set: &str) -> String {
        let (mut mapped, mut rest) = (String::new(), set);
        while let Some(start) = rest.find(|c: char| !c.is_ascii_whitespace() && c != ',') {
            let (gap, candidate) = rest.split_at(start);
            let (url, after) =
                candidate.split_at(candidate.find(|c: char| c.is_ascii_whitespace()).unwrap_or(candidate.len()));
            let descriptor = if url.ends_with(',') { 0 } else { after.find(',').unwrap_or(after.len()) };
            let (descriptor, next) = after.split_at(descriptor);
            mapped.extend([gap, self.escaped_url(url).as_deref().unwrap_or(url), descriptor]);
            rest = next;
        }
        mapped + rest
    }

    fn element(&self, element: &mut Element<'_, '_>) -> HandlerResult {
        let has = |name, wanted| element.get_attribute(name).is_some_and(|own| own.eq_ignore_ascii_case(wanted));
        let changes = element.attributes().iter().filter_map(|attribute| {
            let (name, value) = (attribute.name(), || attribute.value());
            let changed = match name.as_str() {
                "srcset" | "imagesrcset" => self.source_set(&value()),
                "style" => {
                    String::from_utf8(Css::new(|url: &str| self.url(url)).rewrite(value().as_bytes(), true)).ok()?
                }
                "content" if has("http-equiv", "refresh") => self.map.refresh(&self.base, &value()),
                "data" if element.tag_name() == "object" => self.escaped_url(&value())?,
                _ if self.attributes.contains(&name) => self.escaped_url(&value())?,
                _ => return None,
            };
            (changed != value()).then_some((name, changed))
        });
        let changes: Vec<_> = changes.collect();
        // The hash is that of the sheet as the upstream has it, and the browser would refuse ours.
        let rel = element.get_attribute("rel").unwrap_or_default();
        if self.css
            && (rel.split_ascii_whitespace().any(|kind| kind.eq_ignore_ascii_case("stylesheet")) || has("as", "style"))
        {
            let is_elsewhere =
                element.get_attribute("href").is_some_and(|href| href.contains("//") && !self.map.is_public(&href));
            if !is_elsewhere || !changes.is_empty() {
                element.remove_attribute("integrity");
            }
        }
        Ok(changes.iter().try_for_each(|(name, value)| element.set_attribute(name, value))?)
    }
}

impl Html {
    fn new(links: Links) -> Self {
        let (output, in_style) = (Sink::default(), links.clone());
        let mut css = Css::new(move |url: &str| in_style.url(url));
        // Every byte is a character in this charset and comes out as it went in, whatever the page's own is.
        let settings = parser_settings(WINDOWS_1252)
            .append_element_content_handler(element!("*", move |element| links.element(element)))
            .append_element_content_handler(text!("style", move |text| {
                let rewritten = css.rewrite(text.as_str().as_bytes(), text.last_in_text_node());
                text.replace(str::from_utf8(&rewritten)?, ContentType::Html);
                Ok(())
            }));
        Self { parser: Some(HtmlRewriter::new(settings, output.clone())), output }
    }

    fn after(&mut self, result: Result<(), RewritingError>) -> Result<Vec<u8>, BoxError> {
        match result {
            Err(RewritingError::MemoryLimitExceeded(_)) => {
                tracing::warn!(
                    "a page is too large in one tag or too deep; the rest of its links are left as they are"
                );
                self.parser = None;
            }
            result => result?,
        }
        Ok(std::mem::take(&mut self.output.0.lock()))
    }
}

impl Filter for Html {
    fn push(&mut self, chunk: &[u8]) -> Result<Vec<u8>, BoxError> {
        let Some(parser) = &mut self.parser else { return Ok(chunk.to_vec()) };
        let result = parser.write(chunk);
        self.after(result)
    }

    fn end(&mut self) -> Result<Vec<u8>, BoxError> {
        let result = self.parser.take().map_or(Ok(()), HtmlRewriter::end);
        self.after(result)
    }
}

impl OutputSink for Sink {
    fn handle_chunk(&mut self, chunk: &[u8]) {
        self.0.lock().extend_from_slice(chunk);
    }
}
