//! The next token's candidates: what the model makes of each, and what sampling leaves of it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::{Style, Stylize};
use ratatui::text::{Line, Span};

use crate::chat::Vocabulary;
use crate::sampling::{Candidate, TokenId};
use crate::tui::theme::Theme;
use crate::tui::{odds, paint, text};

/// A blank row and the titles.
const HEAD_ROWS: u16 = 2;

pub fn rows_wanted(room: u16) -> u16 {
    HEAD_ROWS + (room / 3).clamp(5, 12)
}

pub fn fit(area: Rect) -> bool {
    area.width > 0 && area.height > HEAD_ROWS
}

pub enum Bars<'a> {
    /// Why there are none.
    Absent(String),
    Live {
        candidates: &'a [Candidate],
        /// The one that was taken, once it is known.
        drawn: Option<TokenId>,
        vocabulary: &'a Vocabulary,
    },
}

impl Bars<'_> {
    pub fn draw(&self, buffer: &mut Buffer, area: Rect, theme: &Theme) {
        if !fit(area) {
            return;
        }
        let columns = usize::from(area.width);
        let names = columns.saturating_sub(24).clamp(12, 18);
        let mut title = Line::from(text::pad("Next token", names).bold());
        let body = match *self {
            Self::Absent(ref why) => text::wrap(why, theme.muted, columns),
            Self::Live { candidates, drawn, vocabulary } => {
                title.push_span(Span::styled("model sampled", theme.muted));
                let line = |candidate: &Candidate| {
                    let id = candidate.id;
                    let name = text::pad(
                        &odds::label(id, &vocabulary.text(id), Some(vocabulary)),
                        names - 2,
                    );
                    row(candidate, name, drawn == Some(id), columns, theme)
                };
                shortlist(candidates, (area.height - HEAD_ROWS).into()).map(line).collect()
            }
        };
        paint::lines(buffer, area, [Line::default(), title].into_iter().chain(body));
    }
}

/// The `rows` that matter most to the model or to the draw, in the model's order. The last
/// gives way to the likeliest that was cut, so that a filter at work always shows.
fn shortlist(candidates: &[Candidate], rows: usize) -> impl Iterator<Item = &Candidate> {
    let weight = |index: usize| candidates[index].model_p.max(candidates[index].sampled_p);
    let mut kept: Vec<_> = (0..candidates.len()).collect();
    kept.sort_by(|&a, &b| weight(b).total_cmp(&weight(a)));
    let first_cut = kept.iter().position(|&index| candidates[index].cut.is_some());
    if let Some(place) = first_cut.filter(|&place| place >= rows && rows > 2) {
        kept.swap(rows - 1, place);
    }
    kept.truncate(rows);
    kept.sort_unstable();
    kept.into_iter().map(|index| &candidates[index])
}

fn row(
    &Candidate { model_p, sampled_p, cut, .. }: &Candidate,
    name: String,
    drawn: bool,
    columns: usize,
    theme: &Theme,
) -> Line<'static> {
    let name_style = match cut {
        _ if drawn => theme.selected,
        Some(_) => theme.muted,
        None => Style::new(),
    };
    let mut line = Line::from(vec![
        Span::styled(if drawn { "› " } else { "  " }, theme.accent),
        Span::styled(name, name_style),
        Span::styled(format!("{:>5} ", odds::percent(model_p)), theme.muted),
    ]);
    if let Some(stage) = cut {
        line.spans
            .extend([Span::styled("   ✗ ", theme.error), Span::styled(stage.name(), theme.muted)]);
        return line;
    }
    line.push_span(format!("{:>4} ", odds::percent(sampled_p)));
    let track = columns.saturating_sub(line.width());
    let bar = odds::bar(sampled_p, track);
    // What sampling took from the model's probability.
    let lost = ((model_p * track as f32).round() as usize).saturating_sub(bar.chars().count());
    line.spans
        .extend([Span::styled(bar, theme.accent), Span::styled("┄".repeat(lost), theme.muted)]);
    line
}
