//! The commands for tools, and the answers to a call that waits for approval.

use anyhow::{Result, ensure};

use crate::app::Answer;
use crate::config::parse_switch;
use crate::tools::{ServerState, Tool};
use crate::tui::commands::{Action, Verdict};
use crate::tui::overlay::{Field, Tools};
use crate::tui::shared::Shared;

/// `argument` is a server or `server/tool`, and then perhaps on or off. Without it, a list opens.
pub fn switch(argument: &str, shared: &mut Shared) -> Result<()> {
    let app = &mut shared.app;
    ensure!(
        !app.toolbox().servers().is_empty(),
        "there are no tools; add an MCP server as [mcp.NAME] in {}, or start with --mcp-config",
        app.paths().config_file.display()
    );
    if argument.is_empty() {
        shared.open(Tools::default());
        return Ok(());
    }
    let (rule, word) = argument.rsplit_once(' ').unwrap_or(("*", argument));
    let (rule, wanted) = parse_switch(word).map_or((argument, None), |on| (rule.trim(), Some(on)));
    let mut servers = app.toolbox().servers().iter();
    let has_failed =
        servers.any(|it| it.name == rule && matches!(it.state, ServerState::Failed(_)));
    let is_named = |tool: &&Tool| tool.server == rule || tool.path() == rule;
    let mut named = app.toolbox().tools().iter().filter(is_named);
    let on = wanted.unwrap_or(has_failed || !named.any(|tool| app.permissions().is_on(tool)));
    app.tools().switch(rule, on)?;
    if has_failed && on {
        app.tools().restart(rule);
    }
    if shared.overlays.is_empty() {
        let name = if rule == "*" { "Every tool" } else { rule };
        shared.inform(format!("{name} is {} in this session", if on { "on" } else { "off" }));
    }
    Ok(())
}

pub fn answer(verdict: Verdict, shared: &mut Shared) -> Result<()> {
    let answer = match (verdict, shared.app.approval()) {
        (Verdict::Edit, Some(approval)) => {
            let editor = editor(approval.id, approval.arguments);
            shared.open(editor);
            return Ok(());
        }
        (Verdict::Once, _) => Answer::Once,
        (Verdict::Session, _) => Answer::Session,
        (Verdict::Deny | Verdict::Edit, _) => Answer::Deny,
    };
    shared.app.tools().answer(answer)
}

/// Arguments that are refused come back in the editor, with the reason.
pub fn run_edited(question: u64, arguments: &str, shared: &mut Shared) -> Result<()> {
    let stands = shared.app.approval().is_some_and(|approval| approval.id == question);
    ensure!(stands, "that call no longer waits, so nothing was run");
    if let Err(error) = shared.app.tools().answer(Answer::Edited(arguments.into())) {
        shared.open(editor(question, arguments).with_problem(format!("{error:#}")));
    }
    Ok(())
}

fn editor(question: u64, arguments: &str) -> Field {
    let field = Field::line("Arguments", arguments, Action::RunEdited(question));
    field.prose("One JSON object").doing("run once")
}
