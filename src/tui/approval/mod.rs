//! Asks the user to approve a tool call.
//!
//! The question comes at a moment that the model chooses, so it never takes the focus: letters and
//! pastes still go to the draft. No answer is selected at first, and none but Deny is taken until
//! the question has been on screen for a while with no typing.

mod exact;

use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use exact::ExactText;

use super::commands::{Action, Verdict};
use super::look::Look;
use super::overlay::{Item, Outcome};
use super::{paint, text};
use crate::app::Approval;

const QUIET: Duration = Duration::from_millis(500);
const ANSWERS: [(Verdict, &str); 4] = [
    (Verdict::Once, "Allow once"),
    (Verdict::Session, "Allow this tool for this session"),
    (Verdict::Edit, "Edit the arguments"),
    (Verdict::Deny, "Deny"),
];
/// The frame, and the blank row above the answers.
const MARGIN_ROWS: u16 = 3;
const WIDEST: u16 = 124;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Readiness {
    Unseen,
    QuietSince(Instant),
    /// Frames are drawn only while the terminal takes them, so the next proves that it shows this.
    AfterNextFrame,
    Ready,
}

pub struct Question {
    id: u64,
    title: String,
    description: String,
    /// The tool's name, and then its arguments.
    call: ExactText,
    top: usize,
    readiness: Readiness,
    selected: Option<usize>,
    /// The arrows and Enter have no other job.
    has_arrows: bool,
    area: Rect,
    text: Rect,
}

impl Question {
    pub fn new(Approval { id, tool, arguments, index, count }: Approval) -> Self {
        let place = if count > 1 { format!(" · {} of {count}", index + 1) } else { String::new() };
        Self {
            id,
            title: format!("Allow this tool call?{place}"),
            description: tool.spec.description.clone(),
            call: ExactText::new(&tool.path(), arguments),
            top: 0,
            readiness: Readiness::Unseen,
            selected: None,
            has_arrows: false,
            area: Rect::ZERO,
            text: Rect::ZERO,
        }
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    /// The user is busy with something else, so the wait starts again.
    pub fn disturb(&mut self) {
        self.selected = None;
        if self.readiness != Readiness::Unseen {
            self.readiness = Readiness::QuietSince(Instant::now());
        }
    }

    pub fn next_tick(&self) -> Option<Instant> {
        let Readiness::QuietSince(start) = self.readiness else { return None };
        Some(start + QUIET)
    }

    pub fn tick(&mut self, now: Instant) {
        if self.next_tick().is_some_and(|due| due <= now) {
            self.readiness = Readiness::AfterNextFrame;
        }
    }

    /// `None` if the action is for another view.
    pub fn act(&mut self, action: Action) -> Option<Outcome> {
        let (is_ready, page) = (self.readiness == Readiness::Ready, self.page() as isize);
        let last = ANSWERS.len() - 1;
        let verdict = match (action, self.selected) {
            _ if self.readiness == Readiness::Unseen => return None,
            (Action::PageUp, _) => return self.scroll(-page),
            (Action::PageDown, _) => return self.scroll(page),
            (Action::Previous | Action::Next, selected) if self.has_arrows => {
                let (first, step) = if action == Action::Next { (0, 1) } else { (last, last) };
                let next = selected.map_or(first, |row| (row + step) % ANSWERS.len());
                self.selected = is_ready.then_some(next);
                return Some(Outcome::Stay);
            }
            (Action::Choose, Some(row)) => ANSWERS[row].0,
            (Action::Approve(verdict), _) if is_ready || verdict == Verdict::Deny => verdict,
            _ => return None,
        };
        Some(Outcome::Also(Action::Approve(verdict).into()))
    }

    pub fn contains(&self, position: Position) -> bool {
        self.area.contains(position)
    }

    /// `None` if all of the call shows.
    pub fn scroll(&mut self, rows: isize) -> Option<Outcome> {
        let hidden = self.call.rows().saturating_sub(self.text.height.into());
        self.top = self.top.saturating_add_signed(rows).min(hidden);
        (hidden > 0).then_some(Outcome::Stay)
    }

    fn page(&self) -> usize {
        self.text.height.into()
    }

    /// Takes its rows from the bottom of `room`, and returns the rest.
    pub fn layout(&mut self, room: Rect, has_arrows: bool, is_covered: bool) -> Rect {
        let width = room.width.min(WIDEST);
        self.call.wrap(width.saturating_sub(4).into());
        let around = MARGIN_ROWS + ANSWERS.len() as u16;
        let wanted = (self.call.rows() + usize::from(around)).min(room.height.into());
        let (rest, area) = paint::split_bottom(room, wanted as u16);
        self.area = Rect { width, ..area };
        let inside = self.area.inner(ratatui::layout::Margin::new(2, 1));
        let rows = area.height.saturating_sub(around).max(inside.height.div_ceil(2));
        self.text = paint::split_top(inside, rows.min(self.call.rows().min(9999) as u16)).0;
        self.scroll(0);
        self.has_arrows = has_arrows;
        self.readiness = match self.readiness {
            _ if is_covered || self.text.is_empty() => Readiness::Unseen,
            Readiness::Unseen => Readiness::QuietSince(Instant::now()),
            Readiness::AfterNextFrame => Readiness::Ready,
            readiness => readiness,
        };
        self.selected.take_if(|_| self.readiness != Readiness::Ready);
        rest
    }

    pub fn draw(&self, buffer: &mut Buffer, look: &Look) {
        let (theme, is_ready) = (&look.theme, self.readiness == Readiness::Ready);
        let below = self.call.rows().saturating_sub(self.top + self.page());
        let arrows = [(Action::Next, "select"), (Action::Choose, "answer")];
        let arrows = arrows.into_iter().filter(|_| is_ready && self.has_arrows);
        let more = (below > 0).then_some((Action::PageDown, "more"));
        let hints: Vec<_> = more.into_iter().chain(arrows).collect();
        let hints = look.hints(&hints, self.area.width.saturating_sub(6).into());
        let title = self.title.as_str().bold().into();
        let inside = paint::frame(buffer, self.area, theme.changed, title, hints);

        let row = |index| self.call.line(index, &self.description, theme);
        paint::lines(buffer, self.text, (self.top..self.call.rows()).map(row));
        let (gap, list) = paint::split_top(paint::split_top(inside, self.text.height).1, 1);
        if below > 0 {
            let more = format!("↓ {} of the arguments below", text::counted(below, "more row"));
            paint::lines(buffer, gap, [Line::from(Span::styled(more, theme.changed.bold()))]);
        }
        let key = |verdict| look.keymap.first(Action::Approve(verdict)).unwrap_or_default();
        let width = ANSWERS.iter().map(|&(verdict, _)| key(verdict).len()).max().unwrap_or(0);
        let answers = ANSWERS.map(|(verdict, label)| {
            let label = format!("{:width$}  {label}", key(verdict));
            Item::new(label, "", Action::Approve(verdict).into())
        });
        Item::draw_list(&answers.each_ref(), self.selected, buffer, list, theme);
        buffer.set_style(list, if is_ready { Style::new() } else { theme.muted });
    }
}
