//! One connection to one of a directory's servers.

use std::sync::Arc;
use std::time::Duration;

use ldap3::{Ldap, LdapConnAsync, LdapConnSettings, LdapError, LdapResult, Scope, SearchOptions, StdStream};
use portcullis_common::refusal::with_causes;
use portcullis_common::{Digest, Secret};
use portcullis_config::{self as config, Config, ConfigError, Name, Spanned};
use rustls::ClientConfig;
use tokio::net::TcpStream;
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::AbortHandle;
use tokio::time::Instant;
use url::Url;

use super::entry::Entry;

// Result codes: RFC 4511, appendix A.
const SUCCESS: u32 = 0;
const SIZE_LIMIT_EXCEEDED: u32 = 4;
const NO_SUCH_OBJECT: u32 = 32;
const INVALID_CREDENTIALS: u32 = 49;
/// The ways in which servers say "not with this password": also for a locked, disabled or password-less account.
const REJECTIONS: [u32; 5] = [19, NO_SUCH_OBJECT, 48, INVALID_CREDENTIALS, 53];
/// More groups than anyone is in.
const MAX_ENTRIES: i32 = 10_000;

/// How to reach a directory.
pub struct Servers {
    pub list: Vec<Server>,
    pub timeout: Duration,
    pub load_threshold: usize,
    service: Option<(String, Secret)>,
    tls: Option<Arc<ClientConfig>>,
    trusted: Vec<Digest>,
}

#[derive(PartialEq)]
pub struct Server {
    pub url: Url,
    start_tls: bool,
}

pub struct Connection {
    pub opened: Instant,
    /// Whether it is bound as the service account, and so may search.
    pub searches: bool,
    ldap: Ldap,
    driver: AbortHandle,
}

pub struct Search<'a> {
    pub base: &'a str,
    pub filter: &'a str,
    pub attributes: &'a [String],
    /// As many entries as the caller needs. With none, it needs them all, and an answer that was cut short is a fault.
    pub limit: Option<i32>,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Broken(String),
    #[error("{0}")]
    Refused(String),
    #[error("it did not answer within `timeout`")]
    Slow,
    #[error("no connection came free within `timeout`; see `load_threshold`")]
    Crowded,
}

impl Servers {
    pub fn new(config: &Config, name: &Spanned<Name>, table: &config::Directory) -> Result<Self, ConfigError> {
        let urls = || table.urls.get_ref().iter().map(Spanned::get_ref);
        let password = table.bind_password.as_ref().map(|password| config.reveal(password)).transpose()?;
        let tls = urls().any(|url| table.is_encrypted(url)).then(|| config.client_tls(name, &table.trust, None));
        let trusted = table.trust.iter().map(|file| config.read_text(file).map(|pem| Digest::of(pem.as_bytes())));
        Ok(Self {
            list: urls().map(|url| Server { url: url.0.clone(), start_tls: table.uses_start_tls(url) }).collect(),
            timeout: table.timeout.0,
            load_threshold: table.load_threshold.get().into(),
            service: table.bind_dn.as_ref().map(ToString::to_string).zip(password),
            tls: tls.transpose()?.map(Arc::new),
            trusted: trusted.collect::<Result<_, _>>()?,
        })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (&self.list, self.timeout, self.load_threshold, &self.service, &self.trusted)
            == (&other.list, other.timeout, other.load_threshold, &other.service, &other.trusted)
    }

    /// `slot` is held until the socket is closed.
    pub async fn connect(&self, server: &Server, slot: Option<Arc<OwnedSemaphorePermit>>) -> Result<Connection, Fault> {
        let Server { url, start_tls } = server;
        let failed =
            |error: &dyn std::error::Error| Fault::Broken(format!("cannot connect to {url}: {}", with_causes(error)));
        // Our own socket, because ldap3 leaves Nagle's algorithm on.
        let socket = async {
            let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
            let socket =
                TcpStream::connect((host, url.port().unwrap_or(if url.scheme() == "ldaps" { 636 } else { 389 })))
                    .await?;
            socket.set_nodelay(true)?;
            socket.into_std()
        };
        let socket = socket.await.map_err(|error| failed(&error))?;
        let mut settings = LdapConnSettings::new().set_std_stream(StdStream::Tcp(socket)).set_starttls(*start_tls);
        if let Some(tls) = &self.tls {
            settings = settings.set_config(tls.clone());
        }
        let (driver, ldap) =
            LdapConnAsync::from_url_with_settings(settings, url).await.map_err(|error| failed(&error))?;
        // Whoever is using the connection hears of its failure.
        let driver = tokio::spawn(async move { drop((driver.drive().await, slot)) }).abort_handle();
        Ok(Connection { opened: Instant::now(), searches: self.service.is_none(), ldap, driver })
    }
}

