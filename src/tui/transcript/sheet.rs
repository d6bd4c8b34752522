//! The branch as one long sheet of rows, made as they are asked for.

use std::collections::HashMap;
use std::rc::Rc;

use ratatui::text::Line;

use super::message::{MessageView, Section};
use super::page::{Options, Page};
use super::thumbnail::Thumbnail;
use super::thumbnails::Thumbnails;
use super::{folds, marks};
use crate::chat::MessageId;
use crate::tui::markdown::Canvas;
use crate::tui::text::Row;

/// A row of the sheet. It stays valid while text is added below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Spot {
    pub depth: usize,
    pub section: Section,
    row: usize,
}

impl Spot {
    pub fn start_of(depth: usize) -> Self {
        Self { depth, section: Section::Gap, row: 0 }
    }
}

pub struct Sheet<'a> {
    pub page: Page<'a>,
    pub canvas: Canvas<'a>,
    options: Options,
    anchor: Option<Spot>,
    earlier: HashMap<MessageId, MessageView>,
    views: HashMap<MessageId, MessageView>,
    thumbnails: &'a mut Thumbnails,
}

fn as_rows(lines: Vec<Line<'static>>) -> Rc<Vec<Rc<Row>>> {
    Rc::new(lines.into_iter().map(|line| Rc::new(Row { line, source: 0 })).collect())
}

impl<'a> Sheet<'a> {
    /// The branch must not be empty. `earlier` holds the views of the last layout.
    pub fn new(
        page: Page<'a>,
        canvas: Canvas<'a>,
        options: Options,
        anchor: Option<Spot>,
        earlier: HashMap<MessageId, MessageView>,
        thumbnails: &'a mut Thumbnails,
    ) -> Self {
        Self { page, canvas, options, anchor, earlier, views: HashMap::new(), thumbnails }
    }

    pub fn into_views(self) -> HashMap<MessageId, MessageView> {
        self.views
    }

    fn view(&mut self, depth: usize) -> &mut MessageView {
        let message = &self.page.tree.branch()[depth];
        self.views.entry(message.id).or_insert_with(|| {
            let mut view = self.earlier.remove(&message.id).unwrap_or_default();
            let writing = self.page.writing == Some(message.id);
            view.update(message, writing, self.options.source || self.page.raw);
            // Reasoning does not fold away under someone who has scrolled up to read it.
            let being_read = view.unfolded && self.anchor.is_some();
            view.unfolded = self.options.reasoning || view.thinking || being_read;
            view
        })
    }

    fn rows(&mut self, Spot { depth, section, .. }: Spot) -> Rc<Vec<Rc<Row>>> {
        let (page, canvas, is_open) = (self.page, self.canvas, self.options.reasoning);
        let message = &page.tree.branch()[depth];
        let view = self.view(depth);
        let lines = match section {
            Section::Folded(block) => return view.reasoning.rows(&message.text, block, canvas),
            Section::Answer(block) => return view.answer.rows(&message.text, block, canvas),
            Section::Gap => marks::gap(page, depth, canvas),
            Section::Head => vec![marks::head(page, depth, canvas)],
            Section::Labels => {
                let labels = view.labels.get_or_insert_with(|| {
                    let mut lines = folds::recalled(message, page.tree, is_open, canvas);
                    lines.extend(folds::attachments(message, is_open, canvas));
                    as_rows(lines)
                });
                return labels.clone();
            }
            Section::Picture(index) => {
                let image = view.images.get(index).cloned();
                return image.map(|image| self.thumbnails.rows(&image)).unwrap_or_default();
            }
            Section::Thought => Vec::from_iter(marks::thought(page, message, view, canvas)),
            Section::Break => {
                let above = view.reasoning.blocks() + view.images.len() > 0;
                Vec::from_iter((above && view.answer.blocks() > 0).then(Default::default))
            }
            Section::Calls => {
                let unfinished = view.unfinished_call(message);
                let make = || as_rows(folds::calls(message, unfinished, is_open, canvas));
                return view.calls.get_or_insert_with(make).clone();
            }
            Section::Foot => marks::foot(page, message, view, canvas),
        };
        as_rows(lines)
    }

