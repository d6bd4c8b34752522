//! Paragraphs, headings, lists, quotes and tables. Each line of the source stays a line, with the
//! indentation and the number that it was given.

use ratatui::style::Style;
use ratatui::text::Span;

use super::inline::{self, Piece};
use super::margin::{self, Margin, Mark};
use super::maths::Formula;
use super::table::{self, Table};
use crate::tui::text::{self, Row, Styled};
use crate::tui::theme::Theme;

const LONGEST_RULE: usize = 40;
const FORMULA_INDENT: &str = "  ";

type Role = fn(&Theme) -> Style;

/// GitHub's alerts: quotes that start with `[!NOTE]` or the like.
const ALERTS: [(&str, Role); 5] = [
    ("Note", |theme| theme.accent),
    ("Tip", |theme| theme.good),
    ("Important", |theme| theme.kept),
    ("Warning", |theme| theme.changed),
    ("Caution", |theme| theme.error),
];

enum Content {
    Text(Styled),
    Formula(Formula),
    Table(Table),
    Rule,
}

/// Something that takes whole rows, at any width.
pub struct Element {
    margin: Margin,
    content: Content,
    source: usize,
}

impl Element {
    pub fn rows(&self, columns: usize, theme: &Theme) -> Vec<Row> {
        let row = |line: Span<'static>| Row { line: line.into(), source: self.source };
        let mut rows = self.margin.around(columns, |columns| match &self.content {
            Content::Text(text) => text.wrap(columns),
            Content::Table(table) => table.rows(columns, theme),
            Content::Rule => {
                vec![row(Span::styled("─".repeat(columns.min(LONGEST_RULE)), theme.muted))]
            }
            Content::Formula(Formula { drawn, linear }) => {
                let room = columns.saturating_sub(FORMULA_INDENT.len());
                let lines = match drawn.iter().all(|line| text::width(line) <= room) {
                    true => drawn.iter().map(|line| format!("{FORMULA_INDENT}{line}\n")).collect(),
                    false => linear.clone(),
                };
                let rows = Styled::new(lines.trim_end(), Style::new()).wrap(columns).into_iter();
                rows.map(|row| Row { source: self.source, ..row }).collect()
            }
        });
        // The first row also stands for the markers before its text.
        if let Some(first) = rows.first_mut() {
            first.source = self.source;
        }
        rows
    }

    /// The text that the rows show, before it is wrapped.
    pub fn into_texts(self) -> Vec<Styled> {
        let mut line = self.margin.as_text(self.source);
        match self.content {
            Content::Text(text) => line.append(&text, Style::new()),
            Content::Formula(formula) => line.push(&formula.linear, Style::new(), self.source),
            Content::Table(table) => return table.into_cells().collect(),
            Content::Rule => {}
        }
        vec![line]
    }
}

struct Line<'a> {
    /// All of it but its end.
    whole: &'a str,
    start: usize,
    marks: Vec<Mark<'a>>,
    /// What follows the marks.
    text: &'a str,
}

impl<'a> Line<'a> {
    fn end(&self) -> usize {
        self.start + self.whole.len()
    }

    /// Where a suffix of the line starts in the block.
    fn start_of(&self, suffix: &str) -> usize {
        self.end() - suffix.len()
    }

    fn quotes(&self) -> usize {
        margin::quotes(&self.marks)
    }

    /// The level and the title. An indented `#` is more likely a comment, and `# of` a count.
    fn heading(&self) -> Option<(usize, &'a str)> {
        let level = self.text.bytes().take_while(|&byte| byte == b'#').count();
        let title = self.text[level..].strip_prefix(' ')?.trim_start();
        let is_comment = level == 1 && (!self.marks.is_empty() && self.quotes() == 0);
        let is_count = level == 1 && title.starts_with("of ");
        ((1..=6).contains(&level) && !title.is_empty() && !is_comment && !is_count)
            .then_some((level, title))
    }

