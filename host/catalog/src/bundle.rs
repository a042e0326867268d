//! Reads bundles and charts. A folder and an archive of that folder give the same files, and so the same
//! digest.

pub(crate) mod archive;
pub(crate) mod folder;
mod layout;

pub(crate) use self::layout::{BundleFiles, Engines, expected_names, plugin_name_of_chart};
