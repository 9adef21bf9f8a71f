//! Writing placeholders into a login page, with the script that submits it.

use std::sync::LazyLock;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::HeaderMap;
use http::header::{CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY_REPORT_ONLY};
use lol_html::html_content::ContentType;
use lol_html::send::{Element, HtmlRewriter};
use lol_html::{HandlerResult, element};
use portcullis_common::{Code, Digest, Refusal};

use super::scan::{Found, attribute};
use crate::content::rewrite::parser_settings;

/// As a browser hashes it, whatever line endings it was checked out with. It holds no `<` or `&`, for XHTML's sake.
static SCRIPT: LazyLock<String> = LazyLock::new(|| include_str!("submit.js").replace('\r', ""));
static HASH: LazyLock<String> =
    LazyLock::new(|| format!("'sha256-{}'", BASE64_STANDARD.encode(Digest::of(SCRIPT.as_bytes()).0)));

/// `placeholders` are in the order of the form's controls. `action` is where the form is to post, if not as it says.
pub fn fill(page: &[u8], found: &Found<'_>, placeholders: &[String], action: Option<&str>) -> Result<Vec<u8>, Refusal> {
    let end = found.tag.controls.last().map_or(0, |control| control.at.end);
    let (edited, rest) = page.split_at_checked(end).ok_or(Code::Internal)?;
    let edit = |element: &mut Element<'_, '_>| {
        let at = element.source_location().bytes().start;
        let mut controls = found.tag.controls.iter().zip(placeholders);
        if let Some((_, placeholder)) = controls.find(|(control, _)| control.at.start == at) {
            return fill_control(element, placeholder);
        }
        if at == found.tag.at {
            return prepare_form(element, found.form.auto_submit, action);
        }
        if found.form.auto_submit && attribute(element, "http-equiv").eq_ignore_ascii_case("content-security-policy") {
            element.set_attribute("content", &allowing_script(&attribute(element, "content")).replace('&', "&amp;"))?;
        }
        Ok(())
    };
    let mut output = Vec::with_capacity(page.len() + 1_024);
    let settings =
        parser_settings(found.charset).append_element_content_handler(element!("form, input, select, meta", edit));
    let mut parser = HtmlRewriter::new(settings, |chunk: &[u8]| output.extend_from_slice(chunk));
    let result = parser.write(edited).and_then(|()| parser.end());
    result.map_err(|error| Code::UpstreamFailed.because(format!("cannot fill in the login page: {error}")))?;
    output.extend_from_slice(rest);
    Ok(output)
}

/// Lets the one script past the page's Content Security Policy.
pub fn allow_script(headers: &mut HeaderMap) {
    for (name, value) in headers.iter_mut() {
        if [CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY_REPORT_ONLY].contains(name) {
            let policies = String::from_utf8_lossy(value.as_bytes());
            if let Ok(widened) = policies.split(',').map(allowing_script).collect::<Vec<_>>().join(",").try_into() {
                *value = widened;
            }
        }
    }
}

fn prepare_form(form: &mut Element<'_, '_>, auto_submit: bool, action: Option<&str>) -> HandlerResult {
    // A placeholder is no e-mail address, and fits no `pattern`.
    form.set_attribute("novalidate", "")?;
    if let Some(action) = action {
        form.set_attribute("action", &action.replace('&', "&amp;"))?;
    }
    if auto_submit {
        form.set_attribute("data-portcullis", "")?;
        form.before(&format!("<script>{}</script>", *SCRIPT), ContentType::Html);
    }
    Ok(())
}

fn fill_control(control: &mut Element<'_, '_>, placeholder: &str) -> HandlerResult {
    if control.tag_name() == "select" {
        let name = control.get_attribute("name").unwrap_or_default().replace('"', "&quot;");
        control.before(&format!(r#"<input type="hidden" name="{name}" value="{placeholder}"/>"#), ContentType::Html);
        control.remove_attribute("name");
        return Ok(control.set_attribute("disabled", "")?);
    }
    if attribute(control, "type").eq_ignore_ascii_case("checkbox") {
        control.set_attribute("checked", "")?;
    }
    // A field for numbers would drop any other value.
    if attribute(control, "type").eq_ignore_ascii_case("number") {
        control.set_attribute("type", "text")?;
    }
    control.set_attribute("autocomplete", "off")?;
    Ok(control.set_attribute("value", placeholder)?)
}

/// One policy, with our hash in the directive that governs inline scripts (CSP 3, section 6.8).
fn allowing_script(policy: &str) -> String {
    let mut directives: Vec<String> = policy.split(';').map(str::to_owned).collect();
    let is_named = |directive: &String, name: &str| {
        directive.split_ascii_whitespace().next().is_some_and(|first| first.eq_ignore_ascii_case(name))
    };
    let governing = ["script-src-elem", "script-src", "default-src"]
        .into_iter()
        .find_map(|name| directives.iter().position(|directive| is_named(directive, name)));
    if let Some(directive) = governing.and_then(|at| directives.get_mut(at)) {
        let lower = directive.to_ascii_lowercase();
        let is_strict = ["'nonce-", "'sha256-", "'sha384-", "'sha512-", "'strict-dynamic'"];
        // A hash would switch `'unsafe-inline'` off, and with it the page's own scripts.
        if !lower.contains("'unsafe-inline'") || is_strict.iter().any(|source| lower.contains(source)) {
            let sources = directive.split_ascii_whitespace().filter(|source| !source.eq_ignore_ascii_case("'none'"));
            *directive = sources.chain([HASH.as_str()]).collect::<Vec<_>>().join(" ");
        }
    }
    directives.join(";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_gains_our_script_and_loses_none_of_its_own() {
        for (policy, expected) in [
            ("default-src 'none'", "default-src HASH"),
            ("default-src 'self'; script-src 'nonce-a'", "default-src 'self';script-src 'nonce-a' HASH"),
            ("script-src a;script-src-elem b", "script-src a;script-src-elem b HASH"),
            ("script-src 'unsafe-inline' 'nonce-a'", "script-src 'unsafe-inline' 'nonce-a' HASH"),
            ("script-src 'self' 'unsafe-inline'", "script-src 'self' 'unsafe-inline'"),
            ("frame-ancestors 'none'", "frame-ancestors 'none'"),
        ] {
            assert_eq!(allowing_script(policy), expected.replace("HASH", &HASH));
        }
    }

    #[test]
    fn the_script_is_well_formed_in_xhtml() {
        assert!(!SCRIPT.contains(['<', '&']));
    }
}
