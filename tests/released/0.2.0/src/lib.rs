//! A guest that returns whatever its values specify. It may write and read anything, and offers v1 (the
//! default), v2 and v3. It has no default namespace. Every key is optional, and unknown keys are refused.
//!
//! ```yaml
//! objects: [...]           # rendered at every version
//! lookups:                 # each renders a ConfigMap `into`, which holds the `.data` of what was found
//!   - {apiVersion: v1, kind: Secret, namespace: a, name: b, into: copy}     # and found: "true" or "false"
//!   - {apiVersion: v1, kind: ConfigMap, labels: {a: b}, into: list}         # no name: names: "x,y"
//!   - {apiVersion: v1, kind: Node, metadataOnly: true, into: nodes}         # and metadata: the objects, as JSON
//! refuseRender: why        # reason Scripted
//! steps:                   # returned by every call of upgrade; `after` puts one after the apply
//!   - {jsonPatch: {target: REF, patch: [...]}, irreversible: true}
//!   - {mergePatch: {target: REF, patch: {...}}, after: true}
//!   - {apply: OBJECT}
//!   - {waitUntilHealthy: REF}      # also `delete` and `recreate`
//!   - {runJob: {job: OBJECT, retries: 2}}
//! adoptionSteps: [...]     # returned in place of those for an adoption
//! refuseUpgrade: why       # an adoption is never refused
//! overrides: [{target: REF, status: Degraded, message: why}]
//! conditions: [{component: Api, type: Available, status: true, reason: R, message: m, forSeconds: 5}]
//! operands: {api: $(version)}
//! related: [REF]
//! refuseHealth: why
//! v2: {objects: [...], steps: [...]}     # at v2, these keys replace those above; also v1 and v3
//! ```
//!
//! REF is `{apiVersion, kind, name}` with an optional `namespace`. A condition without a `status` is
//! Unknown. In any string value, these are replaced:
//!
//! | Text | Becomes |
//! |---|---|
//! | `$(version)`, `$(instance)`, `$(namespace)`, `$(revision)`, `$(cluster)`, `$(kubernetes)` | the context's |
//! | `$(operation)` | `Install` or `Upgrade` |
//! | `$(label:KEY)`, `$(serves:API)` | the cluster's label; `true` or `false` |
//! | `$(password:KEY)` | 32 random characters, generated once and kept under KEY |
//! | `$(previous)` | in upgrade, the previous version |
//! | `$(release)` | the plugin's own version |
//!
//! For another release of this plugin, replace the bytes `release=1.0.0` in its file by, say, `release=1.1.0`.

mod script;

use davit_sdk::prelude::*;

use self::script::{Lookup, Script};

#[derive(Deserialize, JsonSchema)]
struct Scripted(Value);

impl Plugin for Scripted {
    fn describe() -> Description {
        Description::new("scripted", release())
            .summary("Answers with its values")
            .versions(["v1", "v2", "v3"])
            .default_version("v1")
            .writes(Rule::kinds(["*"]))
            .reads(Rule::kinds(["*"]))
            .upgrade_on_adoption()
    }

    fn render(&self, cx: &Context) -> Result<Vec<Object>> {
        let script = self.script(cx, "")?;
        refuse(script.refuse_render)?;
        let copies = script.lookups.into_iter().map(|lookup| copy(cx, lookup));
        Ok(script.objects.into_iter().map(Object::from).chain(copies).collect())
    }

    fn health(&self, cx: &Context, _: &[Observation]) -> Result<Report> {
        let script = self.script(cx, "")?;
        refuse(script.refuse_health)?;
        let mut report = Report::new();
        report.overrides = script.overrides.into_iter().map(Into::into).collect();
        report.conditions = script.conditions.into_iter().map(Into::into).collect();
        report.versions = script.operands.into_iter().collect();
        report.related_objects = script.related.into_iter().map(Into::into).collect();
        Ok(report)
    }

