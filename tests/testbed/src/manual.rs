//! The fenced blocks of the manual's pages, for tests that follow a page as a reader would.

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};

use crate::paths;

const FENCE: &str = "```";

/// One fenced block of a page.
pub struct Block {
    /// The word after the opening fence.
    pub language: String,
    /// The lines between the fences.
    pub body: String,
    /// Where the body is in the page, in bytes.
    pub range: Range<usize>,
}

impl Block {
    /// Saves the body in `folder`, under the path in the comment on its first line.
    pub fn save(&self, folder: &Path) -> Result<()> {
        let name = self.body.split_whitespace().nth(1).context("the block names no file")?;
        let file = folder.join(name);
        fs::create_dir_all(file.parent().unwrap_or(folder))?;
        Ok(fs::write(file, &self.body)?)
    }
}

/// The text of a page, given its path from the top of the checkout.
pub fn read(page: &str) -> Result<String> {
    fs::read_to_string(paths::checkout().join(page)).with_context(|| format!("cannot read {page}"))
}

/// The fenced blocks of a page's text, in order.
pub fn blocks(text: &str) -> Vec<Block> {
    let (mut blocks, mut open, mut offset) = (Vec::new(), None, 0);
    for line in text.split_inclusive('\n') {
        if let Some(word) = line.trim().strip_prefix(FENCE) {
            match open.take() {
                None => open = Some((word.to_owned(), offset + line.len())),
                Some((language, start)) => {
                    blocks.push(Block { language, body: text[start..offset].into(), range: start..offset });
                }
            }
        }
        offset += line.len();
    }
    blocks
}
