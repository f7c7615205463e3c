//! Slightly damaged records, on which the tests compare a quick reader with the general one.

use rand::prelude::*;

/// Copies of `sample`, each with at most one character added, changed or removed.
pub fn mutations(sample: &str) -> impl Iterator<Item = String> {
    let (sample, mut random) = (Vec::from_iter(sample.chars()), StdRng::seed_from_u64(7));
    (0..5000).map(move |_| {
        let mut text = sample.clone();
        let at = random.random_range(0..sample.len());
        text.splice(
            at..at + random.random_range(0..2),
            sample.choose(&mut random).copied().filter(|_| random.random_bool(0.8)),
        );
        String::from_iter(text)
    })
}
