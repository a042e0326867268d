//! Reads and parses the bodies of responses within a cluster's [`MemoryBudget`].

use bytes::Bytes;
use davit_engine::k8s::parsed_size;
use http_body_util::BodyExt;
use serde::de::DeserializeOwned;

use super::budget::{Charge, MemoryBudget};
use super::error::{ApiError, not_kubernetes, too_long};

/// Of a response, a page of a list or a watch event. It is ten times the largest object that etcd stores by
/// default.
const MAX_BYTES: usize = 16 << 20;

/// Text from a cluster, which counts against its budget until this is dropped.
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    charge: Charge,
}

impl Buffer {
    pub(crate) fn new(budget: &MemoryBudget) -> Self {
        Self { bytes: Vec::new(), charge: budget.charge() }
    }

    pub(crate) fn push(&mut self, bytes: &[u8]) -> Result<(), ApiError> {
        if self.bytes.len() + bytes.len() > MAX_BYTES {
            return Err(too_long(MAX_BYTES));
        }
        self.charge.grow(bytes.len())?;
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The whole of `body`, which counts against `budget` until it is dropped.
pub(super) async fn collect<B>(mut body: B, budget: &MemoryBudget) -> Result<Bytes, ApiError>
where
    B: hyper::body::Body<Data = Bytes, Error: std::error::Error + 'static> + Unpin,
{
    let mut buffer = Buffer::new(budget);
    while let Some(frame) = body.frame().await {
        buffer.push(
            &frame.map_err(|error| ApiError::from_transport(&error))?.into_data().unwrap_or_default(),
        )?;
    }
    Ok(Bytes::from_owner(buffer))
}

/// Parses `json` if the result fits in `budget`.
pub(crate) fn parse<T: DeserializeOwned>(json: &[u8], budget: &MemoryBudget) -> Result<T, ApiError> {
    let _parsed = charge_parsed(json, 0, budget)?;
    serde_json::from_slice(json).map_err(|_| not_kubernetes())
}

/// Charges for the largest of the values that are nested `depth` levels deep in `json`, as parsed. That can
/// take a hundred times the memory of the text.
pub(super) fn charge_parsed(json: &[u8], depth: usize, budget: &MemoryBudget) -> Result<Charge, ApiError> {
    let mut charge = budget.charge();
    if budget.is_limited() {
        charge.resize(parsed_size(json, depth))?;
    }
    Ok(charge)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn json_is_parsed_only_if_its_structure_fits_whatever_its_strings_hold() {
        let budget = MemoryBudget::new(Some(1 << 20));
        let maps = json!(vec![json!({"a": 0}); 10_000]).to_string();
        assert!(matches!(parse::<Value>(maps.as_bytes(), &budget), Err(ApiError::TooLarge(_))));
        let quoted = json!({"ends in \\": maps}).to_string();
        assert!(parse::<Value>(quoted.as_bytes(), &budget).is_ok());

        let page = format!(r#"{{"items": {maps}}}"#);
        assert!(charge_parsed(page.as_bytes(), 2, &budget).is_ok(), "each item is parsed by itself");
        let page = format!(r#"{{"items": [0, {maps}, 0]}}"#);
        assert!(charge_parsed(page.as_bytes(), 2, &budget).is_err());
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn a_buffer_counts_until_it_is_dropped_and_has_a_limit_of_its_own() {
        let budget = MemoryBudget::new(Some(10));
        let (mut first, mut second) = (Buffer::new(&budget), Buffer::new(&budget));
        assert!(first.push(&[0; 6]).is_ok() && second.push(&[0; 6]).is_err());
        drop(first);
        assert!(second.push(&[0; 6]).is_ok());

        let mut unlimited = Buffer::new(&MemoryBudget::default());
        assert!(unlimited.push(&vec![0; MAX_BYTES]).is_ok() && unlimited.push(&[0]).is_err());
    }
}
