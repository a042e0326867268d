//! Builds trees from the parser's events, within limits.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_saphyr::granit_parser::{
    ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Span, StrInput, Tag,
};

use crate::error::Error;
use crate::node::{MapEntry, NodeKind, YamlNode};
use crate::scalar::{Scalar, ScalarValue};
use crate::text;

/// Below the 128 levels that `serde_json` reads, with room to wrap a document in others.
const MAX_DEPTH: usize = 100;
/// Bounds memory: the tree of a file of many tiny values is a hundred times larger than the file.
const MAX_NODES: usize = 2_000_000;
/// The most that all the aliases of a file may expand to.
const MAX_ALIASED: TreeSize = TreeSize { nodes: 250_000, bytes: 16 << 20 };

/// The documents that are not empty.
pub(crate) fn documents(text: &str) -> Result<Vec<YamlNode<'_>>, Error> {
    let pieces = text::json_stream(text).unwrap_or_else(|| vec![text]);
    let mut builder = TreeBuilder::new();
    let mut documents = Vec::new();
    for piece in pieces {
        builder.read(piece, &mut documents).map_err(|error| explain_paste_error(error, text))?;
    }
    Ok(documents)
}

/// The only document; null if there is none.
pub(crate) fn document(text: &str) -> Result<YamlNode<'_>, Error> {
    let mut documents = documents(text)?;
    if let Some(second) = documents.get(1) {
        return Err(Error::new("a second document starts here, but only one is allowed").at(second.line));
    }
    Ok(documents.pop().unwrap_or(YamlNode { line: 1, kind: NodeKind::Scalar(Scalar::plain("".into())) }))
}

#[derive(Clone, Copy, Default)]
struct TreeSize {
    nodes: usize,
    bytes: usize,
}

struct Anchor<'a> {
    node: YamlNode<'a>,
    size: TreeSize,
    height: usize,
}

struct TreeBuilder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// How many lines of the file precede the parser's current input.
    lines_before: usize,
    anchors: BTreeMap<usize, Anchor<'a>>,
    /// The size of all nodes read so far, with aliases expanded.
    total: TreeSize,
    aliased: TreeSize,
}

impl<'a> TreeBuilder<'a> {
    fn new() -> Self {
        Self {
            parser: Parser::new_from_str(""),
            lines_before: 0,
            anchors: BTreeMap::new(),
            total: TreeSize::default(),
            aliased: TreeSize::default(),
        }
    }

    fn read(&mut self, text: &'a str, documents: &mut Vec<YamlNode<'a>>) -> Result<(), Error> {
        let mut options = Options::default();
        options.set_emit_comments(false);
        self.parser = Parser::new_from_str_with_options(text, options);
        while let Some(event) = self.next_event()? {
            if event.0.is_node() {
                self.anchors.clear();
                let (document, _) = self.node(event, 0)?;
                documents.extend(Some(document).filter(|document| !document.is_null()));
            }
        }
        self.lines_before += text::line_breaks(text.as_bytes());
        Ok(())
    }

    /// None at the end of a list, a map or the input.
    fn next_event(&mut self) -> Result<Option<(Event<'a>, Span)>, Error> {
        match self.parser.next_event().transpose() {
            Ok(Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _))) => Ok(None),
            Ok(event) => Ok(event),
            Err(error) => Err(syntax_error(&error).at(self.lines_before + error.marker().line())),
        }
    }

    /// The node that `event` starts, and how many levels of lists and maps it has.
    fn node(
        &mut self,
        (event, span): (Event<'a>, Span),
        depth: usize,
    ) -> Result<(YamlNode<'a>, usize), Error> {
        let line = self.lines_before + span.start.line();
        let (anchor, before) = (event.anchor_id(), self.total);
        let (kind, height) = self.content(event, depth).map_err(|error| error.at(line))?;
        let node = YamlNode { line, kind };
        if let Some(id) = anchor {
            let size =
                TreeSize { nodes: self.total.nodes - before.nodes, bytes: self.total.bytes - before.bytes };
            self.anchors.insert(id, Anchor { node: node.clone(), size, height });
        }
        Ok((node, height))
    }

    fn content(&mut self, event: Event<'a>, depth: usize) -> Result<(NodeKind<'a>, usize), Error> {
        self.total.nodes += 1;
        if self.total.nodes > MAX_NODES {
            return Err(Error::new(format!("it has more than {MAX_NODES} keys and values; split it")));
        }
        match event {
            Event::Scalar { value, style, tag, .. } => {
                self.total.bytes += value.len();
                Ok((NodeKind::Scalar(scalar(value, style, tag.as_deref())?), 0))
            }
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, depth),
            Event::SequenceStart { .. } => {
                let (items, height) = self.children(depth)?;
                Ok((NodeKind::List(items.into()), height))
            }
            Event::MappingStart { .. } => {
                let (keys_and_values, height) = self.children(depth)?;
                Ok((NodeKind::Map(entries(keys_and_values)?.into()), height))
            }
            _ => Err(Error::new("expected a value")),
        }
    }

    fn children(&mut self, depth: usize) -> Result<(Vec<YamlNode<'a>>, usize), Error> {
        check_depth(depth + 1)?;
        let (mut children, mut max_height) = (Vec::new(), 0);
        while let Some(event) = self.next_event()? {
            let (child, height) = self.node(event, depth + 1)?;
            children.push(child);
            max_height = max_height.max(height);
        }
        Ok((children, max_height + 1))
    }

    fn alias(&mut self, id: usize, depth: usize) -> Result<(NodeKind<'a>, usize), Error> {
        let Some(Anchor { node, size, height }) = self.anchors.get(&id) else {
            return Err(Error::new("an alias must follow the end of its anchor, in the same document"));
        };
        check_depth(depth + height)?;
        for sum in [&mut self.total, &mut self.aliased] {
            sum.nodes += size.nodes;
            sum.bytes += size.bytes;
        }
        if self.aliased.nodes > MAX_ALIASED.nodes || self.aliased.bytes > MAX_ALIASED.bytes {
            return Err(Error::new(format!(
                "its aliases stand for more than {} keys and values or {} MiB; use fewer",
                MAX_ALIASED.nodes,
                MAX_ALIASED.bytes >> 20
            )));
        }
        Ok((node.kind.clone(), *height))
    }
}

