//! What the comparison with kustomize in the end-to-end tests cannot show.

use davit_api::keys;
use serde_json::{Value, json};

use super::*;
use crate::plugin::Moment;
use crate::testing::object;

const MANUAL: &str = include_str!("../../../../../docs/patches.md");

fn customization(fields: Value) -> Customization {
    serde_json::from_value(fields).unwrap()
}

fn apply(customization: &Customization, objects: &[Object]) -> Result<Vec<Object>, Problem> {
    let (objects, unmatched) =
        customization.apply(objects.to_vec(), "target", &Discovery::built_in("v1.34"))?;
    unmatched.check().map(|()| objects)
}

fn patched(object: &Object, patch: &str) -> Result<Object, String> {
    let all = customization(json!({"patches": [{"target": {}, "patch": patch}]}));
    apply(&all, std::slice::from_ref(object)).map(|mut it| it.remove(0)).map_err(|problem| problem.message)
}

fn pod(spec: Value) -> Object {
    object("v1/Pod/p", json!({"spec": spec}))
}

fn mirrored(rules: &[(&str, &str)]) -> Customization {
    let rules: Vec<_> = rules.iter().map(|(from, to)| json!({"from": from, "to": to})).collect();
    customization(json!({"imageRegistries": rules}))
}

fn image_after(rules: &[(&str, &str)], image: &str) -> String {
    let objects = apply(&mirrored(rules), &[pod(json!({"containers": [{"image": image}]}))]).unwrap();
    objects[0].text("/spec/containers/0/image").into()
}

#[test]
fn the_manuals_toleration_reaches_every_pod_once_and_replaces_none() {
    let block = MANUAL.split("```").find(|block| block.starts_with("yaml\npatches:")).unwrap();
    let patches = customization(davit_yaml::value(&block.as_bytes()["yaml".len()..]).unwrap());
    let (own, added) = (json!({"key": "own"}), json!({"key": "dedicated", "operator": "Exists"}));
    for (before, after) in [
        (json!({}), json!([added])),
        (json!({"tolerations": null}), json!([added])),
        (json!({"tolerations": [own]}), json!([own, added])),
        (json!({"tolerations": [added, own]}), json!([added, own])),
    ] {
        let with_pod = |kind: &str, path: &[&str]| {
            let mut workload = object(kind, json!({}));
            workload.set(path, before.clone());
            (workload, format!("/{}/tolerations", path.join("/")))
        };
        let (objects, pointers): (Vec<_>, Vec<_>) = [
            with_pod("apps/v1/DaemonSet/a", &["spec", "template", "spec"]),
            with_pod("batch/v1/Job/a", &["spec", "template", "spec"]),
            with_pod("batch/v1/CronJob/a", &["spec", "jobTemplate", "spec", "template", "spec"]),
            with_pod("v1/Pod/a", &["spec"]),
        ]
        .into_iter()
        .unzip();
        for (object, pointer) in apply(&patches, &objects).unwrap().iter().zip(pointers) {
            assert_eq!(*object.at(&pointer), after, "{object:?} {before}");
        }
    }
}

#[test]
fn what_kustomize_silently_ignores_takes_effect() {
    let ports = json!([{"port": 1, "protocol": "UDP"}, {"port": 2, "name": "old"}]);
    let service = object("v1/Service/s", json!({"spec": {"ports": ports, "externalIPs": ["a"]}}));
    let [udp, tcp] = [&ports[0], &ports[1]];
    for (patch, expected) in [
        ("[{port: 1, name: a}]", json!([{"port": 1, "protocol": "UDP", "name": "a"}, tcp])),
        ("[{port: 1, $patch: delete}]", json!([tcp])),
        ("[{port: 2, protocol: TCP}]", json!([udp, {"port": 2, "name": "old", "protocol": "TCP"}])),
        ("[{port: 2, protocol: UDP}]", json!([{"port": 2, "protocol": "UDP"}, udp, tcp])),
        ("[{port: 2, $patch: replace}]", json!([udp, {"port": 2}])),
    ] {
        let after = patched(&service, &format!("spec: {{ports: {patch}}}")).unwrap();
        assert_eq!(*after.at("/spec/ports"), expected, "{patch}");
    }
    let after = patched(&service, "spec: {externalIPs: [{$patch: replace}, b]}").unwrap();
    assert_eq!(*after.at("/spec/externalIPs"), json!(["b"]));
    let after = patched(&service, "{$patch: replace, spec: {type: NodePort}}").unwrap();
    assert_eq!(after, object("v1/Service/s", json!({"spec": {"type": "NodePort"}})));
}

