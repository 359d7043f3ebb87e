//! Walks little-endian CTF data along its layout. Arrays and strings are borrowed, not visited.

use std::borrow::Cow;
use std::ffi::CStr;

use crate::Error;
use crate::metadata::Scope;
use crate::types::{Integer, Kind, Length, Type};

/// Layouts that take no space could otherwise make a small packet take any time.
const STEPS_PER_BYTE: usize = 64;
/// Finding a field by name is a linear search.
const MAX_FIELDS: usize = 512;

#[derive(Clone, Copy)]
enum Value<'m, 'a> {
    Number { number: u64, label: &'m str },
    Bytes(&'a [u8]),
}

pub struct Decoder<'m, 'a> {
    bytes: &'a [u8],
    bit: usize,
    steps_left: usize,
    /// What has been read since `forget`. Of two fields with one name, the later counts.
    fields: Vec<(&'m str, Value<'m, 'a>)>,
}

impl<'m, 'a> Decoder<'m, 'a> {
    /// `bytes` must start where the packet does, because alignment counts from there.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, bit: 0, steps_left: (bytes.len() + 1) * STEPS_PER_BYTE, fields: Vec::new() }
    }

    pub fn bit(&self) -> usize {
        self.bit
    }

    pub fn forget(&mut self) {
        self.fields.clear();
    }

    pub fn scope(&mut self, scope: &'m Scope) -> Result<(), Error> {
        self.spend(1)?;
        scope.as_deref().map_or(Ok(()), |layout| self.field("", layout))
    }

    pub fn number<T: TryFrom<u64>>(&self, name: &'static str) -> Result<T, Error> {
        let Some(Value::Number { number, .. }) = self.find(name) else {
            return Err(Error::Field(name));
        };
        T::try_from(number).map_err(|_| Error::Field(name))
    }

    pub fn bytes(&self, name: &'static str) -> Result<&'a [u8], Error> {
        let Some(Value::Bytes(bytes)) = self.find(name) else { return Err(Error::Field(name)) };
        Ok(bytes)
    }

    pub fn text(&self, name: &'static str) -> Result<Cow<'a, str>, Error> {
        self.bytes(name).map(String::from_utf8_lossy)
    }

    fn find(&self, name: &str) -> Option<Value<'m, 'a>> {
        self.fields.iter().rfind(|(known, _)| *known == name).map(|(_, value)| *value)
    }

    fn earlier(&self, name: &str) -> Result<(u64, &'m str), Error> {
        match self.find(name) {
            Some(Value::Number { number, label }) => Ok((number, label)),
            _ => Err(Error::Corrupt("a length or tag names no earlier number")),
        }
    }

    fn spend(&mut self, steps: usize) -> Result<(), Error> {
        match self.steps_left.checked_sub(steps) {
            Some(left) if self.fields.len() < MAX_FIELDS => self.steps_left = left,
            _ => return Err(Error::Corrupt("an event has too many fields")),
        }
        Ok(())
    }

    /// The bytes that hold the next `bits`.
    fn take(&mut self, bits: usize) -> Result<&'a [u8], Error> {
        let end = self.bit.saturating_add(bits);
        let bytes = self.bytes.get(self.bit / 8..end.div_ceil(8)).ok_or(Error::Truncated)?;
        self.bit = end;
        Ok(bytes)
    }

    fn integer(&mut self, integer: Integer) -> Result<i128, Error> {
        let skipped = self.bit % 8;
        let bytes = self.take(integer.size)?;
        let mut window = [0; 16];
        window[..bytes.len()].copy_from_slice(bytes);
        let unused = 128 - integer.size;
        let top = u128::from_le_bytes(window) >> skipped << unused;
        Ok(if integer.signed { top as i128 >> unused } else { (top >> unused) as i128 })
    }

    fn field(&mut self, name: &'m str, layout: &'m Type) -> Result<(), Error> {
        self.spend(1)?;
        self.bit = self.bit.next_multiple_of(layout.align);
        let value = match &layout.kind {
            Kind::Integer(integer) => {
                Value::Number { number: self.integer(*integer)? as u64, label: "" }
            }
            Kind::Enum(integer, labels) => {
                self.spend(labels.len() / STEPS_PER_BYTE)?;
                let number = self.integer(*integer)?;
                let label = labels.iter().find(|(_, range)| range.contains(&number));
                Value::Number { number: number as u64, label: label.map_or("", |(name, _)| name) }
            }
            Kind::String => {
                let rest = self.bytes.get(self.bit / 8..).unwrap_or_default();
                let text = CStr::from_bytes_until_nul(rest).map_err(|_| Error::Truncated)?;
                self.bit += text.to_bytes_with_nul().len() * 8;
                Value::Bytes(text.to_bytes())
            }
            Kind::Struct(members) => {
                return members.iter().try_for_each(|(name, member)| self.field(name, member));
            }
            Kind::Variant { tag, options } => {
                self.spend(options.len() / STEPS_PER_BYTE)?;
                let (_, label) = self.earlier(tag)?;
                let option = options.iter().find(|(name, _)| name == label);
                let (_, option) = option.ok_or(Error::Corrupt("a variant's tag is unknown"))?;
                return self.field(name, option);
            }
            Kind::Array(element, Length::Fixed(length)) => self.array(element, *length)?,
            Kind::Array(element, Length::Field(length)) => {
                self.array(element, self.earlier(length)?.0)?
            }
        };
        self.fields.push((name, value));
        Ok(())
    }

    fn array(&mut self, element: &'m Type, length: u64) -> Result<Value<'m, 'a>, Error> {
        if let Kind::Integer(Integer { size, .. }) = element.kind
            && size % element.align == 0
        {
            let length = usize::try_from(length).unwrap_or(usize::MAX);
            return self.take(size.saturating_mul(length)).map(Value::Bytes);
        }
        let outer = self.fields.len();
        for _ in 0..length {
            self.field("", element)?;
            self.fields.truncate(outer);
        }
        Ok(Value::Bytes(&[]))
    }
}
