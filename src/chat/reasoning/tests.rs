use super::*;
use crate::fuzz;

const ANALYSIS: &str = "<|channel|>analysis<|message|>";
const NEXT: &str = "<|end|><|start|>assistant";
const FINAL: &str = "<|channel|>final<|message|>";

fn replies() -> Vec<(String, bool)> {
    let tags = REASONING.iter().map(|style| format!("{}\nhm é\n{}\n\n", style.open, style.close));
    let others = [
        "<|START_THINKING|>hm é<|END_THINKING|><|START_RESPONSE|>".into(),
        "<|START_THINKING|>hm é<|END_THINKING|><|START_TEXT|>".into(),
        "<|open|>think<|sep|>hm é<|close|>think<|sep|><|open|>response<|sep|>".into(),
        format!("{ANALYSIS}hm é{NEXT}{FINAL}"),
        format!("{ANALYSIS}hm é{NEXT}<|channel|>final <|constrain|>json<|message|>"),
        format!(
            "<|channel|>commentary to=assistant{ANALYSIS}hm é{NEXT}<|channel|>commentary{FINAL}"
        ),
        format!("<|channel|> analysis<|message|> hm é{NEXT}<|channel|> final<|message|> "),
        format!("{ANALYSIS}hm é<|end|>"),
    ];
    let opened = ["hm é\n</think>\n\n", "<think>hm é</think>"].map(|start| (start.into(), true));
    let starts = tags.chain(others).map(|start| (start, false)).chain(opened);
    starts.map(|(start, opened)| (start + "Yes <think>", opened)).collect()
}

#[test]
fn every_family_splits_alike() {
    for format in [ReplyFormat::default(), ReplyFormat::unknown()] {
        for (text, opened) in replies() {
            let split = format.split(&text, opened);
            assert_eq!((split.reasoning, split.answer), (Some("hm é"), "Yes <think>"), "{text}");
            assert_eq!(split.closer, None);
            for (end, _) in text.char_indices() {
                let early = format.split(&text[..end], opened);
                assert!(early.undecided || "Yes <think>".starts_with(early.answer), "{early:?}");
            }
        }
    }
}

#[test]
fn plain_text_is_all_answer() {
    let format = ReplyFormat::default();
    for text in [" a <think> b", "</think>a", "a\n</think>\nb", "<response>a", "to=self<|message|>"]
    {
        assert_eq!(format.split(text, false), Split::plain(text));
    }
    let direct = format!("{FINAL}Hi");
    let split = format.split(&direct, false);
    assert_eq!((split.reasoning, split.answer), (None, "Hi"));
}

#[test]
fn every_message_before_the_final_one_is_reasoning() {
    let format = ReplyFormat::default();
    let call = "<|channel|>commentary to=functions.f <|constrain|>json<|message|>";
    let mut text = format!("{ANALYSIS}a{NEXT}{ANALYSIS}b{NEXT}{call}{{}}{NEXT}");
    assert_eq!(format.split(&text, false).closer, None, "no closer fits inside a header");
    text += "<|channel|>commentary<|message|>Wait.";
    let split = format.split(&text, false);
    assert_eq!((split.answer, split.undecided), ("Wait.", true));
    text += &format!("{NEXT}{FINAL}Four.");
    let split = format.split(&text, false);
    assert_eq!(split.thoughts().collect::<Vec<_>>(), ["a", "b", "{}", "Wait."]);
    assert_eq!((split.answer, split.terminator), ("Four.", Some("<|end|>")));
}

#[test]
fn the_closer_leads_to_the_answer() {
    let format = ReplyFormat::default();
    for open in REASONING.iter().map(Markers::opener).chain([ANALYSIS]) {
        let text = format!("{open}hm");
        let closed = format!("{text}{}Yes", format.split(&text, false).closer.unwrap());
        assert_eq!(format.split(&closed, false).answer, "Yes");
    }
}

#[test]
fn a_closer_alone_ends_a_server_s_reasoning_unless_it_is_talked_about() {
    let format = ReplyFormat::unknown();
    for text in ["Two.\n</think>\n\nFour.", "Two.</seed:think>Four.", "```a```Two.[/THINK]Four."] {
        let split = format.split(text, false);
        assert!(split.reasoning.unwrap().ends_with("Two.") && !split.may_close_alone);
        assert_eq!(split.answer, "Four.");
    }
    for thought in ["Two. ", "Say \"two\"", "So **two**", "Run `two`", "```\n2\n```", "Two\n "] {
        let text = format!("{thought}</think>Four.");
        let split = format.split(&text, false);
        assert_eq!((split.reasoning, split.answer), (Some(thought.trim()), "Four."));
    }
    for text in [
        "Use `</think>`.",
        "用`<a>`和`</think>`",
        "It's '</think>'",
        "**</think>**",
        "It ends at </think>.",
        "```\n</think>\n```",
        "A <think>b</think>",
    ] {
        assert_eq!(
            format.split(text, false),
            Split { may_close_alone: true, ..Split::plain(text) }
        );
    }
}

#[test]
fn a_format_survives_storage_and_the_default_one_stores_nothing() {
    let format = ReplyFormat::new(Some(THINK.clone()), ANSWERS.to_vec());
    let stored = serde_json::to_string(&format).unwrap();
    assert_eq!(serde_json::from_str::<ReplyFormat>(&stored).unwrap(), format);
    assert_eq!(serde_json::to_string(&ReplyFormat::default()).unwrap(), "{}");
}

#[test]
fn nothing_that_was_shown_is_taken_back_whatever_the_markers() {
    let markers = REASONING.iter().chain(&ANSWERS).flat_map(|style| [&*style.open, &*style.close]);
    let mut pieces = vec![" ", "\n", "é", "a", "<", "\u{3000}", "commentary", "to=", "final"];
    pieces.extend([ANALYSIS, NEXT, FINAL].repeat(4).into_iter().chain(channels::TOKENS));
    pieces.extend(markers.flat_map(|marker| [marker, &marker[..4], &marker[4..]]));
    let formats = [
        ReplyFormat::default(),
        ReplyFormat::new(Some(REASONING[5].clone()), ANSWERS[..1].to_vec()),
        ReplyFormat::new(Some(Markers::fixed(ANALYSIS, "<|end|>")), Vec::new()),
    ];
    // An import can hold any format.
    let empty = ReplyFormat::new(Some(Markers::fixed("", "")), vec![Markers::fixed("", "")]);
    let mut rng = fuzz::rng();
    for round in fuzz::rounds(2000) {
        let (text, opened) = (fuzz::text(&mut rng, &pieces, 6), round % 2 == 0);
        let format = &formats[round / 2 % formats.len()];
        assert!(text.ends_with(empty.split(&text, opened).answer));
        let whole = format.split(&text, opened);
        for (end, _) in text.char_indices() {
            let early = format.split(&text[..end], opened);
            assert!(text[..end].ends_with(early.answer), "{text:?} at {end}");
            assert!(early.undecided || whole.answer.starts_with(early.answer), "{text:?} at {end}");
        }
    }
}