#[test]
fn a_failure_names_the_patch_the_object_and_the_cause_but_no_value() {
    let target =
        pod(json!({"containers": [{"name": "a", "image": "hunter2"}], "tolerations": [{"key": "a"}]}));
    for (patch, cause) in [
        ("spec: {$retainKeys: [hunter2]}", "spec has $retainKeys, which neither"),
        ("metadata: {$deleteFromPrimitiveList/finalizers: [hunter2]}", "has $deleteFromPrimitiveList"),
        ("spec: {containers: [{image: hunter2}]}", "spec.containers has an item with no name"),
        ("spec: {containers: [{name: a}, {name: a}]}", "spec.containers[name=a] is in the patch twice"),
        ("spec: {containers: [{name: a, image: [hunter2]}]}", "[name=a].image is a plain value, but"),
        ("spec: {tolerations: [{key: a, $patch: delete}]}", "spec.tolerations has no merge key"),
        ("metadata: {name: hunter2}", "cannot change metadata.name"),
        ("metadata: {namespace: hunter2}", "cannot change metadata.namespace"),
        ("kind: Job", "cannot change kind"),
        ("[{op: test, path: /spec/containers/0/image, value: hunter2x}]", "the test finds another value"),
        ("[{op: replace, path: /spec/hostname, value: hunter2}]", "at /spec/hostname: there is nothing to"),
        ("[{op: add, path: /spec/volumes/-, value: hunter2}]", "there is no /spec/volumes; a strategic"),
        ("[{op: remove, path: /metadata/name}]", "`metadata.name` must be"),
        ("[{op: replace, path: '', value: hunter2}]", "`apiVersion` must be"),
        ("metadata: {annotations: {davit.dev/owner: hunter2}}", "davit.dev/owner, which only Davit sets"),
        ("metadata: {labels: {davit.dev/managed: 'false'}}", "davit.dev/managed, which only Davit sets"),
        ("metadata: {annotations: {helm.sh/hook-weight: '5'}}", "patch davit.dev/wave instead"),
    ] {
        let message = patched(&target, patch).unwrap_err();
        assert!(message.starts_with("spec.patches[0] (every object) fails on Pod target/p: "), "{message}");
        assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn what_is_malformed_is_refused_by_its_field_even_if_it_would_match_nothing() {
    let patch = |text: &str| json!({"patches": [{"target": {}, "patch": text, "optional": true}]});
    let registry = |from: &str, to: &str| json!({"imageRegistries": [{"from": from, "to": to}]});
    for (fields, cause) in [
        (patch("# hunter2"), "patches[0]: the patch is empty"),
        (patch("hunter2"), "patches[0]: a patch is a list"),
        (patch("a: 1\nb: [hunter2"), "patches[0]: line "),
        (patch("[{op: hunter2, path: /a}]"), "patches[0]: operation 1 needs"),
        (patch("[{op: add, path: a, value: hunter2}]"), "patches[0]: operation 1 needs"),
        (json!({"patches": [{"patch": "spec: {}"}]}), "patches[0]: give it a target"),
        (json!({"patches": [{"target": {"kind": "("}, "patch": "{}"}]}), "patches[0]: target.kind"),
        (
            json!({"patches": [{"target": {"labelSelector": "a=b,"}, "patch": "{}"}]}),
            "patches[0]: target.label",
        ),
        (json!({"images": [{"name": "a"}]}), "images[0]: it changes nothing"),
        (json!({"images": [{"name": "a", "digest": "0123"}]}), "images[0]: write the digest"),
        (json!({"images": [{"name": "*", "newTag": "1"}]}), "images[0]: the name"),
        (registry("https://quay.io", "m.example"), "imageRegistries[0].from"),
        (registry("*.gcr.io", "m.example"), "imageRegistries[0].from"),
        (registry("nginx:1.28", "m.example"), "imageRegistries[0].from"),
        (registry("quay.io", "m.example/a:1"), "imageRegistries[0].to"),
    ] {
        let Problem { reason, message } = apply(&customization(fields), &[]).unwrap_err();
        assert_eq!(reason, Reason::InvalidSpec);
        assert!(message.starts_with(&format!("spec.{cause}")) && !message.contains("hunter2"), "{message}");
    }
}

#[test]
fn each_document_must_match_unless_its_patch_is_optional() {
    let named = |name| format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}}}\n");
    let patches = |optional| {
        let in_target = json!({"target": {"namespace": "target"}, "patch": "metadata: {namespace: target}"});
        customization(
            json!({"patches": [in_target, {"patch": named("p") + &named("q"), "optional": optional}]}),
        )
    };
    assert_eq!(apply(&patches(true), &[pod(json!({}))]), Ok(vec![pod(json!({}))]));
    assert_eq!(
        apply(&patches(false), &[pod(json!({}))]).unwrap_err().message,
        "spec.patches[1] (v1 Pod q) matches no object (the render has Pod target/p); correct the patch, or set \
         optional: true on it"
    );
}

