//! Saving a code block.

use super::stage::Stage;

const TWO_BLOCKS: &str = "Save as `evil.sh`:\n\n```sh\necho one\n```\n\n```py\n\tprint(2)\n```";

#[test]
fn the_user_names_the_file_and_is_asked_before_it_is_overwritten() {
    let mut stage = Stage::new();
    let path = stage.home.path().join("my script.py");
    let (typed, read) = (path.display().to_string(), || std::fs::read_to_string(&path).unwrap());
    stage.enter("Code, please").reply(TWO_BLOCKS).press("shift+tab s down enter");
    assert!(stage.screen().contains("Save the code as"), "{}", stage.screen());
    stage.enter(&typed).press("esc");
    assert_eq!(read(), "\tprint(2)\n");

    stage.enter(&format!("/save-code 1 {typed}"));
    assert!(stage.screen().contains("Overwrite this file?"));
    stage.press("enter");
    assert_eq!(read(), "\tprint(2)\n");
    stage.enter(&format!("/save-code 1 '{typed}'")).press("down enter");
    assert_eq!(read(), "echo one\n");
}

#[test]
fn a_place_that_cannot_take_it_is_named() {
    let mut stage = Stage::new();
    let home = stage.home.path().display().to_string();
    stage.enter("Code, please").reply(TWO_BLOCKS);
    for (argument, reason) in [
        (format!("1 {home}"), "is not a plain file"),
        (format!("1 {home}/missing/a.sh"), "there is no folder"),
        (format!("3 {home}/a.sh"), "from 1 to 2"),
    ] {
        let screen = stage.enter(&format!("/save-code {argument}")).draw(200, 24).to_string();
        assert!(screen.contains(reason), "{screen}");
        stage.press("ctrl+u");
    }
}
