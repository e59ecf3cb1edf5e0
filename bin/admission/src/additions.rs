//! A JSON patch that only adds, written out as it grows.

use std::fmt::{self, Display};

use serde::Serialize;

/// Enough for a pod of a few containers.
const USUAL_SIZE: usize = 2048;

/// The operations so far, each after a comma.
#[derive(Default)]
pub(crate) struct Additions(Vec<u8>);

#[derive(Serialize)]
struct Operation<'a, V> {
    op: &'static str,
    path: fmt::Arguments<'a>,
    value: V,
}

/// Serialises as `{}`.
#[derive(Serialize)]
pub(crate) struct Empty {}

impl Additions {
    pub(crate) fn add(&mut self, path: fmt::Arguments<'_>, value: impl Serialize) {
        let before = self.0.len();
        self.0.reserve(USUAL_SIZE.saturating_sub(before));
        self.0.push(b',');
        if serde_json::to_writer(&mut self.0, &Operation { op: "add", path, value }).is_err() {
            self.0.truncate(before);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn into_json(mut self) -> Option<Vec<u8>> {
        *self.0.first_mut()? = b'[';
        self.0.push(b']');
        Some(self.0)
    }
}

/// A key as one step of a path.
pub(crate) fn escaped(key: &str) -> impl Display {
    fmt::from_fn(move |out| {
        key.split_inclusive(['~', '/']).try_for_each(|piece| {
            match (piece.strip_suffix('~'), piece.strip_suffix('/')) {
                (Some(plain), _) => write!(out, "{plain}~0"),
                (_, Some(plain)) => write!(out, "{plain}~1"),
                _ => out.write_str(piece),
            }
        })
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_key_and_value_stay_text() {
        let (key, value, mut additions) = ("a/~1\"é", "\"}]\n", Additions::default());
        additions.add(format_args!("/map"), Empty {});
        additions.add(format_args!("/map/{}", escaped(key)), value);
        let patch: json_patch::Patch =
            serde_json::from_slice(&additions.into_json().unwrap()).unwrap();
        let mut object = json!({});
        json_patch::patch(&mut object, &patch).unwrap();
        assert_eq!(object, json!({ "map": { key: value } }));
        assert_eq!(Additions::default().into_json(), None);
    }
}