    /// The kind of alert that the line starts, and the text after its name.
    fn alert(&self) -> Option<((&'static str, Role), &'a str)> {
        let (name, rest) = self.text.strip_prefix("[!")?.split_once(']')?;
        let alert = ALERTS.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
        (self.quotes() > 0).then_some((alert, rest))
    }

    fn is_text(&self) -> bool {
        !self.text.is_empty()
            && !margin::is_rule(self.text)
            && self.heading().is_none()
            && self.alert().is_none()
    }

    /// Keeps only the first `quotes` quote marks and the indentation: inside maths, `- 7` is no item.
    fn unmark(&mut self, quotes: usize) {
        let (quotes, rest) =
            margin::unquoted(self.whole, quotes).map_or((0, self.whole), |rest| (quotes, rest));
        self.text = rest.trim_start_matches([' ', '\t']);
        self.marks = vec![Mark::Quote; quotes];
        self.marks.push(Mark::Indent(&rest[..rest.len() - self.text.len()]));
    }
}

struct Reader<'a> {
    lines: Vec<Line<'a>>,
    theme: &'a Theme,
    elements: Vec<Element>,
    /// The colour of the alert that the current quote is.
    alert: Option<Style>,
    /// The block is a diff or has lines that start with `+`, so those with `-` are their opposites.
    has_plus: bool,
}

/// With `mid_line`, the block starts inside a line that was too long for the block before.
pub fn read(block: &str, mid_line: bool, theme: &Theme) -> Vec<Element> {
    let (mut lines, mut start) = (Vec::<Line>::new(), 0);
    for line in block.split_inclusive('\n') {
        let whole = line.trim_end_matches(['\n', '\r']);
        let in_quote = lines.last().is_some_and(|above| above.quotes() > 0);
        let (marks, text) = if mid_line && start == 0 {
            (Vec::new(), whole)
        } else {
            margin::split(whole, in_quote)
        };
        lines.push(Line { whole, start, marks, text });
        start += line.len();
    }
    let has_plus = lines
        .iter()
        .any(|line| line.marks.contains(&Mark::Item("+")) || line.whole.starts_with("@@ "));
    let mut reader = Reader { lines, theme, elements: Vec::new(), alert: None, has_plus };
    let mut next = if mid_line { reader.paragraph(0) } else { 0 };
    while next < reader.lines.len() {
        next = reader.element(next);
    }
    reader.elements
}

