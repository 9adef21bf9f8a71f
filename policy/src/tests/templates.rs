//! What templates make of a user.

use portcullis_config::Spanned;

use super::*;
use crate::{Scope, Template};

fn compile(source: &str) -> Result<Template, ConfigError> {
    load("", "", |config| Template::new(config, &Spanned::new(0..1, source.to_owned()), &[]))
}

#[test]
fn values_come_out_as_the_manual_says() {
    let groups = [group("x,admins", &[]), group("staff", &["lab"]), group("hidden", &[])];
    let zoe = user("corp", "Zoë", &groups, &[("DEPARTMENTNUMBER", "4,2")]);
    let scope = Scope::new(&zoe, &["a".into(), "b".into()], &["departmentNumber", "l"], |group| group != "hidden");
    for (source, expected) in [
        ("{{ user.name }} <{{ user.id }}>", Some("Zoë <corp:Zoë>")),
        ("{{ user.name | urlencode }} {{ user.name | base64 }}", Some("Zo%C3%AB Wm/Dqw==")),
        ("{{ user.roles }} {{ user.roles | join(';') }} {{ user.roles | first }}", Some("a,b a;b a")),
        ("{{ user.groups | join(', ') }}", Some("x%2Cadmins, cn=staff%2Cou=Groups%2Cdc=corp")),
        ("{{ user.attributes.departmentNumber }}", Some("4,2")),
        ("{{ user.email | default('none') }}", Some("none")),
        ("{% if 'b' in user.roles %}yes{% endif %}", Some("yes")),
        ("{% if user.email %}yes{% endif %}", None),
        ("mail:{{ user.email }}", None),
        ("mail:{{ user.email | lower }}", None),
        ("in {{ user.attributes.l | join(',') }}", None),
    ] {
        assert_eq!(compile(source).unwrap().render(&scope).unwrap().as_deref(), expected, "{source}");
    }
}

#[test]
fn a_lone_group_cannot_read_as_two_either() {
    let scope = Scope::new(&user("corp", "eve", &[group("x,admins", &[])], &[]), &[], &[""; 0], |_| true);
    assert_eq!(compile("{{ user.groups }}").unwrap().render(&scope).unwrap().unwrap(), "x%2Cadmins");
}

#[test]
fn an_unknown_name_is_refused() {
    for (source, problem) in [
        ("{{ user.nmae }}", "did you mean `user.name`"),
        ("{{ user.attributes.mail }}", "listed in the directory's table"),
        ("{{ user.attributes['mail'] }}", "a name that no user has"),
        ("{{ login.password }}", "know no `login.password`"),
        ("{{ user.name | shout }}", "shout"),
        ("{{ user.name", "broken"),
    ] {
        let error = compile(source).err().unwrap().to_string();
        assert!(error.contains(problem), "{error}");
    }
}
