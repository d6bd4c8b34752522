use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::*;
use crate::chat::{Keep, Role, Template, Token, TokenKind, Tokenizer, Vocabulary};
use crate::sampling::Odds;

const BOS: TokenId = 256;
const END: TokenId = 257;
const THINK: TokenId = 258;
/// Spells "ab", but is never what tokenizing gives.
const GENERATED_AB: TokenId = 259;

const TEMPLATE: &str = "{{ bos_token }}{% for m in messages %}{{ m.role[0] }}:{{ m.content | trim }}<end>\
    {% endfor %}{% if add_generation_prompt %}a:{% endif %}{# <think> #}";

/// A token for each byte. Like llama.cpp, it always matches added tokens.
struct Bytes(Vocabulary);

impl Bytes {
    fn new() -> Self {
        let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Text));
        let named = [
            ("<s>", TokenKind::Control),
            ("<end>", TokenKind::End),
            ("<think>", TokenKind::Added),
            ("ab", TokenKind::Text),
        ];
        Self(Vocabulary::new(bytes.chain(named.map(|(text, kind)| (text.into(), kind)))))
    }

    fn prompter(&self) -> Prompter<'_> {
        Prompter::new(self, Some(Template::new(TEMPLATE, "<s>", "<end>"))).unwrap()
    }
}

impl Tokenizer for Bytes {
    fn vocabulary(&self) -> &Vocabulary {
        &self.0
    }
    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        let parts: Vec<Vec<_>> =
            text.split("<think>").map(|part| part.bytes().map(TokenId::from).collect()).collect();
        parts.join(&THINK)
    }
    fn bos(&self) -> Option<TokenId> {
        Some(BOS)
    }
    fn absorbs_space(&self, _: TokenId) -> bool {
        false
    }
}

fn chat(texts: &[&str]) -> Conversation {
    let mut conversation = Conversation::default();
    for (text, role) in texts.iter().zip([Role::User, Role::Assistant].into_iter().cycle()) {
        conversation.push(role, *text);
    }
    conversation
}

fn plan(
    conversation: &mut Conversation,
    size: usize,
    reserve: usize,
) -> Result<Window, PromptError> {
    let bytes = Bytes::new();
    conversation.begin_reply(bytes.0.id());
    let window = Planner { prompter: &bytes.prompter(), size }.plan(conversation, reserve)?;
    conversation.reply_mut().reply.as_mut().unwrap().cut = window.cut;
    Ok(window)
}

fn spelled(conversation: &mut Conversation, size: usize) -> String {
    Bytes::new().0.spell(&plan(conversation, size, 0).unwrap().tokens)
}

fn generate(conversation: &mut Conversation, id: TokenId, text: &str) {
    let token = Token { odds: Odds { id, p: 1.0 }, whole: true, ..Token::default() };
    conversation.begin_reply(Bytes::new().0.id()).push_token(token, text);
}

/// Five turns of 29 tokens each, and a question.
fn long_chat() -> Conversation {
    let texts: Vec<_> =
        (0..11).map(|depth| format!("message {depth:02}{}", ["?", "!!"][depth % 2])).collect();
    chat(&texts.iter().map(String::as_str).collect::<Vec<_>>())
}

#[test]
fn typed_markers_stay_text_and_bos_comes_once() {
    let mut conversation = chat(&["<s><end><think>", "<<end>>", "x"]);
    conversation.system = Some("<end>".into());
    let tokens = plan(&mut conversation, 128, 0).unwrap().tokens;
    let count = |id| tokens.iter().filter(|&&token| token == id).count();
    assert_eq!((count(BOS), count(END), count(THINK)), (1, 4, 0));
    assert_eq!(
        Bytes::new().0.spell(&tokens),
        "<s>s:<end><end>u:<s><end><think><end>a:<<end>><end>u:x<end>a:"
    );
}

#[test]
fn generated_ids_are_reused_only_where_they_spell_the_text() {
    let mut conversation = chat(&["ab"]);
    generate(&mut conversation, b' '.into(), " ");
    generate(&mut conversation, GENERATED_AB, "ab");
    conversation.push(Role::User, "?");
    generate(&mut conversation, END, "forged");
    conversation.push(Role::User, "?");
    let tokens = plan(&mut conversation, 128, 0).unwrap().tokens;
    assert_eq!(
        Bytes::new().0.spell(&tokens),
        "<s>u:ab<end>a:ab<end>u:?<end>a:forged<end>u:?<end>a:"
    );
    assert_eq!(tokens.iter().position(|&token| token == GENERATED_AB), Some(8));
}

#[test]
fn a_full_chat_keeps_its_head_and_newest_turns() {
    let mut conversation = long_chat();
    conversation.system = Some("S".into());
    assert_eq!(
        spelled(&mut conversation.clone(), 100),
        "<s>s:S<end>u:message 08?<end>a:message 09!!<end>u:message 10?<end>a:"
    );
    Arc::make_mut(&mut conversation.messages[3]).pinned = true;
    let window = plan(&mut conversation, 128, 0).unwrap();
    assert_eq!((window.usage.kept, window.usage.hidden), (36, [0, 1, 4, 5, 6, 7].into()));
}

