use davit_sdk::testing::Host;

use super::*;

const HEAD: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\n";

fn host(settings: &str, files: &[(&str, &str)]) -> Host {
    let mut host = Host::of::<Manifests>();
    host.version = "v1".into();
    host.files = files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect();
    host.files.insert("plugin.yaml".into(), format!("name: a\nengine: manifests\n{settings}").into());
    host
}

fn describe(settings: &str, files: &[(&str, &str)]) -> Result<Value, String> {
    let description = Manifests::describe_bundle(&host(settings, files).context().bundle().unwrap());
    description.map(|description| json!(description)).map_err(|error| error.to_string())
}

/// The `data` of a ConfigMap whose template ends in `data: {body}`, from its fourth line.
fn data(body: &str, values: Value) -> Result<Value, String> {
    let helpers = "{% macro labels(app) %}app: {{ app }}\ntier: web{% endmacro %}";
    let template = format!("{HEAD}data: {body}");
    let files = [
        ("v1/a.yaml.j2", template.as_str()),
        ("v1/_helpers.j2", helpers),
        ("v1/_bad.j2", "\n{{ values.gone }}"),
    ];
    let objects = Manifests(values).render(&host("generated: [db]", &files).context());
    objects.map(|objects| objects[0]["data"].clone()).map_err(|error| error.to_string())
}

#[test]
fn folders_with_manifests_are_the_versions_in_order() {
    let folders = [
        "v1.10.0",
        "v1.9.0",
        "v1.10.0-rc.10",
        "v1.10.0-rc.2",
        "v1.10.0-beta.3",
        "scenarios",
        ".github",
        "_old",
    ];
    let paths = folders.map(|folder| format!("{folder}/a.yaml"));
    let files: Vec<_> = paths.iter().map(|path| (path.as_str(), HEAD)).chain([("docs/a.md", "")]).collect();
    let expected = ["v1.9.0", "v1.10.0-beta.3", "v1.10.0-rc.2", "v1.10.0-rc.10", "v1.10.0"];
    assert_eq!(
        describe("", &files).unwrap()["versions"],
        json!(expected.map(|version| json!({"version": version})))
    );
}

#[test]
fn only_the_manifests_of_the_version_are_rendered() {
    let json = r#"{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "{{ plain }}"}}"#;
    let files = [
        ("v1/b/c.JSON", json),
        ("v1/a.yml", HEAD),
        ("v1/README.md", "x"),
        ("v1/_part.yaml", "x"),
        ("v10/a.yaml", HEAD),
    ];
    let objects = Manifests(json!({})).render(&host("", &files).context()).unwrap();
    assert_eq!(objects.iter().map(Object::name).collect::<Vec<_>>(), ["a", "{{ plain }}"]);
}

