//! `max_lead`: a row dated far ahead moves no watermark, unless those after it agree.

/// How many rows in a row must be ahead.
const AGREEING: usize = 3;

#[derive(Clone, Copy)]
pub struct Lead {
    /// In seconds.
    pub most: u64,
    /// What the first rows are held against: the source's watermark.
    pub start: u64,
    pub now: u64,
}

/// How far a run of rows has come.
pub struct Reach<'a> {
    /// The latest time that counts.
    pub latest: &'a mut u64,
    /// The times of the last rows, while they are too far past `latest`.
    pub ahead: &'a mut Vec<u64>,
}

impl Lead {
    /// The latest time that counts at once, after rows that have come to `latest`.
    pub fn bound(self, latest: u64) -> u64 {
        (if latest == 0 { self.start } else { latest }).saturating_add(self.most)
    }

    pub fn observe(self, Reach { latest, ahead }: Reach<'_>, times: &[u64]) {
        for &time in times {
            if time <= self.bound(*latest) {
                *latest = time.max(*latest);
                ahead.clear();
                continue;
            }
            if ahead.len() == AGREEING {
                // The greatest stays, or a leap to rows that are newest first would fall short.
                let is_greatest = ahead[1..].iter().all(|&later| later < ahead[0]);
                ahead.remove(usize::from(is_greatest));
            }
            ahead.push(time);
        }
    }

    /// Takes a leap that no row has gone back on. It is decided only when a watermark is to move,
    /// so that a burst of wrong times that has ended by then has no effect.
    pub fn accept_leap(self, reach: Reach<'_>) {
        // A source's very first rows have only the clock to be held against.
        let is_first = *reach.latest == 0 && self.start == 0;
        let is_credible = is_first && reach.ahead.iter().any(|&time| time <= self.bound(self.now));
        if reach.ahead.len() < AGREEING && !is_credible {
            return;
        }
        let times = std::mem::take(reach.ahead);
        *reach.latest = times.iter().copied().min().unwrap_or(*reach.latest);
        self.observe(reach, &times);
    }
}
