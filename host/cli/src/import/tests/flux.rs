use super::*;
use crate::import::flux::convert;

const CHART: &str =
    "chart: {spec: {chart: web-app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}}}";

fn helm_release(spec: &str) -> Object {
    object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "web", &format!("spec: {{{spec}}}"))
}

fn with_chart(spec: &str) -> Object {
    helm_release(&format!("{CHART}, {spec}"))
}

fn source(kind: &str, spec: &str) -> Object {
    object("source.toolkit.fluxcd.io/v1", kind, "charts", &format!("spec: {{{spec}}}"))
}

fn config_map(name: &str, data: &str) -> Object {
    object("v1", "ConfigMap", name, &format!("data: {{{data}}}"))
}

fn installed(version: &str, values: &str) -> Object {
    record(1, "deployed", version, values, "")
}

fn import(objects: &[Object]) -> Import {
    run(objects, "", |lookups| convert(&request(), lookups)).unwrap()
}

#[test]
fn the_release_is_named_as_flux_names_it() {
    let long = "a-namespace-with-a-name-that-is-much-too-long-for-helm";
    for (spec, name, namespace, storage) in [
        (String::new(), "web", "apps", "apps"),
        ("targetNamespace: shop".into(), "shop-web", "shop", "apps"),
        (
            "targetNamespace: shop, releaseName: own, storageNamespace: records".into(),
            "own",
            "shop",
            "records",
        ),
        (
            format!("targetNamespace: {long}"),
            "a-namespace-with-a-name-that-is-much-too-e269eaecfe6f",
            long,
            "apps",
        ),
    ] {
        let import = import(&[with_chart(&spec)]);
        assert_eq!([&import.spec()["instanceName"], &import.spec()["targetNamespace"]], [name, namespace]);
        let last = format!("kubectl delete secret -n {storage} -l owner=helm,name={name} ");
        assert!(import.commands().last().unwrap().starts_with(&last), "{:?}", import.commands());
    }
}

