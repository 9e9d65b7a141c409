//! The tokens of JSON, taken from the front of a slice.
//!
//! Each function takes no more than `serde_json` does, and gives `None` for the rest.

/// How deep [`skip_value`] goes, which bounds its stack.
const MOST_DEPTH: u8 = 32;
/// Times a byte, it gives a word of eight such bytes.
const EACH: u64 = u64::MAX / 0xFF;

/// Takes one byte, and the spaces around it.
#[inline(always)]
pub fn punctuation(rest: &mut &[u8], byte: u8) -> Option<()> {
    // With no space before it, which is usual, one look is enough.
    match rest {
        [first, tail @ ..] if *first == byte => {
            *rest = tail;
            skip_spaces(rest);
            Some(())
        }
        _ => (next_mark(rest)? == byte).then_some(()),
    }
}

/// Takes the next byte, and the spaces around it.
#[inline(always)]
pub fn next_mark(rest: &mut &[u8]) -> Option<u8> {
    skip_spaces(rest);
    let mark = *rest.split_off_first()?;
    skip_spaces(rest);
    Some(mark)
}

#[inline(always)]
pub fn literal(rest: &mut &[u8], expected: &[u8]) -> Option<()> {
    let found = rest.split_off(..expected.len())?;
    found.iter().zip(expected).all(|(a, b)| a == b).then_some(())
}

#[inline(always)]
fn skip_spaces(rest: &mut &[u8]) {
    while let [b' ', tail @ ..] = rest {
        *rest = tail;
    }
}

/// Text, up to a quote, an escape or a control character.
#[inline(always)]
fn text<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let ascii = ascii_text_length(rest);
    if rest.get(ascii)?.is_ascii() {
        return rest.split_off(..ascii);
    }
    let other = rest[ascii..].iter().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?;
    rest.split_off(..ascii + other).filter(|text| str::from_utf8(&text[ascii..]).is_ok())
}

/// How far such text is ASCII. It looks at eight bytes at a time.
#[inline(always)]
fn ascii_text_length(bytes: &[u8]) -> usize {
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        // A byte borrows, and so gets its top bit, if it is below what is taken from it.
        let below = |word: u64, byte: u8| word.wrapping_sub(EACH * u64::from(byte));
        let equal = |byte: u8| below(word ^ (EACH * u64::from(byte)), 1);
        let ends = (word | below(word, b' ') | equal(b'"') | equal(b'\\')) & (EACH * 0x80);
        if ends != 0 {
            return index * 8 + ends.trailing_zeros() as usize / 8;
        }
    }
    let is_text = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..b' ' | 0x80..);
    words.len() * 8 + tail.iter().take_while(is_text).count()
}

/// A string with no escapes.
#[inline(always)]
pub fn plain_string<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    literal(rest, b"\"")?;
    let text = text(rest)?;
    literal(rest, b"\"")?;
    Some(text)
}

/// Any string, which is given to `take` in pieces.
pub fn string(rest: &mut &[u8], mut take: impl FnMut(&[u8])) -> Option<()> {
    literal(rest, b"\"")?;
    loop {
        take(text(rest)?);
        match rest.split_off_first()? {
            b'"' => return Some(()),
            b'\\' => take(escape(rest)?.encode_utf8(&mut [0; 4]).as_bytes()),
            _ => return None,
        }
    }
}

/// What follows a backslash.
fn escape(rest: &mut &[u8]) -> Option<char> {
    Some(match rest.split_off_first()? {
        same @ (b'"' | b'\\' | b'/') => char::from(*same),
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        b'u' => {
            let first = code_unit(rest)?;
            if let Some(whole) = char::from_u32(first.into()) {
                return Some(whole);
            }
            literal(rest, b"\\u")?;
            char::decode_utf16([first, code_unit(rest)?]).next()?.ok()?
        }
        _ => return None,
    })
}

fn code_unit(rest: &mut &[u8]) -> Option<u16> {
    let mut digits = rest.split_off(..4)?.iter();
    digits.try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
}

/// One digit or more.
#[inline(always)]
fn digits<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let end = rest.iter().position(|byte| !byte.is_ascii_digit())?;
    rest.split_off(..end).filter(|digits| !digits.is_empty())
}

