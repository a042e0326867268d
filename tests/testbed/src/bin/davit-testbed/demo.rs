//! One addon's life, narrated. Every `$` line is really run, and the demo fails if a step does not happen.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use davit_testbed::DevEnvironment;

const OBJECTS: &str = "serviceaccount,clusterrolebinding,deployment,service --namespace=kube-system \
                       --selector=davit.dev/managed";
const DEPLOYMENT: &str = "deployment tapp-controller --namespace=kube-system";
const IMAGE: &str =
    "--output=custom-columns=IMAGE:.spec.template.spec.containers[0].image,READY:.status.readyReplicas";

pub(crate) async fn run() -> Result<()> {
    chapter(
        "Start",
        "etcd, kube-apiserver, kube-controller-manager and the Davit host are real, on loopback.",
    )
    .await;
    println!("Pods are simulated: a stand-in for the kubelet reports on them, and no image is pulled.");
    let demo = Demo { dev: crate::start(0).await? };
    demo.play().await.map_err(|error| {
        error.context(format!("the demo failed; the host's log:\n{}\n", demo.dev.host.log(30)))
    })?;
    println!("\nDone. `make dev` leaves such a cluster running for you to try.");
    Ok(())
}

struct Demo {
    dev: DevEnvironment,
}

impl Demo {
    async fn play(&self) -> Result<()> {
        self.show("get addonplugins").await?;

        chapter("Install", "The plugin renders the objects in its sandbox; the host applies them.").await;
        println!("\n$ cat tapp.yaml\n{}", std::fs::read_to_string(self.dev.addon_file())?.trim_end());
        self.show("apply --filename=tapp.yaml").await?;
        self.running_at("v1.1.0").await?;
        self.show(&format!("get {OBJECTS} --output=name")).await?;

        chapter("Repair", "Someone deletes the Deployment. The host sees that by watch, and puts it back.")
            .await;
        self.show(&format!("delete {DEPLOYMENT} --wait=false")).await?;
        self.until(&format!("get {DEPLOYMENT} --output=jsonpath={{.status.availableReplicas}}"), "1").await?;
        self.show(&format!("get {DEPLOYMENT} {IMAGE}")).await?;

        chapter("Upgrade", "The plugin plans the steps. The version counts only once its pod is ready.")
            .await;
        self.show(r#"patch addon tapp --type=merge --patch={"spec":{"version":"v1.1.1"}}"#).await?;
        self.running_at("v1.1.1").await?;
        self.show(&format!("get {DEPLOYMENT} {IMAGE}")).await?;

        chapter("A bad upgrade", "The next image cannot be pulled. After the timeout the host rolls back.")
            .await;
        self.dev.hub.break_image("tkestack/tapp-controller:v1.2.1");
        self.show(r#"patch addon tapp --type=merge --patch={"spec":{"version":"v1.2.1","timeout":"5s"}}"#)
            .await?;
        let stalled = r#"{.status.phase}/{.status.conditions[?(@.type=="Stalled")].reason}"#;
        self.until(&format!("get addon tapp --output=jsonpath={stalled}"), "Running/RolledBack").await?;
        self.show("get addon tapp").await?;
        self.show(&format!("get {DEPLOYMENT} {IMAGE}")).await?;

        chapter(
            "Remove",
            "The host deletes what it owns. The TApp CRD stays, since users' data lives in it.",
        )
        .await;
        self.show("delete addon tapp --timeout=120s").await?;
        self.until(&format!("get {OBJECTS} --output=name"), "").await?;
        self.show(&format!("get {OBJECTS}")).await
    }

    async fn running_at(&self, version: &str) -> Result<()> {
        let query = "get addon tapp --output=jsonpath={.status.phase}/{.status.version}";
        self.until(query, &format!("Running/{version}")).await?;
        self.show("get addon tapp").await
    }

    /// Waits, silently, until kubectl prints exactly `wanted`.
    async fn until(&self, line: &str, wanted: &str) -> Result<()> {
        let arguments: Vec<_> = line.split(' ').collect();
        self.dev
            .host
            .eventually(&format!("`kubectl {line}` to print {wanted:?}"), async || {
                let printed = self.dev.hub.admin().kubectl(&arguments).await?;
                ensure!(printed.trim() == wanted, "it printed {printed:?}");
                Ok(())
            })
            .await
    }

    /// Prints a kubectl command as one would type it, and runs it.
    async fn show(&self, line: &str) -> Result<()> {
        let quoted =
            |word: &str| if word.contains(['{', '[']) { format!("'{word}'") } else { word.to_owned() };
        println!("\n$ kubectl {}", line.split(' ').map(quoted).collect::<Vec<_>>().join(" "));
        let mut kubectl = self.dev.hub.admin().kubectl_command()?;
        kubectl.args(line.split(' ')).current_dir(self.dev.hub.folder());
        let status = kubectl.status().await.context("cannot run kubectl")?;
        ensure!(status.success(), "kubectl ended with {status}");
        Ok(())
    }
}

async fn chapter(title: &str, story: &str) {
    if std::io::stdout().is_terminal() {
        // Someone is watching, and needs a moment to read the chapter before.
        tokio::time::sleep(Duration::from_secs(2)).await;
        println!("\n\x1b[1m== {title} ==\x1b[0m\n{story}");
    } else {
        println!("\n== {title} ==\n{story}");
    }
}
