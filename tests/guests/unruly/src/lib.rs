//! A guest that misbehaves as its values say: `{do: loop, in: health}`. It offers v1, and may write
//! ConfigMaps in its target namespace and read nothing. Left alone, it renders one ConfigMap, named like
//! the instance. `in` is `render` (the default), `health` or `upgrade`. `n` is optional,
//! and must be quoted in YAML.
//!
//! | `do` | In any export |
//! |---|---|
//! | `loop` | never returns |
//! | `sleep` | sleeps `n` milliseconds, or an hour |
//! | `memory` | takes `n` MiB, or ever more |
//! | `stack` | recurses `n` deep, or for ever |
//! | `trap` | logs `last words`, and traps |
//! | `chatter` | logs 10 MB with terminal escapes, ending in `last words`, and traps |
//! | `refuse` | returns a long error with terminal escapes |
//! | `handles` | holds `n` WASI handles |
//! | `keep`, `keep-bytes` | keeps `n` values; one of `n` bytes |
//! | `random` | draws `n` random bytes |
//! | `snoop` | looks up a Secret in kube-system |
//!
//! | `do` | In one export |
//! |---|---|
//! | `garbage`, `nameless`, `escape` | renders what is not JSON; not an object; a name with an escape in it |
//! | `huge`, `many` | renders an object of `n` MiB, or 40; `n` objects, or 10,001 |
//! | `forbidden`, `elsewhere` | also renders a ClusterRole; a ConfigMap in kube-system. Both are named `unruly` |
//! | `probe` | renders what it sees of the time, randomness, files, environment and loopback port `n` |
//! | `conditions` | in health, reports `n` conditions |
//! | `steps`, `bad-patch`, `mark-nothing` | in upgrade, adds `n` steps; a patch that is no list; a stray mark |
//!
//! As an engine, it describes a bundle by its file `description.json`, and loops if there is none.
#![cfg(target_family = "wasm")]

wit_bindgen::generate!({ world: "davit:unruly/unruly", generate_all });

use std::hint::black_box;
use std::net::{Ipv4Addr, TcpStream};

use serde_json::{Value, json};

use self::davit::addon::host::{Bundle, Context, Moment, Plan, log};
use self::davit::addon::types::{Error, ObjectRef};
use self::exports::davit::addon::{describe, health, render, upgrade};
use self::wasi::clocks::{monotonic_clock, wall_clock};
use self::wasi::random::random;

const MIB: usize = 1 << 20;

struct Unruly;

export!(Unruly);

impl describe::Guest for Unruly {
    fn describe(bundle: Option<&Bundle>) -> Result<String, Error> {
        if let Some(bundle) = bundle {
            return Ok(String::from_utf8(bundle.read("description.json").unwrap_or_else(|| spin())).unwrap());
        }
        let description = json!({
            "name": "unruly",
            "pluginVersion": "1.0.0",
            "versions": [{"version": "v1"}],
            "defaultVersion": "v1",
            "valuesSchema": {
                "type": "object",
                "additionalProperties": false,
                "properties": {
                    "do": {"type": "string"},
                    "in": {"enum": ["render", "health", "upgrade"], "default": "render"},
                    "n": {"type": "integer", "minimum": 0},
                },
            },
            "permissions": {"write": [{"kinds": ["ConfigMap"], "namespaces": ["$target"]}]},
        });
        Ok(description.to_string())
    }
}

impl render::Guest for Unruly {
    fn render(context: &Context) -> Result<Vec<String>, Error> {
        let (action, n) = misbehave(context, "render")?;
        let name = context.instance_name();
        let plain = config_map(&name, json!({}));
        let beside = |api_version: &str, kind: &str, metadata: Value| {
            vec![
                plain.clone(),
                json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}).to_string(),
            ]
        };
        Ok(match action.as_str() {
            "" => vec![plain],
            "garbage" => vec![plain, "}{".into()],
            "nameless" => beside("v1", "ConfigMap", json!({})),
            "escape" => beside("v1", "ConfigMap", json!({"name": "a\x1b[2J"})),
            "forbidden" => beside("rbac.authorization.k8s.io/v1", "ClusterRole", json!({"name": "unruly"})),
            "elsewhere" => beside("v1", "ConfigMap", json!({"name": "unruly", "namespace": "kube-system"})),
            "huge" => {
                vec![config_map(&name, json!({"a": "@"})).replace('@', &"x".repeat(n.unwrap_or(40) * MIB))]
            }
            "many" => {
                (0..n.unwrap_or(10_001)).map(|i| config_map(&format!("{name}-{i}"), json!({}))).collect()
            }
            "probe" => vec![config_map(&name, probe(context, n))],
            _ => return Err(unknown(&action)),
        })
    }
}

