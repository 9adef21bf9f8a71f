//! `[app.NAME]`: an application behind the gateway.

use serde::Deserialize;

use crate::values::yes;
use crate::{
    Cache, Certificate, Compress, Config, ConfigError, FileName, FormFill, Header, HealthCheck, Inject, Name, Network,
    Origin, Period, PublicUrl, Resource, Rewrite, Size, Spanned, Sticky, Switch, Timeouts, UpstreamUrl, Upstreams,
};

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct App {
    pub url: Spanned<PublicUrl>,
    /// Other host names at which the application is served, with the scheme, port and path of `url`.
    #[serde(default)]
    pub aliases: Vec<Spanned<String>>,
    pub title: Option<String>,
    pub description: Option<String>,
    /// Whether the portal lists it.
    #[serde(default = "yes")]
    pub portal: bool,
    pub upstreams: Option<Upstreams>,
    /// Another proxy serves the application, and asks us about each request.
    #[serde(default = "Switch::off")]
    pub forward_auth: Switch<ForwardAuth>,
    #[serde(default)]
    pub draining: Vec<Spanned<UpstreamUrl>>,
    #[serde(default)]
    pub strip_prefix: bool,
    pub upstream_host: Option<Spanned<String>>,
    #[serde(default = "yes")]
    pub upstream_http2: bool,
    pub upstream_server_name: Option<Spanned<String>>,
    #[serde(default)]
    pub trust: Vec<FileName>,
    pub client_certificate: Option<Certificate>,
    #[serde(default)]
    pub timeouts: Timeouts,
    #[serde(default = "Switch::off")]
    pub sticky: Switch<Sticky>,
    #[serde(default = "Switch::off")]
    pub health_check: Switch<HealthCheck>,
    #[serde(default = "Switch::off")]
    pub cache: Switch<Cache>,
    #[serde(default = "Switch::off")]
    pub rewrite: Switch<Rewrite>,
    #[serde(default = "Switch::off")]
    pub compress: Switch<Compress>,
    #[serde(default)]
    pub form_fill: Vec<FormFill>,
    #[serde(default = "Switch::on")]
    pub hsts: Switch<Hsts>,
    #[serde(default = "max_body_size")]
    pub max_body_size: Size,
    #[serde(default = "yes")]
    pub require_tls: bool,
    #[serde(default)]
    pub cors: Cors,
    #[serde(default)]
    pub paths: Paths,
    #[serde(default)]
    pub inject: Inject,
    #[serde(default, rename = "resource")]
    pub resources: Vec<Resource>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Cors {
    pub origins: Vec<Origin>,
    pub preflight: Preflight,
    pub expose_headers: Vec<Header>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ForwardAuth {
    /// Which of the trusted proxies may ask. By default all may.
    pub proxies: Option<Vec<Network>>,
}

/// Who answers a preflight request from a listed origin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Preflight {
    #[default]
    Gateway,
    Upstream,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Paths {
    pub upstream_never: Vec<Habit>,
    pub allow_encoded_slash: bool,
}

/// A way in which a server may read a path as another one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Habit {
    Decodes,
    FoldsCase,
    DropsParameters,
    TrimsSlash,
    TrimsDotsAndSpaces,
    DropsAfterSuffix,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Hsts {
    pub max_age: Period,
    pub include_subdomains: bool,
}

impl Default for Hsts {
    fn default() -> Self {
        Self { max_age: Period::seconds(180 * 86_400), include_subdomains: false }
    }
}

impl App {
    /// The application's own list of upstreams, then those of its resources.
    pub fn upstream_lists(&self) -> impl Iterator<Item = &Upstreams> {
        self.upstreams.iter().chain(self.resources.iter().filter_map(|resource| resource.upstreams.as_ref()))
    }
}

impl Config {
    /// `url`, then one URL for each alias.
    pub fn urls_of(&self, app: &App) -> Result<Vec<Spanned<PublicUrl>>, ConfigError> {
        let main = app.url.get_ref();
        let aliases = app.aliases.iter().map(|host| {
            let scheme = if main.https { "https" } else { "http" };
            let url = PublicUrl::try_from(format!("{scheme}://{host}:{}{}", main.port, main.prefix)).ok();
            let url = url.filter(|_| !host.get_ref().contains('/')).map(|url| Spanned::new(host.span(), url));
            url.ok_or_else(|| {
                self.error(host, "an alias is a host name alone", r#"write one such as "www.example.com""#)
            })
        });
        std::iter::once(Ok(app.url.clone())).chain(aliases).collect()
    }

    pub(crate) fn validate_app(&self, name: &Spanned<Name>, app: &App) -> Result<(), ConfigError> {
        if self.gateway.is_none() {
            return Err(self.error(name, "nothing serves this application", "add a [gateway] table with `listen`"));
        }
        if app.resources.is_empty() {
            let remedy = format!(r#"add [[app.{name}.resource]] with path = "/*" and who may reach it"#);
            return Err(self.error(
                name,
                "this application has no resources, so every request would be denied",
                remedy,
            ));
        }
        for resource in &app.resources {
            self.validate_resource(resource)?;
            if app.upstreams.is_none() && resource.upstreams.is_none() && app.forward_auth.0.is_none() {
                let remedy =
                    r#"add upstreams = ["http://127.0.0.1:3000"], or `forward_auth = true` behind another proxy"#;
                return Err(self.error(name, format!("there is no upstream for {}", resource.path), remedy));
            }
        }
        for list in app.upstream_lists() {
            self.require_some(list, "http://127.0.0.1:3000")?;
            let base = |url: &Spanned<UpstreamUrl>| url.get_ref().base.clone();
            if let Some(odd) = list.get_ref().iter().find(|url| Some(base(url)) != list.get_ref().first().map(base)) {
                return Err(self.error(
                    odd,
                    "the upstreams of one list differ in their path",
                    "give them the same path",
                ));
            }
        }
        match app.draining.iter().find(|url| !app.upstream_lists().any(|list| list.get_ref().contains(url))) {
            Some(url) => {
                Err(self.error(url, "this is not one of the upstreams", "keep it in `upstreams` while it drains"))
            }
            None => Ok(()),
        }
    }
}

fn max_body_size() -> Size {
    Size(4 << 30)
}
