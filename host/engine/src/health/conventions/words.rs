//! What the words in a condition's type, a reason or a phase say about health.

const FAILURE: &str = "aborted crash crashed degraded denied error errored errors exceeded fail failed failing \
    failure forbidden invalid rejected unhealthy";
const PENDING: &str = "creating deploying init initializing installing pending progress progressing provisioning \
    reconciling starting updating upgrading waiting";
const NEGATION: &str = "no not without";

/// What a condition's status means, going by its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Polarity {
    /// It is True once the object works, such as `Available`.
    Summary,
    /// If it is False, the spec must change, such as `Accepted`.
    Validity,
    /// It is True once a part of the object works, such as `PodsReady`.
    Part,
    /// It is True when something has failed, such as `Degraded` or `FetchFailed`.
    Failure,
    /// It is True until the object works: `NotReady`.
    Unready,
    Unknown,
}

impl Polarity {
    pub(super) fn of(condition_type: &str) -> Self {
        // Some types have a prefix, as in `example.com/ready`.
        let words = words(condition_type.rsplit('/').next().unwrap_or_default());
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        match words[..] {
            ["ready" | "available" | "healthy" | "synced"]
            | ["installed" | "programmed" | "reconciled" | "succeeded"] => Self::Summary,
            ["accepted" | "admitted" | "valid"] | ["resolved", "refs"] => Self::Validity,
            ["not", "ready"] => Self::Unready,
            _ if words.iter().any(|word| is_among(NEGATION, word)) => Self::Unknown,
            [.., "conflicted" | "stalled" | "terminal"] | ["failed" | "invalid" | "error", ..] => {
                Self::Failure
            }
            [.., last] if is_among(FAILURE, last) => Self::Failure,
            [.., "ready" | "available" | "healthy" | "synced"] => Self::Part,
            _ => Self::Unknown,
        }
    }
}

/// Whether a reason or a phase names a failure, as `UpdateFailed` does and `NoErrors` does not.
pub(super) fn is_failure(text: &str) -> bool {
    let words = words(text);
    let mut before_negation = words.iter().take_while(|word| !is_among(NEGATION, word));
    before_negation.any(|word| is_among(FAILURE, word)) || words == ["red"]
}

/// Whether a reason or a phase names work under way, such as `Provisioning` or `NotReady`.
pub(super) fn is_pending(text: &str) -> bool {
    let words = words(text);
    let mut before_negation = words.iter().take_while(|word| !is_among(NEGATION, word));
    before_negation.any(|word| is_among(PENDING, word))
        || words == ["not", "ready"]
        || words == ["not", "reconciled"]
}

fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

/// The first words of `UpperCamelCase`, `SNAKE_CASE` or a sentence, in lower case.
fn words(text: &str) -> Vec<String> {
    const MAX_CHARACTERS: usize = 200;
    let characters: Vec<_> = text.chars().take(MAX_CHARACTERS).collect();
    let mut spaced = String::new();
    for (index, character) in characters.iter().enumerate() {
        let is_lower = |index: usize| characters.get(index).is_some_and(char::is_ascii_lowercase);
        // The second test finds the start of `Error` in `TLSError`.
        if character.is_ascii_uppercase() && (is_lower(index.wrapping_sub(1)) || is_lower(index + 1)) {
            spaced.push(' ');
        }
        spaced.push(if character.is_ascii_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}
