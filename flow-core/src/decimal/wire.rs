//! A decimal as a cell holds it: unscaled, big-endian, and with its sign bit flipped, so that the
//! bytes sort as the numbers do.

use smallvec::SmallVec;

use crate::{Result, bail};

const SIGN_BIT: u8 = 0x80;
const I128_BYTES: usize = size_of::<i128>();

/// The bytes of a cell.
pub type WireBytes = SmallVec<[u8; I128_BYTES]>;

/// How many bytes a decimal of this precision takes.
pub fn width(precision: u8) -> usize {
    match precision {
        ..=9 => 4,
        10..=18 => 8,
        19..=38 => 16,
        _ => 32,
    }
}

fn check_precision(unscaled: i128, precision: u8) -> Result {
    let limit = 10u128.checked_pow(precision.into());
    if limit.is_some_and(|limit| unscaled.unsigned_abs() >= limit) {
        bail!("the digits {unscaled} are more than the decimal's {precision}; raise its precision");
    }
    Ok(())
}

/// The bytes of the [`Cell::String`](crate::row::Cell::String) that holds an unscaled value.
///
/// A value with more than `precision` digits is an error.
pub fn to_wire(unscaled: i128, precision: u8) -> Result<WireBytes> {
    check_precision(unscaled, precision)?;

    let width = width(precision);
    let mut bytes = SmallVec::new();
    bytes.resize(width.saturating_sub(I128_BYTES), sign_extension(unscaled < 0));
    bytes.extend_from_slice(&unscaled.to_be_bytes()[I128_BYTES.saturating_sub(width)..]);
    bytes[0] ^= SIGN_BIT;
    Ok(bytes)
}

/// The unscaled value in a cell's bytes. NaN and the infinities are errors.
pub fn from_wire(bytes: &[u8], precision: u8) -> Result<i128> {
    let width = width(precision);
    if bytes.len() != width {
        bail!("a decimal of {precision} digits has {width} bytes, not {}", bytes.len());
    }
    if let Some(name) = special_value(bytes) {
        bail!("the decimal is {name}, which has no digits; replace it with a number or null");
    }

    let extension = sign_extension(bytes[0] & SIGN_BIT == 0);
    let mut wide = [extension; 2 * I128_BYTES];
    let start = wide.len() - width;
    wide[start..].copy_from_slice(bytes);
    wide[start] ^= SIGN_BIT;

    let (high, low) = wide.split_at(I128_BYTES);
    let unscaled = i128::from_be_bytes(low.try_into()?);
    if high.iter().any(|&byte| byte != sign_extension(unscaled < 0)) {
        bail!("the decimal has more than 38 digits, which is the most that can be read");
    }
    check_precision(unscaled, precision)?;
    Ok(unscaled)
}

fn sign_extension(is_negative: bool) -> u8 {
    if is_negative { 0xFF } else { 0 }
}

/// These lie at the ends of the integer's range, past any precision.
fn special_value(bytes: &[u8]) -> Option<&'static str> {
    let (last, before) = bytes.split_last()?;
    let (name, filler) = match last {
        0xFF => ("NaN", 0xFF),
        0xFE => ("infinity", 0xFF),
        0x02 => ("minus infinity", 0),
        _ => return None,
    };
    before.iter().all(|&byte| byte == filler).then_some(name)
}
