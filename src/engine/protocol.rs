//! The commands that an engine takes and the events that it sends: plain data only.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::options::{Adapter, EngineOptions};
use crate::chat::{
    Content, Conversation, Cut, DraftUsage, Message, Planner, PromptError, Recalled, ReplyFormat,
    Span, StopReason, Token, ToolSpec, Usage, Vocabulary,
};
use crate::sampling::{Candidate, Odds, Overrides, Settings, TOP_ODDS, TokenId};

/// Anything that takes commands and answers with events. Dropping it ends its turns, stores what
/// it should, and waits a bounded time for that.
pub trait Engine {
    /// Never blocks. Commands take effect in order.
    fn send(&self, command: Command);

    /// Starts to end as a drop would, for a caller that can wait longer. Returns whether the
    /// engine had ended within `_wait`.
    fn end(&mut self, _wait: Duration) -> bool {
        true
    }
}

/// Chosen by the caller, and different for each `Generate`.
pub type TurnId = u64;

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "commands are few, and none is stored")]
pub enum Command {
    /// Replaces the model, or only the context if the weights stay the same. Ends every turn.
    /// Answered by exactly one `Loaded` or `LoadFailed`.
    Load {
        /// For a server, the name of one of its models, or empty for the first that it lists.
        path: PathBuf,
        options: EngineOptions,
    },
    /// Measures, and prefills, a prompt that is likely to come. Answered by `Prepared` unless a
    /// later `Prepare`, `Draft` or `Generate` overtakes it, and maybe again when typing pauses.
    Prepare(Preparation),
    /// The last `Prepare` again, with this draft. It spares copying the conversation at each key.
    /// Ignored if a `Load`, or a `Generate` or `Forget` for that session, has come since.
    Draft(Content),
    /// Starts a turn beside the others. Its last event is `Done` or `Failed`.
    Generate(Box<Turn>),
    /// Ignored if the turn has ended.
    Steer(TurnId, Steer),
    /// Asks for the exact text of the window; answered by `WindowText`.
    Describe(Prompt),
    /// Drops the snapshots under this key, and what the KV cache holds for it.
    Forget(String),
    /// Asks what each tool adds to a prompt; answered by `ToolCosts`.
    MeasureTools(Arc<[ToolSpec]>),
    /// Leaves the images that are being encoded for the draft until a turn needs them.
    StopEncoding,
    /// A scale for each of [`ModelInfo::adapters`].
    ScaleAdapters(Vec<f32>),
}

/// A change to one running turn.
#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "commands are few, and none is stored")]
pub enum Steer {
    /// Applies to the next token; the penalty history and the random stream carry on.
    Tune(Settings),
    /// Holds the turn before its next token.
    Pause,
    /// Lets a paused turn write one token.
    Step,
    Resume,
    /// Closes the reasoning block, so that the model answers now.
    AnswerNow,
    /// Ends the turn with `StopReason::Cancel`.
    Stop,
    /// The same, but the batch in progress goes on, since it may hold other turns' work.
    Abandon,
    /// Changes [`Turn::watch`].
    Watch(bool),
    /// Changes [`Turn::foreground`].
    Foreground(bool),
}

/// What the whole answer must match.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// With a `root` rule.
    Gbnf(String),
    JsonSchema(String),
}

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub conversation: Conversation,
    pub cache: Option<CacheKey>,
    /// Swap before a new reply starts if fewer tokens than this are free. Give `Prepare` and the
    /// `Generate` after it the same value, so that they agree on the window.
    pub reserve: usize,
}

