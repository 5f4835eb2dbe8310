//! The unit is the task. Runs of one task resemble each other, so more of them are no larger sample.

use serde::Serialize;

/// For 95%.
const Z: f64 = 1.959_963_984_540_054;

/// A proportion, with its Wilson interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Rate {
    pub rate: f64,
    pub low: f64,
    pub high: f64,
    pub tasks: usize,
}

impl Rate {
    /// From the share of each task's runs that were a success.
    pub fn of(shares: &[f64]) -> Option<Self> {
        let tasks = shares.len();
        let n = shares.len() as f64;
        let rate = shares.iter().sum::<f64>() / n;
        let centre = rate + Z * Z / (2.0 * n);
        let scale = 1.0 + Z * Z / n;
        let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
        let [low, high] = [(centre - spread).max(0.0) / scale, ((centre + spread) / scale).min(1.0)];
        (tasks > 0).then_some(Self { rate, low, high, tasks })
    }
}

/// The two-sided p of the exact sign test, ties left out. With one run a task, that is McNemar's exact test.
pub fn sign_test(wins: usize, losses: usize) -> f64 {
    let n = wins + losses;
    // In logarithms, since 2 to the -n is zero from about a thousand tasks on.
    let mut log_term = -(n as f64) * std::f64::consts::LN_2;
    let mut tail = log_term.exp();
    for k in 1..=wins.min(losses) {
        log_term += ((n - k + 1) as f64 / k as f64).ln();
        tail += log_term.exp();
    }
    (2.0 * tail).min(1.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_scipy() {
        for (passes, tasks, expected) in [(8, 10, "0.4902 0.9433"), (0, 5, "0.0000 0.4345"), (5, 5, "0.5655 1.0000")] {
            let shares: Vec<_> = (0..tasks).map(|task| f64::from(task < passes)).collect();
            let Rate { low, high, .. } = Rate::of(&shares).unwrap();
            assert_eq!(format!("{low:.4} {high:.4}"), expected);
        }
        assert_eq!(Rate::of(&[]), None);
    }

    #[test]
    fn the_sign_test_is_that_of_scipy() {
        for (wins, losses, p) in [(0, 0, 1.0), (5, 0, 0.0625), (0, 6, 0.03125), (9, 2, 0.06543), (1050, 950, 0.02682)] {
            assert!((sign_test(wins, losses) - p).abs() < 1e-5, "{wins} to {losses}");
        }
    }
}
