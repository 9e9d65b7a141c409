//! Numbers in files to decimal cells, with no rounding.

use flow_core::decimal::{self, Number};
use flow_core::record::Encoder;
use flow_core::row::Cell;
use flow_core::schema::Type;
use flow_core::{Result, bail};

/// The most digits that a floating-point number always keeps.
const DOUBLE_DIGITS: u32 = f64::DIGITS;

/// Writes a number as the decimal type `ty` holds it.
pub(super) fn write_decimal(number: Number, ty: &Type, out: &mut Encoder<'_>) -> Result {
    let Type::Decimal { precision, scale } = *ty.required() else {
        bail!("expected {}, found the decimal {number}", ty.required());
    };
    out.scalar(Cell::String(&number.to_wire(precision, scale)?), ty)
}

/// The digits of a YSON number with a fraction, unless reading it may have changed one that counts.
pub(super) fn from_double(double: f64, scale: u8) -> Result<Number> {
    let is_short = |number: &Number| {
        let unscaled = number.floor(scale.into());
        unscaled.is_some_and(|unscaled| unscaled.unsigned_abs() < 10u128.pow(DOUBLE_DIGITS))
    };
    match Number::parse(&format!("{double:e}")).filter(is_short) {
        Some(number) => Ok(number),
        None => bail!(
            "{double:?} is floating-point, and may have lost digits; put the number in quotes"
        ),
    }
}

/// Whether a JSON number has digits that floating point may lose.
pub(super) fn is_too_long_for_double(json: &str) -> bool {
    let is_integer = json.parse::<i64>().is_ok();
    !is_integer && Number::parse(json).is_some_and(|it| it.significant_digits() > DOUBLE_DIGITS)
}

/// Whether a YSON string is a decimal as YTsaurus writes one, and not its digits.
pub(super) fn is_encoded(bytes: &[u8], precision: u8) -> bool {
    let is_printable = bytes.iter().all(|byte| matches!(byte, b' '..=b'~'));
    bytes.len() == decimal::width(precision) && !is_printable
}
