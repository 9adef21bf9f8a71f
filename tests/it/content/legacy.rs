//! An application with a login form of its own, behind a gateway that fills it in.

use std::ops::Deref;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use http::HeaderMap;

use crate::harness::{Client, Installation, PASSWORD, Reply, Upstream};

pub const LEGACY: &str = "https://wiki.test:{https}";
pub const PAGE: &str = r#"<h1>Log in</h1><form id=search action=/search><input name=user></form>
<form id="login" method="POST" action="/session?a=1&amp;b=2"><input type="hidden" name="token" value="t0k3n">
<input name="user" value="guest"><input type="password" name="pass"><button>Go</button></form>"#;
pub const BY_LOGIN: &str = r#"fields = { user = "{{ user.name }}", pass = "{{ login.password }}" }"#;
pub const BY_SECRETS: &str = r#"fields = { user = "{{ secrets.wiki.user }}", pass = "{{ secrets.wiki.pass }}" }"#;

pub struct Legacy {
    pub site: Installation,
    /// The bodies that were posted to `/session`.
    pub posted: Arc<Mutex<Vec<String>>>,
    _upstream: Upstream,
}

/// A form as a browser would send it.
#[derive(Clone, Debug)]
pub struct Filled {
    pub action: String,
    pub fields: Vec<(String, String)>,
}

impl Legacy {
    pub async fn start(settings: &str) -> Self {
        Self::with(settings, Router::new()).await
    }

    /// `routes` take the place of the application's own. It lets in any name with `PASSWORD`.
    pub async fn with(settings: &str, routes: Router) -> Self {
        let posted = Arc::new(Mutex::new(Vec::new()));
        let log = posted.clone();
        let session = async move |body: Bytes| {
            log.lock().unwrap().push(String::from_utf8_lossy(&body).into_owned());
            let fields: Vec<_> = url::form_urlencoded::parse(&body).into_owned().collect();
            let field = |name: &str| fields.iter().find(|field| field.0 == name).map_or("", |field| &field.1);
            if field("pass") != PASSWORD {
                return Redirect::to("/login?again").into_response();
            }
            ([("set-cookie", format!("who={}; Path=/; Max-Age=864000", field("user")))], Redirect::to("/"))
                .into_response()
        };
        let own = Router::new()
            .route("/", get(home))
            .route("/login", get(Html(PAGE)))
            .route("/session", post(session))
            .route("/comment", post(async |Form(fields): Form<Vec<(String, String)>>| format!("{fields:?}")))
            .fallback(async |headers: HeaderMap| cookies(&headers));
        let upstream = Upstream::serve(routes.fallback_service(own)).await;
        let site = Installation::start(&format!(
            "[app.wiki]\nurl = '{LEGACY}'\nupstreams = ['{}']\ncache = true\ncompress = {{ min_size = '1B' }}
            [[app.wiki.resource]]\npath = '/*'\nallow_roles = ['staff']
            [[app.wiki.resource]]\npath = '/public/*'\npublic = true
            [[app.wiki.form_fill]]\npage = '/login'\nform = 'form#login'\n{settings}",
            upstream.url
        ))
        .await;
        site.add_user("ada", &["staff"]).await;
        Self { site, posted, _upstream: upstream }
    }

    /// Ada's browser, signed in to Portcullis but not yet to the application.
    pub async fn ada(&self) -> Client {
        self.signed_in("ada", &at("/cookies")).await
    }

    pub fn posts(&self) -> Vec<String> {
        self.posted.lock().unwrap().clone()
    }
}

impl Deref for Legacy {
    type Target = Installation;

    fn deref(&self) -> &Installation {
        &self.site
    }
}

impl Filled {
    /// The last form of the page.
    pub fn of(page: &Reply) -> Self {
        let form = page.text.rsplit_once("<form").unwrap_or_else(|| panic!("no form in {page:?}")).1;
        let attribute = |tag: &str, name: &str| {
            let value = tag.split('>').next()?.split_once(&format!(" {name}=\""))?.1.split('"').next()?;
            Some(value.replace("&amp;", "&").replace("&#x2f;", "/"))
        };
        let action = url::Url::parse(&page.url).unwrap().join(&attribute(form, "action").unwrap_or_default()).unwrap();
        let field = |tag| Some((attribute(tag, "name")?, attribute(tag, "value").unwrap_or_default()));
        Self { action: action.into(), fields: form.split("<input").skip(1).filter_map(field).collect() }
    }

    pub async fn fetch(browser: &Client) -> Self {
        Self::of(&browser.get(&at("/login")).await)
    }

    pub fn value(&self, name: &str) -> &str {
        &self.fields.iter().find(|field| field.0 == name).unwrap_or_else(|| panic!("no {name} in {self:?}")).1
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.fields.retain(|field| field.0 != name);
        self.fields.push((name.into(), value.into()));
        self
    }

    pub async fn send(&self, browser: &Client) -> Reply {
        Reply::to(browser.request("POST", &self.action).form(&self.fields)).await
    }
}

pub fn at(path: &str) -> String {
    format!("{LEGACY}{path}")
}

/// Opens the login page and submits it, as its script would.
pub async fn log_in(browser: &Client) -> Reply {
    Filled::fetch(browser).await.send(browser).await
}

/// Answers our page that asks for the secrets of `BY_SECRETS`.
pub async fn enter(browser: &Client, page: &Reply, user: &str, password: &str) -> Reply {
    Filled::of(page).with("wiki.user", user).with("wiki.pass", password).send(browser).await
}

fn cookies(headers: &HeaderMap) -> String {
    headers.get("cookie").map_or("", |line| line.to_str().unwrap()).to_owned()
}

async fn home(headers: HeaderMap) -> Response {
    match cookies(&headers).split("; ").find_map(|pair| pair.strip_prefix("who=")) {
        Some(name) => Html(format!("Hello {name}")).into_response(),
        None => Redirect::to("/login").into_response(),
    }
}
