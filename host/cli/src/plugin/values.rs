//! `--values` and `--set`.

mod set;

use std::path::PathBuf;

use anyhow::Result;
use davit_engine::plugin::Plugin;
use davit_engine::render::values::{self, ValuesSyntax};
use serde_json::{Map, Value};

use super::source::PluginArgs;
use crate::input;

#[derive(clap::Args)]
pub(super) struct ValuesArgs {
    /// A YAML file of values; - is standard input; later ones are merged over earlier ones
    #[arg(short = 'f', long, value_name = "FILE")]
    values: Vec<PathBuf>,
    /// One value, such as image.tag=v2, merged over the files; may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ValuesArgs {
    /// Fails if more than one of these files, the password and `others` is to come from standard input.
    pub(super) fn ensure_one_stdin(&self, source: &PluginArgs, others: &[PathBuf]) -> Result<()> {
        let password = source.access.username.as_ref().map(|_| PathBuf::from("-"));
        input::ensure_one_stdin(self.values.iter().chain(others).chain(&password))
    }

    pub(super) fn read(&self, plugin: &dyn Plugin) -> Result<Map<String, Value>> {
        let syntax = if plugin.is_chart() { ValuesSyntax::Helm } else { ValuesSyntax::Strict };
        let mut values = Map::new();
        for file in &self.values {
            values::merge(&mut values, input::parse(file, |bytes| syntax.read(bytes))?);
        }
        for assignment in &self.set {
            values::merge(&mut values, set::parse(assignment)?);
        }
        Ok(values)
    }
}
