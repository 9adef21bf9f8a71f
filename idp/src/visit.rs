//! What every handler takes and gives: the visit, its form, and a page or a refusal.

use std::sync::Arc;

use axum::Extension;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request};
use axum::response::{IntoResponse, Response};
use http::header::SET_COOKIE;
use http::{HeaderMap, StatusCode, Uri};
use portcullis_accounts::Visitor;
use portcullis_common::{Client, Code, Refusal};
use portcullis_pages::Page;
use serde_json::Value;

use crate::Shared;

/// A request to the identity provider.
pub struct Visit {
    pub idp: Arc<Shared>,
    pub client: Client,
    pub headers: HeaderMap,
    uri: Uri,
    form: Bytes,
}

pub type Answer = Result<Response, Failure>;

/// A refusal on its way out of the router, to the one place that makes a page of it.
#[derive(Clone)]
pub struct Failure(pub Refusal);

impl Visit {
    /// The first value of `name` in the query.
    pub fn parameter(&self, name: &str) -> Option<String> {
        first(self.uri.query()?.as_bytes(), name)
    }

    /// The first value of `name` in the form; empty if there is none.
    pub fn field(&self, name: &str) -> String {
        first(&self.form, name).unwrap_or_default()
    }

    pub async fn visitor(&self) -> Result<Option<Visitor>, Refusal> {
        self.idp.accounts.visitor_at(&self.idp.site, &self.headers, self.client.time).await
    }

    pub fn check_form(&self) -> Result<(), Refusal> {
        self.idp.accounts.check_form(&self.idp.site, &self.headers, &self.field("csrf"))
    }

    /// A page with a form: `values` gain its `csrf` token, and the browser the cookie that goes with it.
    pub fn form_page(&self, template: &str, mut values: Value) -> Page {
        let Shared { accounts, site, pages, .. } = &*self.idp;
        let browser = site.browser(&self.headers);
        if let Some(values) = values.as_object_mut() {
            values.insert("csrf".into(), accounts.form_token(site, &browser).into());
        }
        let mut page = pages.render(template, &self.headers, values);
        page.headers_mut().extend(browser.set_cookie.map(|cookie| (SET_COOKIE, cookie)));
        page
    }
}

pub fn answer(page: Page) -> Answer {
    Ok(page.map(Body::from))
}

impl FromRequest<Arc<Shared>> for Visit {
    type Rejection = Failure;

    async fn from_request(mut request: Request, idp: &Arc<Shared>) -> Result<Self, Failure> {
        let client = request.extensions_mut().remove().ok_or(Code::Internal)?;
        let (headers, uri) = (std::mem::take(request.headers_mut()), request.uri().clone());
        let form = match tokio::time::timeout(idp.form_timeout, Bytes::from_request(request, idp)).await {
            Ok(Ok(form)) => form,
            Ok(Err(error)) if error.status() == StatusCode::PAYLOAD_TOO_LARGE => return Err(Code::BodyTooLarge.into()),
            Ok(Err(error)) => return Err(Code::BadRequest.because(error.body_text()).into()),
            Err(_) => return Err(Code::RequestTimeout.into()),
        };
        Ok(Self { idp: idp.clone(), client, headers, uri, form })
    }
}

impl<T: Into<Refusal>> From<T> for Failure {
    fn from(refusal: T) -> Self {
        Self(refusal.into())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0.code.status(), Extension(self)).into_response()
    }
}

fn first(encoded: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(encoded).find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
