//! The rows between the transcript and the composer: notices, warnings and the queue.

use ratatui::style::Style;
use ratatui::text::Line;

use super::commands::{Action, Command, Keymap};
use super::look::Look;
use super::text;
use crate::app::{Activity, App};
use crate::chat::Part;

const EXCERPTS: &str = "This is more than the window holds, so the model will see only the excerpts \
    that bear on your question. To have it read everything in parts, put /whole before your request";
const MOST_NOTICES: usize = 3;
const MOST_ROWS_OF_A_NOTICE: usize = 4;

#[derive(Debug, PartialEq, Eq)]
enum Notice {
    Info(String),
    Error(String),
}

/// Each is shown until the user's next command. What lasts only as long as some state does is not
/// kept here, but read from the app for each frame.
#[derive(Default)]
pub struct Notices(Vec<Notice>);

impl Notices {
    pub fn inform(&mut self, text: String) {
        self.push(Notice::Info(text));
    }

    pub fn error(&mut self, text: String) {
        self.push(Notice::Error(text));
    }

    fn push(&mut self, notice: Notice) {
        self.0.retain(|earlier| *earlier != notice);
        if self.0.len() == MOST_NOTICES {
            self.0.remove(0);
        }
        self.0.push(notice);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// `reads_whole` says that the draft starts with `/whole`.
    pub fn lines(
        &self,
        app: &App,
        look: &Look,
        columns: usize,
        reads_whole: bool,
    ) -> Vec<Line<'static>> {
        let theme = &look.theme;
        let mut lines = Vec::new();
        let mut add = |label: &str, message: &str, style: Style| {
            let message = text::clip(message, columns * MOST_ROWS_OF_A_NOTICE);
            lines.extend(text::wrap(&format!("{label} {message}"), style, columns));
        };
        for notice in &self.0 {
            match notice {
                Notice::Info(message) => add("›", message, theme.accent),
                Notice::Error(message) => add("✗", message, theme.error),
            }
        }
        if app.is_importing() {
            add("›", "Importing in the background; quitting cancels it", theme.accent);
        }
        for hint in [loop_hint(app, look), blocker_hint(app, look)].into_iter().flatten() {
            add("!", &hint, theme.changed);
        }
        if let Some(warning) = app.save_warning() {
            add("✗ Not saved yet:", warning, theme.error);
        }
        // An error may be this same problem, met by sending.
        let has_error = self.0.iter().any(|notice| matches!(notice, Notice::Error(_)));
        // While another model is on its way, the problem is the last one's.
        let applies = !has_error && app.model_info().is_some();
        if let Some(problem) = app.stats().draft_problem.as_ref().filter(|_| applies) {
            add("!", problem, theme.changed);
        }
        if draft_is_excerpted(app) && !reads_whole {
            add("!", EXCERPTS, theme.changed);
        }
        if let [first, rest @ ..] = app.queued() {
            let more =
                if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            let first = text::clip(typed_text(first.parts()), columns.saturating_sub(24));
            add("Queued:", &(first + &more), theme.muted);
        }
        lines
    }
}

/// What the user wrote, rather than the files before it.
pub fn typed_text<'a>(mut parts: impl Iterator<Item = Part<'a>>) -> &'a str {
    let typed = |part| if let Part::Text(text) = part { Some(text) } else { None };
    parts.find_map(typed).unwrap_or("an attachment")
}

fn draft_is_excerpted(app: &App) -> bool {
    let is_drafted = app.activity() == Activity::Idle && !app.draft_content().is_empty();
    let usage = app.stats().usage.as_ref().filter(|usage| !usage.excerpted.is_empty());
    is_drafted
        && usage.is_some_and(|usage| usage.excerpted.contains(&app.session().tree.branch().len()))
}

/// The key for an action, or else its command.
fn way_to(action: Action, look: &Look) -> String {
    let usage = || Command::of(action).map(Command::usage).unwrap_or_default();
    let key = look.keymap.while_writing(action).unwrap_or_else(usage);
    format!("{key}{}", Keymap::other_way(&key, action))
}

fn blocker_hint(app: &App, look: &Look) -> Option<String> {
    let blockers = app.blockers();
    // The others will end by themselves.
    let named = blockers.iter().find(|it| it.is_endless).or(blockers.first())?;
    let endless = if named.is_endless { "endless " } else { "" };
    let more = match blockers.len() - 1 {
        0 => String::new(),
        more => format!(" and {more} more"),
    };
    Some(format!(
        "This session needs another model, window size or template, and waits for the {endless}reply \
         in “{}”{more}. To stop that, go there with {} and press {}",
        text::clip(&named.label, 40),
        way_to(Action::Open, look),
        way_to(Action::Stop, look),
    ))
}

fn loop_hint(app: &App, look: &Look) -> Option<String> {
    let key = |action| way_to(action, look);
    let remedy = || format!("{} turns up the penalties", key(Action::BreakLoop));
    let resume = || format!("{} goes on as it is", key(Action::Pause));
    // A comparison keeps to its settings, so the remedy would not reach it.
    let keys = match (app.activity() == Activity::Paused, app.comparison().is_some()) {
        _ if !app.stats().looping => return None,
        (false, true) => return None,
        (false, false) => return Some(format!("The reply is repeating itself; {}", remedy())),
        (true, true) => resume(),
        (true, false) => format!("{} and goes on, {}", remedy(), resume()),
    };
    Some(format!("Paused, as the reply is repeating itself. {keys}, {} stops", key(Action::Stop)))
}