fn check_depth(depth: usize) -> Result<(), Error> {
    if depth > MAX_DEPTH { Err(too_deep()) } else { Ok(()) }
}

fn too_deep() -> Error {
    Error::new(format!("it is nested more than {MAX_DEPTH} levels deep; flatten it"))
}

fn syntax_error(error: &ScanError) -> Error {
    match error.kind() {
        // The parser looks ahead, so it may reach its own depth limit before `check_depth` reaches ours.
        ErrorKind::RecursionLimitExceeded => too_deep(),
        // The parser's wording would show the first character of the value.
        ErrorKind::UnexpectedCharacter { .. } => {
            Error::new("a value cannot start with this character; put it in quotes")
        }
        _ => Error::new(format!("invalid YAML: {}", error.info())),
    }
}

/// Replaces a parser error with a clearer one if a nearby line has a code fence or a no-break space, as text
/// that was copied from a web page often does.
fn explain_paste_error(error: Error, text: &str) -> Error {
    let Some(line) = error.line() else { return error };
    // The parser often reports the line after the one at fault.
    let mut nearby = text.lines().zip(1..=line).skip(line.saturating_sub(2));
    let found = nearby.find_map(|(text, line)| match text {
        _ if text.starts_with("```") => Some(Error::new("this is a Markdown code fence; remove it").at(line)),
        _ if text.contains(":\u{a0}") || text.trim_start_matches(' ').starts_with('\u{a0}') => {
            Some(Error::new("this line has a no-break space; replace it with a plain one").at(line))
        }
        _ => None,
    });
    found.unwrap_or(error)
}

fn scalar<'a>(text: Cow<'a, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Scalar<'a>, Error> {
    match (tag, style) {
        (Some(tag), _) => {
            Scalar::tagged(text, &tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default())
        }
        (None, ScalarStyle::Plain { .. }) => Ok(Scalar::plain(text)),
        (None, _) => Ok(Scalar::quoted(text)),
    }
}

fn entries(keys_and_values: Vec<YamlNode<'_>>) -> Result<Vec<MapEntry<'_>>, Error> {
    let mut entries = Vec::with_capacity(keys_and_values.len() / 2);
    let mut nodes = keys_and_values.into_iter();
    while let (Some(YamlNode { line, kind }), Some(value)) = (nodes.next(), nodes.next()) {
        match kind {
            NodeKind::Scalar(key) if key.resolved == ScalarValue::Merge => merge(&value, &mut entries)?,
            NodeKind::Scalar(key) if key.resolved != ScalarValue::Null => {
                entries.push(MapEntry { line, key, value, merged: false });
            }
            _ => return Err(Error::new("a key cannot be null, a list or a map; put it in quotes").at(line)),
        }
    }
    Ok(entries)
}

/// As in kubectl, a merge overrides the keys above it, and the first of several maps wins.
fn merge<'a>(value: &YamlNode<'a>, entries: &mut Vec<MapEntry<'a>>) -> Result<(), Error> {
    let sources = match &value.kind {
        NodeKind::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    for source in sources.iter().rev() {
        let NodeKind::Map(merged) = &source.kind else {
            return Err(Error::new("`<<` takes a map or a list of maps").at(source.line));
        };
        entries.extend(merged.iter().map(|entry| MapEntry { merged: true, ..entry.clone() }));
    }
    Ok(())
}
