//! `farm_hash()` of the YTsaurus query language, over Google's FarmHash fingerprints.
//!
//! The `farmhash` crate is wrong at lengths that are multiples of 64 from 128 up.

use super::Cell;
use crate::{Result, bail};

const K0: u64 = 0xc3a5_c85c_97cb_3127;
const K1: u64 = 0xb492_b66f_be98_f273;
const K2: u64 = 0x9ae1_6a3b_2f90_404f;
const MIX: u64 = 0x9ddf_ea08_eb38_2d69;

type Word = std::num::Wrapping<u64>;
use std::num::Wrapping as W;

/// The hash that a cluster computes for `farm_hash(cells...)`.
pub fn farm_hash(cells: &[Cell<'_>]) -> Result<u64> {
    let mut hash = W(0xdead_c0de);
    for cell in cells {
        let value = match *cell {
            Cell::Null => of_word(W(0)),
            Cell::Int(value) => of_word(W(value as u64)),
            Cell::Uint(value) => of_word(W(value)),
            Cell::Double(value) => of_word(W(value.to_bits())),
            Cell::Bool(value) => of_word(W(value.into())),
            Cell::String(bytes) => of_bytes(bytes),
            Cell::Any(_) | Cell::Composite(_) => bail!("farm_hash of {cell} is not supported"),
        };
        hash = of_word(value ^ shift_mix((hash ^ value) * W(MIX), 47));
    }
    Ok(hash.0 ^ cells.len() as u64)
}

fn shift_mix(x: Word, bits: usize) -> Word {
    x ^ (x >> bits)
}

fn rotate(x: Word, bits: u32) -> Word {
    W(x.0.rotate_right(bits))
}

fn of_word(x: Word) -> Word {
    shift_mix(shift_mix(x * W(MIX), 44) * W(MIX), 41) * W(MIX)
}

fn of_two(u: Word, v: Word, factor: Word) -> Word {
    let a = shift_mix((u ^ v) * factor, 47);
    shift_mix((v ^ a) * factor, 47) * factor
}

/// The little-endian number in `bytes[at..at + width]`.
fn load(bytes: &[u8], at: usize, width: usize) -> Word {
    let mut word = [0; 8];
    word[..width].copy_from_slice(&bytes[at..at + width]);
    W(u64::from_le_bytes(word))
}

fn of_bytes(bytes: &[u8]) -> Word {
    let n = bytes.len();
    let length = W(n as u64);
    let factor = W(K2) + length * W(2);
    let word = |at| load(bytes, at, 8);
    let blend = |a: Word, b: Word, c: Word, d: Word, seed: Word| {
        let sum = rotate(a + b, 43) + rotate(c, 30) + d;
        (sum, of_two(sum, a + rotate(b + seed, 18) + c, factor))
    };
    match n {
        0 => W(K2),
        1..=3 => {
            let y = load(bytes, 0, 1) + (load(bytes, n / 2, 1) << 8);
            let z = length + (load(bytes, n - 1, 1) << 2);
            shift_mix((y * W(K2)) ^ (z * W(K0)), 47) * W(K2)
        }
        4..=7 => of_two(length + (load(bytes, 0, 4) << 3), load(bytes, n - 4, 4), factor),
        8..=16 => {
            let a = word(0) + W(K2);
            let b = word(n - 8);
            of_two(rotate(b, 37) * factor + a, (rotate(a, 25) + b) * factor, factor)
        }
        17..=32 => {
            blend(word(0) * W(K1), word(8), word(n - 8) * factor, word(n - 16) * W(K2), W(K2)).1
        }
        33..=64 => {
            let a = word(0) * W(K2);
            let (y, z) = blend(a, word(8), word(n - 8) * factor, word(n - 16) * W(K2), W(K2));
            let g = (y + word(n - 32)) * factor;
            let h = (z + word(n - 24)) * factor;
            blend(word(16) * factor, word(24), g, h, a).1
        }
        _ => of_long(bytes),
    }
}

#[derive(Default)]
struct Rounds {
    x: Word,
    y: Word,
    z: Word,
    v: (Word, Word),
    w: (Word, Word),
}

impl Rounds {
    fn absorb(&mut self, block: &[u8], factor: Word, weight: Word) {
        let word = |at| load(block, at, 8);
        let half = |at: usize, a: Word, b: Word| {
            let first = a + word(at);
            let a = first + word(at + 8) + word(at + 16);
            (a + word(at + 24), rotate(b + first + word(at + 24), 21) + rotate(a, 44) + first)
        };
        let Self { x, y, z, v, w } = *self;
        let x = (rotate(x + y + v.0 + word(8), 37) * factor) ^ (w.1 * weight);
        let y = rotate(y + v.1 + word(48), 42) * factor + v.0 * weight + word(40);
        let z = rotate(z + w.0, 33) * factor;
        *self = Self {
            x: z,
            y,
            z: x,
            v: half(0, v.1 * factor, x + w.0),
            w: half(32, z + w.1, y + word(16)),
        };
    }
}

fn of_long(bytes: &[u8]) -> Word {
    let seed = W(81);
    let y = seed * W(K1) + W(113);
    let z = shift_mix(y * W(K2) + W(113), 47) * W(K2);
    let mut state = Rounds { x: seed * W(K2) + load(bytes, 0, 8), y, z, ..Rounds::default() };
    // The last block is always left to the closing round, even when it is whole.
    for block in bytes[..bytes.len() - 1].chunks_exact(64) {
        state.absorb(block, W(K1), W(1));
    }

    let factor = W(K1) + ((state.z & W(0xff)) << 1);
    state.w.0 += (bytes.len() as u64 - 1) & 63;
    state.v.0 += state.w.0;
    state.w.0 += state.v.0;
    state.absorb(&bytes[bytes.len() - 64..], factor, W(9));
    let Rounds { x, y, z, v, w } = state;
    of_two(
        of_two(v.0, w.0, factor) + shift_mix(y, 47) * W(K0) + z,
        of_two(v.1, w.1, factor) + x,
        factor,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fingerprints_match_the_cpp_library() {
        let expected = [
            (0, 11160318154034397263),
            (7, 14069818415018653416),
            (16, 4453089632555394266),
            (33, 2242431813639872403),
            (64, 5591249085318459537),
            (65, 14890196903485578062),
            (127, 5108885654330596992),
            (128, 6330291350815196003),
            (129, 5698870442392311018),
            (192, 8785036517344142285),
            (256, 9471030781403512956),
            (300, 9413686198897543102),
        ];
        for (length, fingerprint) in expected {
            let bytes = Vec::from_iter((0..length).map(|i| (131 * i + 200) as u8));
            assert_eq!(of_bytes(&bytes).0, fingerprint, "{length} bytes");
        }
        assert_eq!(of_bytes(b"MDwhat?").0, 10997514911242581312);
    }

    #[test]
    fn hashes_match_ytsaurus() {
        use Cell::*;
        let expected: [(&[Cell], u64); 6] = [
            (&[Int(12345678), Uint(42)], 16453323425893019626),
            (&[Uint(12345678), Bool(true)], 10502610411105654667),
            (&[Double(42.0), String(b"0")], 12125805494429148155),
            (&[Bool(false), String(b"")], 10248854568006048452),
            (&[String(b"abc"), Int(-1000000)], 9998489714118868374),
            (&[String(b"payload")], 8436339620933999394),
        ];
        for (cells, hash) in expected {
            assert_eq!(farm_hash(cells).unwrap(), hash, "{cells:?}");
        }
    }
}