/// Whose KV cache this is, for snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheKey {
    /// Letters and digits only: it names a file.
    pub name: String,
    /// False keeps the snapshot off the disk.
    pub persistent: bool,
    /// How many deletions the session has had. What was cached under another count may spell
    /// deleted text, and is dropped.
    pub erasures: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Preparation {
    /// The conversation so far, without the draft.
    pub prompt: Prompt,
    /// The user's next message as typed so far; may be empty.
    pub draft: Content,
    /// False only measures the window and evaluates nothing.
    pub evaluate: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Turn {
    pub id: TurnId,
    /// If it does not end with an assistant message, the engine starts an empty one.
    pub prompt: Prompt,
    pub settings: Settings,
    pub seed: u64,
    /// `None` writes until the model or the user stops.
    pub limit: Option<usize>,
    pub ignore_eos: bool,
    /// Also ban control tokens: a model that cannot end its turn tends to start another.
    pub endless: bool,
    pub constraint: Option<Constraint>,
    /// Ends the reasoning after this many tokens of it.
    pub reasoning_budget: Option<usize>,
    /// Taken as the first token instead of a draw: the inspector's pick.
    pub first_token: Option<TokenId>,
    /// Wait before the first token, as after `Pause`.
    pub paused: bool,
    /// It is on screen, so other work gives way to it.
    pub foreground: bool,
    /// Whether to send `Candidates`.
    pub watch: bool,
    /// Whether to send `TopOdds`.
    pub wants_top_odds: bool,
    /// A background job, such as a summary. It runs only while no other turn needs the engine,
    /// and leaves no snapshot.
    pub idle: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// From 0 to 1.
    Loading(f32),
    Loaded(Arc<ModelInfo>),
    /// One line with the cause and the next step. No model is loaded now.
    LoadFailed(String),
    /// The window as it would be if the draft were sent, or why it would be refused.
    Prepared(Result<Prepared, DraftRefusal>),
    /// All that the last `Prepare` allowed has been evaluated.
    Idle,
    WindowText(Result<WindowText, String>),
    /// In tokens, in the order of the tools.
    ToolCosts(Vec<usize>),
    /// Pieces of images are being encoded, until `done` reaches `total`.
    Encoding {
        done: usize,
        total: usize,
    },
    /// The keys that now have a snapshot or the live memory.
    Warm(Vec<String>),
    /// Something that the user should be told, such as what a server cannot do.
    Notice(String),
    Turn(TurnId, TurnEvent),
    /// The engine's thread panicked. This is the last event, so no turn gets its own.
    Crashed(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    pub usage: Usage,
    pub draft_tokens: usize,
}

impl From<DraftUsage> for Prepared {
    fn from(DraftUsage { usage, draft_tokens }: DraftUsage) -> Self {
        Self { usage, draft_tokens }
    }
}

/// Why a draft would be refused if it were sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DraftRefusal {
    pub reason: String,
    /// It does not fit the window.
    pub overflows: bool,
    /// Counted only if it overflows, and is short enough for that to be quick.
    pub draft_tokens: Option<usize>,
}

impl DraftRefusal {
    pub(super) fn new(error: &PromptError, planner: Planner, draft: &str) -> Self {
        let overflows = matches!(error, PromptError::MessageTooLong { .. });
        let draft_tokens = overflows.then(|| planner.count_tokens(draft)).flatten();
        Self { reason: error.to_string(), overflows, draft_tokens }
    }
}

impl From<&str> for DraftRefusal {
    fn from(reason: &str) -> Self {
        Self { reason: reason.into(), overflows: false, draft_tokens: None }
    }
}

/// The window, spelled out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WindowText {
    pub text: String,
    /// The stretches of `text` that survive every swap, in order.
    pub kept: Vec<Range<usize>>,
    pub usage: Usage,
}

impl WindowText {
    /// For a conversation that ends with an open reply.
    pub fn new(
        planner: Planner,
        conversation: &Conversation,
        reserve: usize,
        spell: impl Fn(&[TokenId]) -> String,
    ) -> Result<Self, PromptError> {
        let window = planner.plan(conversation, reserve)?;
        let text = spell(&window.tokens);
        let offset = |tokens| text.floor_char_boundary(spell(&window.tokens[..tokens]).len());
        let kept = planner.kept_stretches(conversation, &window)?.into_iter();
        let kept = kept.map(|tokens| offset(tokens.start)..offset(tokens.end)).collect();
        Ok(Self { text, kept, usage: window.usage })
    }
}

