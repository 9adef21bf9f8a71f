//! What is done to an application's content: `form_fill`, `rewrite` and `compress`.

use serde::Deserialize;

use crate::values::yes;
use crate::{Size, Spanned, Templates};

/// One of an application's own login forms.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FormFill {
    /// A path or a subtree, optionally with the query parameters that it must have.
    pub page: Spanned<String>,
    /// A CSS selector.
    pub form: Spanned<String>,
    /// Where the form must post to, written like `page`. By default, anywhere in the application.
    pub action: Option<Spanned<String>>,
    pub fields: Templates,
    #[serde(default = "yes")]
    pub auto_submit: bool,
    pub failure_text: Option<Spanned<String>>,
    #[serde(default)]
    pub hide_echoes: HideEchoes,
    /// The cookies that the application's scripts set, and that the gateway so never sees being set.
    #[serde(default)]
    pub script_cookies: Vec<Spanned<String>>,
}

/// Which responses are searched for the form's secrets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HideEchoes {
    #[default]
    Always,
    /// The answer to the form, and the redirects that follow it.
    AtLogin,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Rewrite {
    pub html: bool,
    pub css: bool,
    /// The attributes that hold a URL, besides the standard ones.
    pub attributes: Vec<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Compress {
    pub min_size: Size,
    /// The media types to compress, besides text.
    pub types: Vec<String>,
}

impl Default for Rewrite {
    fn default() -> Self {
        Self { html: true, css: true, attributes: Vec::new() }
    }
}

impl Default for Compress {
    fn default() -> Self {
        Self { min_size: Size(1 << 10), types: Vec::new() }
    }
}
