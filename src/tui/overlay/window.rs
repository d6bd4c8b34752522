//! The exact text in the model's window, under the settings that shape it.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::{Item, Outcome, Overlay};
use crate::app::{Activity, App, Effective, Update};
use crate::chat::{Keep, MessageId};
use crate::engine::WindowText;
use crate::tui::commands::{Action, Scope};
use crate::tui::look::Look;
use crate::tui::paint;
use crate::tui::text::{self, counted, grouped};
use crate::tui::theme::Theme;
use crate::tui::transcript::Transcript;

const WIDTH: u16 = 124;
const GUTTER: usize = 2;

enum Row {
    Rule(String),
    Text(Range<usize>),
}

/// What the window's text depends on.
type Inputs = (Effective, bool, Activity, Option<MessageId>, Vec<String>);

#[derive(Default)]
pub struct Window {
    settings: Vec<Item>,
    selected: usize,
    /// What decided the text when it was last asked for.
    asked_for: Option<Inputs>,
    window: WindowText,
    problem: Option<String>,
    /// Each with whether it is kept.
    rows: Vec<(Row, bool)>,
    wrapped_to: Option<usize>,
    top: usize,
    area: Rect,
}

impl Window {
    /// The rows that the text has on screen.
    fn page(&self) -> usize {
        usize::from(self.area.height).saturating_sub(self.settings.len() + 3)
    }

    fn wrap(&mut self, columns: usize) {
        let WindowText { text, kept: stretches, usage } = &self.window;
        let in_all = if stretches.len() > 1 { " in all" } else { "" };
        let kept = format!("kept through every swap · {}{in_all}", counted(usage.kept, "token"));
        let mut live = format!("live · {}{in_all}", counted(usage.used - usage.kept, "token"));
        if !usage.hidden.is_empty() {
            live += &format!(" · after {} swapped out", counted(usage.hidden.len(), "message"));
        }
        self.rows.clear();
        let edges = stretches.iter().flat_map(|stretch| [stretch.start, stretch.end]);
        // The figures are totals, so only the first stretch of each kind has them.
        let (mut titles, mut start) = ([Some(live), Some(kept)], 0);
        for (index, end) in edges.chain([text.len()]).enumerate() {
            let (bytes, kept) = (start..end.max(start), index % 2 == 1);
            start = bytes.end;
            if bytes.is_empty() {
                continue;
            }
            let title = titles[usize::from(kept)].take();
            let title = title.unwrap_or(if kept { "kept: pinned" } else { "live" }.into());
            let rows = text::breaks(&text[bytes.clone()], columns).into_iter();
            let rows = rows.map(|row| bytes.start + row.start..bytes.start + row.end);
            let rows = rows.filter(|row| row.start < bytes.end).map(Row::Text);
            self.rows.extend([Row::Rule(title)].into_iter().chain(rows).map(|row| (row, kept)));
        }
    }

    fn line(&self, (row, kept): &(Row, bool), columns: usize, theme: &Theme) -> Line<'static> {
        let style = if *kept { theme.kept } else { theme.accent };
        match row {
            Row::Rule(title) => {
                let title = format!("{} {title} ", if *kept { "■" } else { "━" });
                let rule = "─".repeat(columns.saturating_sub(text::width(&title)));
                Line::from(vec![Span::styled(title, style), Span::styled(rule, theme.muted)])
            }
            Row::Text(bytes) => {
                let (text, after) =
                    (&self.window.text[bytes.clone()], &self.window.text[bytes.end..]);
                let line_end = if after.starts_with(['\r', '\n']) { "↵" } else { "" };
                Line::from(vec![
                    Span::styled(if *kept { "┃ " } else { "│ " }, style),
                    Span::styled(text::shown_from(text, &mut 0), Style::new()),
                    Span::styled(line_end, theme.muted),
                ])
            }
        }
    }

    fn title(&self, theme: &Theme) -> Line<'static> {
        let usage = &self.window.usage;
        let mut title = Line::from("What the model sees".bold());
        if usage.size > 0 {
            let free = grouped(usage.size.saturating_sub(usage.used));
            let figures = format!(" · {}, {free} free", counted(usage.used, "token"));
            title.push_span(Span::styled(figures, theme.muted));
        }
        title
    }
}