/// Digits with no zero before them.
#[inline(always)]
fn whole_part<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    digits(rest).filter(|digits| !matches!(digits, [b'0', _, ..]))
}

/// A fraction or an exponent after it fails the next token.
#[inline(always)]
pub fn unsigned(rest: &mut &[u8]) -> Option<u64> {
    const SAFE_DIGITS: usize = 19;
    let (mut number, mut length) = rest.first_chunk().map_or((0, 0), leading_digits);
    while let digit @ 0..10 = rest.get(length)?.wrapping_sub(b'0') {
        number = number.wrapping_mul(10).wrapping_add(digit.into());
        length += 1;
    }
    match rest.split_off(..length)? {
        [] | [b'0', _, ..] => None,
        _ if length <= SAFE_DIGITS => Some(number),
        digits => str::from_utf8(digits).ok()?.parse().ok(),
    }
}

/// The value and the count of the digits that the bytes begin with. No branch follows the count,
/// which varies from row to row.
#[inline(always)]
fn leading_digits(bytes: &[u8; 8]) -> (u64, usize) {
    let values = u64::from_le_bytes(*bytes) ^ (EACH * u64::from(b'0'));
    let others = (values | values.wrapping_add(EACH * (0x80 - 10))) & (EACH * 0x80);
    let count = others.trailing_zeros() / 8;
    let digits = values.unbounded_shl(64 - 8 * count);
    let twos = (digits * 10 + (digits >> 8)) & 0x00FF_00FF_00FF_00FF;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_FFFF_0000_FFFF;
    ((fours * 10_000 + (fours >> 32)) & 0xFFFF_FFFF, count as usize)
}

#[inline(always)]
pub fn signed(rest: &mut &[u8]) -> Option<i64> {
    if let [b'-', tail @ ..] = rest {
        *rest = tail;
        return 0i64.checked_sub_unsigned(unsigned(rest)?);
    }
    unsigned(rest)?.try_into().ok()
}

/// The text of any number.
fn number<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let start = *rest;
    if let [b'-', tail @ ..] = rest {
        *rest = tail;
    }
    whole_part(rest)?;
    if let [b'.', tail @ ..] = rest {
        *rest = tail;
        digits(rest)?;
    }
    if let [b'e' | b'E', b'+' | b'-', tail @ ..] | [b'e' | b'E', tail @ ..] = rest {
        *rest = tail;
        digits(rest)?;
    }
    start.get(..start.len() - rest.len())
}

/// A finite number.
pub fn double(rest: &mut &[u8]) -> Option<f64> {
    str::from_utf8(number(rest)?).ok()?.parse().ok().filter(|number: &f64| number.is_finite())
}

#[inline(always)]
pub fn boolean(rest: &mut &[u8]) -> Option<bool> {
    let is_true = *rest.first()? == b't';
    literal(rest, if is_true { b"true" } else { b"false" })?;
    Some(is_true)
}

/// Skips any value.
#[inline(always)]
pub fn skip(rest: &mut &[u8]) -> Option<()> {
    let start = *rest;
    if plain_string(rest).is_some() {
        return Some(());
    }
    *rest = start;
    skip_value(rest, MOST_DEPTH)
}

/// The text of any value.
pub fn raw_value<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let start = *rest;
    skip_value(rest, MOST_DEPTH)?;
    start.get(..start.len() - rest.len())
}

fn skip_value(rest: &mut &[u8], depth_left: u8) -> Option<()> {
    match rest.first()? {
        b'"' => string(rest, |_| {}),
        b't' | b'f' => boolean(rest).map(drop),
        b'n' => literal(rest, b"null"),
        b'[' => skip_items(rest, b']', depth_left.checked_sub(1)?),
        b'{' => skip_items(rest, b'}', depth_left.checked_sub(1)?),
        _ => number(rest).map(drop),
    }
}

fn skip_items(rest: &mut &[u8], closer: u8, depth_left: u8) -> Option<()> {
    next_mark(rest)?;
    if rest.first() == Some(&closer) {
        return punctuation(rest, closer);
    }

    loop {
        if closer == b'}' {
            string(rest, |_| {})?;
            punctuation(rest, b':')?;
        }
        skip_value(rest, depth_left)?;
        match next_mark(rest)? {
            b',' => {}
            mark => return (mark == closer).then_some(()),
        }
    }
}
