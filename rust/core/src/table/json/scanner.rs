//! A recursive descent validator for JSON on a single line.

use std::ops::Range;

use super::strings::{parse_unicode_escape, skip_string_content};

/// The maximum nesting depth of arrays and objects.
pub const MAX_DEPTH: usize = 200;

pub enum ScanError {
    /// A syntax error, with a description of the expected token.
    Expected(&'static str),
    DepthLimitExceeded,
}

type ScanResult<T = ()> = Result<T, ScanError>;

/// The byte ranges of one member of an object.
pub struct Member {
    pub key: Range<usize>,
    pub value: Range<usize>,
}

pub struct Scanner<'a> {
    bytes: &'a [u8],
    /// The current byte offset. After a failed scan, it is the offset of the error.
    pub offset: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, offset: 0 }
    }

    /// Validates the input as one value. If it is an object, calls `on_member` for each member.
    pub fn scan_line(&mut self, on_member: &mut dyn FnMut(Member)) -> ScanResult {
        match self.skip_whitespace() {
            b'{' => self.scan_object(1, on_member)?,
            _ => self.scan_value(0)?,
        }
        self.skip_whitespace();
        if self.offset < self.bytes.len() {
            return Err(ScanError::Expected("the end of the line"));
        }
        Ok(())
    }

    /// Returns the current byte, or 0 at the end of the input.
    #[inline]
    fn peek_byte(&self) -> u8 {
        self.bytes.get(self.offset).copied().unwrap_or(0)
    }

    /// Skips spaces and tabs, and returns the next byte without consuming it.
    #[inline]
    fn skip_whitespace(&mut self) -> u8 {
        while matches!(self.peek_byte(), b' ' | b'\t') {
            self.offset += 1;
        }
        self.peek_byte()
    }

    /// Consumes the next token if it is `expected`, and returns whether it was.
    #[inline]
    fn accept_token(&mut self, expected: u8) -> bool {
        let is_match = self.skip_whitespace() == expected;
        self.offset += usize::from(is_match);
        is_match
    }

    fn scan_value(&mut self, depth: usize) -> ScanResult {
        match self.skip_whitespace() {
            b'"' => self.scan_string(),
            b'{' | b'[' if depth == MAX_DEPTH => Err(ScanError::DepthLimitExceeded),
            b'{' => self.scan_object(depth + 1, &mut drop),
            b'[' => self.scan_items(b']', "a comma or ]", |scanner| scanner.scan_value(depth + 1)),
            _ => self.scan_scalar(),
        }
    }

    fn scan_object(&mut self, depth: usize, on_member: &mut dyn FnMut(Member)) -> ScanResult {
        self.scan_items(b'}', "a comma or }", |scanner| {
            if scanner.skip_whitespace() != b'"' {
                return Err(ScanError::Expected("a key in double quotes"));
            }
            let key = scanner.capture_span(Self::scan_string)?;
            if !scanner.accept_token(b':') {
                return Err(ScanError::Expected("a colon"));
            }
            scanner.skip_whitespace();
            let value = scanner.capture_span(|scanner| scanner.scan_value(depth))?;
            on_member(Member { key, value });
            Ok(())
        })
    }

    /// Returns the byte range that `scan_token` consumes.
    fn capture_span(
        &mut self,
        scan_token: impl FnOnce(&mut Self) -> ScanResult,
    ) -> ScanResult<Range<usize>> {
        let start = self.offset;
        scan_token(self).map(|()| start..self.offset)
    }

    /// Scans an opening bracket, comma-separated items and `closing_bracket`.
    fn scan_items(
        &mut self,
        closing_bracket: u8,
        expected: &'static str,
        mut scan_item: impl FnMut(&mut Self) -> ScanResult,
    ) -> ScanResult {
        self.offset += 1;
        if self.accept_token(closing_bracket) {
            return Ok(());
        }
        scan_item(self)?;
        while self.accept_token(b',') {
            scan_item(self)?;
        }
        self.accept_token(closing_bracket).then_some(()).ok_or(ScanError::Expected(expected))
    }

    fn scan_string(&mut self) -> ScanResult {
        let bytes = self.bytes;
        let mut offset = self.offset + 1;
        let result = loop {
            offset += skip_string_content(&bytes[offset..]);
            match bytes[offset..] {
                [b'"', ..] => break Ok(()),
                [b'\\', b'n' | b'"' | b'\\' | b'/' | b't' | b'r' | b'b' | b'f', ..] => offset += 2,
                [b'\\', ..] if parse_unicode_escape(&bytes[offset..]).is_some() => offset += 6,
                [b'\\', ..] => break Err(ScanError::Expected("a valid escape")),
                [] => break Err(ScanError::Expected("a closing quote")),
                _ => break Err(ScanError::Expected("an escape for a control character")),
            }
        };
        self.offset = offset + usize::from(result.is_ok());
        result
    }

    fn scan_scalar(&mut self) -> ScanResult {
        let remaining = &self.bytes[self.offset..];
        let count_digits =
            |start: usize| remaining[start..].iter().take_while(|b| b.is_ascii_digit()).count();
        let mut len = usize::from(remaining.first() == Some(&b'-'));
        if count_digits(len) == 0 {
            let literals = ["null", "true", "false", "NaN", "Infinity", "-Infinity"];
            let literal = literals.iter().find(|literal| remaining.starts_with(literal.as_bytes()));
            self.offset += literal.ok_or(ScanError::Expected("a value"))?.len();
            return Ok(());
        }
        len += if remaining[len] == b'0' { 1 } else { count_digits(len) };
        if remaining.get(len) == Some(&b'.') && count_digits(len + 1) > 0 {
            len += 1 + count_digits(len + 1);
        }
        if matches!(remaining.get(len), Some(b'e' | b'E')) {
            let has_sign = matches!(remaining.get(len + 1), Some(b'+' | b'-'));
            let exponent_start = len + 1 + usize::from(has_sign);
            if count_digits(exponent_start) > 0 {
                len = exponent_start + count_digits(exponent_start);
            }
        }
        self.offset += len;
        Ok(())
    }
}
