use super::*;
use crate::import::helm::{convert, repository};

fn import(objects: &[Object]) -> Result<Import, String> {
    run(objects, "", |lookups| convert(&request(), Some("https://charts.example.com/"), lookups))
}

fn deployed(values: &str, manifest: &str) -> Object {
    record(1, "deployed", "1.0.0", values, manifest)
}

#[test]
fn the_addon_has_the_releases_names_version_values_and_source() {
    let import = import(&[deployed("{size: 2, tag: '1.10', gone: null, none: {}}", "")]).unwrap();
    let expected = "{plugin: web-app, version: 1.0.0, instanceName: web, targetNamespace: apps, adopt: true,
                     values: {size: 2, tag: '1.10', gone: null, none: {}}}";
    assert_eq!(import.spec(), &yaml(expected));
    assert_eq!(import.sources(), &yaml("[{repository: 'https://charts.example.com', chart: Web_App}]"));
    let last = "kubectl delete secret -n apps -l owner=helm,name=web '--context=my prod'";
    assert_eq!(import.commands().last(), Some(&last));

    let unknown = run(&[deployed("{}", "")], "", |lookups| convert(&request(), None, lookups)).unwrap();
    assert_eq!(unknown.sources(), &Value::Null);
    unknown.assert_notes(&["--repository", "--reuse-values"]);
}

#[test]
fn the_deployed_revision_counts_and_a_newer_one_is_named() {
    let at = |revision, status| record(revision, status, &format!("{revision}.0.0"), "{}", "");
    let settled = import(&[at(9, "superseded"), at(10, "deployed")]).unwrap();
    assert!(settled.spec()["version"] == "10.0.0" && !settled.has_note("Revision"));
    for status in ["failed", "pending-upgrade"] {
        let import = import(&[at(9, "deployed"), at(10, status)]).unwrap();
        assert_eq!(import.spec()["version"], "9.0.0");
        import.assert_notes(&[&format!("Revision 10 of the release is {status}")]);
    }
    assert!(
        import(&[at(9, "superseded"), at(10, "uninstalled")]).err().unwrap().contains("nothing to adopt")
    );
}

#[test]
fn a_record_may_be_an_uncompressed_config_map() {
    let release = BASE64_STANDARD.encode(r#"{"chart": {"metadata": {"name": "a", "version": "1.0.0"}}}"#);
    let rest = format!(
        "{{metadata: {{labels: {{owner: helm, name: web, status: deployed}}}}, data: {{release: '{release}'}}}}"
    );
    let import = import(&[object("v1", "ConfigMap", "r", &rest)]).unwrap();
    assert!(import.commands().last().unwrap().starts_with("kubectl delete configmap "));
}

#[test]
fn a_missing_unreadable_or_damaged_record_is_an_error_with_its_cause() {
    assert!(import(&[]).err().unwrap().contains("Helm has no release web in the namespace apps"));
    let forbidden = run(&[], "Secret", |lookups| convert(&request(), None, lookups));
    assert!(forbidden.err().unwrap().contains("it is forbidden"));
    for content in ["!", "H4sIAAAA", "e30=", "W10=", "bnVsbA=="] {
        let mut damaged = deployed("{}", "");
        damaged.set(&["data", "release"], BASE64_STANDARD.encode(content));
        assert!(import(&[damaged]).is_err(), "{content}");
    }
}

#[test]
fn values_that_reach_a_rendered_secret_are_only_in_the_secrets() {
    let values = "{db: {password: s3cret-pass, host: db-host, pin: 20481024}, short: pw, raw: cmF3LWtleQ==,
                   users: [{name: a, key: listed-key}], apiToken: in-the-env}";
    let manifest = "---\n# Source: a\n{apiVersion: v1, kind: Secret, metadata: {name: s}, \
                    data: {short: cHc=, raw: cmF3LWtleQ==, pin: MjA0ODEwMjQ=}, \
                    stringData: {url: 'sql://u:s3cret-pass@db-host', user: listed-key}}\n\
                    ---\n[unreadable\n---\n{apiVersion: v1, kind: Service, metadata: {name: db-host}}";
    let import = import(&[deployed(values, manifest)]).unwrap();
    assert_eq!(import.spec()["values"], yaml("{db: {host: db-host}, apiToken: in-the-env}"));
    assert_eq!(import.values(), yaml(values));
    import.assert_notes(&["db.password, db.pin, raw, short, users", "valuesFrom: apiToken"]);
    assert!(!import.to_yaml().unwrap().contains("s3cret"));
    assert!(import.commands()[0].starts_with("davit import --secrets | kubectl apply --server-side -f - "));
}