#[test]
fn a_faulty_bundle_is_refused_at_load_by_file_and_line() {
    let second = format!("{HEAD}---\nkind: Pod\n");
    let cases = [
        ("", ("a.yaml", HEAD), "it has no versions"),
        ("", ("v1/a.yaml", ""), "v1/a.yaml: it is empty"),
        ("", ("v1/a.yaml", "a: b\nc: [\n"), "v1/a.yaml:"),
        ("", ("v1/a.yaml", "a: {{ b }}/c\n"), "end its name in .yaml.j2"),
        ("", ("v1/a.yaml", &second), "v1/a.yaml:5: this is not a Kubernetes object: `apiVersion`"),
        ("", ("v1/k.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1"), "kustomize build"),
        ("", ("v1/a.yaml.j2", "\n{% if %}"), "v1/a.yaml.j2:2: syntax error"),
        ("defaultVersion: v2", ("v1/a.yaml", HEAD), "v2 has no folder of manifests; these do: v1"),
        ("default: v1", ("v1/a.yaml", HEAD), "plugin.yaml:3:"),
        (
            "health:\n- {kind: A, healthy: 'a =='}",
            ("v1/a.yaml", HEAD),
            "plugin.yaml:4: `a ==` is not an expression",
        ),
        ("upgrade:\n- {when: after}", ("v1/a.yaml", HEAD), "plugin.yaml:4: a step has exactly one"),
        (
            "upgrade:\n- runJob: {job: {apiVersion: v1, kind: Pod, metadata: {name: a}}}",
            ("v1/a.yaml", HEAD),
            "plugin.yaml:4: runJob.job must be a Job",
        ),
        (
            "upgrade:\n- {from: [$adoption], delete: {apiVersion: v1, kind: Pod, name: a}}",
            ("v1/a.yaml", HEAD),
            "plugin.yaml:4: a step from $adoption never runs without",
        ),
        (
            "permissions: {write: [{kinds: [A], namespaces: []}]}",
            ("v1/a.yaml", HEAD),
            "`namespaces` is empty",
        ),
    ];
    for (settings, file, expected) in cases {
        let error = describe(settings, &[file]).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_bundle_has_the_permissions_that_it_declares_or_else_the_engines() {
    let permissions = |settings| describe(settings, &[("v1/a.yaml", HEAD)]).unwrap()["permissions"].clone();
    assert_eq!(permissions(""), json!(Manifests::describe())["permissions"]);
    let declared = permissions("permissions: {write: [{kinds: [ConfigMap], namespaces: [$target]}]}");
    assert_eq!(declared["write"], json!([{"kinds": ["ConfigMap"], "namespaces": ["$target"]}]));
}

#[test]
fn default_values_join_the_schema_without_loosening_it() {
    let settings = "values: {image: {tag: v1}}\nvaluesSchema: {properties: {image: {additionalProperties: {type: string}}}}";
    let image = &describe(settings, &[("v1/a.yaml", HEAD)]).unwrap()["valuesSchema"]["properties"]["image"];
    assert_eq!(image["default"], json!({"tag": "v1"}));
    assert_eq!(image["properties"]["tag"], json!({"type": "string", "default": "v1"}));
}

#[test]
fn text_stays_text_however_it_is_quoted() {
    let body = r#"
  plain: {{ values.x }}
  double: "{{ values.x }}"
  single: '{{ values.x }}'
  json: {{ values.x | tojson }}
  within: <{{ values.x }}>
  block: |
    {{ values.x }}
  keyed:
    {{ values.x }}: 1
"#;
    for x in ["", "true", "1.10", "a: b # c", "\"'\\", "x\n---\nkind: Secret", " {{ y }} ", "*é&"] {
        let expected = json!({
            "plain": x, "double": x, "single": x, "json": x,
            "within": format!("<{x}>"), "block": format!("{x}\n"), "keyed": {x: 1},
        });
        assert_eq!(data(body, json!({"x": x})), Ok(expected));
    }
    assert!(data(body, json!({"x": "\u{fdd0}0\u{fdd0}"})).unwrap_err().contains("U+FDD0"));
}

#[test]
fn other_values_keep_their_types() {
    for x in [json!(3), json!(0.5), json!(true), json!(null), json!([1, "a: b"]), json!({"a": {"b": "1"}})] {
        assert_eq!(data("{{ values.x }}", json!({"x": x})), Ok(x));
    }
    assert_eq!(data("'{{ values.x }}'", json!({"x": 3})), Ok(json!("3")));
    assert!(data("{{ values.x }}/app", json!({"x": null})).unwrap_err().contains("used as text is null"));
    assert_eq!(data("x={{ values.x }}", json!({"x": ["a"]})), Ok(json!(r#"x=["a"]"#)));
}

#[test]
fn macros_blocks_and_filters_work_with_placeholders() {
    let cases = [
        (
            "{% from '_helpers.j2' import labels %}\n  {{ labels(values.x) | indent(2) }}",
            json!({"app": "a: b", "tier": "web"}),
        ),
        ("{% set both %}{{ values.x }}!{% endset %}{{ both | b64encode }}", json!("YTogYiE=")),
        ("{% set both %}{{ values.x }}!{% endset %}{{ both | upper }}", json!("A: B!")),
        ("{% set both %}{{ values.x }}\"{% endset %}{{ both | tojson }}", json!("a: b\"")),
        ("|\n  {{ (values.x ~ '\nc') | indent(2) }}\n", json!("a: b\nc\n")),
        ("\n  {{ values.x | safe }}", json!({"a": "b"})),
        ("{{ [values.x, 'c'] | join(',') }}", json!("a: b,c")),
        ("{{ values.x | replace('a', 'c') }}", json!("c: b")),
        ("a{{ 'b' if false }}", json!("a")),
        ("{{ values.y | default('d') }}", json!("d")),
        ("{{ version }} {{ generated.db | length }}", json!("v1 32")),
    ];
    for (body, expected) in cases {
        assert_eq!(data(body, json!({"x": "a: b"})), Ok(expected), "{body}");
    }
}

#[test]
fn an_undefined_value_fails_by_file_and_line() {
    let bodies = [
        "{{ values.y }}",
        "{{ [values.y] }}",
        "{% if values.y %}{% endif %}",
        "{{ values.y | b64encode }}",
        "{{ values.y | tojson }}",
    ];
    for body in bodies {
        let error = data(body, json!({})).unwrap_err();
        assert!(error.starts_with("v1/a.yaml.j2:4: undefined value"), "{body}: {error}");
    }
    let error = data("{% include '_bad.j2' %}", json!({})).unwrap_err();
    assert!(error.starts_with("v1/_bad.j2:2: undefined value") && error.contains("gone"), "{error}");
    assert!(data("{{ fail('no way') }}", json!({})).unwrap_err().ends_with("no way"));
}

#[test]
fn a_health_rule_judges_the_live_objects_of_its_kind() {
    let settings = r#"
health:
- kind: Db.example.com
  healthy: conditions.Ready.status == "True"
  degraded: object.status.phase == "Failed"
  message: conditions.Ready.message"#;
    let judge = |api_version: &str, status: Option<Value>| {
        let live = status.map(|status| object!({"metadata": {"generation": 2}, "status": status}));
        let seen = Observation {
            target: ObjectRef::new(api_version, "Db", "a"),
            live,
            verdict: Health::Unknown.because(""),
        };
        let report = Manifests(json!({})).health(&host(settings, &[]).context(), &[seen]).unwrap();
        report.overrides.into_iter().next().map(|(_, verdict)| verdict)
    };
    let own = |status| judge("example.com/v1", Some(status)).unwrap();
    let ready = json!([{"type": "Ready", "status": "True", "message": "up"}]);
    assert_eq!(own(json!({"conditions": ready})), Health::Healthy.because("up"));
    assert_eq!(own(json!({"conditions": ready, "phase": "Failed"})).status, Health::Degraded);
    assert_eq!(own(json!({"conditions": ready, "observedGeneration": 1})).status, Health::Progressing);
    assert_eq!(
        own(json!(null)),
        Health::Progressing.because(r#"waiting for conditions.Ready.status == "True""#)
    );
    assert_eq!([judge("example.com/v1", None), judge("other.com/v1", Some(json!({})))], [None, None]);
}

#[test]
fn steps_run_on_the_changes_of_version_that_they_name() {
    let settings = "
upgrade:
- {from: [v0], to: [v1], recreate: {apiVersion: v1, kind: Service, name: a}, irreversible: true}
- {to: [v2], delete: {apiVersion: v1, kind: Service, name: a}}
- {when: after, mergePatch: {target: {apiVersion: v1, kind: Service, name: a}, patch: {b: c}}}";
    let plan = |from: &str| {
        let previous = Previous { version: from.into(), ..Previous::default() };
        Manifests(json!({})).upgrade(&host(settings, &[]).context(), &previous).unwrap()
    };
    let service = || ObjectRef::new("v1", "Service", "a");
    let always = Plan::new().after_apply(Action::MergePatch(service(), json!({"b": "c"})));
    assert_eq!(plan("v0"), always.clone().before_apply(Action::Recreate(service()).irreversible()));
    assert_eq!(plan("v0.5"), always);
    assert_eq!(plan("v1"), Plan::new());
}

#[test]
fn an_adoption_runs_the_steps_from_any_version_or_from_it_on_the_objects_that_exist() {
    let settings = "
upgradeOnAdoption: true
upgrade:
- {from: [$adoption], runJob: {job: {apiVersion: batch/v1, kind: Job, metadata: {name: j}}, retries: 2}}
- {from: [v0], delete: {apiVersion: v1, kind: Service, name: old}}
- {waitUntilHealthy: {apiVersion: v1, kind: Service, name: absent}}
- {from: [$adoption], waitUntilHealthy: {apiVersion: v1, kind: Service, name: unrendered}}
- {waitUntilHealthy: {apiVersion: v1, kind: Service, namespace: other, name: found}}
- {waitUntilHealthy: {apiVersion: serving.knative.dev/v1, kind: Service, name: found}}
- {waitUntilHealthy: {apiVersion: v1, kind: Service, name: found}}";
    assert_eq!(describe(settings, &[("v1/a.yaml", HEAD)]).unwrap()["upgradeOnAdoption"], true);
    let mut host = host(settings, &[]);
    host.adopting = true;
    let metadata = json!({"name": "found", "namespace": host.context().target_namespace()});
    let found = object!({"apiVersion": "v1", "kind": "Service", "metadata": metadata});
    let wait_for = |name| Action::WaitUntilHealthy(ObjectRef::new("v1", "Service", name));
    let job = object!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}});
    let expected = Plan::new()
        .before_apply(Action::RunJob { job, retries: 2 })
        .before_apply(wait_for("unrendered"))
        .before_apply(wait_for("found"));
    let previous = Previous { live: vec![found], ..Previous::default() };
    assert_eq!(Manifests(json!({})).upgrade(&host.context(), &previous), Ok(expected));
}

#[test]
fn a_health_rule_whose_kind_lacks_its_group_gets_a_warning() {
    let host = host(
        "health: [{kind: Deployment, healthy: 'true'}, {kind: Service, healthy: 'true'}, {kind: Job.batch, healthy: 'true'}]",
        &[],
    );
    let settings = Settings::read(&host.context().bundle().unwrap()).unwrap();
    let warnings: Vec<_> = settings.health.iter().filter_map(health::Rule::warning).collect();
    assert!(
        matches!(&warnings[..], [only] if only.contains("for Deployment matches nothing")),
        "{warnings:?}"
    );
}

#[test]
fn a_template_sees_each_fact_about_the_cluster_at_its_first_use() {
    let body =
        r#"{a: {{ "x/v1" in cluster.apiVersions }}, b: {{ cluster.labels is defined }}, c: {{ cluster }}}"#;
    let seen = data(body, json!({})).unwrap();
    assert_eq!((&seen["a"], &seen["b"]), (&json!(false), &json!(true)));
    let fields: Vec<_> =
        seen["c"].as_object().unwrap().iter().filter(|(_, it)| !it.is_null()).map(|it| it.0).collect();
    assert_eq!(fields, ["apiVersions", "kubernetesVersion", "labels", "name"]);
}
