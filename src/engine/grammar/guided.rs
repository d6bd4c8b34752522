//! Follows a grammar with llguidance.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use llguidance::ParserFactory;
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{ApproximateTokEnv, SimpleVob, TokEnv, TokRxInfo, TokTrie};

use super::{Matcher, refuse_each};
use crate::chat::{TokenKind, Vocabulary};
use crate::sampling::{Mask, TokenId};

/// The token trie of the last model that needed one. A large vocabulary's takes a while to build.
static LAST_TRIE: Mutex<Option<(Weak<Vocabulary>, Arc<ParserFactory>)>> = Mutex::new(None);

pub struct Guided {
    matcher: llguidance::Matcher,
    vocabulary: Arc<Vocabulary>,
    /// The control tokens that may stand for their text. No other is ever allowed.
    markers: Vec<TokenId>,
    /// The tokens that may come next, once they are known.
    allowed: Option<SimpleVob>,
    failure: Option<String>,
}

impl Guided {
    /// `matcher` must come from `factory_for` this vocabulary.
    pub fn new(
        matcher: llguidance::Matcher,
        vocabulary: &Arc<Vocabulary>,
        markers: Vec<TokenId>,
    ) -> Self {
        Self { matcher, vocabulary: vocabulary.clone(), markers, allowed: None, failure: None }
    }

    /// Whether the grammar allowed all of `text`.
    pub fn accept_text(&mut self, text: &str) -> bool {
        let Ok(tokens) = self.matcher.tok_env() else { return false };
        self.consume(&tokens.tok_trie().greedy_tokenize(text.as_bytes()))
    }

    fn consume(&mut self, tokens: &[TokenId]) -> bool {
        self.allowed = None;
        let consumed = self.matcher.try_consume_tokens(tokens);
        consumed.inspect_err(|error| self.fail(error)).is_ok_and(|count| count == tokens.len())
    }

    fn is_text(&self, token: TokenId) -> bool {
        match self.vocabulary.kind(token) {
            TokenKind::Control if !self.markers.contains(&token) => false,
            kind => is_in_trie(self.vocabulary.piece(token), kind),
        }
    }

    fn fail(&mut self, error: &anyhow::Error) {
        let advice = "simplify its patterns or its `anyOf`s";
        self.failure =
            Some(format!("the JSON schema cannot be followed: {}; {advice}", reason(error)));
    }
}

impl Matcher for Guided {
    fn accept(&mut self, token: TokenId) -> bool {
        if self.is_text(token) { self.consume(&[token]) } else { self.allows(token) }
    }

    fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}

impl Mask for Guided {
    fn allows(&mut self, token: TokenId) -> bool {
        if self.allowed.is_none() && self.failure.is_none() {
            self.allowed =
                self.matcher.compute_mask_or_eos().inspect_err(|error| self.fail(error)).ok();
        }
        let token = match self.vocabulary.kind(token) {
            TokenKind::End => end_token(&self.vocabulary),
            TokenKind::Control if !self.markers.contains(&token) => return false,
            _ => token,
        };
        self.allowed.as_ref().is_some_and(|allowed| allowed.is_allowed(token))
    }

    fn apply(&mut self, logits: &mut [f32]) {
        refuse_each(self, logits);
    }
}

/// `bytes` is the size of the grammar's source.
pub fn compile(
    factory: &ParserFactory,
    grammar: TopLevelGrammar,
    bytes: usize,
) -> Result<llguidance::Matcher, String> {
    let compile = || {
        let mut matcher = llguidance::Matcher::new(Ok(factory.create_parser(grammar)?));
        matcher.compute_mask_or_eos().map(|_| matcher)
    };
    // llguidance follows a chain of `$ref`s by recursion.
    let thread = std::thread::Builder::new().stack_size((8 << 20) + 256 * bytes);
    let compiled = std::thread::scope(|scope| {
        let outcome = thread.spawn_scoped(scope, compile)?.join();
        outcome.unwrap_or_else(|_| Err(anyhow::anyhow!("llguidance failed on it")))
    });
    compiled.map_err(|error| reason(&error))
}

/// llguidance's complaint, on one line.
fn reason(error: &anyhow::Error) -> String {
    let text = format!("{error:#}");
    let words: Vec<_> =
        text.split_whitespace().filter(|word| !word.chars().all(|c| c == '^')).collect();
    words.join(" ").chars().take(400).collect()
}

pub fn factory_for(vocabulary: &Arc<Vocabulary>) -> Result<Arc<ParserFactory>, String> {
    let mut last = LAST_TRIE.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, factory)) =
        last.as_ref().filter(|(of, _)| of.as_ptr() == Arc::as_ptr(vocabulary))
    {
        return Ok(factory.clone());
    }
    // llguidance never allows an empty token.
    let mut pieces: Vec<Vec<u8>> = vocabulary
        .tokens()
        .map(|(_, piece, kind)| if is_in_trie(piece, kind) { piece.into() } else { Vec::new() })
        .collect();
    pieces.push([&[TokTrie::SPECIAL_TOKEN_MARKER], &b"<end>"[..]].concat());
    let trie = TokTrie::from(&TokRxInfo::new(pieces.len() as u32, end_token(vocabulary)), &pieces);
    let factory = Arc::new(factory(&(Arc::new(ApproximateTokEnv::new(trie)) as TokEnv))?);
    tracing::debug!(tokens = vocabulary.size(), "built the token trie");
    *last = Some((Arc::downgrade(vocabulary), factory.clone()));
    Ok(factory)
}

/// For checking a grammar without a model.
pub fn byte_factory() -> Result<ParserFactory, String> {
    factory(&ApproximateTokEnv::single_byte_env())
}

fn factory(tokens: &TokEnv) -> Result<ParserFactory, String> {
    let mut factory = ParserFactory::new_simple(tokens).map_err(|error| reason(&error))?;
    // Its verbose errors quote the reply.
    factory.quiet().limits_mut().verbose_errors = false;
    Ok(factory)
}

/// One token past the vocabulary stands for all that end a reply.
fn end_token(vocabulary: &Vocabulary) -> TokenId {
    vocabulary.size() as TokenId
}

fn is_in_trie(piece: &[u8], kind: TokenKind) -> bool {
    kind != TokenKind::End && !piece.is_empty() && !piece.contains(&TokTrie::SPECIAL_TOKEN_MARKER)
}
