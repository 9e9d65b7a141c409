//! The variable-length integers that rows, binary YSON and protobuf share.

/// The bit of each byte that says that another follows.
const CONTINUES: u64 = 0x8080_8080_8080_8080;

/// Appends a value.
#[inline(always)]
pub fn write(out: &mut Vec<u8>, mut value: u64) {
    if (0x80..1 << 56).contains(&value) {
        // One store, and no branch on the length, which varies from row to row.
        let length = value.ilog2() as usize / 7 + 1;
        let word = spread(value) | CONTINUES >> (8 * (9 - length));
        let end = out.len() + length;
        out.extend_from_slice(&word.to_le_bytes());
        return out.truncate(end);
    }
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Gives each seven bits a byte of their own.
#[inline(always)]
fn spread(bits: u64) -> u64 {
    let halves = bits & 0x0000_0000_0FFF_FFFF | (bits & 0x00FF_FFFF_F000_0000) << 4;
    let quarters = halves & 0x0000_3FFF_0000_3FFF | (halves & 0x0FFF_C000_0FFF_C000) << 2;
    quarters & 0x007F_007F_007F_007F | (quarters & 0x3F80_3F80_3F80_3F80) << 1
}

/// Undoes [`spread`], and drops each byte's top bit.
#[inline(always)]
fn gather(bytes: u64) -> u64 {
    let quarters = bytes & 0x007F_007F_007F_007F | (bytes & 0x7F00_7F00_7F00_7F00) >> 1;
    let halves = quarters & 0x0000_3FFF_0000_3FFF | (quarters & 0x3FFF_0000_3FFF_0000) >> 2;
    halves & 0x0000_0000_0FFF_FFFF | (halves & 0x0FFF_FFFF_0000_0000) >> 4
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
    if let Some(word) = input.first_chunk().copied().map(u64::from_le_bytes)
        && let lasts @ 1.. = !word & CONTINUES
    {
        *input = &input[lasts.trailing_zeros() as usize / 8 + 1..];
        return Some(gather(word & (lasts ^ (lasts - 1))));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_as_protobuf_has_it_whatever_follows() {
        let edges =
            (0..64).flat_map(|bit| [(1 << bit) - 1, 1 << bit, 0xA5C3_96E1_7B2D_48F7 >> bit]);
        for value in edges.chain([u64::MAX]) {
            let (mut ours, mut theirs) = (Vec::new(), Vec::new());
            write(&mut ours, value);
            prost::encoding::encode_varint(value, &mut theirs);
            assert_eq!(ours, theirs);
            for after in [&[][..], &[0; 9], &[0xFF; 9]] {
                let mut input = &[&ours, after].concat()[..];
                assert_eq!((read(&mut input), input), (Some(value), after));
            }
        }
    }
}
