//! A user's health checks, and the bounds on their expressions.

use davit_api::HealthCheck;
use serde_json::json;

use super::object;
use crate::health::HealthStatus::{self, Degraded, Healthy, Progressing, Unknown};
use crate::health::{HealthChecks, Verdict, misspelling};
use crate::k8s::Object;

const THING: &str = "example.com/v1 Thing";

fn check(current: &str) -> HealthCheck {
    let (api_version, kind) = ("example.com/v1".into(), "Thing".into());
    HealthCheck { api_version, kind, current: current.into(), ..HealthCheck::default() }
}

#[track_caller]
fn verdict(check: HealthCheck, object: &Object) -> Verdict {
    let checks = HealthChecks::new(&[check]);
    assert_eq!(checks.error(), None);
    checks.judge([object]).remove(0).unwrap()
}

#[track_caller]
fn assert_gives(check: HealthCheck, object: &Object, status: HealthStatus, message: &str) {
    let (source, verdict) = (check.current.clone(), verdict(check, object));
    assert!(verdict.status == status && verdict.message.contains(message), "{source}\ngave {verdict:?}");
}

/// An object whose status has a list of 2,000 numbers, and a text of 100 kB.
fn large() -> Object {
    let mut thing = object(THING, "");
    thing.set(&["status"], json!({"list": (0..2000).collect::<Vec<_>>(), "text": "a".repeat(100_000)}));
    thing
}

#[test]
fn the_first_true_expression_decides_in_the_order_of_flux() {
    let full = HealthCheck {
        in_progress: "status.n > 2".into(),
        failed: "status.n > 1".into(),
        ..check("status.n > 0")
    };
    for (body, status, message) in [
        ("status: {'n': 3}", Progressing, "healthChecks[0].inProgress is true"),
        ("status: {'n': 2, phase: Failed}", Degraded, "healthChecks[0].failed is true: its phase is Failed"),
        ("status: {'n': 1, phase: Failed}", Healthy, "healthChecks[0].current is true"),
        ("status: {'n': 0}", Progressing, "healthChecks[0].current is false"),
        ("status: {'n': 1, observedGeneration: 1}", Progressing, "has not seen"),
        ("status: {'n': 1}, metadata: {deletionTimestamp: now}", Progressing, "being deleted"),
        ("status: {}", Progressing, "inProgress: it needs the field `n`"),
        ("", Progressing, "it needs the field `status`"),
    ] {
        assert_gives(full.clone(), &object(THING, body), status, message);
    }
    assert_gives(check("true"), &object(THING, "status: {observedGeneration: -1}"), Healthy, "");
}

#[test]
fn expressions_have_the_macros_and_functions_that_people_use_with_flux() {
    let thing = object(
        THING,
        "spec: {replicas: 2, ratio: 0.5}, data: {a.b: c}, status: {readyReplicas: 2, since: '2026-01-02T00:00:00Z', \
         conditions: [{type: Synced}, {type: Ready, status: 'True', message: All is well}]}",
    );
    for source in [
        "status.conditions.filter(e, e.type == 'Ready').all(e, e.status == 'True')",
        // The first condition has no status.
        "status.conditions.exists(e, e.status == 'True')",
        "status.conditions.exists_one(e, has(e.status)) && status.conditions.map(e, e.type) == ['Synced', 'Ready']",
        "status.?absent.orValue([]).size() == 0 && !data[?'x'].hasValue() && optional.of(1).value() == 1",
        "status.readyReplicas >= spec.replicas && spec.ratio < 1 && data['a.b'] in ['c'] && kind == 'Thing'",
        "status.conditions[1].message.matches(r'^All \\w+') && status.conditions[1].type.lowerAscii() == 'ready'",
        "timestamp(status.since) - timestamp('2026-01-01T00:00:00Z') == duration('24h') // a comment",
        "status.absent || {'a': [1]}.a[0] == 1",
    ] {
        assert_gives(check(source), &thing, Healthy, "");
    }
}

