//! Each limit, obeyed and violated.

use std::time::{Duration, Instant};

use davit_engine::plugin::{CallError, Plugin, Previous};
use davit_sandbox::{Bundle, Limits, Size};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{SCRIPTED, UNRULY, context, release};

async fn call_under(limits: Limits, export: &str, action: &str, n: Option<usize>) -> Result<(), CallError> {
    let (plugin, context) =
        (release(&UNRULY).with_policy(limits, None), context(json!({"do": action, "in": export, "n": n})));
    let previous = Previous { version: "v1".into(), values: json!({}) };
    match export {
        "render" => plugin.render(&context).await.map(drop),
        "health" => plugin.health(&context, &[]).await.map(drop),
        _ => plugin.upgrade(&context, &previous, &[]).await.map(drop),
    }
}

async fn render(action: &str, n: Option<usize>) -> Result<(), CallError> {
    call_under(Limits::default(), "render", action, n).await
}

#[track_caller]
fn assert_trapped(outcome: Result<(), CallError>, text: &str) {
    assert!(matches!(&outcome, Err(CallError::Trapped(message)) if message.contains(text)), "{outcome:?}");
}

#[track_caller]
fn assert_bad_result(outcome: Result<(), CallError>, text: &str) {
    assert!(matches!(&outcome, Err(CallError::BadResult(message)) if message.contains(text)), "{outcome:?}");
}

#[tokio::test]
async fn a_loop_is_stopped_in_every_export() {
    let limits = Limits { time: Duration::from_millis(200), ..Limits::default() };
    for export in ["render", "health", "upgrade"] {
        assert_eq!(call_under(limits, export, "", None).await, Ok(()));
        assert_eq!(call_under(limits, export, "loop", None).await, Err(CallError::OutOfTime(limits.time)));
    }
    let error = UNRULY.describe(Some(Bundle::new([].into())), limits).err().unwrap();
    assert!(
        error.to_string().starts_with("it failed to describe itself: it ran for more than 200ms"),
        "{error}"
    );
}

#[tokio::test]
async fn sleep_counts_as_time_but_takes_none() {
    let start = Instant::now();
    assert_eq!(render("sleep", Some(1500)).await, Ok(()));
    assert_eq!(render("sleep", Some(2001)).await, Err(CallError::OutOfTime(Duration::from_secs(2))));
    assert_eq!(render("sleep", None).await, Err(CallError::OutOfTime(Duration::from_secs(2))));
    assert!(start.elapsed() < Duration::from_secs(600), "it slept its hour");
}

#[tokio::test]
async fn looping_calls_block_neither_the_runtime_nor_another_plugin() {
    let looping = release(&UNRULY);
    let other = release(&SCRIPTED);
    // More calls than the sandbox runs at once, and enough that some are still queued when the other plugin
    // returns.
    let mut loops = JoinSet::new();
    for _ in 0..200 {
        let plugin = looping.clone();
        loops.spawn(async move { plugin.render(&context(json!({"do": "loop"}))).await });
    }
    tokio::task::yield_now().await;
    assert_eq!(other.render(&context(json!({}))).await.unwrap().objects, []);
    assert!(loops.try_join_next().is_none(), "the other plugin had to wait for a loop to end");
}

#[tokio::test]
async fn memory_is_limited() {
    assert_eq!(render("memory", Some(200)).await, Ok(()));
    assert_trapped(render("memory", None).await, "ran out of memory at 256 MiB");
    let limits = Limits { memory: Size::mib(16), ..Limits::default() };
    assert_trapped(call_under(limits, "health", "memory", Some(16)).await, "ran out of memory at 16 MiB");
}

#[tokio::test]
async fn the_stack_is_limited() {
    assert_eq!(render("stack", Some(2000)).await, Ok(()));
    assert_trapped(render("stack", None).await, "ran out of stack");
}