#[test]
fn what_is_installed_wins_over_an_edited_spec() {
    let mut edited = with_chart("releaseName: new");
    edited.set(
        &["status"],
        yaml("{history: [{name: old, namespace: apps, chartName: web-app, chartVersion: 0.9.0}]}"),
    );
    let import = import(&[edited]);
    assert_eq!([&import.spec()["instanceName"], &import.spec()["version"]], ["old", "0.9.0"]);
    import.assert_notes(&["asks for new", r#"asks for the version "1.0.0""#]);
}

#[test]
fn a_range_becomes_the_installed_version_and_needs_one() {
    let mut ranged = helm_release(&CHART.replace("1.0.0", "1.x"));
    assert!(
        run(&[ranged.clone()], "", |it| convert(&request(), it)).err().unwrap().contains("no exact chart")
    );
    assert_eq!(import(&[ranged.clone(), installed("1.4.0+up2", "{}")]).spec()["version"], "1.4.0+up2");
    ranged.set(&["apiVersion"], "helm.toolkit.fluxcd.io/v2beta1");
    ranged.set(&["status", "lastAppliedRevision"], "1.3.0");
    assert_eq!(import(&[ranged]).spec()["version"], "1.3.0");
}

#[test]
fn a_helm_repository_brings_its_credentials_and_its_ca() {
    let spec = "url: 'https://charts.example.com/a/', secretRef: {name: login}, certSecretRef: {name: tls}, \
                interval: 1h0m0s, timeout: 60s, provider: generic, passCredentials: true";
    let login = secret("login", &[("username", "u"), ("password", "hunter2")]);
    let tls = secret("tls", &[("ca.crt", "PEM"), ("tls.crt", "x"), ("tls.key", "private")]);
    let import = import(&[with_chart(""), source("HelmRepository", spec), login.clone(), tls]);
    let expected = "[{repository: 'https://charts.example.com/a', pullSecretRef: {name: apps-login}, caBundle: PEM, interval: 1h}]";
    assert_eq!(import.sources(), &yaml(expected));
    assert_eq!(
        import.secrets.iter().map(|it| (it.namespace(), it.at("/data"))).collect::<Vec<_>>(),
        [("davit-system", login.at("/data"))]
    );
    let diff = import.commands().into_iter().find(|it| it.contains("davit diff")).unwrap();
    assert!(
        diff.starts_with("kubectl get secret apps-login -n davit-system ") && diff.contains(" -f - "),
        "{diff}"
    );
    import.assert_notes(&[
        "client certificate",
        "HelmRepository apps/charts are not carried over: spec.passCredentials.",
    ]);
}

#[test]
fn an_oci_source_keeps_its_pin_and_its_verification() {
    let chart_ref = helm_release("chartRef: {kind: OCIRepository, name: charts}");
    let digest = format!("sha256:{}", "0".repeat(64));
    let identities = "[{issuer: a, subject: b}]";
    for (spec, expected, note) in [
        (
            "ref: {tag: 1.0.0}, insecure: true".into(),
            "{repository: 'oci://r/a', plainHttp: true}".into(),
            "as 1.0.0+0123",
        ),
        ("ref: {semver: 1.x}".into(), "{repository: 'oci://r/a'}".into(), r#"version "1.x""#),
        (String::new(), "{url: 'oci://r/a/web-app:latest'}".into(), r#"version "latest""#),
        (
            format!("ref: {{tag: x, digest: '{digest}'}}"),
            format!("{{url: 'oci://r/a/web-app@{digest}'}}"),
            "",
        ),
        (
            format!("ref: {{tag: 1.0.0}}, verify: {{provider: cosign, matchOIDCIdentity: {identities}}}"),
            format!("{{repository: 'oci://r/a', verify: {{identities: {identities}}}}}"),
            "must match a whole",
        ),
        (
            "ref: {tag: 1.0.0}, verify: {provider: cosign}".into(),
            "{repository: 'oci://r/a'}".into(),
            "NOT BE VERIFIED",
        ),
        (
            "ref: {tag: 1.0.0}, verify: {provider: notation}".into(),
            "{repository: 'oci://r/a'}".into(),
            "NOT BE VERIFIED",
        ),
    ] {
        let source = source("OCIRepository", &format!("url: 'oci://r/a/web-app', {spec}"));
        let import = import(&[chart_ref.clone(), source, installed("1.0.0+0123456789ab", "{}")]);
        assert_eq!(
            (&import.sources()[0], &import.spec()["version"]),
            (&yaml(&expected), &json!("1.0.0")),
            "{spec}"
        );
        import.assert_notes(&[note]);
    }
}

#[test]
fn a_helm_chart_is_followed_to_its_repository() {
    let chart = "chart: sub/web-app, version: 1.0.0, sourceRef: {kind: HelmRepository, name: charts}, \
                 verify: {provider: cosign, secretRef: {name: keys}}";
    let import = import(&[
        helm_release("chartRef: {kind: HelmChart, name: charts}"),
        source("HelmChart", chart),
        source("HelmRepository", "type: oci, url: 'oci://r/a', provider: aws"),
        secret("keys", &[("a.pub", "key")]),
    ]);
    assert_eq!(
        import.sources(),
        &yaml("[{repository: 'oci://r/a/sub', verify: {publicKeysSecretRef: {name: apps-keys}}}]")
    );
    assert_eq!(import.secrets[0].name(), "apps-keys");
    import.assert_notes(&["spec.provider"]);
}

#[test]
fn a_source_that_davit_cannot_use_is_named_and_its_values_files_are_kept() {
    let files = "[./charts/web/values.yaml, ./charts/web/values-prod.yaml, elsewhere.yaml]";
    let spec = format!(
        "chart: {{spec: {{chart: ./charts/web, valuesFiles: {files}, sourceRef: {{kind: GitRepository, name: charts}}}}}}"
    );
    let git = import(&[
        helm_release(&spec),
        source("GitRepository", "url: 'https://git/a'"),
        installed("1.0.0+3", "{}"),
    ]);
    assert_eq!(
        (git.sources(), &git.spec()["version"], git.values()),
        (&Value::Null, &json!("1.0.0"), yaml("tier: prod"))
    );
    git.assert_notes(&["cannot read GitRepository apps/charts", "elsewhere.yaml is not carried over"]);

    import(&[with_chart("")]).assert_notes(&["HelmRepository apps/charts does not exist"]);
    let with_password = import(&[with_chart(""), source("HelmRepository", "url: 'https://u:hunter2@a'")]);
    assert!(
        with_password.has_note("URL of HelmRepository")
            && !with_password.to_yaml().unwrap().contains("hunter2")
    );
}

#[test]
fn the_values_come_to_what_flux_merged() {
    let spec = "values: {a: inline, db: {password: placeholder, port: 1}, top: inline, hosts: [{name: x}]}, valuesFrom: [
        {kind: ConfigMap, name: plain}, {kind: Secret, name: login, valuesKey: all.yaml},
        {kind: Secret, name: login, valuesKey: password, targetPath: db.password},
        {kind: Secret, name: login, valuesKey: password, targetPath: top},
        {kind: Secret, name: login, valuesKey: password, targetPath: 'hosts[0].key'},
        {kind: ConfigMap, name: plain, valuesKey: count, targetPath: count},
        {kind: ConfigMap, name: plain, valuesKey: count, targetPath: text, literal: true},
        {kind: ConfigMap, name: plain, valuesKey: list, targetPath: list},
        {kind: ConfigMap, name: absent, valuesKey: k, targetPath: db.port, optional: true}]";
    let merged = "{a: inline, b: secret, db: {password: hunter2, port: 1}, top: inline, count: 3, text: '3',
                   hosts: [{name: x, key: hunter2}], list: [p, q]}";
    let mut objects = vec![
        config_map("plain", "values.yaml: '{a: plain, b: plain}', count: '3', list: '{p,q}'"),
        secret("login", &[("all.yaml", "b: secret"), ("password", "hunter2")]),
        with_chart(spec),
        installed("1.0.0", merged),
    ];
    let same = import(&objects);
    assert_eq!(same.values(), yaml(merged));
    assert!(
        !same.has_note("differ from") && !same.to_yaml().unwrap().contains("hunter2"),
        "{:#?}",
        same.notes
    );
    assert_eq!(
        same.spec()["valuesFrom"][2],
        yaml("{kind: Secret, name: apps-login, key: password, targetPath: db.password}")
    );

    objects[3] = installed("1.0.0", &merged.replace("b: secret", "b: older, c: 1"));
    import(&objects).assert_notes(&["so the adoption changes them: b, c."]);
    objects.pop();
    import(&objects)
        .assert_notes(&["gives hosts[0].key is not carried over", "gives list is not carried over"]);
}

#[test]
fn a_source_of_values_gets_its_namespace_into_its_name_unless_it_is_in_place() {
    let objects =
        [with_chart("valuesFrom: [{kind: Secret, name: s}]"), secret("s", &[("values.yaml", "a: 1")])];
    let forbidden = run(&objects, "Secret", |lookups| convert(&request(), lookups)).unwrap();
    assert_eq!(forbidden.spec()["valuesFrom"], yaml("[{kind: Secret, name: apps-s}]"));
    forbidden.assert_notes(&["Secret apps/s cannot be read", "not compared"]);

    let copied = import(&objects);
    assert_eq!((copied.secrets[0].name(), copied.values()), ("apps-s", yaml("a: 1")));
    assert!(!copied.has_note("OVERWRITTEN"));
    let mut other = secret("apps-s", &[("values.yaml", "a: 2")]);
    other.set_namespace("davit-system");
    import(&[&objects[..], &[other]].concat()).assert_notes(&["WOULD BE OVERWRITTEN"]);

    let request = Request { host_namespace: "apps".into(), ..request() };
    assert_eq!(run(&objects, "", |lookups| convert(&request, lookups)).unwrap().secrets, []);
}

fn owned(spec: &str) -> Object {
    let mut owned = with_chart(spec);
    let labels = "{kustomize.toolkit.fluxcd.io/name: all, kustomize.toolkit.fluxcd.io/namespace: apps}";
    owned.set(&["metadata", "labels"], yaml(labels));
    owned
}

#[test]
fn inline_values_leave_the_addon_if_a_kustomization_may_have_decrypted_them() {
    let manifest = "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: hunter2}}";
    let is_printed = |spec| {
        let kustomization = object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "all", spec);
        let import = import(&[
            owned("values: {key: hunter2}"),
            kustomization,
            record(1, "deployed", "1.0.0", "key: hunter2", manifest),
        ]);
        assert_eq!(import.values(), yaml("key: hunter2"));
        import.to_yaml().unwrap().contains("hunter2")
    };
    let specs =
        ["", "spec: {decryption: {provider: sops}}", "spec: {postBuild: {substituteFrom: [{kind: Secret}]}}"];
    assert_eq!(specs.map(is_printed), [true, false, false]);
}

fn kustomization(spec: &str) -> Object {
    object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", "all", &format!("spec: {{{spec}}}"))
}

#[test]
fn without_the_release_all_values_that_may_have_been_decrypted_leave_the_addon() {
    let values = "{dsn: hunter2, db: {password: hunter3}}";
    let mut objects =
        vec![owned(&format!("values: {values}")), kustomization("decryption: {provider: sops}")];
    let unread = import(&objects);
    assert_eq!((&unread.spec()["values"], unread.values()), (&Value::Null, yaml(values)));
    assert!(!unread.to_yaml().unwrap().contains("hunter"));

    objects.push(installed("1.0.0", values));
    assert_eq!(import(&objects).spec()["values"], yaml("dsn: hunter2"));
}

#[test]
fn what_was_substituted_from_a_secret_is_not_printed() {
    let values = "{args: ['--dsn=u:hunter2@db'], pin: x-pw, word: upward, size: 2}";
    let patches = "[{patch: 'a: hunter2'}, {patch: 'b: 1'}]";
    let objects = [
        owned(&format!("values: {values}, postRenderers: [{{kustomize: {{patches: {patches}}}}}]")),
        kustomization("postBuild: {substituteFrom: [{kind: Secret, name: vars}]}"),
        secret("vars", &[("LONG", "hunter2\n"), ("SHORT", "pw"), ("EMPTY", "")]),
        installed("1.0.0", values),
    ];
    let import = import(&objects);
    assert!(!import.to_yaml().unwrap().contains("hunter2"));
    assert_eq!((&import.spec()["values"], import.values()), (&yaml("{word: upward, size: 2}"), yaml(values)));
    assert_eq!(import.spec()["patches"].as_array().unwrap().len(), 1);
    import.assert_notes(&["Patch 1 of the HelmRelease IS LEFT OUT"]);
}

#[test]
fn rules_about_drift_count_only_where_flux_looks_for_it() {
    let with_mode =
        |mode| import(&[with_chart(&format!("driftDetection: {{{mode} ignore: [{{paths: [/a]}}]}}"))]);
    for mode in ["mode: enabled,", "mode: warn,"] {
        with_mode(mode).assert_notes(&["only when it creates the object"]);
    }
    for import in ["mode: disabled,", ""].map(with_mode) {
        assert_eq!(import.spec()["ignoreFields"], Value::Null);
        import.assert_notes(&["not carried over: spec.driftDetection.ignore[0]"]);
    }
}

#[test]
fn a_pinned_artifact_joins_only_an_addon_plugin_of_the_same_chart() {
    let beside = |stored: &str| {
        let spec = format!("spec: {{sources: [{stored}]}}");
        let mut plugin = object(davit_api::API_VERSION, "AddonPlugin", "web-app", &spec);
        plugin.set_namespace("");
        let objects = [
            helm_release("chartRef: {kind: OCIRepository, name: charts}"),
            source("OCIRepository", "url: 'oci://r/a/web-app', ref: {tag: stable}"),
            installed("1.0.0", "{}"),
            plugin,
        ];
        run(&objects, "", |lookups| convert(&request(), lookups))
    };
    for same in ["{url: 'oci://r/a/web-app:old'}", "{repository: 'oci://r/a'}"] {
        assert_eq!(beside(same).unwrap().sources()[1], yaml("url: 'oci://r/a/web-app:stable'"));
    }
    assert!(beside("{repository: 'oci://r/b'}").err().unwrap().contains("set the OCIRepository's ref"));
}

#[test]
fn post_renderers_become_patches_in_the_order_of_kustomize() {
    let spec = "commonMetadata: {labels: {team: a}}, postRenderers: [
        {kustomize: {images: [{name: a, newTag: '1.10'}], patchesJson6902: [{target: {kind: B}, patch: [{op: remove, path: /a}]}],
                     patches: [{target: {kind: A, labelSelector: a=b}, patch: 'a: 1'}], patchesStrategicMerge: [{kind: C}]}},
        {kustomize: {patches: [{patch: 'kind: D'}]}}]";
    let import = import(&[with_chart(spec)]);
    let read = |patch: &Value| json!([patch["target"], yaml(patch["patch"].as_str().unwrap())]);
    let expected =
        "[[null, {kind: C}], [{kind: A, labelSelector: a=b}, {a: 1}], [{kind: B}, [{op: remove, path: /a}]],
                     [null, {kind: D}], [{kind: '.*'}, {metadata: {labels: {team: a}}}]]";
    assert_eq!(
        Value::from_iter(import.spec()["patches"].as_array().unwrap().iter().map(read)),
        yaml(expected)
    );
    assert_eq!(import.spec()["images"], yaml("[{name: a, newTag: '1.10'}]"));
    import.assert_notes(&["all patches before any image rule", "matches nothing"]);
    assert!(!import.has_note("These fields"));
}

