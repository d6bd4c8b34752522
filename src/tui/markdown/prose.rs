//! Paragraphs, headings, lists, quotes and their inline styles.

use pulldown_cmark::{CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use ratatui::style::Style;
use ratatui::text::Span;

use super::Canvas;
use super::table::Table;
use crate::tui::text::{Row, Styled};

/// What a quote or list item puts before its first row, and before the others.
struct Margin {
    first: Option<Span<'static>>,
    rest: Span<'static>,
}

struct Writer<'a> {
    canvas: Canvas<'a>,
    rows: Vec<Row>,
    text: Styled,
    styles: Vec<Style>,
    margins: Vec<Margin>,
    /// The next number of each open list; `None` for bullets.
    lists: Vec<Option<u64>>,
    /// The address of each open link, and where its text starts.
    links: Vec<(CowStr<'a>, usize)>,
    table: Option<Table>,
    source: usize,
}

pub(super) fn render(markdown: &str, canvas: Canvas) -> Vec<Row> {
    let mut writer = Writer {
        canvas,
        rows: Vec::new(),
        text: Styled::default(),
        styles: Vec::new(),
        margins: Vec::new(),
        lists: Vec::new(),
        links: Vec::new(),
        table: None,
        source: 0,
    };
    let options =
        Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH | Options::ENABLE_TASKLISTS;
    for (event, bytes) in Parser::new_ext(markdown, options).into_offset_iter() {
        writer.source = writer.source.max(bytes.start);
        writer.event(event);
    }
    writer.flush();
    if writer.rows.is_empty() {
        // Link definitions make no events, and nothing that a model wrote should vanish.
        return Styled::new(markdown.trim_end(), Style::new()).wrap(canvas.columns);
    }
    // The first row also stands for the markers before its text.
    writer.rows[0].source = 0;
    writer.rows
}

impl<'a> Writer<'a> {
    fn event(&mut self, event: Event<'a>) {
        let theme = self.canvas.theme;
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            Event::Code(code) => self.write(&code, theme.code),
            Event::Text(text)
            | Event::Html(text)
            | Event::InlineHtml(text)
            | Event::InlineMath(text)
            | Event::DisplayMath(text)
            | Event::FootnoteReference(text) => self.write(&text, Style::new()),
            // Models mean their line ends: poems and addresses have no trailing spaces.
            Event::SoftBreak | Event::HardBreak => self.write("\n", Style::new()),
            Event::Rule => {
                self.flush();
                self.write(&"─".repeat(self.columns().min(40)), theme.muted);
                self.flush();
            }
            Event::TaskListMarker(true) => self.write("[x] ", theme.good),
            Event::TaskListMarker(false) => self.write("[ ] ", theme.muted),
        }
    }

    fn start(&mut self, tag: Tag<'a>) {
        let theme = self.canvas.theme;
        let mut style = Style::new();
        match tag {
            Tag::Emphasis => style = style.italic(),
            Tag::Strong | Tag::TableHead => style = style.bold(),
            Tag::Strikethrough => style = style.crossed_out(),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => {
                self.links.push((dest_url, self.text.text().len()));
                style = theme.link;
            }
            Tag::Heading { level, .. } => {
                self.flush();
                let major = level <= HeadingLevel::H2;
                style = if major { theme.heading.underlined() } else { theme.heading };
            }
            Tag::CodeBlock(_) => {
                self.flush();
                style = theme.code;
            }
            Tag::BlockQuote(_) => {
                self.flush();
                self.margins.push(Margin { first: None, rest: Span::styled("▎ ", theme.muted) });
                style = style.italic();
            }
            Tag::List(first) => {
                self.flush();
                self.lists.push(first);
            }
            Tag::Item => {
                let marker = match self.lists.last_mut() {
                    Some(Some(number)) => format!("{}. ", std::mem::replace(number, *number + 1)),
                    _ => "• ".into(),
                };
                let first = Span::styled(marker, theme.accent);
                let rest = Span::raw(" ".repeat(first.width()));
                self.margins.push(Margin { first: Some(first), rest });
            }
            Tag::Table(alignments) => {
                self.flush();
                self.table = Some(Table::new(alignments));
            }
            Tag::TableCell | Tag::TableRow => {}
            _ => self.flush(),
        }
        self.styles.push(self.style().patch(style));
    }

    fn end(&mut self, tag: TagEnd) {
        self.styles.pop();
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => {}
            TagEnd::Link | TagEnd::Image => {
                if let Some((address, start)) = self.links.pop()
                    && self.text.text().get(start..) != Some(&address)
                {
                    self.write(&format!(" ({address})"), self.canvas.theme.muted);
                }
            }
            TagEnd::TableCell => {
                if let Some(table) = &mut self.table {
                    table.push(std::mem::take(&mut self.text));
                }
            }
            TagEnd::Table => {
                if let Some(table) = self.table.take() {
                    self.emit(table.render(self.columns(), self.canvas.theme));
                }
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.flush();
                if self.margins.last().is_some_and(|margin| margin.first.is_some()) {
                    self.emit(vec![Row { source: self.source, ..Row::default() }]);
                }
                self.margins.pop();
            }
            TagEnd::List(_) => drop(self.lists.pop()),
            _ => self.flush(),
        }
    }

    fn style(&self) -> Style {
        self.styles.last().copied().unwrap_or_default()
    }

    fn write(&mut self, text: &str, style: Style) {
        self.text.push(text, self.style().patch(style), self.source);
    }

    /// Deeper margins than these would leave no room for text.
    fn shown_margins(&self) -> usize {
        self.margins.len().min(self.canvas.columns / 6)
    }

    fn columns(&self) -> usize {
        let margins = self.margins[..self.shown_margins()].iter().map(|margin| margin.rest.width());
        self.canvas.columns.saturating_sub(margins.sum())
    }

    fn flush(&mut self) {
        let text = std::mem::take(&mut self.text);
        if !text.text().is_empty() {
            let mut rows = text.wrap(self.columns());
            rows.pop_if(|_| text.text().ends_with('\n'));
            self.emit(rows);
        }
    }

    fn emit(&mut self, rows: Vec<Row>) {
        let shown = self.shown_margins();
        for row in rows {
            let margins = self.margins[..shown].iter_mut();
            let prefix = margins.map(|m| m.first.take().unwrap_or_else(|| m.rest.clone()));
            self.rows.push(row.prefixed(prefix));
        }
    }
}
