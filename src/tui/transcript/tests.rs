use super::*;
use crate::chat::{Message, Reply, SettingsChange, StopReason};
use crate::sampling::{Overrides, Settings};
use crate::tui::testing::buffer_text;

struct Bench {
    tree: Tree,
    usage: Usage,
    transcript: Transcript,
}

impl Bench {
    fn new(texts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut tree = Tree::default();
        for (text, role) in texts.into_iter().zip([Role::User, Role::Assistant].iter().cycle()) {
            tree.add(Message::new(tree.leaf(), *role, text.into()));
        }
        Self { tree, usage: Usage::default(), transcript: Transcript::default() }
    }

    fn grow(&mut self, text: &str) {
        self.tree.update(self.tree.leaf().unwrap(), |message| message.text.push_str(text));
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        let (area, theme) = (Rect::new(0, 0, width, height), Theme::default());
        let usage = Some(&self.usage);
        let page =
            Page { tree: &self.tree, usage, writing: None, system: Some("Be brief."), raw: false };
        self.transcript.layout(page, area, &theme);
        let mut buffer = Buffer::empty(area);
        self.transcript.draw(&mut buffer, &theme);
        buffer_text(&buffer)
    }
}

fn numbered(lines: std::ops::Range<usize>) -> String {
    lines.map(|line| format!("line {line}\n")).collect()
}

#[test]
fn marks() {
    let mut bench = Bench::new(["Keep this", "Kept", "Old", "Forgotten", "New"]);
    let (first, question) = (bench.tree.branch()[0].id, bench.tree.leaf());
    bench.tree.set_pinned(first, true);
    bench.usage.hidden = vec![2, 3];
    bench.tree.add(Message::new(question, Role::Assistant, "The first try"));

    let mut warmer = Overrides::default();
    warmer.set("temp", "1.2").unwrap();
    let mut reply =
        Message::new(question, Role::Assistant, "<think>Hm.</think>One\n\nTwo\n\nThree");
    reply.reply = Some(Reply {
        model: "Tiny\x1b[2J".into(),
        changes: vec![SettingsChange { offset: 24, settings: Settings::default().with(&warmer) }],
        stop: Some(StopReason::Cancel),
        reasoning_ms: Some(1500),
        ..Reply::default()
    });
    bench.tree.add(reply);
    insta::assert_snapshot!(bench.screen(50, 30));
    bench.transcript.options.reasoning = true;
    assert!(bench.screen(50, 30).contains("▾ Thought for 1.5 s\n  Hm.\n"));
}

#[test]
fn scrolling_up_stays_put_while_the_reply_grows() {
    let mut bench = Bench::new(["Count".into(), numbered(0..2000)]);
    assert!(bench.screen(30, 8).ends_with("line 1999"));
    bench.transcript.scroll_rows(-500);
    let scrolled = bench.screen(30, 8);
    assert!(scrolled.starts_with("  line 1492\n"), "{scrolled}");
    bench.grow(&numbered(2000..3000));
    assert_eq!(bench.screen(30, 8), scrolled);
    assert!(bench.screen(50, 8).starts_with("  line 1492\n"));

    bench.transcript.scroll_rows(1500);
    bench.screen(30, 8);
    bench.grow("the end");
    assert!(bench.screen(30, 8).ends_with("the end"));
}

#[test]
fn a_stored_position_comes_back() {
    let mut bench = Bench::new(["Count".into(), numbered(0..100)]);
    bench.transcript.scroll_rows(-40);
    let scrolled = bench.screen(30, 8);
    let position = bench.transcript.position();
    bench.transcript = Transcript::default();
    bench.transcript.open(&bench.tree, position);
    assert_eq!(bench.screen(30, 8), scrolled);
}

#[test]
fn only_the_messages_on_screen_are_laid_out() {
    let mut bench = Bench::new((0..5000).map(|turn| format!("turn {turn}")));
    assert!(bench.screen(30, 9).ends_with("turn 4999"));
    assert!(bench.transcript.entries.len() <= 4);
    bench.transcript.select(Some(bench.tree.branch()[2000].id));
    assert!(bench.screen(30, 9).contains("▌ turn 2000"));
    assert!(bench.transcript.entries.len() <= 12);
}
