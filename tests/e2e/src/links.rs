//! The links between the manual's pages.

use std::fs;

use anyhow::Result;
use davit_testbed::{manual, paths};
use regex_lite::Regex;

/// Every page of the manual, by its path from the top of the checkout.
fn pages() -> Result<Vec<String>> {
    let mut pages = vec!["README.md".to_owned()];
    for folder in ["docs", "docs/guides"] {
        for entry in fs::read_dir(paths::checkout().join(folder))? {
            pages.push(format!("{folder}/{}", entry?.file_name().to_string_lossy()));
        }
    }
    pages.retain(|page| page.ends_with(".md"));
    Ok(pages)
}

/// The text outside fenced blocks.
fn prose(mut text: String) -> String {
    for block in manual::blocks(&text).into_iter().rev() {
        text.replace_range(block.range, "");
    }
    text
}

/// The anchor that GitHub gives a line, if that is a heading.
fn anchor(line: &str) -> Option<String> {
    let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    Some(title.chars().filter(|it| it.is_alphanumeric() || "-_".contains(*it)).collect())
}

#[test]
fn every_relative_link_leads_to_a_file_and_a_heading() -> Result<()> {
    let link = Regex::new(r"\]\(([^)\s:]+)\)")?;
    let (mut checked, mut broken) = (0, Vec::new());
    for page in pages()? {
        let (text, own_file) = (prose(manual::read(&page)?), paths::checkout().join(&page));
        for found in link.captures_iter(&text) {
            let (path, heading) = found[1].split_once('#').unwrap_or((&found[1], ""));
            let file = if path.is_empty() { own_file.clone() } else { own_file.with_file_name(path) };
            let has_heading = |text| prose(text).lines().filter_map(anchor).any(|it| it == heading);
            if !file.exists() || !(heading.is_empty() || fs::read_to_string(&file).is_ok_and(has_heading)) {
                broken.push(format!("{page}: {}", &found[1]));
            }
            checked += 1;
        }
    }
    assert!(checked > 0 && broken.is_empty(), "of {checked} links, these lead nowhere: {broken:#?}");
    Ok(())
}

#[test]
fn the_index_lists_every_page() -> Result<()> {
    let index = manual::read("docs/README.md")?;
    for page in pages()?.iter().filter(|page| !page.ends_with("README.md")) {
        let link = format!("]({})", page.trim_start_matches("docs/"));
        assert!(index.contains(&link), "docs/README.md does not list {page}");
    }
    Ok(())
}
