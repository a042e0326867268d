//! What the cluster should hold.
//!
//! An object's name is wanted for one unbroken stretch of time, and never again. So a deletion of a name
//! that is still wanted was wrong, however soon it was repaired.

use davit_api::{API_VERSION, keys};
use davit_testbed::Host;
use serde_json::{Value, json};

/// Where the addons' objects go.
pub(crate) const NAMESPACE: &str = "soak";
pub(crate) const ADDONS: &str = "/apis/davit.dev/v1alpha1/namespaces/davit-system/addons";
/// The ConfigMap in `default` that some of the addons look up.
pub(crate) const LOOKUP_SOURCE: &str = "site";
const SLOTS: usize = 24;
const PODS: u32 = 2;

pub(crate) struct Model {
    pub(crate) slots: Vec<AddonSlot>,
    /// What [`LOOKUP_SOURCE`] holds.
    pub(crate) lookup_value: u32,
}

/// The state of one Addon name, which is reused after its Addon is deleted.
pub(crate) struct AddonSlot {
    index: usize,
    /// Counts the Addons that have had the name.
    pub(crate) incarnation: u32,
    /// Counts the changes of the spec.
    pub(crate) edition: u32,
    pub(crate) is_deleted: bool,
}

impl Default for Model {
    fn default() -> Self {
        let slot = |index| AddonSlot { index, incarnation: 0, edition: 0, is_deleted: false };
        Self { slots: (0..SLOTS).map(slot).collect(), lookup_value: 0 }
    }
}

impl Model {
    pub(crate) fn living(&self) -> impl Iterator<Item = &AddonSlot> {
        self.slots.iter().filter(|slot| !slot.is_deleted)
    }

    /// Every object that should be in [`NAMESPACE`], with fields that it should have, under this release.
    pub(crate) fn objects(&self, release: &str) -> Vec<Value> {
        let mut objects = bystanders();
        for slot in self.living() {
            let mut rendered = slot.objects(release);
            // The Secret is stored in another form, and a password cannot be predicted.
            rendered[0] = object("v1", "Secret", &slot.named("password"), json!({}));
            objects.extend(rendered);
            let copy = json!({"data": {"site": self.lookup_value.to_string()}});
            objects.extend(slot.looks_up().then(|| object("v1", "ConfigMap", &slot.named("copy"), copy)));
        }
        objects
    }

    /// The image of every pod that should run, in order.
    pub(crate) fn images(&self) -> Vec<String> {
        let mut images: Vec<_> = self.living().flat_map(|slot| (0..PODS).map(|_| slot.image())).collect();
        images.sort();
        images
    }

    pub(crate) fn lookup_source(&self) -> Value {
        let mut source = object(
            "v1",
            "ConfigMap",
            LOOKUP_SOURCE,
            json!({"data": {"site": self.lookup_value.to_string()}}),
        );
        source["metadata"]["namespace"] = "default".into();
        source
    }
}

impl AddonSlot {
    pub(crate) fn name(&self) -> String {
        format!("addon-{}", self.index)
    }

    /// The name of one of its objects.
    pub(crate) fn named(&self, part: &str) -> String {
        format!("{}-life-{}-{part}", self.name(), self.incarnation)
    }

    /// The guest `scripted` renders what the values list.
    pub(crate) fn addon(&self) -> Value {
        let lookup = json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": LOOKUP_SOURCE, "into": self.named("copy")});
        let lookups = Vec::from_iter(self.looks_up().then_some(lookup));
        let values = json!({"objects": self.objects("$(release)"), "lookups": lookups});
        let spec = json!({"plugin": "scripted", "targetNamespace": NAMESPACE, "values": values});
        let metadata = json!({"name": self.name(), "namespace": Host::NAMESPACE});
        json!({"apiVersion": API_VERSION, "kind": "Addon", "metadata": metadata, "spec": spec})
    }

    /// Whether its Deployments are a WorkloadRollout's, and so come and go.
    pub(crate) fn rolls_out(&self) -> bool {
        self.index % 8 == 1
    }

    fn looks_up(&self) -> bool {
        self.index % 8 == 2
    }

    fn image(&self) -> String {
        format!("{}:{}", self.named("app"), self.edition / 2)
    }

    /// A kept password, settings, a ConfigMap that the next edition prunes, and a workload.
    fn objects(&self, release: &str) -> Vec<Value> {
        // For most, a new plugin changes nothing.
        let release = if self.index % 8 == 3 { release } else { "any" };
        let settings = json!({"data": {"edition": self.edition.to_string(), "release": release}});
        let labels = json!({"app": self.named("app")});
        let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": self.image()}]}});
        let spec = json!({"replicas": PODS, "selector": {"matchLabels": labels}, "template": pod});
        let mut workload = object("apps/v1", "Deployment", &self.named("app"), json!({"spec": spec}));
        if self.rolls_out() {
            let spec = json!({"componentName": self.named("app"), "workload": workload, "deletionPolicy": "Delete", "rolloutPlan": {"numBatches": 2}});
            workload = object(API_VERSION, "WorkloadRollout", &self.named("app"), json!({"spec": spec}));
        }
        vec![
            object("v1", "Secret", &self.named("password"), json!({"stringData": {"a": "$(password:a)"}})),
            object("v1", "ConfigMap", &self.named("settings"), settings),
            object("v1", "ConfigMap", &self.named(&format!("edition-{}", self.edition)), json!({})),
            workload,
        ]
    }
}

/// Objects that are not this host's, though two bear Davit's marks.
pub(crate) fn bystanders() -> Vec<Value> {
    let marked = |name: &str, owner: &str| {
        let mut marked = object("v1", "ConfigMap", name, json!({"data": {"by": "someone else"}}));
        marked["metadata"]["labels"] = json!({keys::MANAGED: "true"});
        marked["metadata"]["annotations"] = json!({keys::OWNER: owner});
        marked
    };
    vec![
        object("v1", "ConfigMap", "bystander", json!({"data": {"by": "someone else"}})),
        marked("of-another-installation", "other/davit-system/addon-0"),
        marked("copy-with-an-addons-marks", "davit/davit-system/addon-0"),
    ]
}

fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"]) = (api_version.into(), kind.into());
    fields["metadata"] = json!({"name": name, "namespace": NAMESPACE});
    fields
}

pub(crate) fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
