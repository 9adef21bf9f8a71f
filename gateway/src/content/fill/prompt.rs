//! Our page in place of the application's: it asks for the form's secrets, or says that the login failed.

use portcullis_accounts::Visitor;
use portcullis_common::sealing::Sealer;
use portcullis_common::{Code, Digest, Refusal, Secret};
use portcullis_pages::{Page, Pages, Problem};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::forms::{Form, Forms};
use super::progress::Tries;
use super::values::Values;
use crate::exchange::Exchange;

/// Travels in the page's form, sealed for one session, and so is its CSRF token too.
#[derive(Serialize, Deserialize)]
pub struct Prompt {
    form: Digest,
    /// Where to go on: a path from the host's root, with its query.
    pub page: String,
}

impl Prompt {
    pub(super) fn show(
        exchange: &Exchange<'_>,
        visitor: &Visitor,
        (forms, form): (&Forms, &Form),
        page: String,
        failure: Option<Refusal>,
    ) -> Result<Page, Refusal> {
        let client = exchange.client();
        if !form.slots.is_empty() && forms.require_tls && !client.is_confidential() {
            return Err(Code::TlsRequired.because("the application's password would be typed into an open line"));
        }
        let values = json!({
            "application": forms.title,
            "slots": form.slots,
            "action": format!("{}/.portcullis/form-fill", exchange.target.url.prefix),
            "csrf": sealer(exchange).seal(&context(exchange, visitor), &Self { form: form.id, page }),
            "error": failure.as_ref().map(|refusal| Problem::new(refusal, client)),
        });
        let page = exchange.routes.pages.render("form-fill.html", &exchange.head.headers, values);
        Ok(match failure {
            Some(refusal) => Pages::mark_refused(page, refusal, client),
            None => page,
        })
    }

    pub fn open(exchange: &Exchange<'_>, visitor: &Visitor, sealed: &str) -> Result<Self, Refusal> {
        let prompt = sealer(exchange).open(&context(exchange, visitor), sealed);
        prompt.ok_or(Code::CrossOrigin.because("the form's token is missing, or was issued to another session"))
    }

    /// Stores what the user has entered, and lets the login be tried again.
    pub async fn answer(
        &self,
        exchange: &Exchange<'_>,
        visitor: &Visitor,
        field: impl Fn(&str) -> Secret,
    ) -> Result<(), Refusal> {
        let forms = exchange.app.content.forms.as_ref();
        // After a change of the configuration, the page itself will show what is needed now.
        let Some((forms, form)) = forms.and_then(|forms| Some((forms, forms.by_id(&self.form)?))) else {
            return Ok(());
        };
        exchange.accounts().store_secrets(visitor, exchange.client(), &form.slots, field).await?;
        let values = Values::of(exchange, forms, visitor).await?;
        Tries::new(exchange, visitor, form, &values).forget().await
    }
}

fn context(exchange: &Exchange<'_>, visitor: &Visitor) -> String {
    format!("{} {}", visitor.session.key.short(32), exchange.site().url)
}

fn sealer(exchange: &Exchange<'_>) -> Sealer {
    exchange.accounts().services.keyring.sealer("form fill prompt")
}
