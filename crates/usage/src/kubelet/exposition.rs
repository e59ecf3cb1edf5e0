//! Reads containers' series from Prometheus's text format, as kubelets write it.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use jiff::Timestamp;

use crate::prometheus::Point;

/// No name in Kubernetes is longer.
const MAX_NAME_BYTES: usize = 253;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ContainerKey {
    pub(super) namespace: String,
    pub(super) pod: String,
    pub(super) container: String,
}

/// For each container, a point of each series that was asked for.
pub(crate) type Scrape<const N: usize> = BTreeMap<ContainerKey, [Option<Point>; N]>;

/// What is kept of each container until the next scrape, by a hash of its names, which would take
/// several times the room.
pub(super) struct Previous<T>(Vec<(u64, T)>);

impl ContainerKey {
    pub(super) fn hashed(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher.finish()
    }
}

impl<T> Previous<T> {
    pub(super) fn new(mut entries: Vec<(u64, T)>) -> Self {
        entries.sort_unstable_by_key(|&(hash, _)| hash);
        entries.shrink_to_fit();
        Self(entries)
    }

    pub(super) fn get(&self, key: &ContainerKey) -> Option<&T> {
        let index = self.0.binary_search_by_key(&key.hashed(), |&(hash, _)| hash).ok()?;
        Some(&self.0[index].1)
    }
}

impl<T> Default for Previous<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// One of a kubelet's endpoints, with what is kept of one node between two scrapes.
pub(crate) trait Endpoint<const N: usize>: Default {
    type Report;

    const PATH: &'static str;
    const SERIES: [&'static str; N];

    fn advance(&mut self, node: &str, scrape: Scrape<N>) -> Vec<Self::Report>;
}

/// A line of another series or of no container, and one that does not parse, is passed over.
pub(super) fn add_line<const N: usize>(
    scrape: &mut Scrape<N>,
    line: &str,
    names: [&str; N],
    scraped_at: Timestamp,
) {
    let rest_after = |name: &str| line.strip_prefix(name)?.strip_prefix('{');
    let series = (0..N).find_map(|index| Some((index, rest_after(names[index])?)));
    let Some((index, rest)) = series else { return };
    let Some((key, point)) = parse_sample(rest, scraped_at) else { return };
    let known = &mut scrape.entry(key).or_insert([None; N])[index];
    // Of duplicates the latest counts, and then the highest.
    if known.is_none_or(|known| (known.time, known.value) < (point.time, point.value)) {
        *known = Some(point);
    }
}

#[cfg(test)]
pub(super) fn parse<const N: usize>(text: &str, names: [&str; N], at: Timestamp) -> Scrape<N> {
    let mut scrape = Scrape::new();
    text.lines().for_each(|line| add_line(&mut scrape, line, names, at));
    scrape
}

/// Reads a line from after its opening brace.
fn parse_sample(rest: &str, scraped_at: Timestamp) -> Option<(ContainerKey, Point)> {
    // Kubernetes names contain no quotes, commas or braces, so these labels are never escaped.
    let (labels, rest) = rest.rsplit_once('}')?;
    let label = |name: &str| {
        let value = labels
            .split(',')
            .find_map(|label| label.trim().strip_prefix(name)?.strip_prefix("=\""));
        value?.strip_suffix('"').filter(|name| name.len() <= MAX_NAME_BYTES)
    };
    let mut numbers = rest.split_ascii_whitespace();
    let value =
        numbers.next()?.parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0)?;
    let time = match numbers.next() {
        Some(millis) => Timestamp::from_millisecond(millis.parse().ok()?).ok()?,
        None => scraped_at,
    };
    let key = ContainerKey {
        container: label("container").filter(|name| !name.is_empty())?.to_owned(),
        namespace: label("namespace")?.to_owned(),
        pod: label("pod")?.to_owned(),
    };
    Some((key, Point { time, value }))
}
