use super::*;
use crate::chat::{Content, Image, Message, Reply, SettingsChange, StopReason, Usage};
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

    fn find(&self, query: &str) -> Vec<Place> {
        Search::default().run(&self.tree, query, self.transcript.is_plain())
    }

    fn screen(&mut self, width: u16, height: u16) -> String {
        let (area, theme) = (Rect::new(0, 0, width, height), Theme::default());
        let usage = Some(&self.usage);
        let page = Page {
            tree: &self.tree,
            usage,
            writing: None,
            summarised: None,
            system: Some("Be brief."),
            raw: false,
        };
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
    bench.tree.update(first, |message| message.pinned = true);
    bench.usage.hidden = [2, 3].into();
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
    assert!(bench.transcript.views.len() <= 4);
    bench.transcript.select(Some(bench.tree.branch()[2000].id));
    assert!(bench.screen(30, 9).contains("▌ turn 2000"));
    assert!(bench.transcript.views.len() <= 12);
}

#[test]
fn a_user_s_code_is_highlighted_and_the_rest_stays_as_typed() {
    let mut bench = Bench::new(["# Why *this*?\n\n```rust\nfn main() {}\n```\n- $x^2$ `a`"]);
    let expected = "▎ # Why *this*?\n▎\n▎ ╭─ rust\n▎ │ fn main() {}\n▎ ╰─\n▎ - $x^2$ `a`";
    assert!(bench.screen(30, 9).ends_with(expected), "{}", bench.screen(30, 9));
    let mut spans = bench.transcript.shown.iter().flat_map(|shown| &shown.row.line.spans);
    assert_eq!(spans.find(|span| span.content == "fn").unwrap().style, Theme::default().keyword);
    assert_eq!(code_blocks(&bench.tree.branch()[0]), [("rust".into(), "fn main() {}\n".into())]);
}

#[test]
fn only_typed_parts_are_attachments() {
    let mut bench = Bench::new(["Attached file a.txt:\n```\ntyped\n```"]);
    assert!(bench.screen(30, 9).contains("Attached file a.txt:\n▎ ╭─\n▎ │ typed"));

    let mut content = Content::from("Before");
    content.push_file("b.txt", "one\ntwo");
    content.push_text("After");
    content.push_image(Image::new("cat.png", "image/png", *b"png"));
    bench.tree = Tree::default();
    bench.tree.add(Message::new(None, Role::User, content));
    let folded = "▎ ▸ b.txt · 2 lines\n▎ ▪ cat.png · image\n▎\n▎ Before\n▎\n▎ After";
    assert!(bench.screen(30, 9).ends_with(folded), "{}", bench.screen(30, 9));
    assert_eq!(code_blocks(&bench.tree.branch()[0]), [("txt".into(), "one\ntwo\n".into())]);

    let [place] = bench.find("two")[..] else { panic!("one match") };
    bench.transcript.show_match(&bench.tree, place, "two");
    assert!(bench.screen(30, 20).contains("▶ │ two"), "{}", bench.screen(30, 20));
}

#[test]
fn find_sees_what_the_screen_shows() {
    let reply =
        "<think>Hm.</think>Intro\n\nThe **red** fox<br>ran\n\n**G**reen $\\alpha^2$ and 3*4";
    let mut bench = Bench::new(["Go", reply]);
    bench.screen(30, 20);
    let count = |bench: &Bench, query| bench.find(query).len();
    for query in ["the red fox", "green", "α²", "3*4", "hm"] {
        assert_eq!(count(&bench, query), 1, "{query}");
    }
    for query in ["**", "alpha", "br", "think"] {
        assert_eq!(count(&bench, query), 0, "{query}");
    }
    let place = bench.find("α²")[0];
    bench.transcript.show_match(&bench.tree, place, "α²");
    assert!(bench.screen(30, 20).contains("▶ Green α² and 3*4"));

    bench.transcript.options.source = true;
    assert_eq!([count(&bench, "alpha"), count(&bench, "α")], [1, 0]);
}

#[test]
fn reasoning_in_several_messages_shows_no_markers() {
    let thought = |text| format!("<|channel|>analysis<|message|>{text}<|end|><|start|>assistant");
    let reply = thought("One.") + &thought("Two.") + "<|channel|>final<|message|>Four.";
    let mut bench = Bench::new(["Go", &reply]);
    bench.transcript.options.reasoning = true;
    let screen = bench.screen(30, 12);
    assert!(screen.trim_end().ends_with("▾ Thought\n  One.\n\n  Two.\n\n  Four."), "{screen}");
}

#[test]
fn a_match_is_marked_on_both_sides_of_a_break() {
    let rows = [Some("• the red".into()), Some("  fox ran".into()), None, Some("fox".into())];
    assert_eq!(find::on_screen(&rows, "Red fox"), [(0, 6..9), (1, 2..5)]);
    assert_eq!(find::on_screen(&rows, "ran fox"), []);
}
