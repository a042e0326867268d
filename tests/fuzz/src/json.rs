//! Mutations that keep JSON well-formed.

use rand::RngExt;
use rand::rngs::StdRng;
use serde_json::{Value, json};

/// Changes one value within `input`. The new value may be copied from `other`.
pub(crate) fn mutate(input: &mut Value, other: &Value, random: &mut StdRng) {
    let donated = other.pointer(&pointer(other, random)).cloned().unwrap_or_default();
    let target = pointer(input, random);
    let Some(value) = input.pointer_mut(&target) else { return };
    match (random.random_range(0..8), value) {
        (0..4, Value::String(text)) => {
            let mut bytes = std::mem::take(text).into_bytes();
            crate::text::mutate(&mut bytes, donated.to_string().as_bytes(), random);
            *text = String::from_utf8_lossy(&bytes).into();
        }
        (0..6, value @ Value::Number(_)) => {
            let extremes = [0, 1, -1, i32::MAX.into(), u32::MAX.into(), i64::MAX, i64::MIN];
            *value = extremes[random.random_range(0..extremes.len())].into();
        }
        (0..3, Value::Object(fields)) if !fields.is_empty() => {
            let key = fields.keys().nth(random.random_range(0..fields.len())).cloned();
            fields.remove(&key.unwrap_or_default());
        }
        (0..2, Value::Array(items)) if !items.is_empty() => {
            drop(items.remove(random.random_range(0..items.len())))
        }
        (2..4, Value::Array(items)) => items.push(items.first().cloned().unwrap_or(donated)),
        (..6, value) => *value = donated,
        (_, value) => {
            let odd = json!([null, true, -1, 0.5, u64::MAX, "", "é", [], [null], [[]], {}, {"": null}]);
            *value = odd[random.random_range(0..12)].clone();
        }
    }
}

/// The JSON pointer of a value within `root`, chosen uniformly at random.
fn pointer(root: &Value, random: &mut StdRng) -> String {
    let (mut all, mut next) = (vec![(String::new(), root)], 0);
    while let Some((parent, value)) = all.get(next).cloned() {
        let escaped = |key: &str| key.replace('~', "~0").replace('/', "~1");
        let fields = value.as_object().into_iter().flatten().map(|(key, field)| (escaped(key), field));
        let items =
            value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
        all.extend(fields.chain(items).map(|(key, child)| (format!("{parent}/{key}"), child)));
        next += 1;
    }
    all.swap_remove(random.random_range(0..all.len())).0
}
