use std::time::Duration;

/// Takes turns by time: whichever has had least goes first, so slow work does not starve quick work.
pub struct Shares<T>(Vec<(Duration, T)>);

impl<T: Copy> Shares<T> {
    pub fn new(all: impl IntoIterator<Item = T>) -> Self {
        Self(all.into_iter().map(|one| (Duration::ZERO, one)).collect())
    }

    /// The one whose turn is number `place`.
    pub fn get(&self, place: usize) -> Option<T> {
        self.0.get(place).map(|(_, one)| *one)
    }

    /// The one at `place` has worked. Those before it had nothing to do, and save no time up.
    pub fn charge(&mut self, place: usize, time: Duration) {
        let used = self.0[place].0;
        for (passed, _) in &mut self.0[..place] {
            *passed = used;
        }
        let (_, one) = self.0.remove(place);
        let place = self.0.partition_point(|(other, _)| *other <= used + time);
        self.0.insert(place, (used + time, one));
    }
}
