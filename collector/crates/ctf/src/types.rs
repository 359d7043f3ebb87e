//! The layout of CTF fields. Sizes and alignments are in bits.

use std::ops::RangeInclusive;
use std::rc::Rc;

#[derive(Clone, Copy, Debug)]
pub struct Integer {
    pub size: usize,
    pub signed: bool,
}

pub type Fields = Vec<(String, Rc<Type>)>;
pub type Labels = Vec<(String, RangeInclusive<i128>)>;

#[derive(Debug)]
pub enum Length {
    Fixed(u64),
    Field(String),
}

#[derive(Debug)]
pub enum Kind {
    /// Also a floating-point number, which is only ever skipped.
    Integer(Integer),
    Enum(Integer, Labels),
    String,
    Struct(Fields),
    Variant {
        tag: String,
        options: Fields,
    },
    Array(Rc<Type>, Length),
}

#[derive(Debug)]
pub struct Type {
    pub kind: Kind,
    pub align: usize,
    /// Of nesting, which bounds the decoder's recursion.
    pub depth: usize,
}

impl Type {
    /// `align` is the least alignment. Members can raise it.
    pub fn new(kind: Kind, align: usize) -> Self {
        let deepest = |fields: &Fields| fields.iter().map(|(_, member)| member.depth).max();
        let (inner_align, inner_depth) = match &kind {
            Kind::Struct(fields) => {
                (fields.iter().map(|(_, member)| member.align).max(), deepest(fields))
            }
            Kind::Variant { options, .. } => (None, deepest(options)),
            Kind::Array(element, _) => (Some(element.align), Some(element.depth)),
            Kind::Integer(_) | Kind::Enum(..) | Kind::String => (None, None),
        };
        Self {
            kind,
            align: align.max(inner_align.unwrap_or(1)),
            depth: inner_depth.unwrap_or(0) + 1,
        }
    }
}
