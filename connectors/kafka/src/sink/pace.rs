//! How much one transaction may carry, so that it ends in time on any link.

use std::time::Duration;

/// Well within the brokers' limit of a minute.
const AIM: Duration = Duration::from_secs(5);
const FIRST_BYTES: usize = 1 << 20;
const LEAST_BYTES: usize = 4 << 10;
/// The most by which one transaction's outcome changes the next one's size.
const STEP: usize = 4;

pub struct Pace {
    most_bytes: usize,
    /// Those of the open transaction.
    bytes: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self { most_bytes: FIRST_BYTES, bytes: 0 }
    }
}

impl Pace {
    /// Counts a record, and returns whether the transaction is full.
    #[inline]
    pub fn add(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        self.bytes >= self.most_bytes
    }

    /// One that was small and quick says nothing of the link.
    pub fn committed(&mut self, after: Duration) {
        let bytes = std::mem::take(&mut self.bytes);
        if bytes >= self.most_bytes || after > AIM {
            let in_time = (bytes as f64 * AIM.div_duration_f64(after)) as usize;
            self.most_bytes = in_time.clamp(LEAST_BYTES, self.most_bytes.saturating_mul(STEP));
        }
    }

    pub fn failed(&mut self) {
        if let bytes @ 1.. = std::mem::take(&mut self.bytes) {
            self.most_bytes = (bytes / STEP).max(LEAST_BYTES);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size of each transaction on a link of this speed, where one of over a minute fails.
    fn sizes(bytes_per_second: f64) -> Vec<usize> {
        let mut pace = Pace::default();
        let next = |_| {
            while !pace.add(1024) {}
            let bytes = pace.bytes;
            match bytes as f64 / bytes_per_second {
                60.0.. => pace.failed(),
                seconds => pace.committed(Duration::from_secs_f64(seconds)),
            }
            bytes >> 10
        };
        (0..5).map(next).collect()
    }

    #[test]
    fn transactions_come_to_what_the_link_carries_in_time() {
        assert_eq!(sizes(8_388_608.0), [1024, 4096, 16_384, 40_960, 40_960]);
        assert_eq!(sizes(2048.0), [1024, 256, 64, 10, 10]);
    }
}
