//! Numbers as their digits, never through floating point.

use std::fmt;

use super::wire::{WireBytes, to_wire};
use crate::{Result, bail};

/// The most digits that an `i128` always holds.
const MOST_DIGITS: i64 = 38;

/// A number in base ten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Number {
    /// It ends in no zero, unless the number is cut.
    mantissa: i128,
    exponent: i64,
    /// Digits past [`MOST_DIGITS`] were dropped.
    is_cut: bool,
}

impl Number {
    /// The number that an unscaled value stands for.
    pub fn new(unscaled: i128, scale: u32) -> Self {
        Self::trimmed(unscaled, -i64::from(scale))
    }

    fn trimmed(mut mantissa: i128, mut exponent: i64) -> Self {
        if mantissa == 0 {
            exponent = 0;
        }
        while mantissa != 0 && mantissa % 10 == 0 {
            mantissa /= 10;
            exponent += 1;
        }
        Self { mantissa, exponent, is_cut: false }
    }

    /// Reads digits, with or without a sign, a point and an exponent.
    pub fn parse(text: &str) -> Option<Self> {
        // Each time that a file has as text is first tried as a number.
        if !text.ends_with(|last: char| last.is_ascii_digit() || last == '.') {
            return None;
        }
        let (digits, mut exponent) = match text.split_once(['e', 'E']) {
            Some((digits, exponent)) => (digits, i64::from(exponent.parse::<i32>().ok()?)),
            None => (text, 0),
        };
        let unsigned = digits.strip_prefix(['-', '+']).unwrap_or(digits);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        exponent -= i64::try_from(fraction.len()).ok()?;

        let mut mantissa = 0;
        let mut is_cut = false;
        for byte in whole.bytes().chain(fraction.bytes()) {
            let digit = char::from(byte).to_digit(10)?;
            if mantissa < const { 10i128.pow(MOST_DIGITS as u32 - 1) } {
                mantissa = mantissa * 10 + i128::from(digit);
            } else {
                exponent += 1;
                is_cut |= digit != 0;
            }
        }

        if digits.starts_with('-') {
            mantissa = -mantissa;
        }
        Some(if is_cut {
            Self { mantissa, exponent, is_cut }
        } else {
            Self::trimmed(mantissa, exponent)
        })
    }

    /// How many digits it has, not counting zeros at either end.
    pub fn significant_digits(self) -> u32 {
        self.mantissa.unsigned_abs().checked_ilog10().map_or(0, |log| log + 1)
    }

    /// Its unscaled value, rounded down; `None` if that is too large.
    pub fn floor(self, scale: u32) -> Option<i128> {
        let shift = self.exponent + i64::from(scale);
        let factor = u32::try_from(shift.abs()).ok().and_then(|shift| 10i128.checked_pow(shift));
        match factor {
            _ if self.mantissa == 0 => Some(0),
            _ if shift >= 0 => self.mantissa.checked_mul(factor?),
            Some(factor) => Some(self.mantissa.div_euclid(factor)),
            None => Some(self.mantissa.signum().min(0)),
        }
    }

    /// The bytes of its cell in a `decimal(precision, scale)`. A digit that does not fit is an error.
    pub fn to_wire(self, precision: u8, scale: u8) -> Result<WireBytes> {
        to_wire(self.unscaled(precision, scale)?, precision)
    }

    /// Its unscaled value in a `decimal(precision, scale)`. A digit that does not fit is an error.
    pub fn unscaled(self, precision: u8, scale: u8) -> Result<i128> {
        if self.exponent < -i64::from(scale) {
            bail!(
                "{self} has more digits after the point than the {scale} of decimal({precision}, {scale}); round it, or raise the scale"
            );
        }

        let room = i64::from(precision) - i64::from(scale);
        if self.mantissa != 0 && i64::from(self.significant_digits()) + self.exponent > room {
            bail!(
                "{self} has more digits before the point than the {room} of decimal({precision}, {scale}); raise the precision"
            );
        }
        match self.floor(scale.into()).filter(|_| !self.is_cut) {
            Some(unscaled) => Ok(unscaled),
            None => bail!("{self} takes more than {MOST_DIGITS} digits, the most that can be read"),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { mantissa, exponent, is_cut } = *self;
        let length = exponent.unsigned_abs() as usize;
        if is_cut {
            f.write_str("about ")?;
        }
        match exponent {
            0..=MOST_DIGITS => write!(f, "{mantissa}{}", "0".repeat(length)),
            _ if exponent.abs() <= MOST_DIGITS => f.write_str(&to_text(mantissa, length as u8)),
            _ => write!(f, "{mantissa}e{exponent}"),
        }
    }
}

/// An unscaled value with its point, and all `scale` digits after it.
pub fn to_text(unscaled: i128, scale: u8) -> String {
    let scale = usize::from(scale);
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs());
    let mut text = String::with_capacity(digits.len().max(scale) + "-0.".len());
    text.extend((unscaled < 0).then_some('-'));
    text.extend((digits.len()..=scale).map(|_| '0'));
    text.push_str(digits);
    if scale > 0 {
        text.insert(text.len() - scale, '.');
    }
    text
}