impl Connection {
    pub fn is_closed(&self) -> bool {
        self.driver.is_finished()
    }

    pub async fn bind_as_service(&mut self, servers: &Servers) -> Result<(), Fault> {
        if !self.searches {
            let (dn, password) = servers.service.as_ref().map_or(("", ""), |(dn, password)| (dn, password.expose()));
            match self.ldap.simple_bind(dn, password).await? {
                LdapResult { rc: SUCCESS, .. } => self.searches = true,
                LdapResult { rc: INVALID_CREDENTIALS, .. } => {
                    return Err(Fault::Refused(format!(
                        "it refused the bind DN {dn}; check `bind_dn` and `bind_password`"
                    )));
                }
                other => return Err(Fault::Refused(format!("it refused the bind DN {dn}: {other}"))),
            }
        }
        Ok(())
    }

    /// Whether the password is right.
    pub async fn bind(&mut self, dn: &str, password: &Secret) -> Result<bool, Fault> {
        self.searches = false;
        match self.ldap.simple_bind(dn, password.expose()).await? {
            // With no password, success means only that anonymous binds are allowed.
            LdapResult { rc: SUCCESS, .. } => Ok(!password.is_empty()),
            LdapResult { rc, .. } if REJECTIONS.contains(&rc) => Ok(false),
            other => Err(Fault::Refused(format!("it could not check a password: {other}"))),
        }
    }

    /// References to other servers are skipped, not followed.
    pub async fn search(&mut self, search: &Search<'_>) -> Result<Vec<Entry>, Fault> {
        let Search { base, filter, attributes, limit } = *search;
        let ldap = self.ldap.with_search_options(SearchOptions::new().sizelimit(limit.unwrap_or(MAX_ENTRIES)));
        let mut stream = ldap.streaming_search(base, Scope::Subtree, filter, attributes).await?;
        let mut entries = Vec::new();
        while let Some(entry) = stream.next().await? {
            if entries.len() > MAX_ENTRIES.unsigned_abs() as usize {
                return Err(Fault::Refused("it sent more entries than were asked for".to_owned()));
            }
            entries.extend((!entry.is_ref() && !entry.is_intermediate()).then_some(entry));
        }
        let result = stream.finish().await;
        let has_enough = limit.is_some_and(|limit| usize::try_from(limit).is_ok_and(|limit| entries.len() >= limit));
        match result.rc {
            SUCCESS => {}
            SIZE_LIMIT_EXCEEDED if has_enough => {}
            SIZE_LIMIT_EXCEEDED => {
                let problem = format!("it cut a search in {base} short at {} entries", entries.len());
                return Err(Fault::Refused(format!("{problem}; raise the bind DN's size limit")));
            }
            NO_SUCH_OBJECT => {
                return Err(Fault::Refused(format!("the base {base} does not exist, or the bind DN cannot see it")));
            }
            _ => return Err(Fault::Refused(format!("it refused a search in {base}: {result}"))),
        }
        let entries: Option<Vec<Entry>> = entries.into_iter().map(|entry| Entry::parse(entry.0)).collect();
        entries.ok_or_else(|| Fault::Refused("it sent a malformed entry".to_owned()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

impl From<LdapError> for Fault {
    /// These errors' own text may quote the request, password and all.
    fn from(error: LdapError) -> Self {
        Fault::Broken(match error {
            LdapError::Io { source } => format!("the connection failed: {source}"),
            _ => "the connection was lost".to_owned(),
        })
    }
}