    fn upgrade(&self, cx: &Context, previous: &Previous) -> Result<Plan> {
        let script = self.script(cx, &previous.version)?;
        let steps = if cx.adopting() {
            script.adoption_steps
        } else {
            refuse(script.refuse_upgrade).map(|()| script.steps)?
        };
        let add = |plan: Plan, step: script::Step| {
            if step.after { plan.after_apply(step) } else { plan.before_apply(step) }
        };
        Ok(steps.into_iter().fold(Plan::new(), add))
    }
}

export!(Scripted);

impl Scripted {
    fn script(&self, cx: &Context, previous: &str) -> Result<Script> {
        let mut keys = self.0.as_object().cloned().unwrap_or_default();
        let of_version = keys.get(&cx.version()).and_then(Value::as_object).cloned();
        keys.retain(|key, _| !["v1", "v2", "v3"].contains(&key.as_str()));
        keys.extend(of_version.unwrap_or_default());
        let mut script = Value::Object(keys);
        expand(&mut script, &|name| variable(cx, previous, name));
        serde_json::from_value(script).map_err(|error| Error::new("InvalidValues", error.to_string()))
    }
}

/// Read at run time, so that a change to the file's bytes shows.
fn release() -> &'static str {
    std::hint::black_box("release=1.0.0").trim_start_matches("release=")
}

fn refuse(message: Option<String>) -> Result<()> {
    message.map_or(Ok(()), |message| Err(Error::new("Scripted", message)))
}

fn variable(cx: &Context, previous: &str, name: &str) -> Option<String> {
    Some(match name.split_once(':').unwrap_or((name, "")) {
        ("version", _) => cx.version(),
        ("instance", _) => cx.instance_name(),
        ("namespace", _) => cx.target_namespace(),
        ("revision", _) => cx.revision().to_string(),
        ("cluster", _) => cx.cluster_name(),
        ("kubernetes", _) => cx.kubernetes_version(),
        ("operation", _) => format!("{:?}", cx.operation()),
        ("label", key) => cx.cluster_labels().remove(key).unwrap_or_default(),
        ("serves", api) => cx.serves(api).to_string(),
        ("password", key) => cx.password(key),
        ("previous", _) => previous.into(),
        ("release", _) => release().into(),
        _ => return None,
    })
}

fn expand(value: &mut Value, variable: &dyn Fn(&str) -> Option<String>) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| expand(field, variable)),
        Value::Array(items) => items.iter_mut().for_each(|item| expand(item, variable)),
        Value::String(text) => {
            let mut parts = text.split("$(");
            let start = parts.next().unwrap_or_default().to_owned();
            *text = parts.fold(start, |done, part| {
                let known = part.split_once(')').and_then(|(name, rest)| Some(variable(name)? + rest));
                done + &known.unwrap_or_else(|| format!("$({part}"))
            });
        }
        _ => {}
    }
}

fn copy(cx: &Context, lookup: Lookup) -> Object {
    let Lookup { api_version, kind, namespace, name, labels, metadata_only, into } = lookup;
    let (found, summary) = if let Some(name) = name {
        let target = ObjectRef { api_version, kind, namespace, name };
        let found = if metadata_only { cx.get_metadata(&target) } else { cx.get(&target) };
        let summary = ("found", found.is_some().to_string());
        (Vec::from_iter(found), summary)
    } else {
        let query = namespace.into_iter().fold(Query::all(api_version, kind), Query::in_namespace);
        let query = labels.into_iter().fold(query, |query, (key, value)| query.labelled(key, value));
        let found = if metadata_only { cx.list_metadata(&query) } else { cx.list(&query) };
        let summary = ("names", found.iter().map(Object::name).collect::<Vec<_>>().join(","));
        (found, summary)
    };
    let mut data: serde_json::Map<_, _> =
        found.iter().filter_map(|object| object["data"].as_object().cloned()).flatten().collect();
    data.insert(summary.0.into(), summary.1.into());
    data.extend(metadata_only.then(|| ("metadata".into(), json!(found).to_string().into())));
    object!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": into}, "data": data})
}
