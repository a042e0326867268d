//! What a large index costs the host.

use super::*;

const SIZE: usize = 50_000_000;
const MIB: f64 = (1 << 20) as f64;

/// An entry with the fields and the size of one of Bitnami's.
fn entry(chart: &str, number: usize) -> Value {
    let version = format!("{}.{}.{}", number / 100, number / 10 % 10, number % 10);
    let image = |part| {
        format!("- name: {chart}-{part}\n  image: docker.io/example/{chart}-{part}:{version}-debian-12-r1\n")
    };
    json!({
        "annotations": {"category": "Database", "images": (["server", "exporter", "shell"].map(image).concat()), "licenses": "Apache-2.0"},
        "apiVersion": "v2",
        "appVersion": version,
        "created": "2026-01-01T10:11:12.123456789Z",
        "dependencies": [{"name": "common", "repository": "oci://registry.example.com/charts", "tags": ["common"], "version": "2.x.x"}],
        "description": "An open source store for keys and values. It is often called a server of data structures, \
                        since a key can hold a string, a hash, a list, a set or a sorted set.",
        "digest": format!("{number:a>64}"),
        "home": "https://example.com",
        "icon": format!("https://example.com/assets/stacks/{chart}/img/{chart}-stack-220x234.png"),
        "keywords": [chart, "keyvalue", "database"],
        "maintainers": [{"name": "Example, Inc. All Rights Reserved.", "url": "https://example.com/charts"}],
        "name": chart,
        "sources": [format!("https://example.com/charts/tree/main/{chart}")],
        "urls": [format!("https://charts.example.com/stable/{chart}-{version}.tgz")],
        "version": version,
    })
}

/// `charts` share the entries evenly. The last of them is `gate`, whose last entry is `real`.
fn index(is_json: bool, charts: usize, real: &Value) -> Result<String> {
    let write = |entry: &Value| -> Result<String> {
        let yaml = || {
            davit_yaml::to_string(&[entry])
                .map(|text| text.lines().map(|line| format!("  {line}\n")).collect())
        };
        Ok(if is_json { format!("{entry},") } else { yaml()? })
    };
    // Filling in a written entry is much faster than writing each.
    let (template, mut text) = (write(&entry("CHART", 999_999))?, String::new());
    text += if is_json { r#"{"apiVersion":"v1","entries":{"# } else { "apiVersion: v1\nentries:\n" };
    for position in 1..=charts {
        let chart = if position == charts { "gate".into() } else { format!("chart-{position}") };
        text += &if is_json { format!("{chart:?}:[") } else { format!("  {chart}:\n") };
        while text.len() < SIZE * position / charts {
            text += &template.replace("CHART", &chart).replace("9999.9.9", &format!("0.0.{}", text.len()));
        }
        text += &write(real)?;
        if is_json {
            text.pop();
            text += if position == charts { "]}}" } else { "]," };
        }
    }
    Ok(text)
}

#[tokio::test]
#[ignore = "it parses 200 MB, which takes most of a minute in a debug build"]
async fn an_index_of_50_mb_costs_under_100_mib_while_it_is_read_and_under_5_mib_after() -> Result<()> {
    let (repository, rig) = (Repository::start().await?, empty_host().await?);
    repository.publish(&own_chart("gate"), &["1.0.0"], &[]).await?;
    let real = davit_yaml::value(&fs::read(repository.folder.path().join("index.yaml"))?)?["entries"]["gate"]
        [0]
    .take();
    let load = async |name: &str| {
        let source =
            json!({"repository": format!("{}/?{name}", repository.url), "chart": "gate", "timeout": "10m"});
        rig.hub.apply(&addon_plugin(name, source)).await?;
        rig.create(name, json!({"plugin": name, "version": "1.0.0", "managementState": "Unmanaged"})).await?;
        let (path, mut peak) = (format!("/apis/{API_VERSION}/addonplugins/{name}"), 0);
        loop {
            for _ in 0..20 {
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
                peak = peak.max(rig.host.usage()?.memory);
            }
            let status = &rig.hub.get(&path).await?["status"];
            anyhow::ensure!(status["refused"].is_null(), "{status}");
            if status["releases"].is_array() {
                return rig.settle().await.map(|()| peak);
            }
        }
    };
    // The engine and everything else that a first chart needs are not the index's cost.
    load("small").await?;
    for (name, is_json, charts) in
        [("yaml", false, 120), ("json", true, 120), ("yaml-one", false, 1), ("json-one", true, 1)]
    {
        fs::write(repository.folder.path().join("index.yaml"), index(is_json, charts, &real)?)?;
        let before = rig.host.usage()?;
        let (peak, after) = (load(name).await?, rig.host.usage()?);
        let [peak, kept] = [peak, after.memory].map(|bytes| (bytes as f64 - before.memory as f64) / MIB);
        println!(
            "{name}: {peak:.1} MiB while read, {kept:.1} MiB after, {:?} of CPU",
            after.cpu - before.cpu
        );
        assert!(peak < 100.0 && kept < 5.0);
    }
    Ok(())
}