#[test]
fn each_setting_has_its_counterpart() {
    for (spec, field, expected) in [
        ("", "crds", "CreateOnly"),
        ("install: {crds: CreateReplace}", "crds", "CreateOnly"),
        ("upgrade: {crds: CreateReplace}", "crds", "Apply"),
        ("install: {crds: Skip}", "crds", "Skip"),
        ("install: {skipCRDs: true}", "crds", "Skip"),
        ("timeout: 1.5m", "timeout", "1m30s"),
        ("timeout: 1m, upgrade: {timeout: 10m0s}", "timeout", "10m"),
        ("", "onUpgradeFailure", "Stay"),
        ("upgrade: {remediation: {retries: -1}}", "onUpgradeFailure", "null"),
        ("upgrade: {remediation: {retries: 3, remediateLastFailure: false}}", "onUpgradeFailure", "Stay"),
        ("serviceAccountName: deployer", "serviceAccountName", "deployer"),
        ("dependsOn: [{name: db, namespace: data}, {name: web, namespace: other}]", "dependsOn", "[db]"),
        (
            "healthCheckExprs: [{apiVersion: a/v1, kind: A, current: x}]",
            "healthChecks",
            "[{apiVersion: a/v1, kind: A, current: x}]",
        ),
        (
            "driftDetection: {mode: enabled, ignore: [{paths: [/a], target: {kind: A}}, {paths: [/b], target: {name: 'b.*'}}, {paths: ['']}]}",
            "ignoreFields",
            "[{kind: A, paths: [/a]}]",
        ),
    ] {
        assert_eq!(import(&[with_chart(spec)]).spec()[field], yaml(expected), "{spec}");
    }
}