#[test]
fn a_hook_stays_one_unless_the_patch_names_its_annotation() {
    let annotations = json!({keys::HOOK: "pre-install", keys::HELM_HOOK: "pre-install", "note": "a"});
    let hook = object("batch/v1/Job/j", json!({"metadata": {"annotations": annotations}}));
    let left = |patch| patched(&hook, patch).map(|it| it.at("/metadata/annotations").clone());
    let marks = json!({keys::HOOK: "pre-install", keys::HELM_HOOK: "pre-install"});
    assert_eq!(left("[{op: add, path: /metadata/annotations, value: {}}]"), Ok(marks.clone()));
    assert_eq!(left("metadata: {annotations: null}"), Ok(marks));
    assert_eq!(
        left("metadata: {annotations: {davit.dev/hook: null, helm.sh/hook: null}}"),
        Ok(json!({"note": "a"}))
    );
    let refusal = left("[{op: remove, path: /metadata/annotations/helm.sh~1hook}]").unwrap_err();
    assert!(refusal.ends_with("patch davit.dev/hook instead"), "{refusal}");
}

#[test]
fn operations_cannot_grow_an_object_without_limit() {
    let large = pod(json!({"text": "x".repeat(1 << 20)}));
    let copies = |count| {
        let copy = |number| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{number}")});
        patched(&large, &Value::from_iter((0..count).map(copy)).to_string())
    };
    assert!(copies(3).is_ok());
    assert!(copies(60).unwrap_err().contains("more than 64 MiB"));

    // Small maps take far more memory than their text does.
    let mut doubling = vec![json!({"op": "copy", "from": "/spec/x", "path": "/spec/x/-"}); 18];
    doubling.insert(0, json!({"op": "add", "path": "/spec/x", "value": [{"a": 0}]}));
    assert!(patched(&pod(json!({})), &json!(doubling).to_string()).is_err_and(|it| it.contains("64 MiB")));

    let nest = [
        json!({"op": "add", "path": "/outer", "value": {}}),
        json!({"op": "move", "from": "/spec", "path": "/outer/inner"}),
        json!({"op": "move", "from": "/outer", "path": "/spec"}),
    ];
    let nested = |times| patched(&pod(json!({})), &json!(vec![nest.clone(); times].concat()).to_string());
    assert!(nested(90).is_ok());
    assert!(nested(110).unwrap_err().contains("levels deep"));
}

#[test]
fn the_number_of_documents_and_the_size_of_a_pattern_are_limited() {
    let is_accepted = |patch: Value| customization(json!({"patches": [patch]})).check("spec").is_ok();
    let documents =
        |count| json!({"patch": "---\n{apiVersion: v1, kind: Pod, metadata: {name: p}}\n".repeat(count)});
    assert_eq!([1024, 1025].map(documents).map(is_accepted), [true, false]);
    let names = vec!["a-name-of-twenty-two-x"; 50].join("|");
    let by_name = |name| json!({"target": {"name": name}, "patch": "{}"});
    assert_eq!([names.as_str(), "(a{200}){200}"].map(by_name).map(is_accepted), [true, false]);
}

