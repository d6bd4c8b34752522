//! `/compare`: answers side by side, and keeping one.

use nkeep::app::Activity;
use nkeep::chat::StopReason;
use nkeep::sampling::Param;

use super::stage::Stage;
use super::views::{chat, check};

/// The first preset has answered, and the second is writing.
fn comparing() -> Stage {
    let mut stage = chat();
    stage.enter("/compare").reply("Eat in **Alfama**.\n\n- Sardines\n- Soup\n- Bread\n- Wine");
    stage.accept().stream("Wander until something smells good, and then");
    stage
}

#[test]
fn side_by_side_and_stacked() {
    check("compare", comparing().press("right"), 120, 16);
    check("compare_stacked", comparing().press("down"), 60, 24);
}

#[test]
fn keeping_a_finished_reply_stops_the_rest_and_leaves_siblings() {
    let mut stage = comparing();
    stage.press("3").shows("has not been written").press("enter").finish(StopReason::Cancel);
    assert!(stage.branch()[1].starts_with("Eat in"));
    assert_eq!(stage.shows("‹ 2/3 ›").ui.app().activity(), Activity::Idle);
}

#[test]
fn a_reply_that_is_kept_while_it_is_written_is_the_last() {
    let mut stage = comparing();
    stage.press("2").stream(" stop.").finish(StopReason::Eos);
    assert!(stage.branch()[1].ends_with("then stop."));
    assert_eq!(stage.last_turn().settings.get(Param::Temperature), 0.8);
    assert_eq!(stage.ui.app().activity(), Activity::Idle);
}

#[test]
fn the_view_can_be_left_and_found_again() {
    let mut stage = comparing();
    stage.press("esc").finish(StopReason::Cancel).shows("not written").press("esc");
    stage.shows("‹ 3/3 ›").enter("/compare").shows("stopped · 7 tokens");
    assert_eq!(stage.last_turn().settings.get(Param::Temperature), 1.15);
    stage.enter("/compare precise, wild").shows("unknown preset \"wild\"");
}
