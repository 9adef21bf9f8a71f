//! Finding a login form in a page as it arrives.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::{Encoding, WINDOWS_1252};
use lol_html::send::{Element, ElementContentHandlers, HtmlRewriter};
use lol_html::{AsciiCompatibleEncoding, HandlerResult, OutputSink, element, end_tag};
use parking_lot::Mutex;

use super::forms::Form;
use crate::content::rewrite::parser_settings;

/// A form that its selector matches and that has all its fields.
pub struct Found<'a> {
    pub form: &'a Form,
    pub tag: Tag,
    pub base: Option<String>,
    /// The page's.
    pub charset: &'static Encoding,
}

/// A `<form>`, and the controls within it that are to be filled. Places count bytes from the start of the page.
pub struct Tag {
    pub at: usize,
    pub action: String,
    pub is_post: bool,
    pub accept_charset: Option<&'static Encoding>,
    pub controls: Vec<Control>,
}

pub struct Control {
    pub name: String,
    pub at: Range<usize>,
    pub is_password: bool,
}

pub struct Scan<'a> {
    forms: &'a [&'a Form],
    declared: Option<&'static Encoding>,
    /// Made once the page's first bytes are here, since a byte order mark overrules the header.
    parser: Option<HtmlRewriter<'a, Shared>>,
    read: usize,
    state: Shared,
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The open `<form>`, once for each of the forms whose selector it matches.
    open: Vec<(usize, Tag)>,
    complete: Option<(usize, Tag)>,
    base: Option<String>,
    charset: Option<&'static Encoding>,
}

impl<'a> Scan<'a> {
    pub fn new(forms: &'a [&'a Form], declared: Option<&'static Encoding>) -> Self {
        Self { forms, declared, parser: None, read: 0, state: Shared::default() }
    }

    /// Takes all of the page that has come so far. Whether there is no use in reading on.
    pub fn advance(&mut self, page: &[u8]) -> bool {
        if self.read == 0 && page.len() >= 3 {
            self.declared = Encoding::for_bom(page).map(|(charset, _)| charset).or(self.declared);
            self.parser = Some(self.start());
        }
        let Some(parser) = &mut self.parser else { return self.read > 0 };
        let result = parser.write(page.get(self.read..).unwrap_or_default());
        self.read = page.len();
        if result.is_err() || self.state.0.lock().complete.is_some() {
            self.parser = None;
        }
        self.parser.is_none()
    }

    pub fn found(self) -> Option<Found<'a>> {
        let State { complete, base, charset, .. } = std::mem::take(&mut *self.state.0.lock());
        let (index, tag) = complete?;
        Some(Found { form: self.forms.get(index)?, tag, base, charset: self.declared.or(charset)? })
    }

    fn start(&self) -> HtmlRewriter<'a, Shared> {
        // As a browser does with a page that names no charset.
        let charset = self.declared.unwrap_or(WINDOWS_1252);
        let mut settings = parser_settings(charset).with_adjust_charset_on_meta_tag(self.declared.is_none());
        for (index, form) in self.forms.iter().enumerate() {
            let state = self.state.clone();
            let handlers =
                ElementContentHandlers::default().element(move |form: &mut Element<'_, '_>| state.open(index, form));
            settings = settings.append_element_content_handler((Cow::Borrowed(&form.selector), handlers));
        }
        let (forms, state, for_base) = (self.forms, self.state.clone(), self.state.clone());
        let settings = settings
            .append_element_content_handler(element!("input[name], select[name]", move |control| {
                state.0.lock().note(forms, control);
                Ok(())
            }))
            .append_element_content_handler(element!("base[href]", move |base| {
                for_base.0.lock().base.get_or_insert_with(|| attribute(base, "href"));
                Ok(())
            }));
        HtmlRewriter::new(settings, self.state.clone())
    }
}

impl Shared {
    fn open(&self, index: usize, element: &mut Element<'_, '_>) -> HandlerResult {
        if element.tag_name() != "form" || !element.can_have_content() {
            return Ok(());
        }
        let charsets = attribute(element, "accept-charset");
        let tag = Tag {
            at: element.source_location().bytes().start,
            action: attribute(element, "action"),
            is_post: attribute(element, "method").eq_ignore_ascii_case("post"),
            accept_charset: charsets.split([' ', ',']).find_map(|label| Encoding::for_label(label.as_bytes())),
            controls: Vec::new(),
        };
        let mut state = self.0.lock();
        state.open.retain(|(_, other)| other.at == tag.at);
        state.open.push((index, tag));
        let shared = self.clone();
        element.on_end_tag(end_tag!(move |_| {
            shared.0.lock().open.clear();
            Ok(())
        }))
    }
}

impl State {
    fn note(&mut self, forms: &[&Form], element: &Element<'_, '_>) {
        // With a `form` attribute it may belong to another form, which posts elsewhere.
        if self.complete.is_some() || element.has_attribute("form") {
            return;
        }
        let name = attribute(element, "name");
        let complete = self.open.iter_mut().position(|(index, tag)| {
            let Some(form) = forms.get(*index) else { return false };
            if form.fields.iter().any(|field| field.name == name) && tag.controls.iter().all(|seen| seen.name != name) {
                let is_password = attribute(element, "type").eq_ignore_ascii_case("password");
                tag.controls.push(Control { name: name.clone(), at: element.source_location().bytes(), is_password });
            }
            tag.controls.len() == form.fields.len()
        });
        self.complete = complete.map(|at| self.open.swap_remove(at));
    }
}

impl OutputSink for Shared {
    fn handle_chunk(&mut self, _: &[u8]) {}

    fn set_encoding(&mut self, charset: AsciiCompatibleEncoding) {
        self.0.lock().charset = Some(charset.into());
    }
}

/// An attribute's value, with the character references that URLs and names are written with; empty if it is missing.
pub fn attribute(element: &Element<'_, '_>, name: &str) -> String {
    let written = element.get_attribute(name).unwrap_or_default();
    let mut parts = written.split('&');
    let mut value = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let known = part.split_once(';').and_then(|(reference, rest)| Some((character(reference)?, rest)));
        let (character, rest) = known.unwrap_or(('&', part));
        value.push(character);
        value.push_str(rest);
    }
    value
}

fn character(reference: &str) -> Option<char> {
    let named = [("amp", '&'), ("lt", '<'), ("gt", '>'), ("quot", '"'), ("apos", '\'')];
    let Some(number) = reference.strip_prefix('#') else {
        return named.into_iter().find(|(name, _)| *name == reference).map(|(_, character)| character);
    };
    let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |digits| (digits, 16));
    char::from_u32(u32::from_str_radix(digits, radix).ok()?)
}