#[test]
fn a_mirror_takes_the_images_below_its_prefix() {
    for (from, image, expected) in [
        ("docker.io", "nginx", "m.example/x/library/nginx"),
        ("docker.io/", "bitnami/redis:7", "m.example/x/bitnami/redis:7"),
        ("docker.io", "docker.io/nginx:1@sha256:01", "m.example/x/library/nginx:1@sha256:01"),
        ("docker.io", "index.docker.io/library/nginx", "m.example/x/library/nginx"),
        ("registry-1.docker.io", "my.app:5000", "m.example/x/library/my.app:5000"),
        ("docker.io/library", "nginx:1", "m.example/x/nginx:1"),
        ("docker.io/library", "bitnami/redis", ""),
        ("nginx", "docker.io/library/nginx:1", "m.example/x:1"),
        ("nginx", "nginx/nginx-ingress", ""),
        ("docker.io", "localhost/app", ""),
        ("docker.io", "registry:5000/app", ""),
        ("docker.io", "auto", ""),
        ("quay.io", "Quay.IO/a/b", "m.example/x/a/b"),
        ("quay.io", "quay.io.example.com/a", ""),
        ("quay.io", "quay.io:8443/a", ""),
        ("gcr.io", "eu.gcr.io/a", ""),
        ("localhost:5000", "localhost:5000/a:1", "m.example/x/a:1"),
        ("localhost:5000", "localhost:50001/a", ""),
        ("[::1]:5000", "[::1]:5000/a", "m.example/x/a"),
        ("quay.io/a", "quay.io/a@sha256:01", "m.example/x@sha256:01"),
        ("m.example", "m.example/a", "m.example/x/a"),
        ("m.example", "m.example/x/a", ""),
    ] {
        let expected = if expected.is_empty() { image } else { expected };
        assert_eq!(image_after(&[(from, "m.example/x")], image), expected, "{from}");
    }
    let rows = MANUAL.lines().map(|line| line.split('`').skip(1).step_by(2).collect::<Vec<_>>());
    let rows: Vec<_> = rows.filter(|cells| cells.len() == 4 && cells[0].contains(".io")).collect();
    assert_eq!(rows.len(), 3);
    rows.iter().for_each(|row| assert_eq!(image_after(&[(row[0], row[1])], row[2]), row[3]));
}

#[test]
fn one_mirror_applies_the_longest_and_then_the_last() {
    let rules = [("q.io/a", "long.io"), ("q.io", "first.io"), ("q.io", "last.io"), ("last.io", "again.io")];
    assert_eq!(
        ["q.io/a/x", "q.io/b/x"].map(|image| image_after(&rules, image)),
        ["long.io/x", "last.io/b/x"]
    );
}

#[test]
fn mirrors_follow_image_rules_in_every_kind_of_container_but_not_in_a_crd() {
    let spec = |image: &str| {
        let list = json!([{"image": image}]);
        let volumes = json!([{"image": {"reference": image}}]);
        let pod = json!({"containers": list, "initContainers": list, "ephemeralContainers": list, "volumes": volumes});
        json!({"spec": {"deep": [{"template": pod}]}})
    };
    let crd = object("apiextensions.k8s.io/v1/CustomResourceDefinition/c", spec("a:1"));
    let images = vec![ImageRule { name: "a".into(), new_name: "q.io/b".into(), ..ImageRule::default() }];
    let rules = Customization { images, ..mirrored(&[("q.io", "m.io")]) };
    let after = apply(&rules, &[object("example.com/v1/Widget/w", spec("a:1")), crd.clone()]);
    assert_eq!(after, Ok(vec![object("example.com/v1/Widget/w", spec("m.io/b:1")), crd]));
}

#[test]
fn a_mirrored_registry_that_is_still_named_is_warned_of() {
    let rules = mirrored(&[("quay.io", "m.example/quay.io"), ("docker.io", "m.example/hub")]);
    let warning = |spec: &Value| {
        let objects = apply(&rules, &[pod(spec.clone())]).unwrap();
        rules.warnings(&objects, &Unmatched::default()).pop().map(|warning| warning.message)
    };
    for (spec, expected) in [
        (json!({"args": ["-v", "--solver=quay.io/hunter2/solver:v1"]}), "quay.io at /spec/args/1"),
        (json!({"args": ["--helper-image=busybox:1"]}), "docker.io at /spec/args/0"),
        (json!({"args": ["--helper-image", "team/helper"]}), "docker.io at /spec/args/1"),
        (json!({"env": [{"name": "REGISTRY", "value": "quay.io"}]}), "quay.io at /spec/env/0/value"),
        (json!({"env": [{"name": "RELATED_IMAGE_A", "value": "a/b:1"}]}), "docker.io at /spec/env/0/value"),
        (json!({"image": "redis"}), "docker.io at /spec/image"),
        (json!({"image": {"repository": "bitnami/redis"}}), "docker.io at /spec/image/repository"),
        (json!({"a/b": "x: 1\nhelper: \"docker.io/busybox\"\n"}), "docker.io at /spec/a~1b"),
        (json!({"config": "{\"image\": \"busybox:1\"}"}), "docker.io at /spec/config"),
        (json!({"chart": "oci://quay.io/charts/a"}), "quay.io at /spec/chart"),
    ] {
        let message = warning(&spec).unwrap_or_default();
        assert!(
            message.ends_with(&format!("Pod p names {expected}")) && !message.contains("hunter2"),
            "{spec} {message}"
        );
    }
    for quiet in [
        json!({"containers": [{"image": "quay.io/a", "imagePullPolicy": "Always"}, {"image": "nginx"}, {"image": "auto"}]}),
        json!({"args": ["--image=m.example/quay.io/a", "redis:6379", "--leader=kube-system/lock", "notquay.io/a"]}),
        json!({"imagePullSecrets": [{"name": "pull"}], "home": "https://quay.io/repository/a"}),
        json!({"config": "gzip_types image/png image/gif;", "description": "such as quay.io/a"}),
    ] {
        assert_eq!(warning(&quiet), None);
    }
}