impl Reader<'_> {
    fn margin(&self, line: &Line) -> Margin {
        // The `- 7` of a sum keeps its sign.
        let bullets = !self.has_plus && line.text.contains(char::is_alphabetic);
        Margin::new(&line.marks, bullets, self.alert.unwrap_or(self.theme.muted), self.theme)
    }

    fn push(&mut self, index: usize, content: Content) {
        let line = &self.lines[index];
        self.elements.push(Element { margin: self.margin(line), content, source: line.start });
    }

    /// Reads the element that starts at this line, and returns the line after it.
    fn element(&mut self, index: usize) -> usize {
        let (line, theme) = (&self.lines[index], self.theme);
        self.alert.take_if(|_| line.quotes() == 0);
        let above = index.checked_sub(1).map(|above| &self.lines[above]);
        let underlines = line.text.starts_with("--") && above.is_some_and(Line::is_text);
        if let Some((level, title)) = line.heading() {
            let style = if level <= 2 { theme.heading.underlined() } else { theme.heading };
            let closing = format!(" {}", &line.text[..level]);
            let text = title.trim_end().strip_suffix(&closing).unwrap_or(title);
            let pieces = inline::paragraph(text, line.start_of(title), style, theme);
            self.push_pieces(index..index + 1, pieces);
        } else if let Some(((name, role), rest)) = line.alert() {
            let mut title = Styled::default();
            title.push(name, role(theme).bold(), line.start_of(line.text));
            title.append(&inline::cell(rest, line.start_of(rest), theme), Style::new());
            self.alert = Some(role(theme));
            self.push(index, Content::Text(title));
        } else if margin::is_rule(line.text) && !underlines {
            self.push(index, Content::Rule);
        } else if self.starts_table(index) {
            return self.table(index);
        } else {
            return self.paragraph(index);
        }
        index + 1
    }

    fn starts_table(&self, index: usize) -> bool {
        let [header, below, ..] = &self.lines[index..] else { return false };
        header.text.contains('|') && table::alignments(below.text).is_some()
    }

    fn table(&mut self, index: usize) -> usize {
        let (header, below) = (&self.lines[index], &self.lines[index + 1]);
        let is_row = |line: &&Line| {
            line.text.contains('|')
                && (line.text.starts_with('|')
                    || line.text.ends_with('|')
                    || !header.text.starts_with('|'))
                && line.quotes() == header.quotes()
                && !margin::starts_item(&line.marks)
        };
        let body = self.lines[index + 2..].iter().take_while(is_row);
        let rows: Vec<_> = [header]
            .into_iter()
            .chain(body)
            .map(|row| (row.text, row.start_of(row.text)))
            .collect();
        let table =
            Table::new(&rows, table::alignments(below.text).unwrap_or_default(), self.theme);
        let next = index + rows.len() + 1;
        self.push(index, Content::Table(table));
        next
    }

    fn paragraph(&mut self, first: usize) -> usize {
        let quotes = self.lines[first].quotes();
        let mut end = first + 1;
        loop {
            let opening = self.lines[end - 1].text;
            if let Some(closer) = inline::unclosed_display(opening) {
                let rest = &mut self.lines[end..];
                let closing = rest
                    .iter()
                    .enumerate()
                    .find_map(|(index, line)| Some((index, line.text.split_once(closer)?.0)));
                let closed = closing.filter(|(_, before)| !inline::ends_in_label(before));
                // Maths that is still being written ends at the next blank line.
                let goes_on =
                    |line: &&Line| opening.starts_with(['$', '\\']) && !line.text.is_empty();
                let count = closed
                    .map_or_else(|| rest.iter().take_while(goes_on).count(), |(last, _)| last + 1);
                rest[..count].iter_mut().for_each(|line| line.unmark(quotes));
                end += count;
            }
            let continues = |line: &Line| {
                line.is_text() && line.quotes() == quotes && !margin::starts_item(&line.marks)
            };
            let is_blank = self.lines[end - 1].text.is_empty();
            if is_blank || !self.lines.get(end).is_some_and(continues) || self.starts_table(end) {
                break;
            }
            end += 1;
        }
        // Spaces in place of the marks keep every byte where it is.
        let start = self.lines[first].start_of(self.lines[first].text);
        let mut text = String::new();
        for line in &self.lines[first..end] {
            text += if line.start > start { "\n" } else { "" };
            text += &" ".repeat(line.start_of(line.text) - start - text.len());
            text += line.text;
        }
        let is_quotation = quotes > 0 && self.alert.is_none();
        let style = if is_quotation { Style::new().italic() } else { Style::new() };
        self.push_pieces(first..end, inline::paragraph(&text, start, style, self.theme));
        end
    }

    /// Gives each piece the margin of the line that it starts on.
    fn push_pieces(&mut self, lines: std::ops::Range<usize>, pieces: Vec<Piece>) {
        let (lines, mut last) = (&self.lines[lines], None);
        for piece in pieces {
            let (source, content) = match piece {
                Piece::Line(text) => (text.source_of(0), Content::Text(text)),
                Piece::Formula(formula, source) => (source, Content::Formula(formula)),
            };
            let index = lines.partition_point(|line| line.start <= source).saturating_sub(1);
            let margin = self.margin(&lines[index]);
            self.elements.push(match last.replace(index) == Some(index) {
                true => Element { margin: margin.continued(), content, source },
                false => Element { margin, content, source: lines[index].start },
            });
        }
    }
}
