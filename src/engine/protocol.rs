//! The commands that an engine takes and the events that it sends: plain data only.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::options::EngineOptions;
use crate::chat::{Conversation, Cut, Planner, PromptError, StopReason, Token, Usage, Vocabulary};
use crate::sampling::{Candidate, Overrides, Settings, TokenId};

/// Anything that takes commands and answers with events. Dropping it ends its work, stores what
/// it should, and waits for that.
pub trait Engine {
    /// Never blocks. Commands take effect in order.
    fn send(&self, command: Command);
}

/// Chosen by the caller, and different for each `Generate`.
pub type TurnId = u64;

#[derive(Clone, Debug)]
pub enum Command {
    /// Replaces the model, or only the context if the weights stay the same. Ends any turn.
    /// Answered by exactly one `Loaded` or `LoadFailed`.
    Load {
        /// For a server, the name of one of its models, or empty for the first that it lists.
        path: PathBuf,
        options: EngineOptions,
    },
    /// Works ahead for a prompt that is likely to come, giving way to any other command. Answered
    /// by `Prepared` unless a later command overtakes it. Ignored during a turn.
    Prepare(Preparation),
    /// Ends any turn in progress and starts this one. Its last event is `Done` or `Failed`.
    Generate(Box<Turn>),
    /// Applies to the next token; the penalty history and the random stream carry on.
    Tune(Settings),
    /// Whether to send `Candidates`. It lasts across turns.
    Watch(bool),
    /// Holds the turn before its next token.
    Pause,
    /// Lets a paused turn write one token.
    Step,
    Resume,
    /// Closes the reasoning block, so that the model answers now.
    AnswerNow,
    /// Ends the turn with `StopReason::Cancel`, or drops the work ahead.
    Stop,
    /// Asks for the exact text of the window; answered by `WindowText`, also during a turn.
    Describe(Prompt),
    /// Drops the snapshots stored under this key.
    Forget(String),
}

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub conversation: Conversation,
    pub cache: Option<CacheKey>,
    /// Swap before a new reply starts if fewer tokens than this are free. Give `Prepare` and the
    /// `Generate` after it the same value, so that they agree on the window.
    pub reserve: usize,
}

/// Whose memory this is, for snapshots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CacheKey {
    /// Letters and digits only: it names a file.
    pub name: String,
    /// False keeps the snapshot off the disk.
    pub persistent: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Preparation {
    /// The conversation so far, without the draft.
    pub prompt: Prompt,
    /// The user's next message as typed so far; may be empty.
    pub draft: String,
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
    /// Nor may the model start another turn, as it tends to when it cannot end its own.
    pub endless: bool,
    /// GBNF with a `root` rule, which the whole reply must match.
    pub grammar: Option<String>,
    /// Taken as the first token instead of a draw: the inspector's pick.
    pub first_token: Option<TokenId>,
    /// Wait before the first token, as after `Pause`.
    pub paused: bool,
}

#[derive(Clone, Debug)]
pub enum Event {
    /// From 0 to 1.
    Loading(f32),
    Loaded(Arc<ModelInfo>),
    /// One line with the cause and the next step. No model is loaded now.
    LoadFailed(String),
    /// The window as it would be if the draft were sent, or why it would be refused.
    Prepared(Result<Prepared, String>),
    /// All that the last `Prepare` allowed has been evaluated.
    Idle,
    WindowText(Result<WindowText, String>),
    /// The keys that now have a snapshot or the live memory.
    Warm(Vec<String>),
    /// Something that the user should be told, such as what a server cannot do.
    Notice(String),
    Turn(TurnId, TurnEvent),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prepared {
    pub usage: Usage,
    pub draft_tokens: usize,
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
    /// Mirror it with `Message::begin_reply`, and store `cut` and `opened_reasoning`.
    Accepted {
        usage: Usage,
        cut: Option<Cut>,
        opened_reasoning: bool,
    },
    /// Tokens of the prompt, or of a swap, are being evaluated.
    Evaluating {
        done: usize,
        total: usize,
        swap: bool,
    },
    /// Mirror it with `Message::push_token`. `text` is whole characters, and may be empty.
    /// `used` is the window's length now, and `at` the time since the request.
    Token {
        token: Token,
        text: String,
        used: usize,
        at: Duration,
    },
    /// Append these to the reply's `pieces`: the next `Token` refers to them.
    Pieces(Vec<String>),
    /// A `Tune` took effect at this byte of the reply.
    Tuned {
        offset: usize,
        settings: Settings,
    },
    /// The next token's likeliest candidates; sent again after each `Tune` while paused.
    Candidates(Vec<Candidate>),
    /// The window was cut and evaluated again. Store `cut` in the reply.
    Swapped {
        report: SwapReport,
        usage: Usage,
        cut: Option<Cut>,
    },
    Done {
        stop: StopReason,
        stats: TurnStats,
    },
    /// One line with the cause and the next step.
    Failed(String),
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
    /// From the `general.sampling.*` keys.
    pub sampling: Overrides,
    pub vocabulary: Arc<Vocabulary>,
    /// What the user should be told once, such as a fall back to the CPU.
    pub notices: Vec<String>,
}
