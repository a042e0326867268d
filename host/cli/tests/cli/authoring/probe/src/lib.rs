//! Uses the parts of the SDK that no first-party plugin does, so that each crosses a real sandbox.

use std::time::Duration;

use davit_sdk::Bundle;
use davit_sdk::prelude::*;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Probe {
    frozen: bool,
}

fn config_map(name: &str, data: Value) -> Object {
    object!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn named(name: &str) -> ObjectRef {
    ObjectRef::new("v1", "ConfigMap", name)
}

impl Plugin for Probe {
    fn describe() -> Description {
        let config_maps = || Rule::kinds(["ConfigMap"]).in_target_namespace();
        description!().versions(["v1", "v2", "sick"]).writes(config_maps()).reads(config_maps())
    }

    fn describe_bundle(bundle: &Bundle) -> Result<Description> {
        Ok(Description::new(bundle.text("name.txt")?.trim(), "1.0.0")
            .versions(["v1"])
            .writes(Rule::kinds(["ConfigMap"])))
    }

    fn render(&self, cx: &Context) -> Result<Vec<Object>> {
        if let Some(bundle) = cx.bundle() {
            let text = bundle.text("text.txt")?;
            if text.trim().is_empty() {
                return Err(Error::new("NoText", "write something").in_file("text.txt", Some(1)));
            }
            return Ok(vec![config_map("files", json!({"paths": bundle.paths().join(" "), "text": text}))]);
        }
        let peers = Query::all("v1", "ConfigMap").in_namespace(cx.target_namespace()).labelled("peer", "yes");
        let peers: Vec<_> = cx.list(&peers).iter().map(|peer| peer.name().to_owned()).collect();
        let facts = json!({
            "addon": format!("{}/{} {}", cx.target_namespace(), cx.instance_name(), cx.version()),
            "revision": format!("{:?} {}", cx.operation(), cx.revision()),
            "cluster": format!("{:?} {:?} {}", cx.cluster_name(), cx.cluster_labels(), cx.kubernetes_version()),
            "peers": peers.join(" "),
        });
        let hook = config_map("hook", json!({})).hook([Hook::PreInstall]);
        let objects = vec![config_map("facts", facts), config_map("state", json!({})).wave(1), hook];
        Ok([objects, include_manifests!("static.yaml")?].concat())
    }

    fn health(&self, cx: &Context, _: &[Observation]) -> Result<Report> {
        let frozen = Condition::upgradeable("Probe", !self.frozen).because("Frozen", "as asked");
        let report = Report::new().condition(frozen.after(Duration::from_secs(60))).related(named("a"));
        Ok(match cx.version().as_str() {
            "sick" => report.verdict(named("state"), Health::Progressing.because("feeling sick")),
            _ => report,
        })
    }

    fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
        Ok(match (previous.version.as_str(), cx.version().as_str()) {
            ("v1", "v2") => Plan::new()
                .before_apply(Action::Apply(config_map("scratch", json!({}))))
                .before_apply(Action::WaitUntilHealthy(named("scratch")))
                .before_apply(Action::MergePatch(named("scratch"), json!({"data": {"a": "b"}})))
                .after_apply(Action::Delete(named("scratch")))
                .after_apply(Action::Recreate(named("state"))),
            (_, "sick") => Plan::new().before_apply(Action::Recreate(named("state")).irreversible()),
            _ => Plan::new(),
        })
    }
}

export!(Probe);