#[test]
fn every_other_field_is_named_even_an_unknown_or_mistyped_one() {
    let spec = r#"test: {enable: true}, upgrade: {force: true}, "new\nkind: X": 1, timeout: 5, valuesFrom: [{kind: Vault}],
                  dependsOn: [{name: db, readyExpr: x}], suspend: true"#;
    let import = import(&[with_chart(spec)]);
    let rest = "spec.dependsOn[0].readyExpr, spec.new\nkind: X, spec.test.enable, spec.timeout, spec.upgrade.force, \
                spec.valuesFrom[0].kind.";
    import.assert_notes(&[rest, "is suspended"]);
}

#[test]
fn a_kube_config_becomes_a_target_cluster_and_the_hubs_own_release_is_not_read() {
    let objects = [
        with_chart("kubeConfig: {secretRef: {name: edge-kubeconfig}}"),
        secret("edge-kubeconfig", &[("value.yaml", "credentials")]),
        installed("9.0.0", "{}"),
    ];
    let import = import(&objects);
    assert_eq!([&import.spec()["clusterName"], &import.spec()["version"]], ["edge", "1.0.0"]);
    assert_eq!(
        import.objects[0].at("/spec"),
        &yaml("kubeconfigSecretRef: {name: apps-edge-kubeconfig, key: value.yaml}")
    );
    assert!(import.commands().last().unwrap().ends_with("--context=REMOTE"));

    let by_identity = [with_chart("kubeConfig: {configMapRef: {name: eks}}")];
    assert!(run(&by_identity, "", |it| convert(&request(), it)).err().unwrap().contains("--cluster"));
    let request = Request { cluster: Some("eks".into()), ..request() };
    assert_eq!(run(&by_identity, "", |it| convert(&request, it)).unwrap().spec()["clusterName"], "eks");
}

