//! The demo's legacy application. It reads no injected header, and lets people in only by its own login form.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::State;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use http::HeaderMap;
use http::header::SET_COOKIE;
use minijinja::context;
use parking_lot::Mutex;
use portcullis_common::{Digest, Secret, Token, cookies};

use super::samples::render;

const COOKIE: &str = "timesheets";

/// Its own users, by name.
#[derive(Clone, Default)]
pub struct Users(Arc<Mutex<HashMap<String, Account>>>);

struct Account {
    password: Digest,
    /// What its cookie holds once it has logged in.
    session: Token,
}

#[derive(Clone)]
struct Legacy {
    users: Users,
    address: SocketAddr,
    portal: String,
}

impl Users {
    pub fn add(&self, name: &str, password: &Secret) {
        let account = Account { password: Digest::of(password.expose().as_bytes()), session: Token::random() };
        self.0.lock().insert(name.to_owned(), account);
    }
}

pub fn router(users: Users, address: SocketAddr, portal: String) -> Router {
    let routes = Router::new().route("/", get(home)).route("/login", get(async || form(false)).post(log_in));
    routes.with_state(Legacy { users, address, portal })
}

async fn home(State(Legacy { users, address, portal }): State<Legacy>, headers: HeaderMap) -> Response {
    let cookie = cookies::pairs(&headers).map(cookies::split).find(|(name, _)| *name == COOKIE.as_bytes());
    let session = cookie.and_then(|(_, value)| Token::decode(str::from_utf8(value).ok()?));
    match users.0.lock().iter().find(|(_, account)| Some(account.session) == session) {
        Some((user, _)) => render(
            include_str!("legacy.html"),
            context! { user => user.as_str(), portal, address => address.to_string() },
        ),
        None => Redirect::to("/login").into_response(),
    }
}

async fn log_in(State(legacy): State<Legacy>, Form(fields): Form<HashMap<String, String>>) -> Response {
    let field = |name| fields.get(name).map_or("", String::as_str);
    let users = legacy.users.0.lock();
    match users.get(field("name")).filter(|account| account.password == Digest::of(field("word").as_bytes())) {
        Some(account) => {
            let cookie = format!("{COOKIE}={}; Path=/; HttpOnly; SameSite=Lax", account.session.encode());
            ([(SET_COOKIE, cookie)], Redirect::to("/")).into_response()
        }
        None => form(true),
    }
}

fn form(failed: bool) -> Response {
    render(include_str!("legacy.html"), context! { failed })
}
