//! One suite for every `Store`: each test runs once on SQLite and once on PostgreSQL.

mod bulks;
mod drive;
mod files;
mod hosts;
mod jobs;
mod joins;
mod lockstep;
mod rig;
mod shapes;
mod work;

pub use rig::{Rig, output};

macro_rules! suite {
    ($($topic:ident: $($test:ident),+;)+) => {
        mod sqlite {
            $($(#[tokio::test]
            async fn $test() {
                super::$topic::$test(super::rig::Rig::sqlite().await).await;
            })+)+
        }
        mod postgres {
            $($(#[tokio::test]
            async fn $test() {
                super::$topic::$test(super::rig::Rig::postgres().await).await;
            })+)+
        }
    };
}

suite! {
    bulks:
        a_bulk_fares_as_its_jobs_would_one_by_one,
        a_refused_job_holds_no_guard_and_stays_failed,
        a_key_that_repeats_by_a_unique_value_outlasts_that_value,
        no_message_overtakes_one_that_finds_no_room,
        a_commit_reads_only_a_few_requests_that_dwarf_its_own;
    jobs:
        a_job_comes_back_as_it_was_given,
        a_job_changes_its_revision_with_each_write,
        a_job_shows_only_so_much_of_what_it_emitted,
        keys_come_before_unique_values_and_those_before_room,
        a_crowd_of_submits_makes_one_job_for_each_key,
        lists_filter_and_page,
        cancel_and_delete_beat_a_hand_over,
        a_job_cannot_end_between_two_stretches_of_a_retry,
        a_retry_reruns_failures_and_cancels_their_notices,
        a_repeat_beside_a_retry_shows_the_state_that_the_retry_left;
    work:
        a_hand_over_commits_once,
        the_largest_hand_over_commits,
        no_item_is_claimed_twice,
        a_two_stage_job_takes_three_commits,
        delays_and_pauses_hold_items_back,
        a_checkpoint_lasts_until_it_is_dropped,
        a_full_job_refuses_children_but_takes_a_notice,
        closing_queues_what_is_held_and_keeps_the_report,
        a_suspect_outlasts_three_crashes_in_company,
        crashes_are_counted_and_make_a_suspect;
    files:
        artifacts_are_inherited_from_ancestors_only,
        expiry_takes_artifacts_and_then_jobs,
        purges_side_by_side_leave_nothing_of_an_erased_job,
        large_jobs_expire_a_few_at_a_time,
        plugin_versions_are_kept;
    joins:
        a_join_keeps_its_order_through_a_retry_and_a_restart,
        a_notice_that_a_retry_voids_sets_off_no_join,
        each_notice_of_an_item_arrives_whole_and_in_turn,
        a_join_waits_for_spooled_values_whose_route_is_gone,
        a_value_arrives_though_its_route_went_just_before_the_commit;
    shapes:
        marks_sort_by_their_bytes_and_go_with_their_job,
        a_big_job_goes_in_steps_that_outlast_a_restart,
        items_linger_until_they_fill_a_batch_or_their_stage_closes,
        every_span_counts_and_filters_alike_with_a_flow_or_without,
        a_job_that_is_cut_still_counts_all_its_items,
        artifacts_are_read_by_item_and_in_pages;
}