#[test]
fn a_missing_field_is_progressing_and_any_other_error_is_unknown_and_quotes_no_value() {
    let mut thing = object(THING, "data: {password: hunter2}, status: {list: []}");
    thing.set(&["status", "nothing"], json!(null));
    for (source, status, message) in [
        ("status.list[0].ready", Progressing, "an item of a list"),
        ("status.nothing.ready", Progressing, "the field `nothing`"),
        ("status.?other.value()", Progressing, "an optional field"),
        ("data.password", Unknown, "its result is string, not bool"),
        ("data.password + 1 > 0", Unknown, "cannot be evaluated"),
        ("int(data.password) > 0", Unknown, "cannot be evaluated"),
        ("'a'.matches(data.password + '(')", Unknown, "matches() fails"),
        ("1 / size(status.list) > 0", Unknown, "divides by zero"),
        ("9223372036854775807 + 1 > 0", Unknown, "overflows"),
    ] {
        assert_gives(check(source), &thing, status, message);
        assert!(!verdict(check(source), &thing).message.contains("hunter2"), "{source}");
    }
}

#[test]
fn a_check_that_cannot_work_is_refused_by_name() {
    let of = |api_version: &str, kind: &str| HealthCheck {
        api_version: api_version.into(),
        kind: kind.into(),
        ..check("true")
    };
    let nested = |open: &str, close: &str| check(&format!("{}a{}", open.repeat(800), close.repeat(800)));
    for (refused, message) in [
        (check("status.ready =="), ".current does not compile: "),
        (HealthCheck { failed: "a b".into(), ..check("true") }, ".failed does not compile: "),
        (check(" "), ".current is empty"),
        (check("status.list.exist(x, x)"), "no function exist()"),
        (check("contains('a', 'b')"), "no function contains()"),
        (check("'a'.replace('a', 'aa') == ''"), "no function replace()"),
        (check("Thing{a: 1}"), "constructs a message"),
        (check("kind.matches('(')"), "bad pattern"),
        (check("kind.matches('(a{100}){100}')"), "bad pattern"),
        (check(&"a".repeat(5000)), "longer than 4096"),
        (nested("(1+", ")"), "does not compile"),
        (nested("[", "]"), "does not compile"),
        (nested("{1:", "}"), "does not compile"),
        (nested("a?a:", ""), "does not compile"),
        (nested("-(!", ")"), "does not compile"),
        (nested("", ".a"), "does not compile"),
        (nested("", "[0]"), "does not compile"),
        (nested("", "+1"), "does not compile"),
        (check(&"(".repeat(4096)), "does not compile"),
        (check(&"!-".repeat(2048)), "does not compile"),
        (of("other.example/v2", "Thing"), " selects the same objects as healthChecks[0]"),
    ] {
        let error =
            HealthChecks::new(&[of("other.example/v1", "Thing"), refused]).error().unwrap_or_default();
        assert!(error.starts_with("healthChecks[1]") && error.contains(message), "{message}: {error}");
    }
    let refused = HealthChecks::new(&[check("(")]);
    assert_eq!(refused.judge([&object(THING, "")]).remove(0).unwrap().status, Unknown);
}

#[test]
fn an_expression_that_would_run_or_grow_without_bound_is_stopped() {
    let nested = |depth, body: &str| {
        (0..depth).fold(body.to_owned(), |body, _| format!("[0,1,2,3,4,5,6,7,8,9].all(x, {body})"))
    };
    let doubled =
        |start: &str, step: &str| format!("size([{start}]{}) > 0", format!(".map(x, {step})").repeat(40));
    let thing = large();
    for source in [
        nested(12, "true"),
        // `||` and `all` go on after an error.
        nested(12, "absent.field"),
        format!("{} || true", nested(12, "true")),
        "status.list.all(a, status.list.all(b, status.list.all(c, true)))".into(),
        "status.list.all(a, a in status.list)".into(),
        "status.list.all(a, status.?list.hasValue())".into(),
        "status.list.all(a, !status.text.contains('b'))".into(),
        "size(status.list.map(a, status)) > 0".into(),
        format!("status.list.all(a, duration('{}') != null)", "1s".repeat(1000)),
        "status.list.all(a, 'a'.matches('[a-z]{1,50}'))".into(),
        "status.text.matches('(a|b)*c')".into(),
        "size(status.text.split('')) > 0".into(),
        doubled("'ab'", "x + x"),
        doubled("b'ab'", "x + x"),
        doubled("[1]", "x + x"),
        doubled("1", "[x, x]"),
        doubled("1", "{1: x, 2: x}"),
        doubled("1", "optional.of([x, x])"),
    ] {
        assert_gives(check(&source), &thing, Unknown, "exceeds the limit on cost");
    }
    for source in
        ["status.list.all(a, a >= 0)", "size(status.list.filter(a, a % 2 == 0)) == 1000", &nested(3, "true")]
    {
        assert_gives(check(source), &thing, Healthy, "");
    }
}