#[tokio::test]
async fn handles_are_limited() {
    assert_eq!(render("handles", Some(1000)).await, Ok(()));
    assert_trapped(render("handles", Some(20_000)).await, "it trapped");
}

#[tokio::test]
async fn a_trap_quotes_the_end_of_the_output_without_its_escapes() {
    assert_trapped(render("trap", None).await, "it trapped, as on a panic; it last printed: last words");
    let message = render("chatter", None).await.unwrap_err().to_string();
    assert!(message.ends_with("noise  last words") && message.len() < 600, "{message}");
    assert!(!message.contains(char::is_control));
}

#[tokio::test]
async fn a_refusal_and_a_report_are_cut_short_and_made_printable() {
    let Err(CallError::Refused(refusal)) = render("refuse", None).await else { panic!("it was not refused") };
    assert_eq!(refusal.reason, "NoWay");
    assert!(refusal.to_string().starts_with("a.yaml:3: values.b .c: [2Jnever [2Jnever"), "{refusal}");
    assert_eq!(refusal.message.chars().count(), 2049);

    let report =
        release(&UNRULY).health(&context(json!({"do": "conditions", "in": "health"})), &[]).await.unwrap();
    let condition = &report.conditions[0];
    assert_eq!((condition.component.as_str(), condition.reason.as_str()), ("Part 0", "As Expected"));
    assert_eq!(condition.message, "long".repeat(512) + "…");
}

#[tokio::test]
async fn the_size_of_a_result_is_limited() {
    assert_eq!(render("huge", Some(31)).await, Ok(()));
    for mebibytes in [32, 40] {
        assert_bad_result(render("huge", Some(mebibytes)).await, "its result is larger than 32 MiB");
    }
}

#[tokio::test]
async fn objects_steps_and_conditions_are_counted() {
    assert_eq!(render("many", Some(10_000)).await, Ok(()));
    assert_bad_result(render("many", Some(10_001)).await, "more than 10000 objects");
    let limits = Limits { objects: 50, ..Limits::default() };
    assert_eq!(call_under(limits, "upgrade", "steps", Some(50)).await, Ok(()));
    assert_bad_result(call_under(limits, "upgrade", "steps", None).await, "more than 50 steps");
    assert_eq!(call_under(limits, "health", "conditions", Some(100)).await, Ok(()));
    assert_bad_result(
        call_under(limits, "health", "conditions", Some(101)).await,
        "more than 100 conditions",
    );
}

#[tokio::test]
async fn kept_values_are_limited_and_only_a_render_keeps_any() {
    assert_eq!(render("keep", Some(256)).await, Ok(()));
    assert_bad_result(render("keep", Some(257)).await, "more than 256 values");
    assert_eq!(render("keep-bytes", Some(256 << 10)).await, Ok(()));
    assert_bad_result(render("keep-bytes", Some((256 << 10) + 1)).await, "256 KiB");
    assert_bad_result(call_under(Limits::default(), "health", "keep", Some(1)).await, "only render can");
}

#[tokio::test]
async fn one_request_for_random_bytes_is_limited() {
    assert_eq!(render("random", Some(65_536)).await, Ok(()));
    assert_bad_result(render("random", Some(65_537)).await, "more than 65536 random bytes");
}

#[tokio::test]
async fn an_invalid_result_is_refused_with_its_position() {
    assert_bad_result(render("garbage", None).await, "object 2 is not JSON");
    assert_bad_result(
        render("nameless", None).await,
        "object 2: it is not a Kubernetes object: `metadata.name`",
    );
    assert_bad_result(render("escape", None).await, "the name `a[2J` has control characters");
    assert_bad_result(
        call_under(Limits::default(), "upgrade", "bad-patch", None).await,
        "step 1 is not a JSON patch",
    );
    assert_bad_result(
        call_under(Limits::default(), "upgrade", "mark-nothing", None).await,
        "before it added any",
    );
}
