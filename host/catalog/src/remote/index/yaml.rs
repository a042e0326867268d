//! Streams an index in YAML, from the parser's events.

use std::cell::Cell;
use std::io::{self, BufRead};

use serde_saphyr::granit_parser::{BufferedInput, Event, Options, Parser, ScalarStyle};

use super::{Index, RawEntry, check_value_length};

pub(super) fn read(text: impl BufRead, index: &mut Index) -> Result<(), String> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    let (mut failure, unparsed) = (None, Cell::new(0));
    let characters = decode(text, &unparsed)
        .map_while(|chunk| chunk.map_err(|error| failure = Some(error)).ok())
        .flatten();
    let parser = Parser::new_from_iter_with_options(characters, options);
    let result = Reader { parser, unparsed: &unparsed }.index(index);
    failure.map_or(result, |error| Err(error.to_string()))
}

/// The characters, a buffer at a time. They are UTF-8 unless a byte-order mark says otherwise.
fn decode(mut text: impl BufRead, unparsed: &Cell<usize>) -> impl Iterator<Item = io::Result<Vec<char>>> {
    let mut decoder = encoding_rs::UTF_8.new_decoder();
    std::iter::from_fn(move || {
        let bytes = match text.fill_buf() {
            Ok([]) => return None,
            Ok(bytes) => bytes,
            Err(error) => return Some(Err(error)),
        };
        let mut decoded = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
        let (_, read, _) = decoder.decode_to_string(bytes, &mut decoded, false);
        text.consume(read);
        unparsed.set(unparsed.get() + read);
        Some(check_value_length(unparsed.get()).map(|()| decoded.chars().collect()))
    })
}

type Node = Event<'static>;

/// Each method that takes a node's first event consumes the rest of that node.
struct Reader<'a, I: Iterator<Item = char>> {
    parser: Parser<'static, BufferedInput<I>>,
    /// The bytes that have been read since the last event, all of which the parser may be holding.
    unparsed: &'a Cell<usize>,
}

impl<I: Iterator<Item = char>> Reader<'_, I> {
    fn index(mut self, index: &mut Index) -> Result<(), String> {
        let Some(root) = self.next()? else { return Ok(()) };
        self.map(root, |this, key, value| {
            index.has_api_version |= key == "apiVersion";
            if key != "entries" {
                return this.skip(value);
            }
            this.map(value, |this, chart, entries| {
                if !index.selects(chart) {
                    return this.skip(entries);
                }
                this.list(entries, |this, entry| this.entry(entry).map(|entry| index.add(chart, entry)))
            })
        })
    }

    fn entry(&mut self, node: Node) -> Result<RawEntry, String> {
        let mut entry = RawEntry::default();
        self.map(node, |this, key, value| {
            match key {
                "version" => entry.version = this.text(value)?,
                "digest" => entry.digest = this.text(value)?,
                "created" if !value.is_alias() => entry.created = this.text(value)?,
                "urls" => this.list(value, |this, url| {
                    let url = this.text(url)?;
                    entry.url.get_or_insert(url.unwrap_or_default());
                    Ok(())
                })?,
                _ => this.skip(value)?,
            }
            Ok(())
        })?;
        Ok(entry)
    }

    /// The start of the next node. None at the end of a list, a map or the input.
    fn next(&mut self) -> Result<Option<Node>, String> {
        loop {
            self.unparsed.set(0);
            match self.parser.next_event().transpose().map_err(|error| error.to_string())? {
                None | Some((Event::SequenceEnd { .. } | Event::MappingEnd { .. }, _)) => return Ok(None),
                Some((event, _)) if event.is_node() => return Ok(Some(event)),
                Some(_) => {}
            }
        }
    }

    fn map(
        &mut self,
        node: Node,
        mut field: impl FnMut(&mut Self, &str, Node) -> Result<(), String>,
    ) -> Result<(), String> {
        if !matches!(node, Event::MappingStart { .. }) {
            return self.skip_unless_alias(node);
        }
        while let Some(key) = self.next()? {
            let key = self.text(key)?.unwrap_or_default();
            let Some(value) = self.next()? else { break };
            field(self, &key, value)?;
        }
        Ok(())
    }

    fn list(
        &mut self,
        node: Node,
        mut item: impl FnMut(&mut Self, Node) -> Result<(), String>,
    ) -> Result<(), String> {
        if !matches!(node, Event::SequenceStart { .. }) {
            return self.skip_unless_alias(node);
        }
        while let Some(node) = self.next()? {
            item(self, node)?;
        }
        Ok(())
    }

    /// A scalar as it is written, so that the version 1.10 stays that.
    fn text(&mut self, node: Node) -> Result<Option<String>, String> {
        match node.scalar() {
            Some(("~" | "null" | "Null" | "NULL", ScalarStyle::Plain { .. })) => Ok(None),
            Some((text, _)) => Ok(Some(text.into())),
            None => self.skip_unless_alias(node).map(|()| None),
        }
    }

    /// What an alias stands for has streamed by. To take it for nothing could turn off the check of a digest.
    fn skip_unless_alias(&mut self, node: Node) -> Result<(), String> {
        if node.is_alias() {
            return Err("it has a YAML alias for an entry, or for its version, URL or digest".into());
        }
        self.skip(node)
    }

    fn skip(&mut self, node: Node) -> Result<(), String> {
        let opens = |node: &Node| matches!(node, Event::MappingStart { .. } | Event::SequenceStart { .. });
        let mut depth = usize::from(opens(&node));
        while depth > 0 {
            depth = self.next()?.map_or(depth - 1, |node| depth + usize::from(opens(&node)));
        }
        Ok(())
    }
}