#[test]
fn an_image_rule_that_matches_nothing_is_warned_of() {
    let rules =
        customization(json!({"images": [{"name": "a", "newTag": "2"}, {"name": "nginx", "newTag": "2"}]}));
    let rendered = pod(json!({"containers": [{"image": "a"}, {"image": "docker.io/library/nginx:1"}]}));
    let (objects, unmatched) = rules.apply(vec![rendered], "target", &Discovery::default()).unwrap();
    let message = "spec.images[1] (nginx) matches no image; the render has a, docker.io/library/nginx";
    assert_eq!(rules.warnings(&objects, &unmatched), [Reason::NoMatchingImage.because(message)]);
}

fn actions_after(customization: &Customization, actions: Vec<StepAction>) -> Vec<StepAction> {
    let steps = actions.into_iter().map(|action| Step { when: Moment::Before, action, irreversible: false });
    let applied =
        customization.apply_to_steps(steps.collect(), &Manifest::default(), "target", &Discovery::default());
    applied.unwrap().0.into_iter().map(|step| step.action).collect()
}

#[test]
fn an_image_that_a_step_patches_in_is_mirrored() {
    let actions = |image: &str| {
        let (target, container) = (pod(json!({})).reference(), json!({"image": image}));
        let operations = json!([
            {"op": "test", "path": "/spec/containers/1/image", "value": "q.io/a"},
            {"op": "replace", "path": "/spec/containers/1/image", "value": image},
            {"op": "add", "path": "/spec/initContainers/-", "value": container},
            {"op": "add", "path": "/spec", "value": {"containers": [container]}},
            {"op": "add", "path": "/metadata/annotations/a~1image", "value": "q.io/a"},
        ]);
        let merge = json!({"spec": {"containers": [container]}});
        vec![StepAction::JsonPatch(target.clone(), operations), StepAction::MergePatch(target, merge)]
    };
    assert_eq!(actions_after(&mirrored(&[("q.io", "m.io")]), actions("q.io/a")), actions("m.io/a"));
}

#[test]
fn later_steps_follow_the_object_of_a_step_that_is_renamed_or_deleted() {
    let run = |name: &str| {
        let job = object(&format!("batch/v1/Job/{name}"), json!({"metadata": {"namespace": "target"}}));
        vec![StepAction::Apply(job.clone()), StepAction::WaitUntilHealthy(job.reference())]
    };
    let patches = customization(json!({"patches": [
        {"target": {"name": "a"}, "patch": "[{op: replace, path: /metadata/name, value: renamed}]"},
        {"target": {"name": "b"}, "patch": "$patch: delete"},
    ]}));
    assert_eq!(
        actions_after(&patches, ["a", "b", "c"].map(run).concat()),
        ["renamed", "c"].map(run).concat()
    );
}

#[test]
fn a_warning_about_a_long_key_stays_short() {
    let object = pod(json!({"k".repeat(100_000): vec!["quay.io/a"; 1000]}));
    let warnings = mirrored(&[("quay.io", "mirror.example")]).warnings([&object], &Unmatched::default());
    assert!(warnings[0].message.len() < 1500, "{}", warnings[0].message.len());
}

#[test]
fn unquoted_labels_and_annotations_become_text_as_in_kustomize() {
    for patch in [
        "metadata: {annotations: {port: 9090}, labels: {scrape: true}}",
        "[{op: add, path: /metadata/annotations/port, value: 9090}, \
          {op: add, path: /metadata/labels, value: {scrape: true}}]",
    ] {
        let object = patched(&pod(json!({})), patch).unwrap();
        assert_eq!((object.annotation("port"), object.label("scrape")), (Some("9090"), Some("true")));
    }
}

#[test]
fn an_object_that_the_workload_creates_is_matched_only_by_a_patch_that_has_an_effect() {
    let mut named = pod(json!({}));
    named.set(&["metadata", "annotations", keys::CREATED_BY_WORKLOAD], "true");
    assert!(patched(&named, "spec: {hostname: a}").unwrap_err().contains("matches no object"));
    assert!(patched(&named, "metadata: {annotations: {davit.dev/prune: 'false'}}").is_ok());
}
