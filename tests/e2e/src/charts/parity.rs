//! `davit plugin render` gives what `helm template` gives.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

const SETTING: [&str; 3] =
    ["--namespace=target", "--kube-version=v1.33.2-eks.1", "--api-versions=example.org/v1"];

/// Objects by name, without what is random, and without Davit's annotations on hooks.
fn comparable(objects: Vec<Value>) -> BTreeMap<String, Value> {
    let entries = objects.into_iter().map(|mut object| {
        mask_keys(&mut object);
        let metadata = object["metadata"].as_object_mut().unwrap();
        if let Some(Value::Object(annotations)) = metadata.get_mut("annotations")
            && annotations.contains_key("helm.sh/hook")
        {
            annotations.retain(|key, _| !key.starts_with("davit.dev/"));
        }
        let name = ["/kind", "/metadata/namespace", "/metadata/name", "/metadata/annotations/helm.sh~1hook"];
        (json!(name.map(|pointer| object.pointer(pointer))).to_string(), object)
    });
    entries.collect()
}

fn mask_keys(value: &mut Value) {
    match value {
        Value::Object(map) => map.values_mut().for_each(mask_keys),
        Value::String(text)
            if BASE64_STANDARD.decode(&text).is_ok_and(|pem| pem.starts_with(b"-----BEGIN")) =>
        {
            *text = "a key or a certificate".into();
        }
        _ => {}
    }
}

/// Compares with the default values, and with each file in `ci`. Returns how many renders that was.
async fn assert_same_as_helm(chart: &Path, ci: &Path) -> Result<usize> {
    let files: Vec<_> = [None].into_iter().chain(entries(ci)?.into_iter().map(Some)).collect();
    for file in &files {
        let values = file.iter().map(|file| format!("--values={}", file.display()));
        let (mut ours, mut helm) = (render(chart).await?, tool("helm")?);
        ours.args(["--name=release", "--output=json"]).args(SETTING).args(values.clone());
        helm.args(["template", "release", "--include-crds", "--skip-tests"])
            .arg(chart)
            .args(SETTING)
            .args(values);
        let ours = comparable(serde_json::from_str(&succeeds(&mut ours).await?)?);
        let helms = comparable(davit_yaml::manifests(succeeds(&mut helm).await?.as_bytes())?);
        assert!(!helms.is_empty());
        assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(helms.keys()), "{chart:?} with {file:?}");
        for (name, object) in &ours {
            assert!(
                *object == helms[name],
                "{chart:?} with {file:?}:\n{object:#}\nHelm's:\n{:#}",
                helms[name]
            );
        }
    }
    Ok(files.len())
}

#[tokio::test]
async fn real_charts_render_as_with_helm() -> Result<()> {
    for chart in real_charts()?.unwrap_or_default() {
        let renders = assert_same_as_helm(&chart, &chart.join("ci")).await?;
        println!("{}: {renders} renders agree", chart.display());
    }
    Ok(())
}

#[tokio::test]
async fn the_harness_refuses_nothing_of_the_real_charts_that_a_server_takes() -> Result<()> {
    let Some(charts) = real_charts()? else { return Ok(()) };
    let built_in = davit_engine::k8s::Discovery::built_in("v1.34");
    let mut objects = BTreeMap::new();
    for chart in charts {
        for file in [None].into_iter().chain(entries(&chart.join("ci"))?.into_iter().map(Some)) {
            let mut helm = tool("helm")?;
            helm.args(["template", "release", "--skip-tests", "--kube-version=v1.34.3"]).arg(&chart);
            helm.args(file.iter().map(|file| format!("--values={}", file.display())));
            for object in davit_yaml::manifests(succeeds(&mut helm).await?.as_bytes())? {
                let mut object = davit_engine::addon::as_sent(&object.try_into()?, std::iter::empty());
                let Some(resource) = built_in.resource(object.api_version(), object.kind()) else { continue };
                object.set_namespace(if resource.namespaced { "default" } else { "" });
                objects.insert(object.json().to_string(), object.into());
            }
        }
    }
    println!("{} distinct objects", objects.len());
    crate::validation::assert_valid(&Cluster::acquire().await?, objects.into_values().collect()).await
}