#[test]
fn nothing_on_the_hub_is_overwritten() {
    let on_hub = |kind, name, namespace, spec| {
        let mut stored = object(davit_api::API_VERSION, kind, name, &format!("spec: {spec}"));
        stored.set_namespace(namespace);
        import(&[deployed("{}", ""), stored])
    };
    let other = on_hub("Addon", "web", "davit-system", "{plugin: web-app, targetNamespace: other}");
    assert!(other.err().unwrap().contains("--addon-name"));
    assert!(on_hub("Addon", "web", "davit-system", "{plugin: web-app, targetNamespace: apps}").is_ok());
    let beside = |spec| on_hub("AddonPlugin", "web-app", "", spec).unwrap();
    let same = beside("{sources: [{repository: 'https://charts.example.com/', chart: Web_App}]}");
    assert_eq!((&same.spec()["plugin"], &same.sources()[1]), (&json!("web-app"), &Value::Null));
    assert_eq!(beside("{}").spec()["plugin"], "web-app");
    for spec in [
        "{sources: [{repository: 'https://other.example.com', chart: Web_App}]}",
        "{sources: [{repository: 'https://charts.example.com', chart: other}]}",
        "{sources: [{url: 'oci://r/a:1'}]}",
        "{}\nstatus: {releases: [{source: /plugins/web-app}]}",
    ] {
        let import = beside(spec);
        let name = import.objects[0].name();
        assert!(name.starts_with("web-app-") && import.spec()["plugin"] == name, "{spec}");
        assert_eq!(import.sources(), &yaml("[{repository: 'https://charts.example.com', chart: Web_App}]"));
        import.assert_notes(&["another publisher's"]);
    }
}

#[test]
fn a_release_that_flux_manages_is_refused() {
    let manifest = "{apiVersion: v1, kind: Service, metadata: {name: s, labels: \
                    {helm.toolkit.fluxcd.io/name: site, helm.toolkit.fluxcd.io/namespace: apps}}}";
    let helm_release = object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "site", "");
    let error = import(&[deployed("{}", manifest), helm_release]).err().unwrap();
    assert!(error.contains("davit import flux site -n apps"), "{error}");
    import(&[deployed("{}", manifest)]).unwrap().assert_notes(&["Flux installed this release"]);
}

#[test]
fn a_repository_is_a_url_without_credentials() {
    for bad in ["bitnami", "ftp://a", "https://", "https://u:p@a/b", "https://a/b?token=x", "https://a b"] {
        assert!(repository(bad).is_err(), "{bad}");
    }
}

#[test]
fn the_record_names_the_namespace_and_only_fluxs_digest_leaves_the_version() {
    let of_flux = "{apiVersion: v1, kind: Service, metadata: {name: s, labels: \
                   {helm.toolkit.fluxcd.io/name: site, helm.toolkit.fluxcd.io/namespace: apps}}}";
    for (manifest, installed, expected) in [
        (of_flux, "1.0.0+0123456789ab", "1.0.0"),
        (of_flux, "1.0.0+up2", "1.0.0+up2"),
        ("", "1.0.0+0123456789ab", "1.0.0+0123456789ab"),
    ] {
        let chart = json!({"metadata": {"name": "a", "version": installed}});
        let release = json!({"namespace": "shop", "chart": chart, "manifest": manifest});
        let import = import(&[stored_record(1, "deployed", &release)]).unwrap();
        assert_eq!([&import.spec()["targetNamespace"], &import.spec()["version"]], ["shop", expected]);
        assert_eq!(import.has_note("davit.dev/force"), installed != expected);
        assert!(import.commands().last().unwrap().starts_with("kubectl delete secret -n apps "));
    }
}

#[test]
fn credentials_are_suspected_in_lists_too() {
    let values = "{cookieSecret: x, datasources: [{password: x}], extraEnv: [{name: DB_PASSWORD, value: x}],
                   fromSecret: [{name: DB_PASSWORD, valueFrom: {}}], hosts: [{name: a, value: b}], s3: {secretKey: x}}";
    let import = import(&[deployed(values, "")]).unwrap();
    import.assert_notes(&["valuesFrom: cookieSecret, datasources, extraEnv, s3.secretKey."]);
}