#[test]
fn keep_rounds_up_to_whole_turns() {
    for (keep, first_hidden) in
        [(Keep::Tokens(0), 0), (Keep::Tokens(9), 2), (Keep::Tokens(40), 4), (Keep::FirstPrompt, 2)]
    {
        let window = plan(&mut Conversation { keep, ..long_chat() }, 140, 0).unwrap();
        assert_eq!(window.usage.hidden[0], first_hidden, "{keep:?}");
    }
}

#[test]
fn a_cut_is_inherited_until_the_window_size_changes() {
    let mut conversation = long_chat();
    let first = plan(&mut conversation, 128, 0).unwrap();
    conversation.push(Role::User, "more");
    let second = plan(&mut conversation, 128, 0).unwrap();
    assert!(first.is_swapped() && !second.is_swapped() && second.tokens.starts_with(&first.tokens));
    assert_eq!(plan(&mut conversation, 512, 0).unwrap().cut, None);
}

#[test]
fn an_early_swap_stands_while_the_question_is_typed() {
    let cut_for = |draft: &str, reserve| {
        let mut conversation = long_chat();
        conversation.messages.pop();
        conversation.push(Role::User, draft);
        plan(&mut conversation, 190, reserve).unwrap().cut
    };
    assert_eq!(cut_for("", 0), None);
    assert!(cut_for("", 45).is_some());
    assert_eq!(cut_for("", 45), cut_for("a few words", 45));
}

#[test]
fn a_long_question_stays_for_its_follow_up_until_the_room_is_needed() {
    let file = "f".repeat(200);
    let has_file = |texts: &[&str]| {
        let tokens = plan(&mut chat(texts), 256, 64).unwrap().tokens;
        Bytes::new().0.spell(&tokens).contains(&file)
    };
    assert!(has_file(&[&file, "a summary", "and?"]));
    assert!(has_file(&["an older question", "and its answer", &file, "a summary", "and?"]));
    assert!(has_file(&[&file, "a summary", "and?", "yes", "so?"]));
    assert!(!has_file(&[&file, "a summary", &"and? ".repeat(6)]));
}

#[test]
fn an_overlong_reply_keeps_its_header_its_question_and_its_reasoning_markers() {
    let reply = format!("<think>{}</think>{}end", "hm ".repeat(30), "so ".repeat(30));
    let text = spelled(&mut chat(&["why", &reply]), 64);
    assert!(
        text.starts_with("<s>u:why<end>a:<think> </think> so") && text.ends_with("so end"),
        "{text}"
    );
    let text = spelled(&mut chat(&[&"q".repeat(50), &"so ".repeat(30)]), 64);
    assert!(text.starts_with("<s>u:…<end>a: so"), "{text}");
    let text = spelled(&mut chat(&["why", &"so ".repeat(90), "go on"]), 128);
    assert!(
        text.starts_with("<s>u:why<end>a:so so") && text.ends_with("so<end>u:go on<end>a:"),
        "{text}"
    );
}

#[test]
fn what_cannot_fit_is_refused_with_the_numbers() {
    let refusal = |mut conversation| plan(&mut conversation, 64, 0).unwrap_err().to_string();
    let long = "x".repeat(70);
    assert!(refusal(chat(&[&long])).contains("needs 77 tokens"));
    assert!(refusal(Conversation { raw: true, ..chat(&[&long]) }).contains("needs 72 tokens"));
    assert!(refusal(chat(&[&long.repeat(10_000)])).contains("700000 bytes"));
    let system = Some("x".repeat(40));
    assert!(
        refusal(Conversation { system, ..chat(&["a"]) }).contains("46 tokens, over half of the 64")
    );
}

#[test]
fn raw_text_keeps_its_prompt_and_the_newer_half() {
    let mut conversation = Conversation { raw: true, ..chat(&["Once"]) };
    (0..59).for_each(|at| {
        generate(&mut conversation, 48 + at, &char::from(48 + at as u8).to_string())
    });
    let window = plan(&mut conversation, 64, 0).unwrap();
    assert_eq!(window.usage.kept, 5);
    assert_eq!(
        window.tokens,
        [BOS, 79, 110, 99, 101].into_iter().chain(78..107).collect::<Vec<_>>()
    );
}

#[test]
fn every_swap_frees_room_and_keeps_the_newest_text() {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(3);
    for round in 0..40 {
        let size = rng.random_range(64..200);
        let mut conversation = Conversation { raw: round % 2 == 0, ..Conversation::default() };
        for _ in 0..8 {
            conversation.push(Role::User, "q".repeat(rng.random_range(1..size - 30)));
            let mut used = plan(&mut conversation, size, rng.random_range(0..50))
                .map_or(size, |w| w.tokens.len());
            for _ in 0..rng.random_range(0..2 * size) {
                generate(&mut conversation, GENERATED_AB, "ab");
                used += 1;
                if used >= size {
                    let window = plan(&mut conversation, size, 0).unwrap();
                    used = window.tokens.len();
                    assert!(used <= size - size / 8, "{used} of {size}");
                    assert_eq!(window.tokens.last(), Some(&GENERATED_AB));
                }
            }
        }
    }
}
