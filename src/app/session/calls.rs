//! The tool calls of one reply, from their approval to their results. They run one at a time and
//! in order, since a later call may rely on an earlier one.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use serde_json::{Map, Value};

use crate::chat::{Content, MessageId, Part, ToolCall, ToolResult};
use crate::tools::{Output, Permissions, Run, RunId, Tool, Toolbox};

static NEXT_QUESTION: AtomicU64 = AtomicU64::new(0);

/// Starts the line that tells the model of edited arguments, above the call's result.
const EDIT_NOTE: &str = "[The user changed the arguments to ";

/// What the tool gave, if this is the result of a call whose arguments were edited.
pub fn after_edit_note(result: &str) -> Option<&str> {
    Some(result.strip_prefix(EDIT_NOTE)?.split_once('\n')?.1)
}

/// A call that waits for the user's approval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Approval<'a> {
    /// Different for each question, in any session.
    pub id: u64,
    pub tool: &'a Tool,
    /// Exactly what would be sent, as indented JSON.
    pub arguments: &'a str,
    /// Its place among the reply's calls, from 0.
    pub index: usize,
    pub count: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    Once,
    /// Also allows this tool, with any arguments, until the session is closed.
    Session,
    /// Runs it once, with this JSON as its arguments.
    Edited(String),
    Deny,
}

/// What follows the results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Reply { rounds_left: usize },
    Stopped,
    RoundLimit,
}

type Arguments = Map<String, Value>;

/// Of the first call that has no result.
#[derive(Default)]
enum Stage {
    #[default]
    Due,
    Asking {
        id: u64,
        tool: Tool,
        arguments: Arguments,
        shown: String,
    },
    Allowed(Tool, Arguments),
    Running(Tool, Run),
}

pub struct Calls {
    reply: MessageId,
    calls: Vec<ToolCall>,
    /// One for each call that has ended.
    outputs: Vec<Output>,
    stage: Stage,
    /// The arguments that the user gave the current call instead of the model's.
    edited: Option<String>,
    next: Next,
    /// Whether the model that made the calls can be given images.
    sees: bool,
}

impl Calls {
    /// `calls` must be the model's own new output. With no rounds left, none of them runs.
    pub fn new(reply: MessageId, calls: Vec<ToolCall>, rounds_left: usize, sees: bool) -> Self {
        let next = rounds_left.checked_sub(1);
        let next = next.map_or(Next::RoundLimit, |rounds_left| Next::Reply { rounds_left });
        let mut new =
            Self { reply, calls, outputs: Vec::new(), stage: Stage::Due, edited: None, next, sees };
        if next == Next::RoundLimit {
            new.fail_the_rest("Not run: the limit on rounds of tool calls was reached.");
        }
        new
    }

    pub fn reply(&self) -> MessageId {
        self.reply
    }

    pub fn follow_moves(&mut self, moved: &[(MessageId, MessageId)]) {
        let moved = moved.iter().find(|&&(from, _)| from == self.reply);
        self.reply = moved.map_or(self.reply, |&(_, to)| to);
    }

    /// Goes on until a call runs or needs an answer. Unless it `can_ask`, such a call is denied.
    pub fn advance(&mut self, toolbox: &Toolbox, permissions: &Permissions, can_ask: bool) {
        while let Some(call) = self.calls.get(self.outputs.len()) {
            match std::mem::take(&mut self.stage) {
                Stage::Due => match first_stage(call, toolbox, permissions, can_ask) {
                    Ok(stage) => self.stage = stage,
                    Err(refusal) => self.end_call(Output::error(refusal)),
                },
                Stage::Allowed(tool, arguments) => {
                    let run = toolbox.run(&tool, arguments);
                    self.stage = Stage::Running(tool, run);
                }
                waiting => return self.stage = waiting,
            }
        }
    }