    /// The thumbnail whose first row this is.
    pub fn thumbnail_from(&mut self, spot: Spot) -> Option<Rc<Thumbnail>> {
        let (Section::Picture(index), 0) = (spot.section, spot.row) else { return None };
        let image = self.view(spot.depth).images.get(index)?.clone();
        self.thumbnails.get(&image)
    }

    /// The first row of the next section.
    fn after(&mut self, spot: Spot) -> Option<Spot> {
        match self.view(spot.depth).after(spot.section) {
            Some(section) => Some(Spot { section, row: 0, ..spot }),
            None => Some(Spot::start_of(spot.depth + 1))
                .filter(|next| next.depth < self.page.tree.branch().len()),
        }
    }

    /// Just past the last row of the section before.
    fn before(&mut self, spot: Spot) -> Option<Spot> {
        let spot = match self.view(spot.depth).before(spot.section) {
            Some(section) => Spot { section, ..spot },
            None => Spot { depth: spot.depth.checked_sub(1)?, section: Section::Foot, row: 0 },
        };
        Some(Spot { row: self.rows(spot).len(), ..spot })
    }

    /// `rows` further down, or up, as far as the sheet goes.
    pub fn walk(&mut self, mut spot: Spot, rows: isize) -> Spot {
        let mut row = (spot.row.min(self.rows(spot).len()) as isize).saturating_add(rows);
        while row < 0
            && let Some(before) = self.before(spot)
        {
            (spot, row) = (before, row + before.row as isize);
        }
        while let length = self.rows(spot).len() as isize
            && row >= length
            && let Some(after) = self.after(spot)
        {
            (spot, row) = (after, row - length);
        }
        Spot { row: row.max(0) as usize, ..spot }
    }

    /// The top row of a screen that ends with the last row.
    pub fn last_screen(&mut self, height: usize) -> Spot {
        let depth = self.page.tree.branch().len() - 1;
        self.walk(Spot { depth, section: Section::Foot, row: usize::MAX }, -(height as isize))
    }

    pub fn rows_from(&mut self, top: Spot, count: usize) -> Vec<(Spot, Rc<Row>)> {
        let (mut found, mut next) = (Vec::with_capacity(count), Some(top));
        while let Some(spot) = next
            && found.len() < count
        {
            let rows = self.rows(spot);
            let rows = rows.iter().enumerate().skip(spot.row).take(count - found.len());
            found.extend(rows.map(|(row, content)| (Spot { row, ..spot }, content.clone())));
            next = self.after(spot);
        }
        found
    }

    /// The top row nearest to `top` that shows the start of the message.
    pub fn showing(&mut self, id: MessageId, top: Spot, height: usize) -> Option<Spot> {
        let head = Spot { depth: self.page.tree.depth(id)?, section: Section::Head, row: 0 };
        let highest = self.walk(head, -(height as isize * 2 / 3));
        Some(top.max(highest).min(self.walk(head, -1)))
    }

    pub fn spot_of(&mut self, id: MessageId, byte: usize) -> Option<Spot> {
        let depth = self.page.tree.depth(id)?;
        let section = self.view(depth).section_at(byte);
        let Some(section) = section.filter(|_| byte > 0) else {
            return Some(Spot::start_of(depth));
        };
        let spot = Spot { depth, section, row: 0 };
        let rows = self.rows(spot);
        let row = rows.iter().rposition(|row| self.offset(spot, row).is_some_and(|at| at <= byte));
        Some(Spot { row: row.unwrap_or(0), ..spot })
    }

    /// Where the row starts in its message's text.
    pub fn offset(&mut self, spot: Spot, row: &Row) -> Option<usize> {
        let start = self.view(spot.depth).start_of(spot.section)?;
        // Maths can be longer than its source.
        Some(self.page.tree.branch()[spot.depth].text.floor_char_boundary(start + row.source))
    }
}
