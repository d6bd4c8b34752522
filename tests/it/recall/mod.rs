//! Recall, summaries and excerpts, in the planner alone and through the engine.

mod context;
mod documents;
mod engine;
mod passages;

use std::cell::RefCell;
use std::sync::Arc;

use nkeep::chat::{
    Content, Conversation, Message, Planner, PromptError, Prompter, Recall, Role, Template,
    TokenKind, Tokenizer, Vocabulary, Window,
};
use nkeep::sampling::TokenId;

const SIZE: usize = 2048;
/// As strict as Gemma's.
const TEMPLATE: &str = "{% for m in messages %}\
    {% if not loop.first and m.role == loop.previtem.role %}{{ raise_exception('alternate') }}{% endif %}\
    <{{ m.role }}>{{ m.content }}<end>{% endfor %}{% if add_generation_prompt %}<assistant>{% endif %}";
const END: TokenId = 0;

/// A token for each word with the space after it, or for each five characters of that.
struct Words {
    vocabulary: Vocabulary,
    pieces: RefCell<Vec<String>>,
}

impl Tokenizer for Words {
    fn vocabulary(&self) -> &Vocabulary {
        &self.vocabulary
    }

    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        let mut pieces = self.pieces.borrow_mut();
        let mut tokens = Vec::new();
        for word in text.split_inclusive([' ', '\n', '>']) {
            for piece in word.chars().collect::<Vec<_>>().chunks(5).map(String::from_iter) {
                let known = pieces.iter().position(|known| *known == piece);
                tokens.push(known.unwrap_or(pieces.len()) as TokenId);
                pieces.extend(known.is_none().then_some(piece));
            }
        }
        tokens
    }

    fn bos(&self) -> Option<TokenId> {
        None
    }

    fn absorbs_space(&self, _: TokenId) -> bool {
        false
    }
}

/// A conversation, and a model that only plans its windows.
struct Chat {
    words: Words,
    conversation: Conversation,
    fillers: usize,
}

impl Chat {
    fn new() -> Self {
        let pieces = [("<end>", TokenKind::End), ("twenty bytes or more", TokenKind::Text)];
        let words = Words {
            vocabulary: Vocabulary::new(pieces),
            pieces: RefCell::new(pieces.map(|(piece, _)| piece.into()).into()),
        };
        let conversation = Conversation { recall: Some(Recall::default()), ..Default::default() };
        let mut chat = Self { words, conversation, fillers: 0 };
        chat.say("Good morning.", "Good morning to you.");
        chat
    }

    /// Returns the depth of the question.
    fn say(&mut self, question: impl Into<Content>, answer: &str) -> usize {
        self.conversation.push(Role::User, question);
        self.conversation.push(Role::Assistant, answer);
        self.conversation.messages.len() - 2
    }

    /// Turns of about 100 tokens on nothing that a test asks about.
    fn fill(&mut self, turns: usize) {
        const TOPICS: [&str; 5] = ["glaciers", "volcanoes", "deserts", "monsoons", "estuaries"];
        for _ in 0..turns {
            self.fillers += 1;
            let (number, topic) = (self.fillers, TOPICS[self.fillers % TOPICS.len()]);
            let answer = format!("Survey {number} found that {topic} shape the land slowly. ");
            self.say(format!("Describe {topic}."), answer.repeat(7).trim());
        }
    }

    fn message(&mut self, depth: usize) -> &mut Message {
        Arc::make_mut(&mut self.conversation.messages[depth])
    }

    fn with_planner<T>(&self, work: impl FnOnce(Planner) -> T) -> T {
        let template = Template::new(TEMPLATE, "", "<end>");
        work(Planner { prompter: &Prompter::new(&self.words, Some(template)).unwrap(), size: SIZE })
    }

    fn plan(&self, conversation: &Conversation, reserve: usize) -> Result<Window, PromptError> {
        let mut conversation = conversation.clone();
        conversation.begin_reply(0);
        self.with_planner(|planner| planner.plan(&conversation, reserve))
    }

    fn spell(&self, tokens: &[TokenId]) -> String {
        tokens.iter().map(|&id| self.words.pieces.borrow()[id as usize].clone()).collect()
    }

    /// The window of a question that is not kept.
    fn preview(&self, question: impl Into<Content>) -> (Window, String) {
        let mut conversation = self.conversation.clone();
        conversation.push(Role::User, question);
        let window = self.plan(&conversation, 0).unwrap();
        let text = self.spell(&window.tokens);
        (window, text)
    }

    fn window(&self, question: impl Into<Content>) -> String {
        self.preview(question).1
    }

    /// Keeps the question, and a reply that stores its window as an engine's would.
    fn ask(&mut self, question: impl Into<Content>, answer: &str) -> (Window, String) {
        self.conversation.push(Role::User, question);
        self.reply(answer)
    }

    fn reply(&mut self, answer: impl Into<Content>) -> (Window, String) {
        let window = self.plan(&self.conversation, 0).unwrap();
        self.conversation.push(Role::Assistant, answer);
        let reply = self.conversation.reply_mut().begin_reply(0);
        (reply.cut, reply.recalled) = (window.cut, window.recalled.clone());
        let text = self.spell(&window.tokens);
        (window, text)
    }
}

#[track_caller]
fn assert_in_order(text: &str, pieces: &[&str]) {
    let mut rest = text;
    for piece in pieces {
        rest = rest
            .split_once(piece)
            .unwrap_or_else(|| panic!("no {piece:?} in its place in {text}"))
            .1;
    }
}