    pub fn approval(&self) -> Option<Approval<'_>> {
        let Stage::Asking { id, tool, shown, .. } = &self.stage else { return None };
        let (index, count) = (self.outputs.len(), self.calls.len());
        Some(Approval { id: *id, tool, arguments: shown, index, count })
    }

    pub fn running(&self) -> Option<&Tool> {
        let Stage::Running(tool, _) = &self.stage else { return None };
        Some(tool)
    }

    /// After an error, the question stands.
    pub fn answer(&mut self, answer: Answer, permissions: &mut Permissions) -> Result<()> {
        let Stage::Asking { tool, arguments, .. } = &self.stage else { return Ok(()) };
        let (tool, mut arguments) = (tool.clone(), arguments.clone());
        match answer {
            Answer::Once => {}
            Answer::Session => permissions.allow(&tool),
            Answer::Edited(text) => {
                let edited = parse(&text).context("the arguments must be one JSON object")?;
                self.edited =
                    (edited != arguments).then(|| Value::from(edited.clone()).to_string());
                arguments = edited;
            }
            Answer::Deny => {
                self.end_call(Output::error("Not run: the user denied this call."));
                return Ok(());
            }
        }
        self.stage = Stage::Allowed(tool, arguments);
        Ok(())
    }

    /// False if the result is not of the call that runs here.
    pub fn on_result(&mut self, id: RunId, output: Output) -> bool {
        let is_mine = matches!(&self.stage, Stage::Running(_, run) if run.id == id);
        if is_mine {
            self.end_call(output);
        }
        is_mine
    }

    /// Cancels the call that runs. Every call still gets a result, as templates and APIs demand.
    pub fn stop(&mut self) {
        if self.running().is_some() {
            self.end_call(Output::error("The user stopped this call. It may have taken effect."));
        }
        self.fail_the_rest("Not run: the user stopped the reply.");
        self.next = Next::Stopped;
    }

    pub fn is_done(&self) -> bool {
        self.outputs.len() == self.calls.len()
    }

    /// The tool message, once it [is done](Self::is_done).
    pub fn finish(self) -> (Content, Next) {
        let mut content = Content::default();
        for (call, mut output) in self.calls.into_iter().zip(self.outputs) {
            if !self.sees {
                for image in std::mem::take(&mut output.images) {
                    let kind = image.media_type;
                    output.push_line(&format!("[Left out: an {kind}, as this model cannot see]"));
                }
            }
            let result = ToolResult { call: call.id, name: call.name, is_error: output.is_error };
            content.push(Part::ToolResult(&result, &output.text));
            output.images.into_iter().for_each(|image| content.push_image(image));
        }
        (content, self.next)
    }

    fn end_call(&mut self, mut output: Output) {
        if let Some(arguments) = self.edited.take() {
            output.text = format!("{EDIT_NOTE}{arguments}]\n{}", output.text);
        }
        self.outputs.push(output);
        self.stage = Stage::Due;
    }

    fn fail_the_rest(&mut self, why: &str) {
        while !self.is_done() {
            self.end_call(Output::error(why));
        }
    }
}

/// The error is the call's result, so it is written for the model.
fn first_stage(
    call: &ToolCall,
    toolbox: &Toolbox,
    permissions: &Permissions,
    can_ask: bool,
) -> Result<Stage, String> {
    let mut offered = toolbox.tools().iter().filter(|tool| permissions.is_on(tool));
    let tool = offered.find(|tool| tool.spec.name == call.name).cloned();
    let tool = tool.ok_or_else(|| format!("Not run: there is no tool named {}.", call.name))?;
    let arguments = parse(&call.arguments)
        .map_err(|why| format!("Not run: the arguments are not a JSON object: {why}."))?;
    if toolbox.is_allowed(&tool, permissions) {
        return Ok(Stage::Allowed(tool, arguments));
    }
    if !can_ask {
        return Err(format!("Not run: the user has not allowed {}.", tool.path()));
    }
    let shown = format!("{:#}", Value::from(arguments.clone()));
    Ok(Stage::Asking { id: NEXT_QUESTION.fetch_add(1, Ordering::Relaxed), tool, arguments, shown })
}

/// Servers send no text at all for a tool without parameters.
fn parse(arguments: &str) -> serde_json::Result<Arguments> {
    serde_json::from_str(if arguments.trim().is_empty() { "{}" } else { arguments })
}