#[test]
fn the_objects_of_an_addon_share_one_limit() {
    let mut thing = object(THING, "");
    thing.set(&["data"], "a".repeat(700_000));
    let verdicts = HealthChecks::new(&[check("data != ''")]).judge(std::iter::repeat_n(&thing, 60));
    let statuses: Vec<_> = verdicts.into_iter().map(|verdict| verdict.unwrap().status).collect();
    assert_eq!((statuses[50], statuses[59]), (Healthy, Unknown));
}

#[test]
fn the_deepest_expression_fits_a_small_stack() {
    let deep = check(&format!("{}1{} != null", "[".repeat(60), "]".repeat(60)));
    let thread = std::thread::Builder::new().stack_size(128 << 10);
    thread.spawn(|| assert_gives(deep, &large(), Healthy, "")).unwrap().join().unwrap();
}

#[test]
fn a_check_that_names_an_object_wins_and_one_that_selects_nothing_is_reported() {
    let named =
        |name: &str| HealthCheck { name: name.into(), api_version: "example.com/v2".into(), ..check("true") };
    let misspelt = HealthCheck { api_version: "v1".into(), kind: "service".into(), ..check("true") };
    let checks = HealthChecks::new(&[named("app"), check("false"), named("absent"), misspelt]);
    let objects =
        [object(THING, ""), object(THING, "metadata: {name: other}"), object("other.example/v1 Thing", "")];
    let statuses: Vec<_> = checks.judge(&objects).into_iter().map(|it| it.map(|it| it.status)).collect();
    assert_eq!(statuses, [Some(Healthy), Some(Progressing), None]);
    assert_eq!(
        checks.unused(&objects.map(|object| object.reference())),
        [
            "healthChecks[2] selects nothing: there is no Thing named absent of example.com/v2",
            "healthChecks[3] selects nothing: v1 has no kind service; did you mean Service?"
        ]
    );
}

#[test]
fn a_misspelt_kind_is_told_from_a_custom_one() {
    for (api_version, kind, meant) in [
        ("apps/v1", "Deploymnet", Some("Deployment?")),
        ("apps/v1", "statefulsets", Some("StatefulSet?")),
        ("v1", "Deployment", Some("apps/VERSION?")),
        ("app/v1", "Deployment", Some("apps/VERSION?")),
        ("networking.k8s.io", "Ingress", Some("networking.k8s.io/VERSION?")),
        ("core/v1", "Pod", Some("apiVersion v1?")),
        ("networking.k8.io/v1", "Ingress", Some("networking.k8s.io/VERSION?")),
        ("cert-manager.io/v1", "Certifcate", Some("Certificate?")),
        ("apps/v1", "Deployment", None),
        ("extensions/v1beta1", "Deployment", None),
        ("serving.knative.dev/v1", "Service", None),
        ("example.com/v1", "Deploymnet", None),
        ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy", None),
        ("monitoring.coreos.com/v1", "PrometheusRule", None),
    ] {
        let found = misspelling(api_version, kind);
        assert!(
            found
                .as_deref()
                .zip(meant)
                .map_or(found.is_none() == meant.is_none(), |(it, meant)| it.ends_with(meant)),
            "{kind}: {found:?}"
        );
    }
}
