//! Splits TSDL, the language of CTF metadata, into tokens.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    Word(&'a str),
    Number(u64),
    /// Without its quotes. Escapes are left as they are.
    Text(&'a str),
    Sign(&'a str),
    Invalid,
    End,
}

#[derive(Clone)]
pub struct Lexer<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, rest: text }
    }

    pub fn line(&self) -> usize {
        self.text[..self.text.len() - self.rest.len()].matches('\n').count() + 1
    }

    pub fn peek(&mut self) -> Token<'a> {
        self.skip_space();
        self.clone().take()
    }

    pub fn take(&mut self) -> Token<'a> {
        self.skip_space();
        let Some(first) = self.rest.chars().next() else { return Token::End };
        if first == '"' {
            return self.quoted();
        }
        if !is_word(first) {
            let long = [":=", "..."].into_iter().find(|sign| self.rest.starts_with(sign));
            return Token::Sign(self.advance(long.map_or(first.len_utf8(), str::len)));
        }
        let word = self.advance(self.rest.find(|c| !is_word(c)).unwrap_or(self.rest.len()));
        if !first.is_ascii_digit() {
            return Token::Word(word);
        }
        match word.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => word.parse(),
        }
        .map_or(Token::Invalid, Token::Number)
    }

    fn advance(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn skip_space(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let close = match self.rest.get(..2) {
                Some("/*") => "*/",
                Some("//") => "\n",
                _ => return,
            };
            self.rest = self.rest[2..].split_once(close).map_or("", |(_, after)| after);
        }
    }

    fn quoted(&mut self) -> Token<'a> {
        let mut bytes = self.rest.bytes().enumerate().skip(1);
        while let Some((index, byte)) = bytes.next() {
            match byte {
                b'\\' => _ = bytes.next(),
                b'"' => return Token::Text(&self.advance(index + 1)[1..index]),
                _ => {}
            }
        }
        Token::Invalid
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