fn settings(app: &App) -> Vec<Item> {
    let settings = app.settings();
    let keep = match settings.keep {
        Keep::Auto if settings.raw => "auto: the prompt, up to a quarter of the window".into(),
        Keep::Auto => "auto: the system prompt, the opening and pinned messages".into(),
        Keep::FirstPrompt => "the whole first prompt".into(),
        Keep::Tokens(tokens) => format!("the first {}", counted(tokens, "token")),
    };
    let size = app.model_info().map_or("loading".into(), |info| {
        format!(
            "{}; the model was trained on {}",
            grouped(info.window),
            grouped(info.trained_window)
        )
    });
    let template = match app.chat_template() {
        _ if settings.raw => "none: raw text",
        Some(name) => name,
        None if app.model_file().and_then(|model| app.template_source(&model.spec)).is_some() => {
            "from the flags or the config file"
        }
        None if app.lacks_template() => "none",
        None => "the model's own",
    };
    let (session, tools) = (app.session(), app.toolbox().specs(app.permissions()).len());
    let in_use = [
        session
            .tree
            .summary()
            .map(|(_, it)| Item::new("Summary", &it.text, Action::Summary.into())),
        (!session.note.is_empty()).then(|| Item::new("Note", &session.note, Action::Note.into())),
        (!app.toolbox().servers().is_empty())
            .then(|| Item::new("Tools", format!("{tools} on"), Action::Tools.into())),
    ];
    let always = [
        Item::new(
            "System prompt",
            settings.system.as_deref().unwrap_or("none"),
            Action::System.into(),
        ),
        Item::new("Keep", keep, Action::Keep.into()),
        Item::new("Context size", size, Action::ContextSize.into()),
        Item::new("Template", template, Action::Template.into()),
        Item::new("Recall", if settings.recall { "on" } else { "off" }, Action::Recall.into()),
    ];
    always.into_iter().chain(in_use.into_iter().flatten()).collect()
}

impl Overlay for Window {
    fn scopes(&self) -> &'static [Scope] {
        &[Scope::Lists, Scope::Writing]
    }

    fn act(&mut self, action: Action) -> Outcome {
        let count = self.settings.len().max(1);
        self.top = self.top.saturating_add_signed(action.scrolled_rows(self.page()).unwrap_or(0));
        match action {
            Action::Tune => self.selected = (self.selected + 1) % count,
            Action::Select => self.selected = (self.selected + count - 1) % count,
            Action::Choose => return Outcome::Also(self.settings[self.selected].call.clone()),
            Action::Window => return Outcome::Close,
            _ => {}
        }
        Outcome::Stay
    }

    fn follow(&mut self, app: &mut App, _: &mut Transcript) {
        let loaded = app.model_info().is_some();
        let (settings, leaf) = (settings(app), app.session().tree.leaf());
        let shown = settings.iter().map(|item| item.detail.clone()).collect();
        let now = Some((app.settings().clone(), loaded, app.activity(), leaf, shown));
        if self.asked_for != now {
            self.asked_for = now;
            self.selected = self.selected.min(settings.len() - 1);
            self.settings = settings;
            self.problem = app.context().preview_draft().err().map(|error| error.to_string());
        }
    }

    fn update(&mut self, update: &Update) -> Outcome {
        if let Update::WindowText(window) = update {
            self.problem = window.as_ref().err().cloned();
            self.window = window.clone().unwrap_or_default();
            self.wrapped_to = None;
        }
        Outcome::Stay
    }

    fn layout(&mut self, room: Rect, _: &Look) {
        self.area = paint::centred(room, paint::overlay_width(room, WIDTH), room.height);
        // One column stays free for the mark of a line end.
        let columns = usize::from(self.area.width).saturating_sub(4 + GUTTER + 1).max(2);
        if self.wrapped_to.replace(columns) != Some(columns) {
            self.wrap(columns);
        }
        self.top = self.top.min(self.rows.len().saturating_sub(self.page()));
    }

    fn draw(&self, buffer: &mut Buffer, look: &Look) -> Option<Position> {
        let theme = &look.theme;
        let more = (self.top + self.page() < self.rows.len()).then_some((Action::PageDown, "more"));
        let hints =
            [(Action::Tune, "next setting"), (Action::Choose, "change"), (Action::Stop, "close")];
        let hints: Vec<_> = more.into_iter().chain(hints).collect();
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let inside = paint::frame(buffer, self.area, theme.accent, self.title(theme), hints);
        let (list, body) = paint::split_top(inside, self.settings.len() as u16 + 1);
        let settings: Vec<_> = self.settings.iter().collect();
        Item::draw_list(&settings, Some(self.selected), buffer, list, theme);
        let columns = usize::from(body.width);
        match &self.problem {
            Some(problem) => {
                paint::lines(buffer, body, text::wrap(problem, theme.changed, columns))
            }
            None => {
                let lines = self.rows[self.top..].iter().map(|row| self.line(row, columns, theme));
                paint::lines(buffer, body, lines);
            }
        }
        None
    }
}
