use davit_engine::k8s::Query;
use serde_json::json;

use super::*;
use crate::reconcile_context::{Trigger, take_notification};

fn store() -> Store {
    Store::new(
        QueryScope::known(Query::all("v1", "Thing", "").labelled(keys::MANAGED, "true"), "things"),
        ShardFilter::All,
    )
}

fn addons(filter: ShardFilter) -> Store {
    Store::new(QueryScope::known(Query::all(davit_api::API_VERSION, "Addon", ""), "addons"), filter)
}

#[test]
fn an_index_key_returns_and_is_enqueued_by_only_its_own_addons() {
    let dns = || ObjectKey::new("ns", "dns");
    type ReferringTo = fn(&str) -> Value;
    let cases: [(AddonIndexKey, ReferringTo); 3] = [
        (AddonIndexKey::Set(dns()), |name| json!({"metadata": {"labels": {keys::SET: name}}})),
        (AddonIndexKey::Cluster(dns()), |name| json!({"spec": {"clusterName": name}})),
        (AddonIndexKey::Dependency(dns()), |name| json!({"spec": {"dependsOn": ["first", name]}})),
    ];
    for (index_key, referring_to) in cases {
        let store = addons(ShardFilter::All);
        let (selection, trigger) = (StoreSelection::Indexed(index_key), Trigger::default());
        let ctx = ReconcileContext::new(&trigger);
        store.watch(&selection, &ctx);
        let after = |name: &str, other: &str, kind| {
            let mut addon = referring_to(other);
            (addon["apiVersion"], addon["kind"]) = (davit_api::API_VERSION.into(), "Addon".into());
            (addon["metadata"]["namespace"], addon["metadata"]["name"]) = ("ns".into(), name.into());
            let item = DecodedObject { object: addon.try_into().unwrap(), is_complete: true };
            store.on_change(ObjectChange { item, kind });
            (take_notification(&trigger), store.get(&selection).unwrap().len())
        };
        assert_eq!(after("a", "other", ChangeKind::Updated), (false, 0));
        assert_eq!(after("b", "dns", ChangeKind::Updated), (true, 1));
        assert_eq!(after("b", "other", ChangeKind::Updated), (true, 0));
        assert_eq!(after("c", "dns", ChangeKind::Updated), (true, 1));
        assert_eq!(after("c", "dns", ChangeKind::Deleted), (true, 0));
    }
}

fn thing(version: &str) -> DecodedObject {
    let metadata =
        json!({"name": "a", "uid": "u", "resourceVersion": version, "labels": {keys::MANAGED: "true"}});
    let object = json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata});
    DecodedObject { object: object.try_into().unwrap(), is_complete: true }
}

fn deliver_update(store: &Store, version: &str) {
    store.on_change(ObjectChange { item: thing(version), kind: ChangeKind::Updated });
}

fn write(store: &Store, item: DecodedObject) {
    store.record_write(&ObjectKey::new("", "a"), &WriteResult::Stored(item));
}

fn read(store: &Store) -> String {
    let version = |held: &StoreItem| match held {
        StoreItem::Full(serialized) => serialized.to_object().unwrap().resource_version().to_owned(),
        StoreItem::Omitted(_) => "left out".into(),
    };
    let [by_name, listed] =
        [StoreSelection::One(ObjectKey::new("", "a")), StoreSelection::Namespace(String::new())].map(
            |part| match store.get(&part) {
                Some(found) => found.first().map_or("absent".into(), version),
                None => "ask".into(),
            },
        );
    assert_eq!(by_name, listed);
    by_name
}

#[test]
fn a_write_is_read_back_until_the_watch_passes_it() {
    let store = store();
    write(&store, thing("10"));
    assert_eq!(read(&store), "10");
    deliver_update(&store, "9");
    assert_eq!(read(&store), "10");
    deliver_update(&store, "11");
    assert_eq!(read(&store), "11");
}

#[test]
fn a_late_response_to_a_write_does_not_hide_a_newer_watch_event() {
    let store = store();
    store.on_change(ObjectChange { item: thing("11"), kind: ChangeKind::Deleted });
    write(&store, thing("10"));
    assert_eq!(read(&store), "absent");
}

#[test]
fn a_write_that_strips_the_label_takes_the_object_out_at_once() {
    let (store, mut stripped) = (store(), thing("10"));
    deliver_update(&store, "9");
    stripped.object.remove(&["metadata", "labels"]);
    write(&store, stripped);
    assert_eq!(read(&store), "absent");
}

#[test]
fn a_deleted_object_stays_hidden_and_one_with_another_uid_is_read_from_the_server() {
    for (deleted_uid, expected) in [("u", "absent"), ("other", "ask")] {
        let store = store();
        store.record_write(&ObjectKey::new("", "a"), &WriteResult::Gone { uid: deleted_uid.into() });
        deliver_update(&store, "9");
        assert_eq!(read(&store), expected);
    }
}

#[test]
fn the_server_is_asked_after_a_write_that_cannot_be_compared() {
    let mut other_version = thing("10");
    other_version.object.set(&["apiVersion"], "v2");
    for item in [thing("opaque"), other_version] {
        let store = store();
        deliver_update(&store, "9");
        write(&store, item);
        assert_eq!(read(&store), "ask");
    }
}

