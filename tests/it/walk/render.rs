//! The text that a window must spell, worked out from the messages and their `Usage` alone.

use nkeep::chat::{Conversation, Message, Role, TokenKind, Usage, Vocabulary};
use nkeep::sampling::TokenId;

const EARLIER: &str = "Earlier in this conversation:";
/// Stands for any text without a control token: what is left of a message that is too long.
const ANY: &str = "\u{10FFFD}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    /// The fixtures' own, which prints each message as it is.
    Verbatim,
    /// Opens a reasoning block, and leaves earlier reasoning out.
    Reasoning,
}

impl Template {
    pub const ALL: [Self; 2] = [Self::Verbatim, Self::Reasoning];

    pub fn source(self) -> Option<String> {
        let source = "{% for m in messages %}<|im_start|>{{ m.role }}\n\
            {{ m.content | trim }}<|im_end|>\n{% endfor %}\
            {% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}";
        (self == Self::Reasoning).then(|| source.into())
    }

    /// SentencePiece puts a space after each marker.
    fn message(self, role: Role, content: &str) -> String {
        let content = if self == Self::Reasoning { content.trim() } else { content };
        format!("⟦<|im_start|>⟧ {}\n{content}⟦<|im_end|>⟧ \n", role.as_str())
    }

    fn generation_prompt(self, reply: &Message) -> String {
        let opener = match self {
            _ if reply.reply.as_ref().is_some_and(|reply| reply.opened_reasoning) => "<think>\n",
            Self::Verbatim => "",
            Self::Reasoning => "<think>\n\n</think>\n\n",
        };
        format!("⟦<|im_start|>⟧ assistant\n{opener}")
    }
}

/// Control tokens are in brackets, so that they differ from the same characters typed.
fn spell(vocabulary: &Vocabulary, tokens: &[TokenId]) -> String {
    let is_text = |&token: &TokenId| vocabulary.kind(token) == TokenKind::Text;
    let stretches = tokens.chunk_by(|a, b| is_text(a) && is_text(b));
    let bracketed = |stretch: &[TokenId]| match vocabulary.spell(stretch) {
        text if is_text(&stretch[0]) => text,
        marker => format!("⟦{marker}⟧"),
    };
    stretches.map(bracketed).collect()
}

/// `conversation` ends with the reply as it stood when `window` was drawn from.
pub fn assert_spells(
    vocabulary: &Vocabulary,
    window: &[TokenId],
    template: Template,
    conversation: &Conversation,
    usage: &Usage,
) {
    let reply = conversation.open_reply().expect("a reply is open");
    let inside_character = reply.tokens().last().is_some_and(|record| !record.token.whole);
    let ending = if inside_character { "\u{FFFD}" } else { "" };
    let is_cut = !usage.hidden.is_empty() || usage.clipped.is_some();
    // The tokenizer puts a space before the text, unless a reply is first and keeps its own ids.
    let first = &conversation.messages[0];
    let indent = |text: &str| text.bytes().take_while(|&byte| byte == b' ').count();
    let keeps_ids = !first.tokens().is_empty()
        && indent(&spell(vocabulary, &window[1..])) == indent(&first.text);
    let opening = if keeps_ids { "⟦<s>⟧" } else { "⟦<s>⟧ " };
    let (tokens, text) = match (conversation.raw, is_cut) {
        (false, _) => (window, chat(template, conversation, usage)),
        (true, false) => (window, format!("{opening}{}", raw(conversation, usage))),
        (true, true) => {
            let (head, live) = window.split_at(usage.kept);
            let texts: String = conversation.messages.iter().map(|it| it.text.as_str()).collect();
            let whole = format!("{opening}{texts}");
            let head = spell(vocabulary, head);
            assert!(whole.starts_with(head.trim_end_matches('\u{FFFD}')), "{head:?} {whole:?}");
            (live, raw(conversation, usage))
        }
    };
    let (spelled, text) = (spell(vocabulary, tokens), text + ending);
    assert!(matches(&spelled, &text), "{spelled:?} is not\n{text:?}\n{usage:?}");
}

fn matches(text: &str, pattern: &str) -> bool {
    let Some((start, rest)) = pattern.split_once(ANY) else { return text == pattern };
    text.strip_prefix(start).is_some_and(|text| {
        let ends = 0..=text.find('⟦').unwrap_or(text.len());
        ends.filter_map(|end| text.get(end..)).any(|text| matches(text, rest))
    })
}

/// Each message that is not hidden, with its depth and the bytes lost from its start.
fn visible<'a>(
    conversation: &'a Conversation,
    usage: &'a Usage,
) -> impl Iterator<Item = (usize, &'a Message, usize)> {
    let skip = |depth| usage.clipped.filter(|&(at, _)| at == depth).map_or(0, |(_, bytes)| bytes);
    let messages = conversation.messages.iter().enumerate();
    messages
        .filter(|(depth, _)| !usage.hidden.contains(depth))
        .map(move |(depth, message)| (depth, &**message, skip(depth)))
}

fn note(conversation: &Conversation) -> Option<String> {
    conversation.note.as_ref().map(|note| format!("[Author's note: {note}]"))
}

