//! The top and bottom rows: what is open, and what the model is doing.

use indicatif::{DecimalBytes, HumanDuration};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use super::paint;
use super::shared::Shared;
use super::text::{self, grouped};
use super::theme::Theme;
use crate::app::{Activity, App, Evaluation, ModelState, SessionStatus, Stats, Wait};
use crate::chat::Usage;
use crate::models::{Progress, Resolved};

const SPARKS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];

/// The lists title an empty session by its draft. On screen that would change with every key.
pub fn session_label(app: &App) -> String {
    let session = app.session();
    if session.tree.is_empty() && session.name.is_none() {
        "New session".into()
    } else {
        session.label()
    }
}

pub fn header(app: &App, columns: usize, theme: &Theme) -> Line<'static> {
    let (model, device) = match app.model() {
        ModelState::Ready(info) => {
            let named = info.name.to_lowercase().contains(&info.quantization.to_lowercase());
            let quantization =
                if named { String::new() } else { format!(" {}", info.quantization) };
            (info.name.as_str(), format!("{quantization} · {}", info.device))
        }
        ModelState::Loading { spec, .. }
        | ModelState::Fetching { spec, .. }
        | ModelState::Queued { spec } => (short_name(spec), String::new()),
        ModelState::None | ModelState::Failed { .. } => ("no model", String::new()),
    };
    let device = text::clip(&device, columns * 2 / 5);
    let model = text::clip(model, (columns * 2 / 3).saturating_sub(text::width(&device)));
    let place = if app.server().is_some() { theme.changed } else { theme.muted };
    let right = Line::from(vec![model.into(), Span::styled(device, place)]);

    let unsaved = if app.is_saving() { "" } else { " · not saved" };
    let elsewhere = match app.background_replies() {
        0 => String::new(),
        replies => format!(" · {replies} in background"),
    };
    let others = app.open_sessions().skip(1).map(|session| app.session_status(session.id));
    let asking = match others.filter(|status| *status == SessionStatus::Asking).count() {
        0 => String::new(),
        1 => " · 1 needs approval".into(),
        sessions => format!(" · {sessions} need approval"),
    };
    let marks = unsaved.len() + elsewhere.len() + asking.len();
    let room = columns.saturating_sub(right.width() + marks + 10);
    let left = Line::from(vec![
        Span::styled("nkeep", theme.accent.bold()),
        Span::styled(" · ", theme.muted),
        text::clip(&session_label(app), room).bold(),
        Span::styled(unsaved, theme.changed),
        Span::styled(elsewhere, theme.accent),
        Span::styled(asking, theme.changed.bold()),
    ]);
    text::spread(left, right, columns)
}

/// A server's model keeps the server's name.
fn short_name(spec: &str) -> &str {
    let file_name = spec.rsplit(['/', '\\']).next();
    file_name.filter(|_| Resolved::split_served(spec).is_none()).unwrap_or(spec)
}

pub fn footer(shared: &Shared, columns: usize) -> Line<'static> {
    let marks = marks(shared);
    let mut line = work(&shared.app, columns.saturating_sub(marks.width()), &shared.look.theme);
    let gap = columns.saturating_sub(line.width() + marks.width());
    line.push_span(" ".repeat(gap));
    line.spans.extend(marks.spans);
    line
}

/// What goes on beside the reply.
fn marks(Shared { app, look, serving, .. }: &Shared) -> Line<'static> {
    let serving = serving.as_ref().map(|serving| {
        let address = serving.address();
        let host =
            if address.ip().is_loopback() { String::new() } else { address.ip().to_string() };
        let requests = match app.guest_turns() {
            0 => String::new(),
            count => format!(" ({count})"),
        };
        format!("serving {host}:{}{requests}", address.port())
    });
    let summarising = app.is_summarising().then(|| match app.summary_backlog() {
        Some(messages) => format!("summarising, {messages} to go"),
        None => "summarising".to_owned(),
    });
    let note = (!app.session().note.is_empty()).then(|| "note".to_owned());
    let fetch = app.background_fetch().map(|(_, progress)| match progress {
        Some(report) if report.total > 0 => {
            let stage = report.stage.label().to_lowercase();
            format!("{stage} {}%", report.done * 100 / report.total)
        }
        _ => "fetching a model".to_owned(),
    });
    let marks = [fetch, summarising, note, serving].into_iter().flatten();
    let theme = &look.theme;
    marks
        .flat_map(|mark| [Span::styled(" · ", theme.muted), Span::styled(mark, theme.accent)])
        .collect()
}

