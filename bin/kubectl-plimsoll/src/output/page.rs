//! One HTML page that needs nothing else. The template escapes every value.

use askama::Template;

use super::{Table, chart::Chart, inert, print};

#[derive(Template)]
#[template(path = "page.html")]
pub(crate) struct Page {
    pub(crate) title: &'static str,
    pub(crate) subtitle: String,
    pub(crate) notes: Vec<String>,
    pub(crate) totals: Table,
    /// What the charts' lines stand for.
    pub(crate) legend: Vec<String>,
    /// The names of the orders that the reader may choose. The entries come in the first.
    pub(crate) orders: Vec<&'static str>,
    pub(crate) entries: Vec<Entry>,
    /// How to read the figures.
    pub(crate) method: &'static str,
}

pub(crate) struct Entry {
    pub(crate) name: String,
    /// One for each of the page's orders; the highest comes first.
    pub(crate) ranks: Vec<f64>,
    pub(crate) figures: Table,
    pub(crate) notes: Vec<String>,
    pub(crate) charts: Vec<Chart>,
}

impl Page {
    pub(crate) fn print(mut self) -> anyhow::Result<()> {
        let rank = |entry: &Entry| entry.ranks.first().copied().unwrap_or_default();
        self.entries.sort_by(|one, other| rank(other).total_cmp(&rank(one)));
        let html = self.render()?;
        Ok(print(&html.lines().flat_map(|line| [inert(line), "\n".into()]).collect::<String>())?)
    }
}
