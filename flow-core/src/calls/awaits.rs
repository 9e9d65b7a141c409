//! What an async computation declares about its calls.

use std::time::Duration;

use crate::time::parse_duration;

/// The limits on an async computation.
#[derive(Clone, Copy)]
pub struct Awaits {
    /// How many keys run at once.
    pub concurrency: usize,
    /// How long one call may take.
    pub timeout: Duration,
    /// How often a job may start a call.
    pub rate: Option<Rate>,
}

/// A number of calls per period, evenly spaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rate {
    /// The time from one call's start to the next's.
    pub interval: Duration,
}

impl Rate {
    /// Reads `20/s`, `100/m` or `5/10s`.
    ///
    /// It is `const` so that a rate in an attribute is checked by the compiler.
    pub const fn parse(text: &str) -> Option<Self> {
        let mut slash = 0;
        while slash < text.len() && text.as_bytes()[slash] != b'/' {
            slash += 1;
        }
        if slash == text.len() {
            return None;
        }
        let calls = text.split_at(slash).0.trim_ascii();
        let period = text.split_at(slash + 1).1.trim_ascii();

        let Ok(calls @ 1..) = u32::from_str_radix(calls, 10) else { return None };
        let period = match period.as_bytes() {
            b"ms" => parse_duration("1ms"),
            b"s" => parse_duration("1s"),
            b"m" => parse_duration("1m"),
            b"h" => parse_duration("1h"),
            b"d" => parse_duration("1d"),
            b"w" => parse_duration("1w"),
            [.., b'a'..=b'z'] => parse_duration(period),
            _ => None,
        };
        match period {
            Some(period) if !period.is_zero() => {
                let nanos = period.as_nanos().div_ceil(calls as u128);
                Some(Self { interval: Duration::from_nanos_u128(nanos) })
            }
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_a_count_over_a_period() {
        let millis = |text| Rate::parse(text).map(|rate| rate.interval.as_millis());
        assert_eq!(millis("20/s"), Some(50));
        assert_eq!(millis("100/m"), Some(600));
        assert_eq!(millis("5 / 10s"), Some(2000));
        assert_eq!(millis("1000/h"), Some(3600));
        for text in ["", "20", "/s", "20/", "0/s", "-1/s", "1.5/s", "1/0s", "1/5", "1/sec", "é/é"]
        {
            assert_eq!(millis(text), None, "{text}");
        }
    }
}
