//! Streams an index that `helm repo index --json` wrote.

use std::fmt;
use std::io::BufRead;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Index, RawEntry};

pub(super) fn read(text: impl BufRead, index: &mut Index) -> Result<(), String> {
    let mut json = serde_json::Deserializer::from_reader(text);
    let read = Node { index, place: Place::Root }.deserialize(&mut json);
    read.and_then(|()| json.end()).map_err(|error| error.to_string())
}

/// Reads one value of the file into `index`.
struct Node<'a> {
    index: &'a mut Index,
    place: Place,
}

enum Place {
    Root,
    Entries,
    Chart(String),
}

impl<'de> DeserializeSeed<'de> for Node<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map or a list")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            self.index.has_api_version |= matches!(self.place, Place::Root) && key == "apiVersion";
            let place = match self.place {
                Place::Root if key == "entries" => Place::Entries,
                Place::Entries if self.index.selects(&key) => Place::Chart(key),
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            map.next_value_seed(Node { index: self.index, place })?;
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let Place::Chart(chart) = self.place else { return IgnoredAny.visit_seq(list).map(drop) };
        while let Some(entry) = list.next_element::<Option<RawEntry>>()? {
            self.index.add(&chart, entry.unwrap_or_default());
        }
        Ok(())
    }
}
