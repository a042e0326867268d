//! Decodes one page of a list an item at a time, since all its items together would take ten times the
//! memory of its text.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::decode::DepthLimitedJson;
use super::error::{ApiError, not_kubernetes};

/// How deeply the items are nested in a page.
pub(super) const ITEM_DEPTH: usize = 2;

/// The `metadata` of a page.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListPosition {
    #[serde(default)]
    pub(super) resource_version: String,
    #[serde(default)]
    pub(super) r#continue: String,
}

/// Calls `on_item` for each item, until that fails.
pub(super) fn decode(
    json: &[u8],
    mut on_item: impl FnMut(DepthLimitedJson) -> Result<(), ApiError>,
) -> Result<ListPosition, ApiError> {
    let mut failure = None;
    let mut accepts = |item| on_item(item).map_err(|error| failure = Some(error)).is_ok();
    let position = serde_json::Deserializer::from_slice(json).deserialize_map(Page(&mut accepts));
    position.map_err(|_| failure.unwrap_or_else(not_kubernetes))
}

type OnItem<'a> = &'a mut dyn FnMut(DepthLimitedJson) -> bool;

struct Page<'a>(OnItem<'a>);

impl<'de> Visitor<'de> for Page<'_> {
    type Value = ListPosition;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<ListPosition, A::Error> {
        let mut position = None;
        while let Some(name) = fields.next_key::<String>()? {
            match name.as_str() {
                "metadata" => position = Some(fields.next_value()?),
                "items" => fields.next_value_seed(Items(self.0))?,
                _ => fields.next_value().map(|IgnoredAny| ())?,
            }
        }
        position.ok_or_else(|| Error::missing_field("metadata"))
    }
}

struct Items<'a>(OnItem<'a>);

impl<'de> DeserializeSeed<'de> for Items<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Items<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("items")
    }

    /// API servers send null for an empty list.
    fn visit_unit<E: Error>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element()? {
            if !self.0(item) {
                return Err(Error::custom("an item was refused"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_gives_its_items_and_its_position_unless_it_is_cut_short_or_an_item_is_refused() {
        let refusal = || ApiError::TooLarge("no room".into());
        let read = |json: &str| {
            let mut count = 0;
            let position = decode(json.as_bytes(), |item| {
                count += 1;
                if item.value == "large" { Err(refusal()) } else { Ok(()) }
            });
            position.map(|position| (count, position.r#continue))
        };
        assert_eq!(
            read(r#"{"items": [{}, {}], "kind": [], "metadata": {"continue": "c"}}"#),
            Ok((2, "c".into()))
        );
        assert_eq!(read(r#"{"metadata": {}, "items": null}"#), Ok((0, String::new())));
        assert_eq!(read(r#"{"metadata": {}, "items": [{}, "large"]}"#), Err(refusal()));
        for malformed in [r#"{"metadata": {}, "items": [{}"#, r#"{"items": []}"#, "[]"] {
            assert_eq!(read(malformed), Err(not_kubernetes()));
        }
    }
}
