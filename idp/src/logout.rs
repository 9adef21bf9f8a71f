//! `/logout`: one sign-out for every application.

use http::StatusCode;
use http::header::SET_COOKIE;
use portcullis_accounts::Farewell;
use portcullis_pages::redirect;
use serde_json::json;

use crate::Shared;
use crate::visit::{Answer, Visit, answer};

pub async fn show(visit: Visit) -> Answer {
    let Shared { accounts, site, pages, url, .. } = &*visit.idp;
    if let Some(visitor) = accounts.leaver_at(site, &visit.headers, visit.client.time).await? {
        return answer(visit.form_page("logout.html", json!({ "user": visitor.user.name, "back_url": url.join("/") })));
    }
    let mut page = pages.render("signed-out.html", &visit.headers, json!({ "login_url": url.join("/login") }));
    page.headers_mut().extend(site.drop_session(&visit.headers).map(|cookie| (SET_COOKIE, cookie)));
    answer(page)
}

pub async fn submit(visit: Visit) -> Answer {
    let Shared { accounts, site, url, .. } = &*visit.idp;
    visit.check_form()?;
    let mut sites = Vec::new();
    if let Some(visitor) = accounts.leaver_at(site, &visit.headers, visit.client.time).await? {
        accounts.sign_out(&visitor, &visit.client, None).await?;
        sites = visitor.session.sites();
    }
    let mut page = redirect(StatusCode::SEE_OTHER, &accounts.next_farewell(Farewell(sites), &url.join("/logout")))?;
    page.headers_mut().extend(site.drop_session(&visit.headers).map(|cookie| (SET_COOKIE, cookie)));
    answer(page)
}
