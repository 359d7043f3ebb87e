//! Parses the part of TSDL that LTTng writes.

use std::collections::HashMap;
use std::rc::Rc;

use crate::Error;
use crate::lexer::{Lexer, Token};
use crate::types::{Fields, Integer, Kind, Labels, Length, Type};

const MAX_DEPTH: usize = 32;
const MAX_ALIGN: usize = 1 << 16;
/// As in `unsigned long long int`.
const MAX_ALIAS_WORDS: usize = 4;

enum Entry<'a> {
    Number(i128),
    Text(&'a str),
    Type(Rc<Type>),
}

/// The settings between braces, as in `event { id = 0; fields := struct {...}; }`.
#[derive(Default)]
pub struct Block<'a>(HashMap<String, Entry<'a>>);

impl<'a> Block<'a> {
    pub fn number<T: TryFrom<i128>>(&self, key: &str) -> Option<T> {
        let Entry::Number(number) = self.0.get(key)? else { return None };
        T::try_from(*number).ok()
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        let Entry::Text(text) = self.0.get(key)? else { return None };
        Some(text)
    }

    pub fn layout(&self, key: &str) -> Option<Rc<Type>> {
        let Entry::Type(layout) = self.0.get(key)? else { return None };
        Some(layout.clone())
    }
}

