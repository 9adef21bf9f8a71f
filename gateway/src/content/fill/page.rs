//! A page that may hold a login form or tell of a failed login: it is passed on, filled in, or replaced by ours.

use std::time::Duration;

use http::header::{CACHE_CONTROL, ETAG, EXPIRES, LAST_MODIFIED};
use http::{HeaderMap, HeaderValue, Method, Response};
use portcullis_common::{Code, Refusal};
use portcullis_pages::Page;

use super::action::Action;
use super::forms::Form;
use super::placeholder::{Binding, Promise};
use super::scan::{Found, Scan};
use super::{Filled, Prompt, Visit, edit};
use crate::Body;
use crate::content::filter::Started;
use crate::content::media::{self, Media};

/// How much of a page is searched for the form, and for how long. The page is held back meanwhile.
const MAX_SEARCHED: usize = 1 << 20;
const SEARCH_TIME: Duration = Duration::from_secs(5);

/// What becomes of a page that was searched.
pub enum Outcome {
    Theirs(Response<Body>),
    Ours(Page),
}

impl Visit<'_> {
    pub(super) async fn search(&self, response: Response<Body>, media: &Media) -> Result<Outcome, Refusal> {
        let forms: Vec<&Form> = self.submitted().into_iter().chain(self.expected.iter().copied()).collect();
        let (mut head, body) = response.into_parts();
        let mut scan = Scan::new(&forms, media.charset());
        let is_enough = |page: &[u8]| media.is_html() && scan.advance(page) && !self.is_login();
        let page = Started::read(body, MAX_SEARCHED, SEARCH_TIME, is_enough).await;
        let mut page = page.map_err(|error| Code::UpstreamFailed.because(format!("a page broke off: {error}")))?;
        let found = scan.found();

        if let Some((form, trail)) = self.submitted().zip(self.trail.as_ref()) {
            if form.failure_text.as_ref().is_some_and(|text| text.is_in(&page.start)) {
                return self.fail(form, trail.page.clone(), "the application answered with `failure_text`").await;
            }
            if found.as_ref().is_some_and(|found| found.form.id == form.id) {
                return self.fail(form, trail.page.clone(), "the form came straight back").await;
            }
            // Nearly every application redirects after a good login.
            if self.exchange.head.method == Method::GET && head.status.is_success() && found.is_none() {
                self.tries(form).note_likely_success().await?;
            }
        }
        let fillable = found.and_then(|found| {
            let action = Action::of(self.exchange, self.base, &found).inspect_err(|why| {
                let (application, page) = (&*self.exchange.app.name, &found.form.label);
                tracing::warn!(application, page, "a login form is not filled in: {why}");
            });
            Some((action.ok()?, found))
        });
        if let Some((action, found)) = fillable {
            if let Some(instead) = self.hindrance(found.form).await? {
                return Ok(instead);
            }
            page.start = self.fill(&page.start, &found, &action).await?;
            mark_filled(&mut head.headers, found.form);
            head.extensions.insert(Filled);
        }
        Ok(Outcome::Theirs(Response::from_parts(head, page.into_body())))
    }

    /// What to show if the form cannot be filled in now.
    async fn hindrance(&self, form: &Form) -> Result<Option<Outcome>, Refusal> {
        let (tries, page) = (self.tries(form), self.exchange.path_and_query());
        if self.values.lacks_secrets(form) {
            self.exchange.app.content.meters.asked.inc();
            return self.prompt(form, page, None).map(Some);
        }
        if tries.has_failed().await? {
            let refusal = Code::FormFillFailed.because("the last try failed, and the user has not asked for another");
            return self.prompt(form, page, Some(refusal)).map(Some);
        }
        if tries.are_used_up().await? {
            return self.fail(form, page, "the form keeps coming back").await.map(Some);
        }
        let lacking = form.fields.iter().find_map(|field| self.values.value(field).err());
        lacking.inspect(|refusal| self.audit(|event| event.refused(refusal))).map_or(Ok(None), Err)
    }

    async fn fill(&self, page: &[u8], found: &Found<'_>, action: &Action) -> Result<Vec<u8>, Refusal> {
        let binding = Binding::new(self.exchange, &self.visitor, &action.url.path, action.url.query.as_deref());
        binding.admit().await?;
        let charset = found.tag.accept_charset.unwrap_or(found.charset).output_encoding();
        let mut placeholders = Vec::new();
        for control in &found.tag.controls {
            let promise = Promise {
                form: found.form.id,
                field: control.name.clone(),
                charset: charset.name().to_owned(),
                is_password: control.is_password,
                page: self.exchange.path_and_query(),
            };
            placeholders.push(binding.issue(&charset.encode(&control.name).0, &promise).await?);
        }
        self.exchange.app.content.meters.filled.inc();
        edit::fill(page, found, &placeholders, action.corrected.as_deref())
    }

    async fn fail(&self, form: &Form, page: String, cause: &'static str) -> Result<Outcome, Refusal> {
        let refusal = Code::FormFillFailed.because(format!("{}: {cause}", form.label));
        self.tries(form).note_failure().await?;
        self.exchange.app.content.meters.failed.inc();
        self.audit(|event| event.refused(&refusal));
        self.prompt(form, page, Some(refusal))
    }

    fn prompt(&self, form: &Form, page: String, failure: Option<Refusal>) -> Result<Outcome, Refusal> {
        Prompt::show(self.exchange, &self.visitor, (self.forms, form), page, failure).map(Outcome::Ours)
    }
}

fn mark_filled(headers: &mut HeaderMap, form: &Form) {
    media::forget_bytes(headers);
    for name in [ETAG, LAST_MODIFIED, EXPIRES] {
        headers.remove(name);
    }
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    if form.auto_submit {
        edit::allow_script(headers);
    }
}