#[tokio::test]
async fn every_feature_renders_as_with_helm_from_a_folder_and_from_archives() -> Result<()> {
    let (scratch, ci) = (tempfile::tempdir()?, own_chart("sampler/ci"));
    let chart = copy(&own_chart("sampler"), scratch.path()).await?;
    package(&chart.join("charts/store"), None, &chart.join("charts")).await?;
    fs::remove_dir_all(chart.join("charts/store"))?;
    assert_eq!(assert_same_as_helm(&chart, &ci).await?, 4);
    assert_same_as_helm(&package(&chart, None, scratch.path()).await?, &ci).await?;
    Ok(())
}

#[tokio::test]
async fn a_fault_names_the_charts_file_and_line() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let chart = copy(&own_chart("sampler"), scratch.path()).await?;
    let refusal = async |flag: &str| -> Result<String> {
        let refusal = succeeds(render(&chart).await?.arg(flag)).await.expect_err("it rendered").to_string();
        assert_mentions(&refusal, &["status: 2"]);
        Ok(refusal)
    };
    assert_mentions(&refusal("--set=required=").await?, &["templates/NOTES.txt:1", "required is required"]);
    assert_mentions(
        &refusal("--set=numbers.small=10").await?,
        &["values.schema.json", "numbers.small: it must be at most 9"],
    );
    assert_mentions(&refusal("--kube-version=v1.29.0").await?, &["Chart.yaml", ">=1.30.0-0", "v1.29.0"]);

    // The engine's limit on recursion must come before the end of the sandbox's stack.
    let endless =
        "\n{{ define \"a\" }}{{ if true }}{{ range list 1 }}{{ include \"a\" . }}{{ end }}{{ end }}{{ end }}";
    fs::write(chart.join("templates/_endless.tpl"), endless)?;
    let flag = r#"--set=greeting=x{{ include "a" . }}"#;
    assert_mentions(&refusal(flag).await?, &["templates/_endless.tpl:2", "levels deep"]);
    Ok(())
}

#[tokio::test]
async fn a_chart_with_megabytes_of_crds_renders_within_the_default_limits() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let chart = copy(&own_chart("vault"), scratch.path()).await?;
    let field = |number| {
        format!(
            "          f{number}:\n            description: |-\n              Says what\n              it is for.\n            type: string\n"
        )
    };
    let head = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata:\n  name: a.example.com\n";
    let schema = "spec:\n  versions:\n  - schema:\n      openAPIV3Schema:\n        properties:\n";
    fs::write(
        chart.join("crds/large.yaml"),
        [head, schema].concat() + &(0..40_000).map(field).collect::<String>(),
    )?;
    assert_mentions(&succeeds(render(&chart).await?.arg("--output=json")).await?, &["f39999"]);
    Ok(())
}

#[tokio::test]
async fn rsa_keys_and_passwords_that_are_drawn_by_the_character_fit_the_default_limits() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let chart = copy(&own_chart("vault"), scratch.path()).await?;
    let template = r#"{apiVersion: v1, kind: Secret, metadata: {name: generated}, stringData: {
        {{- range until 5 }}
        key-{{ . }}: {{ genPrivateKey "rsa" | quote }},
        pin-{{ . }}: "{{ range until 64 }}{{ randNumeric 1 }}{{ end }}",
        {{- end }} }}"#;
    fs::write(chart.join("templates/generated.yaml"), template)?;
    let rendered = succeeds(render(&chart).await?.arg("--output=json")).await?;
    assert_eq!(rendered.matches("BEGIN RSA PRIVATE KEY").count(), 5);
    Ok(())
}