/// What the reply at `depth` has in the window, and whether a swap recalled it.
fn recalled(conversation: &Conversation, usage: &Usage, depth: usize) -> Option<(String, bool)> {
    let (mut text, mut heading, mut at_swap) = (String::new(), "", None);
    for (_, passage) in usage.recalled.iter().filter(|(reply, _)| *reply == depth) {
        let stored = &conversation.messages[depth].reply.as_ref().unwrap().recalled;
        assert!(stored.contains(passage), "a passage is not stored with its reply");
        let message = conversation.messages.iter().find(|message| message.id == passage.message);
        let message = message.expect("a passage comes from the branch");
        let words = &message.text[passage.start..passage.end];
        let (own_heading, quoted) = match (passage.source(message), message.role) {
            (Some(place), _) => {
                ("Excerpts, not the whole text:", format!("\n\n[{place}]\n{words}"))
            }
            (None, Role::User) => (EARLIER, format!("\nUser: {words}")),
            (None, _) => (EARLIER, format!("\nAssistant: {words}")),
        };
        if conversation.raw {
            text += &format!("\n[…]\n{words}");
        } else if std::mem::replace(&mut heading, own_heading) == own_heading {
            text += &quoted;
        } else {
            text += &format!("{}{heading}{quoted}", if text.is_empty() { "" } else { "\n\n" });
        }
        at_swap = Some(passage.offset > 0);
    }
    Some((text, at_swap?))
}

fn raw(conversation: &Conversation, usage: &Usage) -> String {
    let passages =
        (0..conversation.messages.len()).filter_map(|at| recalled(conversation, usage, at));
    let mut text: String = passages.map(|(text, _)| text + "\n[…]\n").collect();
    let live: Vec<_> = visible(conversation, usage).collect();
    let typed = live.iter().rposition(|(_, message, _)| message.role == Role::User).unwrap_or(0);
    for (index, (_, message, skip)) in live.into_iter().enumerate() {
        text.extend(note(conversation).filter(|_| index == typed).map(|it| format!("\n{it}\n")));
        text += &message.text[skip..];
    }
    text
}

/// A message of the window.
struct Said {
    role: Role,
    follows_gap: bool,
    /// Paragraphs: those that come before its own text, and the rest.
    before: Vec<String>,
    rest: Vec<String>,
}

fn chat(template: Template, conversation: &Conversation, usage: &Usage) -> String {
    let last = conversation.messages.len() - 1;
    let cut = conversation.messages[last].reply.as_ref().and_then(|reply| reply.cut);
    let mut said: Vec<Said> = Vec::new();
    for (depth, message, skip) in visible(conversation, usage) {
        let follows_gap = depth > 0 && usage.hidden.contains(&(depth - 1));
        let saying =
            |role, text: &str| Said { role, follows_gap, before: vec![], rest: vec![text.into()] };
        if follows_gap && message.role == Role::Assistant {
            said.push(saying(Role::User, "…"));
        }
        let answer = message.text.len() - message.split_reasoning().answer.len();
        let is_excerpted = usage.excerpted.contains(&depth);
        said.push(saying(
            message.role,
            if is_excerpted { ANY } else { &message.text[answer.max(skip)..] },
        ));

        let Some(question) = said.iter_mut().rfind(|it| it.role == Role::User) else { continue };
        if let Some((holder, bytes)) = usage.summary.filter(|_| depth == cut.unwrap().message) {
            let summary = conversation.messages[holder].summary.as_ref().unwrap().text.trim();
            question
                .before
                .push(format!("Summary of this conversation so far:\n{}", &summary[..bytes]));
        }
        match recalled(conversation, usage, depth) {
            Some((text, false)) => question.before.push(text),
            Some((text, true)) => question.rest.push(text),
            None => {}
        }
    }
    said.pop();
    let mut questions = said.iter_mut().rev().filter(|it| it.role == Role::User);
    if let Some(question) = questions.nth(conversation.is_aside.into()) {
        question.before.extend(note(conversation));
    }

    let mut text = String::from("⟦<s>⟧");
    text.extend(conversation.system.iter().map(|system| template.message(Role::System, system)));
    for run in said.chunk_by(|a, b| b.follows_gap && (a.role, b.role) == (Role::User, Role::User)) {
        let texts = run.iter().map(|it| [&it.before[..], &it.rest].concat().join("\n\n"));
        text += &template.message(run[0].role, &texts.collect::<Vec<_>>().join("\n\n[…]\n\n"));
    }
    let (_, reply, skip) = visible(conversation, usage).last().unwrap();
    text + &template.generation_prompt(reply) + &open_reply(reply, skip)
}

/// Only reasoning and answer are ever skipped, not the markers around them.
fn open_reply(reply: &Message, skip: usize) -> String {
    let parts = reply.split_reasoning();
    let within = |part: &str, at: usize| {
        let start = part.as_ptr().addr().wrapping_sub(reply.text.as_ptr().addr());
        at.checked_sub(start).is_some_and(|offset| offset < part.len())
    };
    let is_content = |at| parts.reasoning.into_iter().chain([parts.answer]).any(|p| within(p, at));
    let characters = reply.text.char_indices();
    characters.filter(|&(at, _)| at >= skip || !is_content(at)).map(|(_, c)| c).collect()
}
