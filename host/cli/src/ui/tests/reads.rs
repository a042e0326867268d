//! How often the hub and the clusters are read.

use tokio::time::{Instant, sleep};

use super::*;
use crate::ui::objects::ObjectCache;
use crate::ui::watch::next_delay;

fn at_version(version: &str) -> Object {
    let mut addon = addon("a", "");
    addon.set(&["metadata", "resourceVersion"], version);
    addon
}

/// The name of the object that is shown, or the error, if a read would find `name` at once.
async fn shown(cache: &ObjectCache, version: &str, name: &'static str) -> String {
    let read = async move { Ok(vec![node("Pod", name, HealthStatus::Healthy)]) };
    let result = cache.get(&at_version(version), read).await;
    result.map_or_else(|error| error.to_string(), |nodes| nodes[0].target.name.clone())
}

#[tokio::test(start_paused = true)]
async fn objects_are_read_again_when_the_addon_changes_or_they_are_old() {
    let cache = ObjectCache::default();
    assert_eq!(shown(&cache, "1", "first").await, "first");
    assert_eq!(shown(&cache, "1", "unread").await, "first");
    assert_eq!(shown(&cache, "2", "changed").await, "changed");
    sleep(Duration::from_secs(6)).await;
    assert_eq!(shown(&cache, "2", "later").await, "later");
}

#[tokio::test(start_paused = true)]
async fn a_cluster_that_hangs_delays_one_page_by_a_second_and_is_then_left_alone() {
    let (cache, started) = (ObjectCache::default(), Instant::now());
    let hang = async {
        sleep(Duration::from_secs(8)).await;
        anyhow::bail!("no route")
    };
    assert!(cache.get(&at_version("1"), hang).await.is_err());
    assert_eq!(shown(&cache, "2", "unread").await, "the cluster has not answered yet");
    assert_eq!(started.elapsed().as_secs(), 1);
    sleep(Duration::from_secs(14)).await;
    assert_eq!(shown(&cache, "3", "unread").await, "no route");
    sleep(Duration::from_secs(4)).await;
    assert_eq!(shown(&cache, "3", "back").await, "no route");
    sleep(Duration::from_secs(1)).await;
    assert_eq!(shown(&cache, "3", "unread").await, "back");
}

#[test]
fn the_delay_between_lists_doubles_up_to_a_minute_until_a_watch_has_lasted() {
    let next = |last, watched| next_delay(Duration::from_secs(last), Duration::from_secs(watched)).as_secs();
    assert_eq!([0, 3, 6, 48, 60].map(|last| next(last, 1)), [3, 6, 12, 60, 60]);
    assert_eq!(next(60, 60), 3);
}
