//! `max_lead`: a row dated far ahead moves no watermark, unless those after it agree.

/// How many rows in a row must be ahead.
const AGREEING: usize = 3;

#[derive(Clone, Copy)]
pub struct Lead {
    /// In seconds.
    pub most: u64,
    /// What the first rows are held against: the source's watermark.
    pub start: u64,
}

/// How far a run of rows has come.
pub struct Reach<'a> {
    /// The latest time that counts.
    pub latest: &'a mut u64,
    /// The times of the last rows, while they are too far past `latest`.
    pub ahead: &'a mut Vec<u64>,
}

impl Lead {
    pub fn observe(self, Reach { latest, ahead }: Reach<'_>, times: &[u64]) {
        for &time in times {
            let reached = if *latest == 0 { self.start } else { *latest };
            if time <= reached.saturating_add(self.most) {
                *latest = time.max(*latest);
                ahead.clear();
                continue;
            }
            if ahead.len() == AGREEING {
                ahead.remove(0);
            }
            ahead.push(time);
        }
    }

    /// Takes a leap that no row has gone back on. It is decided only when a watermark is to move,
    /// so that a burst of wrong times that has ended by then has no effect.
    pub fn settle(self, reach: Reach<'_>) {
        if reach.ahead.len() < AGREEING {
            return;
        }
        let times = std::mem::take(reach.ahead);
        *reach.latest = times.iter().copied().min().unwrap_or(*reach.latest);
        self.observe(reach, &times);
    }
}
