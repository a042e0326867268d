//! Mutations of bytes.

use std::ops::Range;

use rand::RngExt;
use rand::rngs::StdRng;

/// Separated by `¦`.
const PIECES: &str = " ¦\n¦\n  ¦\r\n¦\t¦: ¦- ¦? ¦,¦[¦]¦{¦}¦[]¦{}¦'¦\"¦\\¦#¦|¦>-¦&a ¦*a¦<<: ¦!!int ¦!!binary ¦\n---\n¦~¦\
    null¦true¦0¦-1¦0x¦1e999¦.nan¦4294967296¦9223372036854775807¦18446744073709551616¦0s¦99999999999h¦é¦\u{feff}¦\
    \u{2028}¦\u{1b}¦\0¦.¦..¦/¦*¦$¦[0]¦[-1]¦{{¦}}¦{{ values }}¦{% if a %}¦ | indent(4)";

/// Changes `input` in one place. The new bytes may be copied from `other`.
pub(crate) fn mutate(input: &mut Vec<u8>, other: &[u8], random: &mut StdRng) {
    let (target, pieces) = (part(input, random), PIECES.split('¦').collect::<Vec<_>>());
    let (piece, before) =
        (pieces[random.random_range(0..pieces.len())].as_bytes(), target.start..target.start);
    let (replaced, by) = match random.random_range(0..16) {
        0..4 => (target, piece.to_vec()),
        4..6 => (before, piece.to_vec()),
        6..9 => (target, other[part(other, random)].to_vec()),
        9 | 10 => (target, Vec::new()),
        11 => (before, input[target].to_vec()),
        12 => (before, piece.repeat(1 << random.random_range(1..12))),
        13 => (target.start..input.len(), Vec::new()),
        // Overwrite one byte. That keeps the offsets of the rest, which an archive depends on.
        _ => (target.start..input.len().min(target.start + 1), vec![random.random()]),
    };
    input.splice(replaced, by);
}

/// A line, a word or a few bytes.
fn part(text: &[u8], random: &mut StdRng) -> Range<usize> {
    let at = random.random_range(0..=text.len());
    let is_border: fn(&u8) -> bool = match random.random_range(0..4) {
        0 => return at..text.len().min(at + random.random_range(0..8)),
        1 => |byte| *byte == b'\n',
        _ => |byte| !byte.is_ascii_alphanumeric() && !b"-./".contains(byte),
    };
    let start = text[..at].iter().rposition(is_border).map_or(0, |border| border + 1);
    start..text[at..].iter().position(is_border).map_or(text.len(), |length| at + length)
}