#[derive(Clone, Debug)]
pub enum TurnEvent {
    /// The prompt fits and is about to be evaluated. A `Failed` before this is a refusal.
    Accepted {
        usage: Usage,
        cut: Option<Cut>,
        opened_reasoning: bool,
        format: ReplyFormat,
        recalled: Vec<Recalled>,
    },
    /// Other turns have all the memory, so this one waits. `Evaluating` or `Token` ends the wait.
    Queued,
    /// Tokens of the prompt, or of a swap, are being evaluated.
    Evaluating {
        done: usize,
        total: usize,
        swap: bool,
    },
    /// `text` is whole characters, and may be empty.
    /// `used` is the window's length now, and `at` the time since the request.
    Token {
        token: Token,
        text: String,
        used: usize,
        at: Duration,
    },
    /// More alternatives than a `Token` has, for the oldest `Token` that is yet to come.
    TopOdds(Box<[Odds; TOP_ODDS]>),
    /// More of the reply's `pieces`: the next `Token` refers to them.
    Pieces(Vec<String>),
    /// More of the reply's `late_reasoning`.
    LateReasoning(String),
    /// A `Tune` took effect at this byte of the reply.
    Tuned {
        offset: usize,
        settings: Settings,
    },
    /// The next token's likeliest candidates; sent again after each `Tune` while paused.
    Candidates(Vec<Candidate>),
    /// The window was cut and evaluated again.
    Swapped {
        report: SwapReport,
        usage: Usage,
        cut: Option<Cut>,
        /// All that the reply has recalled so far.
        recalled: Vec<Recalled>,
    },
    /// A whole call that this turn generated. Nothing else may be run.
    ToolCall(Span),
    Done {
        stop: StopReason,
        stats: TurnStats,
    },
    /// One line with the cause and the next step.
    Failed(String),
}

impl TurnEvent {
    /// Applies the event to its reply, which the model of this `tokenizer` writes.
    pub fn apply(&self, message: &mut Message, tokenizer: u64) {
        match self {
            Self::Accepted { cut, opened_reasoning, format, recalled, .. } => {
                let reply = message.begin_reply(tokenizer);
                (reply.cut, reply.opened_reasoning) = (*cut, *opened_reasoning);
                reply.format.clone_from(format);
                reply.recalled.clone_from(recalled);
            }
            Self::Token { token, text, .. } => message.push_token(*token, text),
            Self::Pieces(pieces) => {
                message.reply.get_or_insert_default().pieces.extend_from_slice(pieces)
            }
            Self::LateReasoning(text) => {
                message.reply.get_or_insert_default().late_reasoning += text
            }
            Self::Tuned { offset, settings } => {
                message.reply.get_or_insert_default().note_change(*offset, settings)
            }
            Self::Swapped { cut, recalled, .. } => {
                let reply = message.reply.get_or_insert_default();
                reply.cut = *cut;
                reply.recalled.clone_from(recalled);
            }
            Self::ToolCall(span) => message.spans.push(span.clone()),
            // A turn that was stopped before it was accepted leaves its message as it was.
            Self::Done { stop, .. } => {
                if let Some(reply) = &mut message.reply {
                    reply.stop.get_or_insert(*stop);
                }
            }
            Self::Queued
            | Self::Evaluating { .. }
            | Self::TopOdds(_)
            | Self::Candidates(_)
            | Self::Failed(_) => {}
        }
    }
}

/// `kept + dropped + reevaluated + shifted` is the window before the swap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SwapReport {
    pub kept: usize,
    pub dropped: usize,
    pub reevaluated: usize,
    /// Moved in place by `SwapMode::Shift`.
    pub shifted: usize,
    pub batches: usize,
    pub max_batch: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TurnStats {
    /// With `evaluated_tokens`, the window at the first token.
    pub reused_tokens: usize,
    pub evaluated_tokens: usize,
    pub generated_tokens: usize,
    /// Evaluated for speculative decoding, whether or not they were then drawn.
    pub drafted_tokens: usize,
    pub swaps: usize,
    pub first_token: Option<Duration>,
    /// Swaps included and pauses left out; `None` under two tokens.
    pub tokens_per_second: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct ModelInfo {
    /// For display, such as `SmolLM2-135M-Instruct`. It comes from the file, so it is untrusted.
    pub name: String,
    /// Such as `Q8_0`.
    pub quantization: String,
    /// Such as `CPU` or `CUDA 37/37 layers`.
    pub device: String,
    pub uses_gpu: bool,
    pub threads: usize,
    pub window: usize,
    pub trained_window: usize,
    pub has_template: bool,
    /// A server's prompt is known to end inside a reasoning block, which nkeep does not get to see.
    pub hides_reasoning_opener: bool,
    /// It takes images.
    pub sees: bool,
    /// Its template has a format for tool calls.
    pub calls_tools: bool,
    pub adapters: Vec<Adapter>,
    /// From the `general.sampling.*` keys.
    pub sampling: Overrides,
    pub vocabulary: Arc<Vocabulary>,
    /// What the user should be told once, such as a fall back to the CPU.
    pub notices: Vec<String>,
}