impl health::Guest for Unruly {
    fn health(context: &Context, _: Vec<health::Observation>) -> Result<health::Report, Error> {
        let count = match misbehave(context, "health")? {
            (action, _) if action.is_empty() => 0,
            (action, n) if action == "conditions" => n.unwrap_or(1),
            (action, _) => return Err(unknown(&action)),
        };
        let condition = |i| health::Condition {
            component: format!("Part {i}\x1b"),
            condition_type: health::ConditionType::Available,
            status: health::ConditionStatus::IsTrue,
            reason: "As Expected".into(),
            message: "\x07long".repeat(1000),
            for_seconds: None,
        };
        let conditions = (0..count).map(condition).collect();
        Ok(health::Report { overrides: vec![], conditions, versions: vec![], related_objects: vec![] })
    }
}

impl upgrade::Guest for Unruly {
    fn upgrade(context: &Context, _: upgrade::Previous, _: Vec<String>, plan: &Plan) -> Result<(), Error> {
        let (action, n) = misbehave(context, "upgrade")?;
        let own = reference("ConfigMap", None, &context.instance_name());
        match action.as_str() {
            "" => {}
            "steps" => {
                (0..n.unwrap_or(usize::MAX)).for_each(|_| plan.wait_until_healthy(Moment::AfterApply, &own))
            }
            "bad-patch" => plan.json_patch(Moment::BeforeApply, &own, "{}"),
            "mark-nothing" => plan.mark_irreversible(),
            _ => return Err(unknown(&action)),
        }
        Ok(())
    }
}

/// Performs the actions that work in any export. Returns `n`, and the action that is left for the calling
/// export, or an empty string.
fn misbehave(context: &Context, export: &str) -> Result<(String, Option<usize>), Error> {
    let values: Value = serde_json::from_str(&context.values()).unwrap();
    let n = values["n"].as_u64().map(|n| n as usize);
    let endless = 0..n.unwrap_or(usize::MAX);
    let is_for_this_export = values["in"].as_str().unwrap_or("render") == export;
    let action = if is_for_this_export { values["do"].as_str().unwrap_or("") } else { "" };
    match action {
        "loop" => spin(),
        "sleep" => monotonic_clock::subscribe_duration(n.unwrap_or(3_600_000) as u64 * 1_000_000).block(),
        "memory" => endless.for_each(|_| std::mem::forget(black_box(Vec::<u8>::with_capacity(MIB)))),
        "stack" => descend(endless.end),
        "trap" => trap(),
        "chatter" => {
            let noise = "\x1b[31mnoise\r\n".repeat(1000);
            (0..800).for_each(|_| log(&noise));
            trap()
        }
        "refuse" => {
            let (file, values_path) = (Some("a\x1b.yaml".into()), Some("b\n.c".into()));
            let (reason, message) = ("No Way!".into(), "\x1b[2Jnever\n".repeat(10_000));
            return Err(Error { reason, message, file, line: Some(3), values_path });
        }
        "handles" => endless.for_each(|_| std::mem::forget(monotonic_clock::subscribe_duration(0))),
        "keep" => endless.for_each(|i| context.keep(&i.to_string(), "value")),
        "keep-bytes" => context.keep("", &"x".repeat(n.unwrap_or(MIB))),
        "random" => drop(context.random_bytes("", n.unwrap_or(MIB) as u32)),
        "snoop" => drop(context.get_object(&reference("Secret", Some("kube-system"), "unruly"))),
        other => return Ok((other.into(), n)),
    }
    Ok((String::new(), n))
}

fn probe(context: &Context, port: Option<usize>) -> Value {
    let start = monotonic_clock::now();
    monotonic_clock::subscribe_duration(1000).block();
    let bytes = |bytes: Vec<u8>| format!("{bytes:?}");
    json!({
        "seconds": wall_clock::now().seconds.to_string(),
        "nanosecondsSlept": (monotonic_clock::now() - start).to_string(),
        "random": bytes(random::get_random_bytes(16)),
        "labelled": bytes(context.random_bytes("a", 16)),
        "labelledAgain": bytes(context.random_bytes("a", 16)),
        "otherLabel": bytes(context.random_bytes("b", 16)),
        "files": (std::fs::read_dir("/").is_ok() || std::fs::read_dir(".").is_ok()).to_string(),
        "environment": (std::env::var_os("PATH").is_some() || std::env::args().count() > 0).to_string(),
        "network": port.is_some_and(|port| TcpStream::connect((Ipv4Addr::LOCALHOST, port as u16)).is_ok()).to_string(),
    })
}

fn spin() -> ! {
    loop {
        black_box(());
    }
}

fn descend(depth: usize) {
    if depth > 0 {
        black_box(descend as fn(usize))(depth - 1);
        black_box(());
    }
}

fn trap() -> ! {
    log("last words");
    std::process::abort()
}

fn config_map(name: &str, data: Value) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}).to_string()
}

fn reference(kind: &str, namespace: Option<&str>, name: &str) -> ObjectRef {
    ObjectRef {
        api_version: "v1".into(),
        kind: kind.into(),
        namespace: namespace.map(Into::into),
        name: name.into(),
    }
}

fn unknown(action: &str) -> Error {
    let message = format!("this export cannot `{action}`");
    Error { reason: "InvalidValues".into(), message, file: None, line: None, values_path: Some("do".into()) }
}