#[test]
fn the_hand_over_suspends_first_and_deletes_only_after_the_addon_is_ready() {
    let mut helm_release = owned("");
    helm_release.set(&["status", "helmChart"], "flux/apps-web;x");
    let import = import(&[helm_release]);
    let starts = [
        "kubectl patch helmreleases.helm.toolkit.fluxcd.io/web -n apps --field-manager=flux-client-side-apply",
        "davit diff",
        "kubectl apply",
        "kubectl wait addons.davit.dev/web -n davit-system --for=condition=Ready",
        "kubectl wait helmreleases.helm.toolkit.fluxcd.io/web -n apps '--for=jsonpath={.spec.suspend}=true'",
        "kubectl delete 'helmcharts.source.toolkit.fluxcd.io/apps-web;x' -n flux",
        "kubectl delete secret",
    ];
    let commands = import.commands();
    assert!(
        commands.len() == starts.len()
            && commands.iter().zip(starts).all(|(it, start)| it.starts_with(start)),
        "{commands:#?}"
    );
    assert!(
        ["\"suspend\":true", "reconcile\":\"disabled", "prune\":\"disabled"]
            .iter()
            .all(|it| commands[0].contains(it))
    );
    assert!(
        import.steps[3].text.starts_with("Remove the HelmRelease from the files of Kustomization apps/all")
    );
    assert!(commands[4].contains(" && kubectl delete helmreleases.helm.toolkit.fluxcd.io/web "));
}