#[test]
fn a_change_enqueues_its_watcher_and_a_new_object_is_announced_once() {
    let (store, trigger) = (store(), Trigger::default());
    let (ctx, mut new_keys) = (ReconcileContext::new(&trigger), store.new_keys());
    store.watch(&StoreSelection::One(ObjectKey::new("", "a")), &ctx);
    deliver_update(&store, "1");
    deliver_update(&store, "2");
    assert!(take_notification(&trigger));
    assert_eq!(new_keys.try_recv(), Ok(ObjectKey::new("", "a")));
    assert!(new_keys.try_recv().is_err());
}

#[test]
fn another_workers_object_is_cached_only_once_filled_in_and_while_it_is_watched() {
    let store = addons(ShardFilter::Labelled("blue".into()));
    let mut new_keys = store.new_keys();
    deliver_update(&store, "1");
    store.fill_omitted(&thing("2"));
    assert_eq!(read(&store), "left out");
    assert!(new_keys.try_recv().is_err() && store.new_keys().try_recv().is_err());

    let ctx = ReconcileContext::new(&Trigger::default());
    store.watch(&StoreSelection::One(ObjectKey::new("", "a")), &ctx);
    store.fill_omitted(&thing("1"));
    assert_eq!((read(&store), new_keys.try_recv()), ("1".into(), Ok(ObjectKey::new("", "a"))));
    deliver_update(&store, "2");
    assert_eq!(read(&store), "2");

    drop(ctx);
    deliver_update(&store, "3");
    assert_eq!(read(&store), "left out");
}

#[test]
fn an_object_is_announced_when_it_gets_this_workers_label() {
    let (store, mut relabelled) = (addons(ShardFilter::Labelled("blue".into())), thing("2"));
    let mut new_keys = store.new_keys();
    deliver_update(&store, "1");
    relabelled.object.set(&["metadata", "labels", keys::WORKER_NAME], "blue");
    store.on_change(ObjectChange { item: relabelled, kind: ChangeKind::Updated });
    assert_eq!((read(&store), new_keys.try_recv()), ("2".into(), Ok(ObjectKey::new("", "a"))));
}

#[test]
fn the_orphan_finalizer_is_remembered_until_the_object_is_gone() {
    let store = addons(ShardFilter::All);
    let after = |deleted_at: Value, finalizers: Value, kind| {
        let metadata =
            json!({"name": "a", "uid": "u", "deletionTimestamp": deleted_at, "finalizers": finalizers});
        let addon = json!({"apiVersion": davit_api::API_VERSION, "kind": "Addon", "metadata": metadata});
        let item = DecodedObject { object: addon.try_into().unwrap(), is_complete: true };
        store.on_change(ObjectChange { item, kind });
        store.saw_orphan_finalizer("u")
    };
    assert!(!after(Value::Null, json!(["orphan"]), ChangeKind::Updated), "it is not being deleted");
    assert!(after(json!("now"), json!([keys::FINALIZER, "orphan"]), ChangeKind::Updated));
    assert!(after(json!("now"), json!([keys::FINALIZER]), ChangeKind::Updated));
    assert!(!after(json!("now"), json!([]), ChangeKind::Deleted));
}

#[test]
fn a_store_that_outgrows_its_budget_drops_everything_and_calls_nothing_absent() {
    let (store, budget) = (store(), crate::client::MemoryBudget::new(Some(4000)));
    store.state.lock().charge = budget.cache_charge();
    for version in 1..100 {
        deliver_update(&store, &version.to_string());
        store.on_change(ObjectChange { item: thing("100"), kind: ChangeKind::Deleted });
    }
    assert_eq!((budget.used(), read(&store), store.check_memory()), (0, "absent".into(), Ok(())));

    deliver_update(&store, "101");
    let mut large = thing("102");
    large.object.set(&["metadata", "name"], "b".repeat(2000));
    store.on_change(ObjectChange { item: large, kind: ChangeKind::Updated });
    deliver_update(&store, "103");
    assert_eq!((budget.used(), read(&store)), (0, "ask".into()));
    assert!(matches!(store.check_memory(), Err(ApiError::TooLarge(_))));
}

#[test]
fn a_version_is_confirmed_only_while_a_read_would_give_it_and_asking_watches_the_object() {
    let (store, trigger, target) = (store(), Trigger::default(), thing("1").object.reference());
    let ctx = ReconcileContext::new(&trigger);
    let at =
        || ["9", "10"].map(|it| store.watch_is_at(&target, thing(it).object.version_id().unwrap(), &ctx));
    assert_eq!(at(), [false, false]);
    deliver_update(&store, "9");
    assert!(take_notification(&trigger));
    assert_eq!(at(), [true, false]);
    write(&store, thing("10"));
    assert_eq!(at(), [false, true]);
    store.record_write(&ObjectKey::new("", "a"), &WriteResult::Gone { uid: "u".into() });
    assert_eq!(at(), [false, false]);
}
