//! Shrunk plans that have found a fault. Unlike a seed, a plan keeps its meaning when the drawing changes.

use davit_api::ManagementState;
use davit_harness::PodState;

use crate::plan::Action::*;
use crate::plan::Feature::*;
use crate::plan::Switch::{Off, On};
use crate::plan::Trigger::{AfterSeconds, AfterWrites, Immediately};
use crate::plan::{Action, Disturbance, Feature, Plan, Release, Trigger};
use crate::run::{Detail, replay};

/// When the host has come to rest.
const LATER: Trigger = AfterSeconds(1);

fn assert_passes(features: &[Feature], disturbances: &[(Trigger, Action)]) {
    let disturbances =
        disturbances.iter().map(|&(trigger, action)| Disturbance { trigger, addon: 0, action });
    let plan = Plan { features: features.iter().copied().collect(), disturbances: disturbances.collect() };
    if let (Err(violation), timeline) = replay(&plan, Detail::Writes) {
        panic!("{}\n\n{violation}", timeline.join("\n"));
    }
}

#[test]
fn the_minute_for_which_an_api_must_be_missing_ends_when_nobody_looks() {
    assert_passes(
        &[ApiGate],
        &[
            (LATER, RestartApiServer(20)),
            (LATER, SetHealthCheck(Some("("))),
            (LATER, SetVersion(2)),
            (AfterWrites(10), RemoveApi(On)),
            (LATER, SetHealthCheck(None)),
        ],
    );
}

#[test]
fn a_rollback_does_not_move_forward_to_an_abandoned_install() {
    assert_passes(
        &[InstallHooks, Patches, RefusesDowngrade, StartsAtV2],
        &[(AfterWrites(15), SetVersion(1)), (LATER, RollBack(3))],
    );
}

#[test]
fn a_mark_that_a_restored_hub_has_used_twice_is_not_trusted_on_another_cluster() {
    assert_passes(
        &[Remote],
        &[
            (LATER, Backup),
            (LATER, WrongKubeconfig(On)),
            (LATER, WrongKubeconfig(Off)),
            (LATER, Restore),
            (LATER, SetVersion(3)),
            (LATER, WrongKubeconfig(On)),
        ],
    );
}

#[test]
fn an_edit_does_not_keep_an_unreachable_clusters_addon_from_being_put_back() {
    assert_passes(&[Password, Fleet], &[(AfterWrites(2), TargetOutage(On)), (AfterWrites(3), RotateSecret)]);
}

#[test]
fn a_return_to_a_stored_revision_waits_for_the_window() {
    assert_passes(
        &[Remote, Windows, Pinned],
        &[(LATER, SetVersion(3)), (AfterSeconds(75), LoadPlugins(&[])), (LATER, SetVersion(1))],
    );
}

#[test]
fn a_set_does_not_take_back_an_install_that_a_deleted_addon_has_begun() {
    assert_passes(
        &[Fleet, Repository],
        &[(AfterWrites(7), SlowFetch(On)), (LATER, DeleteAddon), (LATER, TargetOutage(On))],
    );
}

#[test]
fn a_repair_that_waits_for_a_kind_that_is_gone_stalls() {
    assert_passes(
        &[ApiGate, AggregatedObject],
        &[
            (LATER, LoadPlugins(&[Release::FIRST, Release::NEWEST])),
            (LATER, LoadPlugins(&[Release::FIRST])),
            (Immediately, RemoveApi(On)),
        ],
    );
}

#[test]
fn a_rollback_does_not_finish_an_adoption_without_its_steps() {
    assert_passes(
        &[Adoption, Migrations, RunJob],
        &[(Immediately, SetPods("migrate", PodState::Stuck)), (LATER, SetSize(2)), (LATER, RollBack(1))],
    );
}

/// Few seeds let a Job fail for long enough.
#[test]
fn a_job_that_keeps_failing_runs_no_more_often_than_its_step_allows() {
    assert_passes(
        &[Migrations, RunJob],
        &[
            (LATER, SetPods("migrate", PodState::Crashing)),
            (LATER, SetVersion(2)),
            (AfterSeconds(6), KillHost),
            (AfterSeconds(400), Retry),
        ],
    );
}

#[test]
fn a_job_that_outlasts_an_edit_counts_toward_the_retries() {
    assert_passes(
        &[Migrations, RunJob],
        &[
            (LATER, SetPods("migrate", PodState::Stuck)),
            (LATER, SetVersion(2)),
            (LATER, SetExtra(Off)),
            (LATER, SetExtra(On)),
            (LATER, SetPods("migrate", PodState::Crashing)),
            (AfterSeconds(400), Retry),
        ],
    );
}

#[test]
fn a_wave_gets_back_a_deleted_object_that_a_step_changes_at_another_stage() {
    assert_passes(
        &[Waves, InstallHooks, HookCleanup, Migrations, Patches, RunJob, Adoption],
        &[
            (AfterWrites(20), TargetOutage(On)),
            (LATER, TargetOutage(Off)),
            (Trigger::AfterRequests(10), DeleteConfigMap),
        ],
    );
}

#[test]
fn an_edit_between_an_adoptions_steps_and_its_apply_is_shown_the_objects_that_are_not_adopted_yet() {
    assert_passes(
        &[InstallHooks, HookCleanup, Patches, Remote, StartsAtV2, Adoption],
        &[
            (Trigger::AfterRequests(58), Hold(On)),
            (LATER, Hold(Off)),
            (AfterWrites(2), Hold(Off)),
            (AfterWrites(1), Hold(On)),
            (LATER, SetVersion(3)),
        ],
    );
}

#[test]
fn a_return_to_an_unfinished_version_repeats_the_patch_that_another_has_overwritten() {
    assert_passes(
        &[Migrations, Patches],
        &[
            (LATER, SetPods("migrate", PodState::Stuck)),
            (LATER, SetVersion(2)),
            (LATER, SetVersion(3)),
            (LATER, SetVersion(2)),
        ],
    );
}

#[test]
fn an_addon_that_was_removed_under_a_wrong_kubeconfig_leaves_nothing_on_the_right_cluster() {
    assert_passes(
        &[Remote],
        &[
            (LATER, WrongKubeconfig(On)),
            (LATER, SetManagement(ManagementState::Removed)),
            (LATER, WrongKubeconfig(Off)),
        ],
    );
}

#[test]
fn a_take_over_does_not_reuse_the_number_of_a_lost_revision_that_had_only_run_a_hook() {
    assert_passes(
        &[UpgradeHooks],
        &[(LATER, Backup), (LATER, SetVersion(3)), (AfterWrites(3), Restore), (LATER, SetVersion(2))],
    );
}

#[test]
fn a_removal_that_has_begun_on_a_cluster_is_finished_when_that_cluster_answers_again() {
    assert_passes(
        &[DeleteHooks, Remote, Adoption],
        &[
            (LATER, SetManagement(ManagementState::Removed)),
            (AfterWrites(1), WrongKubeconfig(On)),
            (LATER, SetManagement(ManagementState::Managed)),
            (LATER, WrongKubeconfig(Off)),
        ],
    );
}
