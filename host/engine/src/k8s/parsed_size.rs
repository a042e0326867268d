//! Estimates the memory that JSON takes once it is parsed.

/// About what a `serde_json::Value` allocates for a map that is not empty, and for each field or item.
const MAP_BYTES: usize = 640;
const ITEM_BYTES: usize = 96;

/// About how many bytes the largest of the values that are nested `value_depth` levels deep takes. At depth 0 that
/// is all of `json`. The estimate is too high for malformed JSON, and never too low by much.
pub fn parsed_size(json: &[u8], value_depth: usize) -> usize {
    let (mut largest, mut size, mut depth, mut rest) = (0, 0, 0_usize, json);
    while let [byte, after @ ..] = rest {
        rest = after;
        match byte {
            b'"' => {
                rest = after_string(rest);
                size += after.len() - rest.len();
            }
            b'{' | b'[' => {
                depth += 1;
                let is_filled_map = *byte == b'{' && rest.first() != Some(&b'}');
                size += if is_filled_map { MAP_BYTES } else { ITEM_BYTES };
            }
            b'}' | b']' => depth = depth.saturating_sub(1),
            b',' if depth <= value_depth => largest = largest.max(std::mem::take(&mut size)),
            b',' => size += ITEM_BYTES,
            _ => {}
        }
    }
    largest.max(size)
}

/// What follows the quotation mark that ends a string.
fn after_string(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [] => return text,
            [b'"', rest @ ..] => return rest,
            [b'\\', _, rest @ ..] | [_, rest @ ..] => rest,
        };
    }
}
