//! An entry from a search (RFC 4511, section 4.5.2). Read here, because ldap3's own reader panics on a malformed one.

use std::fmt::Write;

use ldap3::asn1::StructureTag;
use portcullis_common::dn;
use portcullis_common::user::fold;

pub struct Entry {
    pub dn: String,
    attributes: Vec<(Vec<u8>, Vec<Vec<u8>>)>,
}

impl Entry {
    pub fn parse(tag: StructureTag) -> Option<Self> {
        let [dn, attributes] = tag.match_id(4)?.expect_constructed()?.try_into().ok()?;
        // A bind with an empty DN would be an anonymous one.
        let dn = String::from_utf8(dn.expect_primitive()?).ok().filter(|dn| !dn.is_empty())?;
        let attributes = attributes.expect_constructed()?.into_iter().map(|attribute| {
            let [name, values] = attribute.expect_constructed()?.try_into().ok()?;
            let values = values.expect_constructed()?.into_iter().map(StructureTag::expect_primitive);
            Some((name.expect_primitive()?, values.collect::<Option<_>>()?))
        });
        Some(Self { dn, attributes: attributes.collect::<Option<_>>()? })
    }

    /// The attribute's values, but for any that are not text.
    pub fn texts<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.values(name).filter_map(|value| str::from_utf8(value).ok())
    }

    /// Of several values, the one that the DN is made from, or else the least: a server keeps them in no order.
    pub fn main_text<'a>(&'a self, name: &'a str) -> Option<&'a str> {
        if self.texts(name).nth(1).is_none() {
            return self.texts(name).next();
        }
        let naming = fold(&dn::first_value(&self.dn));
        self.texts(name).find(|value| fold(value) == naming).or_else(|| self.texts(name).min())
    }

    /// The attribute's value as an id: as it is if it is plain text, or else in hexadecimal after a `#`.
    pub fn identifier(&self, name: &str) -> Option<String> {
        let value = self.values(name).min().filter(|value| !value.is_empty())?;
        if value.iter().all(|&byte| byte.is_ascii_graphic() && byte != b'#') {
            return String::from_utf8(value.clone()).ok();
        }
        value.iter().try_fold("#".to_owned(), |mut hex, byte| write!(hex, "{byte:02x}").map(|()| hex)).ok()
    }

    fn values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Vec<u8>> {
        let named = self.attributes.iter().filter(|(own, _)| own.eq_ignore_ascii_case(name.as_bytes()));
        named.flat_map(|(_, values)| values)
    }
}

#[cfg(test)]
mod tests {
    use ldap3::asn1::{PL, TagClass};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn tag(payload: PL) -> StructureTag {
        StructureTag { class: TagClass::Universal, id: 4, payload }
    }

    fn text(value: &[u8]) -> StructureTag {
        tag(PL::P(value.to_vec()))
    }

    fn entry(dn: &str, values: &[&[u8]]) -> Option<Entry> {
        let attribute = tag(PL::C(vec![text(b"UID"), tag(PL::C(values.iter().map(|value| text(value)).collect()))]));
        Entry::parse(tag(PL::C(vec![text(dn.as_bytes()), tag(PL::C(vec![attribute]))])))
    }

    #[test]
    fn an_entry_goes_by_the_name_in_its_dn() {
        assert_eq!(entry("uid=Zed,dc=x", &[b"admin", b"zed"]).unwrap().main_text("uid"), Some("zed"));
        assert_eq!(entry("cn=Z,dc=x", &[b"zed", b"ada"]).unwrap().main_text("uid"), Some("ada"));
        assert!(entry("", &[b"ada"]).is_none());
    }

    #[test]
    fn a_binary_id_cannot_pass_for_a_text_one() {
        let id = |value: &[u8]| entry("cn=x", &[value]).unwrap().identifier("uid").unwrap();
        assert_eq!([id(b"\xff\x00"), id(b"ff00"), id(b"#ff00")], ["#ff00", "ff00", "#2366663030"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_structure_is_read_or_refused(
            structure in prop::collection::vec(any::<u8>(), 0..3).prop_map(|bytes| tag(PL::P(bytes)))
                .prop_recursive(5, 24, 2, |inner| prop::collection::vec(inner, 0..3).prop_map(|tags| tag(PL::C(tags))))
        ) {
            prop_assert!(Entry::parse(structure).is_none_or(|entry| !entry.dn.is_empty()));
        }
    }
}
