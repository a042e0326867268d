//! Finds the cluster as kubectl does.

use std::path::PathBuf;

use anyhow::{Context, anyhow};
use kube::config::{Kubeconfig, KubeconfigError};

#[derive(clap::Args)]
pub(crate) struct KubeconfigArgs {
    /// The kubeconfig [default: $KUBECONFIG, else ~/.kube/config, else the Pod's ServiceAccount]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl KubeconfigArgs {
    /// A kubeconfig that is named but unusable is an error. It never falls back to another cluster.
    pub(crate) async fn config(&self) -> anyhow::Result<kube::Config> {
        self.load("--context").await
    }

    /// Turns the current context into `--context`, so that `flags` still holds after `kubectl config use-context`.
    pub(crate) fn pin_context(&mut self) -> anyhow::Result<()> {
        if self.context.is_none() {
            self.context = self.read()?.and_then(|merged| merged.current_context);
        }
        Ok(())
    }

    /// The flags that make kubectl find the same cluster.
    pub(crate) fn flags(&self) -> Vec<String> {
        let file = self.kubeconfig.iter().map(|file| format!("--kubeconfig={}", file.display()));
        file.chain(self.context.iter().map(|context| format!("--context={context}"))).collect()
    }

    /// The cluster of `--target-context`, from the same kubeconfig unless `file` names another.
    pub(crate) async fn target_config(
        &self,
        file: Option<PathBuf>,
        context: &str,
    ) -> anyhow::Result<kube::Config> {
        let kubeconfig = file.or_else(|| self.kubeconfig.clone());
        Self { kubeconfig, context: Some(context.into()) }.load("--target-context").await
    }

    /// The kubeconfig files, merged. None if none is named and the default one does not exist.
    fn read(&self) -> anyhow::Result<Option<Kubeconfig>> {
        let listed = std::env::var_os("KUBECONFIG").filter(|paths| !paths.is_empty());
        let paths: Vec<PathBuf> = match (&self.kubeconfig, &listed) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(paths)) => std::env::split_paths(paths).filter(|path| path.exists()).collect(),
            (None, None) => std::env::home_dir()
                .map(|home| home.join(".kube/config"))
                .into_iter()
                .filter(|p| p.exists())
                .collect(),
        };
        if paths.is_empty() {
            if let Some(listed) = listed {
                anyhow::bail!("KUBECONFIG names no file that exists: {}", listed.display());
            }
            return Ok(None);
        }
        let mut merged = Kubeconfig::default();
        for path in paths {
            merged =
                Kubeconfig::read_from(&path).and_then(|next| merged.merge(next)).map_err(
                    |error| match error {
                        // Drop the parser's message: it quotes the file, credentials included.
                        KubeconfigError::Parse(_) => anyhow!("{} is not a kubeconfig", path.display()),
                        other => anyhow!("{other}"),
                    },
                )?;
        }
        Ok(Some(merged))
    }

    async fn load(&self, context_flag: &str) -> anyhow::Result<kube::Config> {
        let Some(mut merged) = self.read()? else {
            let in_cluster = if self.context.is_none() { kube::Config::incluster().ok() } else { None };
            return in_cluster.context("no kubeconfig was found; pass --kubeconfig or set KUBECONFIG");
        };
        let contexts: Vec<_> = merged.contexts.iter().map(|context| context.name.clone()).collect();
        merged.current_context = self.context.clone().or(merged.current_context);
        let mut config = davit_controller::current_config(merged).map_err(|error| match error {
            KubeconfigError::CurrentContextNotSet | KubeconfigError::LoadContext(_) => {
                anyhow!(
                    "the kubeconfig has no such context; pass {context_flag} with one of: {}",
                    contexts.join(", ")
                )
            }
            other => anyhow!("the kubeconfig is unusable: {other}"),
        })?;
        davit_controller::check_config(&mut config)
            .map_err(|cause| anyhow!("the kubeconfig is unusable: {cause}"))?;
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pinned_flags_name_the_given_context_or_else_the_current_one() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "current-context: hub\n").unwrap();
        for (given, flag) in [(None, "--context=hub"), (Some("other"), "--context=other")] {
            let mut args =
                KubeconfigArgs { kubeconfig: Some(file.path().into()), context: given.map(Into::into) };
            args.pin_context().unwrap();
            assert_eq!(args.flags()[1..], [flag]);
        }
    }
}
