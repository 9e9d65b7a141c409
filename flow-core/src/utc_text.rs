//! `2024-03-31T09:30:00.25Z`, read directly.
//!
//! A stream carries an event time with a fraction as such text, so each computation reads it again.
//! jiff takes every form of ISO 8601, at six times the cost. It reads all that is not of this form.

use jiff::Timestamp;

const DAY: i64 = 86_400;
/// Days from the 1st of March of the year 0 to the start of 1970.
const EPOCH_DAY: i64 = 719_468;

/// `None` for any other form, and for a date that does not exist.
#[inline]
pub(crate) fn parse(text: &[u8]) -> Option<Timestamp> {
    let (whole, rest) = text.split_first_chunk::<19>()?;
    if [whole[4], whole[7], whole[10], whole[13], whole[16]] != *b"--T::" {
        return None;
    }
    let nanos = match rest {
        b"Z" => 0,
        [b'.', fraction @ .., b'Z'] if (1..=9).contains(&fraction.len()) => {
            number(fraction)? * 10i64.pow(9 - fraction.len() as u32)
        }
        _ => return None,
    };
    let pair = |at: usize| number(&whole[at..at + 2]);
    let day = days_since_epoch(number(&whole[..4])?, pair(5)?, pair(8)?)?;
    let clock = [pair(11)?, pair(14)?, pair(17)?];
    let [hour @ ..24, minute @ ..60, second @ ..60] = clock else { return None };
    Timestamp::new(day * DAY + hour * 3600 + minute * 60 + second, nanos as i32).ok()
}

#[inline(always)]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |number, byte| {
        byte.is_ascii_digit().then(|| number * 10 + i64::from(byte - b'0'))
    })
}

#[inline]
fn days_since_epoch(year: i64, month: i64, day: i64) -> Option<i64> {
    jiff::civil::Date::new(year as i16, month as i8, day as i8).ok().filter(|_| year >= 1970)?;
    // A year that begins in March has its leap day last.
    let years = year - i64::from(month < 3);
    let months = (month + 9) % 12;
    let leap_days = years / 4 - years / 100 + years / 400;
    Some(years * 365 + leap_days + (153 * months + 2) / 5 + day - 1 - EPOCH_DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_jiff_writes() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let grain = 10i32.pow(random.u32(..=9));
            let nanos = random.i32(0..1_000_000_000) / grain * grain;
            let instant = Timestamp::new(random.i64(0..250_000_000_000), nanos).unwrap();
            assert_eq!(parse(instant.to_string().as_bytes()), Some(instant));
        }
    }

    #[test]
    fn it_reads_nothing_otherwise_than_jiff() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut read = 0;
        for _ in 0..20_000 {
            let mut text = *b"2024-02-29T23:59:59.250Z";
            for _ in 0..random.usize(1..3) {
                text[random.usize(..text.len())] = random.choice(*b"01234569-:.TZ +").unwrap();
            }
            let Some(instant) = parse(&text) else { continue };
            assert_eq!(str::from_utf8(&text).unwrap().parse().ok(), Some(instant));
            read += 1;
        }
        assert!(read > 1000);
    }
}