pub struct Parser<'a> {
    lexer: Lexer<'a>,
    /// By their name in the text, such as `unsigned long` or `struct packet_context`.
    named: HashMap<String, Rc<Type>>,
    depth: usize,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { lexer: Lexer::new(text), named: HashMap::new(), depth: 0 }
    }

    /// The next top-level block and its keyword. Types declared before it are remembered.
    pub fn next_block(&mut self) -> Result<Option<(&'a str, Block<'a>)>, Error> {
        loop {
            match self.lexer.peek() {
                Token::End => return Ok(None),
                Token::Word(keyword @ ("trace" | "env" | "clock" | "stream" | "event")) => {
                    self.lexer.take();
                    let block = self.block()?;
                    self.expect(";")?;
                    return Ok(Some((keyword, block)));
                }
                Token::Word("typealias") => self.alias()?,
                _ => _ = self.layout()?,
            }
            self.expect(";")?;
        }
    }

    pub fn error(&self, problem: impl Into<String>) -> Error {
        Error::Syntax { line: self.lexer.line(), problem: problem.into() }
    }

    fn accept(&mut self, text: &str) -> bool {
        let found = matches!(self.lexer.peek(), Token::Sign(t) | Token::Word(t) if t == text);
        if found {
            self.lexer.take();
        }
        found
    }

    fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.accept(text) { Ok(()) } else { Err(self.error(format!("expected `{text}`"))) }
    }

    fn optional_word(&mut self) -> Option<&'a str> {
        let Token::Word(word) = self.lexer.peek() else { return None };
        self.lexer.take();
        Some(word)
    }

    fn word(&mut self) -> Result<&'a str, Error> {
        self.optional_word().ok_or_else(|| self.error("expected a name"))
    }

    fn path(&mut self) -> Result<Vec<&'a str>, Error> {
        let mut words = vec![self.word()?];
        while self.accept(".") {
            words.push(self.word()?);
        }
        Ok(words)
    }

    /// A reference to an earlier field, reduced to that field's own name.
    fn reference(&mut self) -> Result<String, Error> {
        Ok(field_name(self.path()?.pop().unwrap_or_default()))
    }

    fn number(&mut self) -> Result<i128, Error> {
        let sign = if self.accept("-") { -1 } else { 1 };
        match self.lexer.take() {
            Token::Number(number) => Ok(sign * i128::from(number)),
            _ => Err(self.error("expected a number")),
        }
    }

    fn block(&mut self) -> Result<Block<'a>, Error> {
        let mut block = Block::default();
        self.expect("{")?;
        while !self.accept("}") {
            let key = self.path()?.join(".");
            let entry = if self.accept(":=") {
                Entry::Type(self.layout()?)
            } else {
                self.expect("=")?;
                match self.lexer.peek() {
                    Token::Text(text) => {
                        self.lexer.take();
                        Entry::Text(text)
                    }
                    Token::Word(_) => Entry::Text(self.path()?[0]),
                    _ => Entry::Number(self.number()?),
                }
            };
            self.expect(";")?;
            block.0.insert(key, entry);
        }
        Ok(block)
    }

    fn alias(&mut self) -> Result<(), Error> {
        self.expect("typealias")?;
        let layout = self.layout()?;
        self.expect(":=")?;
        let words: Vec<_> = std::iter::from_fn(|| self.optional_word()).collect();
        self.named.insert(words.join(" "), layout);
        Ok(())
    }

    fn make(&self, kind: Kind, align: usize) -> Result<Rc<Type>, Error> {
        let layout = Type::new(kind, align);
        if !align.is_power_of_two() || align > MAX_ALIGN {
            return Err(self.error(format!("{align} is not a usable alignment")));
        }
        if layout.depth > MAX_DEPTH {
            return Err(self.too_deep());
        }
        Ok(Rc::new(layout))
    }

    fn too_deep(&self) -> Error {
        self.error(format!("types are nested more than {MAX_DEPTH} deep"))
    }

    fn layout(&mut self) -> Result<Rc<Type>, Error> {
        if self.depth == MAX_DEPTH {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let layout = match self.word()? {
            "integer" => self.scalar(&["size"]),
            "floating_point" => self.scalar(&["exp_dig", "mant_dig"]),
            "string" => self.string(),
            "enum" => self.enumeration(),
            "struct" => self.structure(),
            "variant" => self.variant(),
            word => self.aliased(word),
        };
        self.depth -= 1;
        layout
    }

    /// `parts` are the settings that add up to its size.
    fn scalar(&mut self, parts: &[&str]) -> Result<Rc<Type>, Error> {
        let block = self.block()?;
        let size = parts.iter().map(|part| usize::from(block.number(part).unwrap_or(0u8))).sum();
        if !(1..=64).contains(&size) {
            return Err(self.error("a number must have 1 to 64 bits"));
        }
        let signed = block.text("signed") == Some("true") || block.number("signed") == Some(1);
        let align = block.number("align").unwrap_or(if size % 8 == 0 { 8 } else { 1 });
        self.make(Kind::Integer(Integer { size, signed }), align)
    }

    fn string(&mut self) -> Result<Rc<Type>, Error> {
        if self.lexer.peek() == Token::Sign("{") {
            self.block()?;
        }
        self.make(Kind::String, 8)
    }

    fn enumeration(&mut self) -> Result<Rc<Type>, Error> {
        self.optional_word();
        self.expect(":")?;
        let base = self.layout()?;
        let Kind::Integer(integer) = base.kind else {
            return Err(self.error("an enumeration must be an integer"));
        };
        let mut labels = Labels::new();
        self.expect("{")?;
        while !self.accept("}") {
            let (Token::Word(label) | Token::Text(label)) = self.lexer.take() else {
                return Err(self.error("expected a label"));
            };
            let next = labels.last().map_or(0, |(_, range)| range.end() + 1);
            let low = if self.accept("=") { self.number()? } else { next };
            let high = if self.accept("...") { self.number()? } else { low };
            labels.push((field_name(label), low..=high));
            self.accept(",");
        }
        self.make(Kind::Enum(integer, labels), base.align)
    }

    fn structure(&mut self) -> Result<Rc<Type>, Error> {
        let name = self.optional_word().map(|name| format!("struct {name}"));
        if let Some(name) = &name
            && self.lexer.peek() != Token::Sign("{")
        {
            return self.named.get(name).cloned().ok_or_else(|| self.error("unknown structure"));
        }
        let fields = self.fields()?;
        let mut align = 1;
        if self.accept("align") {
            self.expect("(")?;
            align = self.number()?.try_into().unwrap_or(0);
            self.expect(")")?;
        }
        let layout = self.make(Kind::Struct(fields), align)?;
        self.named.extend(name.map(|name| (name, layout.clone())));
        Ok(layout)
    }

    fn variant(&mut self) -> Result<Rc<Type>, Error> {
        self.optional_word();
        self.expect("<")?;
        let tag = self.reference()?;
        self.expect(">")?;
        let options = self.fields()?;
        self.make(Kind::Variant { tag, options }, 1)
    }

    fn aliased(&mut self, first: &str) -> Result<Rc<Type>, Error> {
        let mut name = first.to_owned();
        let mut ahead = self.lexer.clone();
        let mut longest = self.named.get(&name);
        for _ in 1..MAX_ALIAS_WORDS {
            let Token::Word(word) = ahead.take() else { break };
            name = format!("{name} {word}");
            if let Some(layout) = self.named.get(&name) {
                longest = Some(layout);
                self.lexer = ahead.clone();
            }
        }
        longest.cloned().ok_or_else(|| self.error("unknown type"))
    }

    fn fields(&mut self) -> Result<Fields, Error> {
        let mut fields = Fields::new();
        self.expect("{")?;
        while !self.accept("}") {
            let mut layout = self.layout()?;
            let name = field_name(self.word()?);
            let mut lengths = Vec::new();
            while self.accept("[") {
                lengths.push(match self.lexer.peek() {
                    Token::Number(length) => {
                        self.lexer.take();
                        Length::Fixed(length)
                    }
                    _ => Length::Field(self.reference()?),
                });
                self.expect("]")?;
            }
            for length in lengths.into_iter().rev() {
                layout = self.make(Kind::Array(layout, length), 1)?;
            }
            self.expect(";")?;
            fields.push((name, layout));
        }
        Ok(fields)
    }
}

/// LTTng puts an underscore before names, to keep them apart from keywords.
fn field_name(word: &str) -> String {
    word.strip_prefix('_').unwrap_or(word).to_owned()
}
