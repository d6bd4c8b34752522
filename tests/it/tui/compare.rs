//! `/compare`: answers written together, side by side, and keeping one.

use nkeep::app::Activity;
use nkeep::chat::StopReason;
use nkeep::sampling::Param;

use super::stage::Stage;
use super::views::{chat, check};

/// The first preset has answered, the second is writing, and the third has not begun.
fn comparing() -> Stage {
    let mut stage = chat();
    stage.enter("/compare").play(2).accept().stream("Wander until something ");
    stage.play(1).reply("Eat in **Alfama**.\n\n- Sardines\n- Soup\n- Bread\n- Wine");
    stage.play(2).stream("smells good, and then");
    stage
}

#[test]
fn side_by_side_and_stacked() {
    check("compare", comparing().press("right"), 120, 16);
    check("compare_stacked", comparing().press("down"), 60, 24);
}

#[test]
fn a_reply_that_reached_the_token_limit_says_so() {
    comparing().finish(StopReason::Limit).shows("cut off · 7 tokens");
}

#[test]
fn keeping_a_finished_reply_stops_the_rest_and_leaves_siblings() {
    let mut stage = comparing();
    stage.press("enter").finish(StopReason::Cancel).play(3).finish(StopReason::Cancel);
    assert!(stage.branch()[1].starts_with("Eat in"));
    assert_eq!(stage.shows("‹ 2/3 ›").ui.app().activity(), Activity::Idle);
}

#[test]
fn a_reply_that_is_kept_while_it_is_written_goes_on() {
    let mut stage = comparing();
    stage.press("2").play(3).finish(StopReason::Cancel);
    stage.play(2).stream(" stop.").finish(StopReason::Eos);
    assert!(stage.branch()[1].ends_with("then stop."));
    assert_eq!(stage.turns()[2].settings.get(Param::Temperature), 0.8);
    assert_eq!(stage.ui.app().activity(), Activity::Idle);
}

#[test]
fn the_view_can_be_left_and_found_again() {
    let mut stage = comparing();
    stage.press("esc").finish(StopReason::Cancel).play(3).finish(StopReason::Cancel);
    stage.shows("not written").press("esc").enter("/compare").shows("stopped · 7 tokens");
    stage.enter("/compare precise, wild").shows("no preset, profile or local model \"wild\"");
}

#[test]
fn a_number_compares_that_many_seeds_at_once() {
    let mut stage = chat();
    stage.enter("/compare 3");
    for (turn, word) in [(1, "Sardines"), (2, "Soup"), (3, "Bread")] {
        stage.play(turn).accept().stream(word);
    }
    let screen = stage.draw(120, 16).to_string();
    assert_eq!(screen.matches("writing · 1 token").count(), 3, "{screen}");
    let seeds: std::collections::HashSet<_> =
        stage.turns()[1..].iter().map(|turn| turn.seed).collect();
    assert_eq!(seeds.len(), 3);
    assert_eq!(stage.press("2").shows("Kept this reply").branch()[1], "Soup");
}

#[test]
fn four_replies_stand_two_by_two_where_four_columns_do_not_fit() {
    let mut stage = chat();
    stage.enter("/compare 4");
    for (columns, expected) in [(139, &[4][..]), (80, &[2, 2]), (60, &[1, 1, 1, 1])] {
        let screen = stage.draw(columns, 24).to_string();
        let titles = screen.lines().map(|row| row.matches(" seed ").count());
        assert_eq!(titles.filter(|&count| count > 0).collect::<Vec<_>>(), expected, "{screen}");
    }
}

#[test]
fn pausing_and_stepping_keep_the_comparison_on_screen() {
    let mut stage = comparing();
    stage.press("alt+p").shows("paused · 7 tokens").press("alt+n").shows("Enter keep");
    stage.press("alt+p").shows("writing · 7 tokens");
}

#[test]
fn seeds_at_temperature_zero_are_said_to_be_alike() {
    chat().enter("/set temp 0").enter("/compare 2").shows("every seed writes the same");
}
