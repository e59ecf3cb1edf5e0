//! Finds a signal's period: the spectrum proposes lags, and the autocorrelation confirms one.

use super::spectrum::Fourier;

const SHUFFLES: usize = 100;
/// Fixed, so that the same history always gives the same forecast.
const SEED: u64 = 1876;
/// Of a signal whose mean is 1. Anything weaker is the arithmetic's own noise.
const FAINTEST_POWER: f64 = 1e-18;

/// In samples. A peak of the autocorrelation is judged over up to `reach` samples on each side.
pub(super) fn find(signal: &[f64], reach: usize) -> Option<usize> {
    let fourier = Fourier::of_length(signal.len());
    let mut powers: Vec<f64> = fourier.bins(signal).iter().map(|bin| bin.norm_sqr()).collect();
    // Without the mean, the transform of the powers is the autocorrelation, up to a factor.
    *powers.first_mut()? = 0.0;
    let correlation = fourier.signal(powers.iter().map(Into::into).collect());

    let threshold = power_by_chance(&fourier, signal).max(FAINTEST_POWER);
    let strong = (2..signal.len() / 2).filter(|&bin| powers[bin] > threshold);
    let peaks = strong.map(|bin| signal.len() / bin).filter(|&lag| {
        let reach = reach.min(lag / 2);
        correlation[lag] > 0.0
            && trend(&correlation[lag - reach..=lag]) > 0.0
            && trend(&correlation[lag..=lag + reach]) < 0.0
    });
    peaks.max_by(|&one, &other| correlation[one].total_cmp(&correlation[other]))
}

/// What the strongest bin reaches, one time in fifty, when the samples are in no order at all.
fn power_by_chance(fourier: &Fourier, signal: &[f64]) -> f64 {
    let (mut random, mut shuffled) = (fastrand::Rng::with_seed(SEED), signal.to_vec());
    let mut strongest = [0.0; SHUFFLES].map(|_| {
        random.shuffle(&mut shuffled);
        let bins = fourier.bins(&shuffled);
        bins[1..signal.len() / 2].iter().map(|bin| bin.norm_sqr()).fold(0.0, f64::max)
    });
    strongest.sort_unstable_by(f64::total_cmp);
    strongest[SHUFFLES - 2]
}

/// Has the sign of the least-squares slope.
fn trend(values: &[f64]) -> f64 {
    let middle = (values.len() - 1) as f64 / 2.0;
    values.iter().enumerate().map(|(index, value)| (index as f64 - middle) * value).sum()
}