/// What the model is doing, and the gauge.
fn work(app: &App, columns: usize, theme: &Theme) -> Line<'static> {
    let stats = app.stats();
    let cells = if columns >= 100 { 16 } else { 8 };
    let progress = |label: &str, fraction: f64, detail: String| {
        let mut line = Line::from(format!("{label} "));
        line.spans.extend(paint::bar(fraction, cells, theme.accent, theme));
        line.push_span(Span::styled(format!(" {detail}"), theme.muted));
        line
    };
    let left = match (app.model(), stats.evaluation) {
        (ModelState::Ready(_), _) if let Some((done, total)) = stats.encoding => {
            let fraction = done as f64 / total.max(1) as f64;
            progress("Encoding the image", fraction, format!("{:.0}%", fraction * 100.0))
        }
        (ModelState::Ready(_), _) if let Some(wait) = app.wait_reason() => {
            let label = match (wait, app.running_tool()) {
                (Wait::Reading { done, total }, _) => {
                    let fraction = done as f64 / total.max(1) as f64;
                    return progress(&wait.to_string(), fraction, String::new());
                }
                (_, Some(tool)) => format!("Running {}", tool.path()),
                _ => wait.to_string(),
            };
            return Span::styled(text::clip(&label, columns), theme.changed).into();
        }
        (ModelState::Queued { .. }, _) => {
            let label = Wait::OtherReplies.to_string();
            return Span::styled(text::clip(&label, columns), theme.changed).into();
        }
        (ModelState::None | ModelState::Failed { .. }, _) => {
            Span::styled("No model is loaded; /model chooses one", theme.changed).into()
        }
        (ModelState::Fetching { progress: Some(report), .. }, _) if report.total > 0 => {
            return progress(
                report.stage.label(),
                report.done as f64 / report.total as f64,
                transfer(report),
            );
        }
        (ModelState::Fetching { spec, progress }, _) => {
            let stage = progress.map_or("Looking up", |report| report.stage.label());
            text::clip(&format!("{stage} {spec}"), columns).into()
        }
        (ModelState::Loading { fraction, .. }, _) => {
            progress("Loading the model", fraction.into(), format!("{:.0}%", fraction * 100.0))
        }
        (_, Some(Evaluation { done, total, swap })) if done < total => {
            let label = if swap { "Swapping context" } else { "Processing the prompt" };
            progress(
                label,
                done as f64 / total as f64,
                format!("{}/{}", grouped(done), grouped(total)),
            )
        }
        _ => speed(stats, app.activity(), cells, theme),
    };
    let right = stats
        .usage
        .as_ref()
        .map(|usage| gauge(usage, stats.draft_overflows, cells, theme))
        .unwrap_or_default();
    // The word goes first when the row is short of room.
    let skip = usize::from(left.width() + right.width() >= columns);
    text::spread(left, right.spans.into_iter().skip(skip).collect(), columns)
}

fn transfer(report: &Progress) -> String {
    let mut detail = format!("{} of {}", DecimalBytes(report.done), DecimalBytes(report.total));
    if let Some(left) = report.time_left() {
        let rate = DecimalBytes(report.bytes_per_second as u64);
        detail += &format!(" · {rate}/s · {:#} left", HumanDuration(left));
    }
    detail
}

fn speed(stats: &Stats, activity: Activity, cells: usize, theme: &Theme) -> Line<'static> {
    let live = activity == Activity::Writing;
    let rate = stats.tokens_per_second.map_or("–".into(), |rate| format!("{rate:.1}"));
    let mut line = Line::from(vec![
        Span::styled(if activity == Activity::Paused { "Paused  " } else { "" }, theme.changed),
        Span::styled(rate, if live { Style::new().bold() } else { Style::new() }),
        Span::styled(" tok/s ", theme.muted),
    ]);
    let recent = stats.history.iter().skip(stats.history.len().saturating_sub(cells));
    // Drawn around the mean, a level for each 8%: from zero, a steady rate is one solid bar.
    let mean = recent.clone().sum::<f64>() / recent.len() as f64;
    let level = |rate: &f64| (2.0 + (rate / mean - 1.0) / 0.08).round().clamp(0.0, 6.0) as usize;
    let sparks: String = recent.map(|rate| SPARKS[level(rate)]).collect();
    line.push_span(Span::styled(sparks, if live { theme.accent } else { theme.muted }));
    if let Some(time) = stats.first_token {
        line.spans
            .extend([Span::styled("  first token ", theme.muted), text::duration(time).into()]);
    }
    line
}

/// Kept, live and free, told apart by shape as well as by colour.
fn gauge(usage: &Usage, overflows: bool, cells: usize, theme: &Theme) -> Line<'static> {
    let cells_for = |tokens: usize| (tokens * cells).div_ceil(usage.size.max(1)).min(cells);
    let over = if overflows && usage.used <= usage.size { "over " } else { "" };
    let (kept, used) = (cells_for(usage.kept), cells_for(usage.used));
    let live =
        used.saturating_sub(kept).max(usize::from(usage.used > usage.kept)).min(cells - kept);
    Line::from(vec![
        Span::styled("context ", theme.muted),
        Span::styled("■".repeat(kept), theme.kept),
        Span::styled("━".repeat(live), if overflows { theme.error } else { theme.accent }),
        Span::styled("─".repeat(cells - kept - live), theme.muted),
        Span::styled(
            format!(" {over}{}", grouped(usage.used)),
            if overflows { theme.error } else { Style::new() },
        ),
        Span::styled(format!("/{}", grouped(usage.size)), theme.muted),
    ])
}
