//! The tools of this run, and what each costs in a prompt.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::events::{AppEvent, EventSender};
use super::outbox::Outbox;
use crate::chat::ToolSpec;
use crate::config::Config;
use crate::engine::{Command, ModelInfo};
use crate::tools::{ServerEvent, ServerState, Tool, Toolbox};

/// A message that is sent this soon after the launch, as `-p` does, waits for the servers.
const HEAD_START: Duration = Duration::from_secs(2);

pub(super) struct Tooling {
    toolbox: Toolbox,
    /// In tokens of the loaded model, by the name that the model sees.
    costs: HashMap<String, usize>,
    /// The `MeasureTools` that are not yet answered, oldest first.
    measuring: VecDeque<Arc<[ToolSpec]>>,
    /// The models that were said to have no format for tools. Going between sessions reloads them.
    warned_of: HashSet<String>,
    /// While servers have their head start.
    wait_ends: Option<Instant>,
}

impl Tooling {
    /// The servers start on other threads.
    pub fn start(config: &Config, sender: EventSender) -> Self {
        let report = move |event| sender.send(AppEvent::Tools(event));
        let toolbox = Toolbox::start(&config.mcp, &config.allowed_tools, report);
        let wait_ends = toolbox.is_starting().then(|| Instant::now() + HEAD_START);
        let (costs, measuring, warned_of) = Default::default();
        Self { toolbox, costs, measuring, warned_of, wait_ends }
    }

    pub fn next_tick(&self) -> Option<Instant> {
        self.wait_ends
    }

    pub fn tick(&mut self, now: Instant) {
        self.wait_ends.take_if(|end| *end <= now || !self.toolbox.is_starting());
    }

    /// A single question has no later turn in which to use a tool that was slow to start.
    pub fn holds_up_replies(&self, interactive: bool) -> bool {
        self.toolbox.is_starting() && (self.wait_ends.is_some() || !interactive)
    }

    /// Call it as a reply starts.
    pub fn name_late_servers(&self, outbox: &mut Outbox) {
        let late = self.toolbox.servers().iter().filter(|it| it.state == ServerState::Starting);
        let names = Vec::from_iter(late.map(|server| server.name.as_str())).join(", ");
        if !names.is_empty() {
            outbox.notice(format!("This reply goes without the tools of {names}: still starting"));
        }
    }

    pub fn toolbox(&self) -> &Toolbox {
        &self.toolbox
    }

    pub fn restart(&mut self, server: &str) {
        self.toolbox.restart(server);
    }

    pub fn cost(&self, tool: &Tool) -> Option<usize> {
        self.costs.get(&tool.spec.name).copied()
    }

    pub fn on_server(&mut self, event: ServerEvent, model: Option<&ModelInfo>, to: &mut Outbox) {
        let (before, was_starting) = (self.toolbox.tools().to_vec(), self.toolbox.is_starting());
        self.toolbox.handle(event).into_iter().for_each(|notice| to.notice(notice));
        // A server lists its tools again after each call.
        if was_starting || self.toolbox.tools() != before {
            to.invalidate_prefill();
            model.into_iter().for_each(|model| self.measure(model, to));
        }
    }

    pub fn on_loaded(&mut self, model: &ModelInfo, outbox: &mut Outbox) {
        self.costs.clear();
        self.measure(model, outbox);
    }

    fn measure(&mut self, model: &ModelInfo, outbox: &mut Outbox) {
        let specs: Arc<[_]> = self.toolbox.tools().iter().map(|tool| tool.spec.clone()).collect();
        if specs.is_empty() {
            return;
        }
        if model.calls_tools {
            self.measuring.push_back(specs.clone());
            outbox.command(Command::MeasureTools(specs));
        } else if self.warned_of.insert(model.name.clone()) {
            outbox.notice(format!(
                "{} cannot call tools, since its chat template has no format for them; \
                 choose another model to use them",
                model.name
            ));
        }
    }

    pub fn on_costs(&mut self, costs: Vec<usize>) {
        let specs = self.measuring.pop_front().unwrap_or_default();
        self.costs = specs.iter().map(|spec| spec.name.clone()).zip(costs).collect();
    }
}
