//! The MCP servers and their tools, each with its cost and a switch.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::{Item, Outcome, Overlay, Picker};
use crate::app::App;
use crate::tools::{Server, ServerState, Tool};
use crate::tui::commands::{Action, Call, Scope};
use crate::tui::look::Look;
use crate::tui::text::counted;
use crate::tui::transcript::Transcript;

pub struct Tools(Picker);

impl Default for Tools {
    fn default() -> Self {
        let hints = &[(Action::Choose, "switch"), (Action::Stop, "close")];
        Self(Picker::new("Tools in this session", Vec::new()).one_row_each().with_hints(hints))
    }
}

impl Overlay for Tools {
    fn scopes(&self) -> &'static [Scope] {
        self.0.scopes()
    }

    fn type_text(&mut self, text: &str) -> bool {
        self.0.type_text(text)
    }

    fn act(&mut self, action: Action) -> Outcome {
        match self.0.act(action) {
            Outcome::Run(switch) => Outcome::Also(switch),
            outcome => outcome,
        }
    }

    fn follow(&mut self, app: &mut App, _: &mut Transcript) {
        let no_format = app.model_info().filter(|info| !info.calls_tools).map(|_| {
            "This model's template has no format for tool calls, so it is offered none; \
             /model chooses another"
                .to_owned()
        });
        let failures = app.toolbox().servers().iter().filter_map(|server| match &server.state {
            ServerState::Failed(why) => Some(format!("{}: {why}", server.name)),
            _ => None,
        });
        let problems: Vec<_> = no_format.into_iter().chain(failures).collect();
        self.0.set_problem(Some(problems.join("\n")).filter(|all| !all.is_empty()));
        self.0.fill(items(app));
    }

    fn layout(&mut self, room: Rect, look: &Look) {
        self.0.layout(room, look);
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        self.0.draw(buffer, look)
    }
}

/// Each server, followed by its tools.
pub fn items(app: &App) -> Vec<Item> {
    let is_on = |tool: &Tool| app.permissions().is_on(tool);
    let cost = |tokens: Option<usize>| tokens.map(|n| counted(n, "token")).unwrap_or_default();
    let item = |rule: String, detail: &str, state: &str, tokens| {
        let call = Call::new(Action::Tools, &rule);
        Item::new(rule, detail, call).tagged(format!("{state:<8}{:>13}", cost(tokens)))
    };
    let of_server = |Server { name, state, .. }: &Server| {
        let tools: Vec<_> = app.toolbox().tools().iter().filter(|t| t.server == *name).collect();
        let on = || tools.iter().filter(|tool| is_on(tool));
        let count = format!("{} of {} on", on().count(), counted(tools.len(), "tool"));
        let (detail, state) = match state {
            ServerState::Starting => ("", "starting"),
            ServerState::Failed(_) => ("Choose it to start it again", "failed"),
            ServerState::Ready => (&*count, if on().next().is_some() { "on" } else { "off" }),
        };
        let total = on().filter_map(|tool| app.tool_cost(tool)).reduce(|sum, cost| sum + cost);
        let mut items = vec![item(name.clone(), detail, state, total)];
        items.extend(tools.iter().map(|tool| {
            let state = match is_on(tool) {
                true if app.toolbox().is_allowed(tool, app.permissions()) => "allowed",
                true => "on, asks",
                false => "off",
            };
            item(tool.path(), &tool.spec.description, state, app.tool_cost(tool))
        }));
        items
    };
    app.toolbox().servers().iter().flat_map(of_server).collect()
}
