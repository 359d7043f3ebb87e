//! What the numbers in records mean.

use serde::{Deserialize, Serialize};

/// A record has 11 bits for its number.
pub const NUMBERS: usize = 1 << 11;

// The annotations of `common.toml` that shape a trace.
pub const ERROR: u16 = 1;
pub const OBJECT: u16 = 2;
pub const PG: u16 = 3;
pub const PEER: u16 = 4;
pub const CUT: u16 = 50;
pub const DETACHED: u16 = 51;
pub const SLOW: u16 = 52;
pub const STUCK: u16 = 53;
pub const UNSAMPLED: u16 = 54;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    None,
    Send,
    Network,
    Receive,
    /// Has a child in another process, with no message between them.
    Call,
    /// The sides of a call between applications, which other tracers may follow too.
    Server,
    Client,
    // The rest are keys with a text.
    /// Replaces the name of the span's stage.
    Name,
    /// `KEY=VALUE`.
    Tag,
    /// All 32 digits of the trace's id.
    TraceId,
    /// The id of a root's parent, which another process or another tracer recorded.
    Caller,
}

impl Role {
    fn in_application(name: &str) -> Option<Self> {
        Some(match name {
            "app.server" => Self::Server,
            "app.client" => Self::Client,
            "name" => Self::Name,
            "tag" => Self::Tag,
            "trace_id" => Self::TraceId,
            "caller" => Self::Caller,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Integer,
    Text,
    Entity,
    Pg,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    pub role: Role,
    pub format: Format,
    pub asynchronous: bool,
    pub background: bool,
    pub in_kernel: bool,
}

const COMPILED: &[(u16, &str, &str, &str, Traits)] =
    include!(concat!(env!("OUT_DIR"), "/catalogue.rs"));

#[derive(Clone, Debug)]
pub struct Entry {
    pub name: String,
    pub kind: String,
    pub layer: String,
    known: bool,
}

/// The catalogue of this build, and the names that newer programs have sent for other numbers.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Catalogue {
    entries: Vec<Entry>,
    traits: Vec<Traits>,
    /// For each sending stage, the network stage of its layer.
    networks: Vec<u16>,
    learnt: String,
}

impl Default for Catalogue {
    fn default() -> Self {
        let unknown = |number| Entry {
            name: format!("unknown.{number}"),
            kind: "work".into(),
            layer: "app".into(),
            known: false,
        };
        let mut catalogue = Self {
            entries: (0..NUMBERS).map(unknown).collect(),
            traits: vec![Traits::default(); NUMBERS],
            networks: vec![0; NUMBERS],
            learnt: String::new(),
        };
        for &(number, name, kind, layer, traits) in COMPILED {
            catalogue.traits[usize::from(number)] = traits;
            catalogue.define(number.into(), name, kind, layer);
            let networks = COMPILED.iter().filter(|row| row.4.role == Role::Network);
            catalogue.networks[usize::from(number)] =
                networks.max_by_key(|row| row.3 == layer).map_or(0, |row| row.0);
        }
        catalogue
    }
}

impl Catalogue {
    pub fn entry(&self, number: u16) -> &Entry {
        &self.entries[usize::from(number)]
    }

    pub fn traits(&self, number: u16) -> Traits {
        self.traits[usize::from(number)]
    }

    pub fn number(&self, name: &str) -> Option<u16> {
        self.entries.iter().position(|entry| entry.name == name).map(|number| number as u16)
    }

    pub(crate) fn network_after(&self, send: u16) -> u16 {
        self.networks[usize::from(send)]
    }

    /// Takes the numbers that are still unknown from a batch's `names`.
    pub(crate) fn learn(&mut self, names: &str) {
        for line in names.split_terminator(';').filter(|line| line.len() <= 200) {
            let mut words = line.split(' ');
            if let Some(Ok(number)) = words.next().map(str::parse::<usize>)
                && self.entries.get(number).is_some_and(|entry| !entry.known)
                && let [name, kind, layer] = words.collect::<Vec<_>>()[..]
            {
                self.define(number, name, kind, layer);
                self.learnt.extend([line, ";"]);
            }
        }
    }

    fn define(&mut self, number: usize, name: &str, kind: &str, layer: &str) {
        self.entries[number] =
            Entry { name: name.into(), kind: kind.into(), layer: layer.into(), known: true };
        let traits = &mut self.traits[number];
        traits.role = Role::in_application(name).filter(|_| layer == "app").unwrap_or(traits.role);
    }
}

impl From<String> for Catalogue {
    fn from(learnt: String) -> Self {
        let mut catalogue = Self::default();
        catalogue.learn(&learnt);
        catalogue
    }
}

impl From<Catalogue> for String {
    fn from(catalogue: Catalogue) -> Self {
        catalogue.learnt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_constants_are_those_of_the_catalogue() {
        let catalogue = Catalogue::default();
        let names = [ERROR, OBJECT, PG, PEER, CUT, DETACHED, SLOW, STUCK, UNSAMPLED]
            .map(|number| catalogue.entry(number).name.as_str());
        assert_eq!(names.join(" "), "error object pg peer cut detached slow stuck unsampled");
    }

    #[test]
    fn only_unknown_numbers_are_learnt_and_they_are_saved() {
        let mut catalogue = Catalogue::default();
        catalogue.learn("1 other key common;2000 my.stage wait app;9999 far work app;2001 short;");
        let catalogue = Catalogue::from(String::from(catalogue));
        let names = [1, 2000, 2001].map(|number| catalogue.entry(number).name.as_str());
        assert_eq!(names, ["error", "my.stage", "unknown.2001"]);
    }
}
