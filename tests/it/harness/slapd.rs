pub struct Slapd;
