//! The variable-length integers that rows, binary YSON and protobuf share.

/// Appends a value.
#[inline(always)]
pub fn write(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline(always)]
pub(crate) fn write_signed(out: &mut Vec<u8>, value: i64) {
    write(out, ((value << 1) ^ (value >> 63)) as u64);
}

/// `None` if the bytes end early or the value overflows.
#[inline(always)]
pub fn read(input: &mut &[u8]) -> Option<u64> {
    let (&first, rest) = input.split_first()?;
    if first < 0x80 {
        *input = rest;
        return Some(first.into());
    }
    let mut value = u64::from(first & 0x7F);
    let mut rest = rest;
    for shift in (7..64).step_by(7) {
        let byte = *rest.split_off_first()?;
        value |= u64::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            *input = rest;
            return (shift < 63 || byte < 2).then_some(value);
        }
    }
    None
}

#[inline(always)]
pub(crate) fn read_signed(input: &mut &[u8]) -> Option<i64> {
    read(input).map(|value| (value >> 1) as i64 ^ -((value & 1) as i64))
}
