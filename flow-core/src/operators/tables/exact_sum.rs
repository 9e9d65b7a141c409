//! A sum of floating-point numbers with no rounding, so that taking one out leaves no trace.

use serde::{Deserialize, Serialize};

use super::Sign;
use crate::{Result, bail};

/// Shewchuk's expansion: the sum is that of `parts`, whose bits do not overlap.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct ExactSum {
    /// From the least in magnitude. None is zero.
    parts: Vec<f64>,
    /// How many NaNs, infinities and negative infinities it has.
    others: [u64; 3],
}

impl ExactSum {
    pub fn is_zero(&self) -> bool {
        self.parts.is_empty() && self.others == [0; 3]
    }

    pub fn apply(&mut self, number: f64, sign: Sign) -> Result {
        if !number.is_finite() {
            let count =
                &mut self.others[if number.is_nan() { 0 } else { 1 + usize::from(number < 0.0) }];
            *count = sign.count(*count).ok_or_else(super::rows::never_given)?;
            return Ok(());
        }
        let mut high = if sign == Sign::Add { number } else { -number };
        self.parts.retain_mut(|part| {
            (high, *part) = two_sum(high, *part);
            *part != 0.0
        });
        if !high.is_finite() {
            bail!("a sum overflows");
        }
        self.parts.extend(Some(high).filter(|&high| high != 0.0));
        Ok(())
    }

    /// The nearest number, which is the same whatever order the numbers came in.
    pub fn get(&self) -> f64 {
        match self.others {
            [0, 0, 0] => {}
            [0, _, 0] => return f64::INFINITY,
            [0, 0, _] => return f64::NEG_INFINITY,
            _ => return f64::NAN,
        }
        let mut parts = self.parts.iter().rev().copied();
        let mut sum = parts.next().unwrap_or(0.0);
        while let Some(part) = parts.next() {
            let (rounded, lost) = two_sum(sum, part);
            sum = rounded;
            if lost != 0.0 {
                // What was lost may be a tie, which the parts below it then decide.
                let further = sum + 2.0 * lost;
                let is_past_tie = parts.next().is_some_and(|below| (below < 0.0) == (lost < 0.0));
                return if is_past_tie && further - sum == 2.0 * lost { further } else { sum };
            }
        }
        sum
    }
}

/// The rounded sum, and what rounding has lost.
fn two_sum(a: f64, b: f64) -> (f64, f64) {
    let sum = a + b;
    (sum, if a.abs() < b.abs() { a - (sum - b) } else { b - (sum - a) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum_of(added: &[f64], removed: &[f64]) -> ExactSum {
        let mut sum = ExactSum::default();
        for (numbers, sign) in [(added, Sign::Add), (removed, Sign::Remove)] {
            numbers.iter().for_each(|&number| sum.apply(number, sign).unwrap());
        }
        sum
    }

    #[test]
    fn a_number_that_is_taken_out_leaves_no_trace() {
        assert_eq!(
            sum_of(&[1e20, 0.1, f64::NAN, f64::INFINITY], &[f64::NAN, 1e20, f64::INFINITY]).get(),
            0.1
        );
        assert!(sum_of(&[0.1, 1e20, 0.2], &[1e20, 0.1, 0.2]).is_zero());
    }

    #[test]
    fn the_sum_is_rounded_once() {
        let half_step = f64::EPSILON / 2.0;
        assert_eq!(sum_of(&[1.0, half_step], &[]).get(), 1.0);
        assert_eq!(sum_of(&[1.0, half_step, 1e-40], &[]).get(), 1.0 + f64::EPSILON);
        assert_eq!(sum_of(&[0.1; 10], &[]).get(), 1.0);
    }
}
