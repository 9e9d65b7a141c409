//! Which files a later one carries on from in time.
//!
//! Each file carries on from one at most: of those that end by its beginning and have no successor
//! yet, the one that ends last. So one host's next file never stands for a host that lags.

use std::collections::BTreeSet;

/// How many files are looked at for a successor. Past that, there is taken to be none.
const MOST_EDGES: usize = 4096;
/// Writing a drop takes less than this many seconds, and a log's parts overlap by less.
pub const MOMENT: u64 = 60;

/// The event times of a file's rows, as far as they have been read.
#[derive(Clone, Copy, PartialEq)]
pub struct Span {
    /// `None` if it is not known, or if the file is known to follow one that cannot grow.
    begin: Option<u64>,
    /// A file that begins here or later may carry on from it.
    end: u64,
}

impl Span {
    /// Files may overlap a little: by `out_of_orderness`, or by a tenth, which for a log is a moment
    /// at most.
    pub fn new(earliest: Option<u64>, latest: u64, out_of_orderness: u64, is_log: bool) -> Self {
        let first = earliest.unwrap_or(0);
        let length = latest.saturating_sub(first);
        let is_brief = is_log || earliest.is_none();
        let tenth = if is_brief { MOMENT.min(length / 10) } else { length / 10 };
        let overlap = out_of_orderness.max(tenth).min(length / 2);
        Self { begin: earliest, end: (latest - overlap).max(first + 1) }
    }

    pub fn with_no_beginning(self) -> Self {
        Self { begin: None, ..self }
    }

    fn edges(self, file: usize) -> impl Iterator<Item = (u64, Edge, usize)> {
        let begin = self.begin.map(|time| (time, Edge::Begin, file));
        begin.into_iter().chain([(self.end, Edge::End, file)])
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Edge {
    End,
    Begin,
}

/// The spans of all files that have had rows, also of those that are gone.
#[derive(Default)]
pub struct Succession(BTreeSet<(u64, Edge, usize)>);

impl Succession {
    pub fn replace(&mut self, file: usize, old: Option<Span>, new: Option<Span>) {
        if old != new {
            for edge in old.into_iter().flat_map(|span| span.edges(file)) {
                self.0.remove(&edge);
            }
            self.0.extend(new.into_iter().flat_map(|span| span.edges(file)));
        }
    }

    /// Ends and beginnings pair up as brackets do.
    pub fn has_successor(&self, file: usize, span: Span) -> bool {
        let mut unmatched = 0;
        self.0.range((span.end, Edge::End, file)..).take(MOST_EDGES).any(|(_, edge, _)| {
            unmatched += if *edge == Edge::End { 1 } else { -1 };
            unmatched == 0
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: u64 = 3600;

    /// Each file is its first and its last time.
    fn succeeded(files: &[(u64, u64)], are_logs: bool) -> Vec<bool> {
        let spans = files.iter().map(|&(first, last)| Span::new(Some(first), last, 0, are_logs));
        let spans = Vec::from_iter(spans.enumerate());
        let mut succession = Succession::default();
        for &(file, span) in &spans {
            succession.replace(file, None, Some(span));
        }
        spans.iter().map(|&(file, span)| succession.has_successor(file, span)).collect()
    }

    #[test]
    fn each_drop_carries_on_from_the_last_though_they_overlap_a_little() {
        let days = [(0, 25 * HOUR), (24 * HOUR, 48 * HOUR), (48 * HOUR, 72 * HOUR)];
        assert_eq!(succeeded(&days, false), [true, true, false]);
    }

    #[test]
    fn logs_that_are_written_side_by_side_wait_for_each_other() {
        assert_eq!(succeeded(&[(0, HOUR), (1, HOUR / 2)], true), [false, false]);
        assert_eq!(succeeded(&[(0, 100 * HOUR), (99 * HOUR, 101 * HOUR)], true), [false, false]);
        assert_eq!(succeeded(&[(5, 5), (5, 5)], true), [false, false]);
    }

    #[test]
    fn one_hosts_next_file_does_not_stand_for_a_host_that_lags() {
        let files = [(0, HOUR / 2), (0, HOUR), (HOUR - 5, 2 * HOUR), (2 * HOUR, 3 * HOUR)];
        assert_eq!(succeeded(&files, true), [false, true, true, false]);
    }
}
