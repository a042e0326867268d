//! Runs the `exec` plugin of the hub's or the user's own kubeconfig, as kubectl does. No error quotes its
//! arguments or its output.

use std::io::{self, IsTerminal};
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use serde_json::json;

use crate::client::credentials::{ExecCredentials, parse_output};

/// A plugin that hangs would prevent every later renewal.
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(120);

/// For the first run. It has no deadline, because the plugin may wait for the user to log in.
pub(super) fn run_blocking(plugin: &ExecConfig) -> Result<ExecCredentials, String> {
    credentials(plugin, command(plugin)?.output())
}

pub(super) async fn run(plugin: &ExecConfig) -> Result<ExecCredentials, String> {
    let mut command = tokio::process::Command::from(command(plugin)?);
    let output = async { command.kill_on_drop(true).spawn()?.wait_with_output().await };
    let output = tokio::time::timeout(RENEWAL_TIMEOUT, output).await;
    credentials(plugin, output.map_err(|_| format!("its `exec` plugin ran for over {RENEWAL_TIMEOUT:?}"))?)
}

fn command(plugin: &ExecConfig) -> Result<Command, String> {
    let interactive =
        plugin.interactive_mode != Some(ExecInteractiveMode::Never) && io::stdin().is_terminal();
    let mut request = json!({
        "apiVersion": plugin.api_version,
        "kind": "ExecCredential",
        "spec": {"interactive": interactive},
    });
    if plugin.provide_cluster_info {
        request["spec"]["cluster"] = json!(plugin.cluster);
    }
    let mut command = Command::new(plugin.command.as_ref().ok_or("its `exec` has no `command`")?);
    let variables = plugin.env.iter().flatten().filter_map(|it| Some((it.get("name")?, it.get("value")?)));
    command.args(plugin.args.iter().flatten()).envs(variables);
    command.env("KUBERNETES_EXEC_INFO", request.to_string());
    for name in plugin.drop_env.iter().flatten() {
        command.env_remove(name);
    }
    command.stdin(if interactive { Stdio::inherit() } else { Stdio::null() });
    command.stdout(Stdio::piped()).stderr(Stdio::inherit());
    Ok(command)
}

fn credentials(plugin: &ExecConfig, output: io::Result<Output>) -> Result<ExecCredentials, String> {
    let subject = format!("its `exec` plugin {}", plugin.command.as_deref().unwrap_or_default());
    let output = output.map_err(|error| {
        let hint = plugin.install_hint.as_ref().map(|hint| format!("; {hint}")).unwrap_or_default();
        format!("{subject} cannot be started: {error}{hint}")
    })?;
    if !output.status.success() {
        return Err(format!("{subject} ended with {}", output.status));
    }
    parse_output(&output.stdout, Timestamp::now())
        .ok_or_else(|| format!("{subject} printed no ExecCredential with a token or a client certificate"))
}
