//! Collects the text of a PDF page as it is drawn. A PDF has only glyphs at places, so spaces and
//! line ends come from the gaps between them.

use hayro::hayro_interpret::font::{Glyph, GlyphRun};
use hayro::hayro_interpret::hayro_cmap::{BfString, WritingMode};
use hayro::hayro_interpret::{
    BlendMode, ClipPath, Device, DrawMode, DrawProps, Image, ImageDrawProps, SoftMask,
};
use hayro::hayro_syntax::object::{Dict, String as PdfString};
use hayro::kurbo::{Affine, BezPath, Point, Vec2};
use unicode_normalization::UnicodeNormalization;

use super::indentation::Margin;
use super::line::{Cell, Line};
use super::message::PageKind;

/// The units of a glyph's own coordinates.
const EM: f64 = 1000.0;
/// Gaps, in units of the font's size.
const WORD_GAP: f64 = 0.13;
const COLUMN_GAP: f64 = 1.5;
const LINE_GAP: f64 = 0.6;
const PARAGRAPH_GAP: f64 = 1.7;
/// A scanner's stamp or a page number has fewer letters.
const FEWEST_LETTERS: usize = 40;
/// A page with this many shapes and no text is a drawing, or text that was turned into outlines.
const FEWEST_SHAPES: usize = 20;
/// TeX draws these over a letter, and each stands for the combining mark beside it.
const ACCENTS: [(&str, char); 8] = [
    ("`", '\u{300}'),
    ("´", '\u{301}'),
    ("ˆ", '\u{302}'),
    ("˜", '\u{303}'),
    ("¨", '\u{308}'),
    ("˚", '\u{30a}'),
    ("ˇ", '\u{30c}'),
    ("¸", '\u{327}'),
];

#[derive(Default)]
pub struct PageText {
    text: String,
    /// The text of each glyph of the line that is being drawn.
    line: Vec<String>,
    /// Those of the line, and the spaces that it starts with.
    cells: Vec<Cell>,
    leading_spaces: usize,
    lines: Vec<Line>,
    /// Steps forwards on this line, less steps backwards.
    progress: isize,
    last: Option<Place>,
    /// For each open stretch of marked content, any text that the file gives for its glyphs.
    replacements: Vec<Option<String>>,
    unknown_glyphs: usize,
    shapes: usize,
    image_area: f64,
}

#[derive(Clone, Copy)]
struct Place {
    start: Point,
    end: Point,
    /// One unit along the line.
    direction: Vec2,
    size: f64,
}

impl PageText {
    /// A smaller image is a logo, and a larger one a background or the scan under recognised text.
    pub fn has_figure(&self, page_area: f64) -> bool {
        (0.03..0.8).contains(&(self.image_area / page_area))
    }

    pub fn finish(mut self, page_area: f64, margin: &mut Margin) -> (PageKind, String) {
        self.end_line();
        let letters = self.text.chars().filter(|c| c.is_alphanumeric()).count();
        let is_picture = self.image_area > page_area / 2.0 && letters < FEWEST_LETTERS;
        let shows_something = self.image_area > 0.0 || self.shapes >= FEWEST_SHAPES;
        let kind = match letters {
            _ if self.unknown_glyphs > letters => return (PageKind::Scan, String::new()),
            _ if is_picture => PageKind::Scan,
            0 if shows_something => PageKind::Scan,
            0 => PageKind::Blank,
            _ => PageKind::Text,
        };
        let text = margin.indent(&self.text, &self.lines);
        (kind, text.trim_start_matches('\n').trim_end().nfc().collect())
    }

    fn add(&mut self, mut text: String, place: Place) {
        if let Some(last) = self.last.replace(place) {
            let (step, size) = (place.start - last.end, place.size.max(last.size));
            let (along, across) = (step.dot(last.direction), step.cross(last.direction).abs());
            let behind = (last.start - place.end).dot(last.direction);
            let is_in_place = (place.start - last.start).hypot() < 0.05 * size;
            if across > LINE_GAP * size {
                self.end_line();
                self.text.push_str(if across > PARAGRAPH_GAP * size { "\n\n" } else { "\n" });
            } else if is_in_place && self.line.last() == Some(&text) {
                // Drawn twice, to look bold or outlined.
                return;
            } else if along > COLUMN_GAP * size {
                // Otherwise the cells of a table would run together.
                self.line.pop_if(|last| last == " ");
                self.push("\t".into());
            } else if along.max(behind) > WORD_GAP * size {
                self.push(" ".into());
            } else if place.is_raised_from(last) && self.starts_exponent(&text) {
                self.push("^".into());
            } else if let Some(mark) = self.accent().filter(|_| along < -0.2 * size) {
                self.line.pop();
                text = format!("{}{mark}", text.replace('ı', "i"));
            }
            self.progress += if along > behind { 1 } else { -1 };
        }
        if text.starts_with(|c: char| c.is_ascii_graphic()) {
            self.cells.push(place.cell(text.len()));
        }
        self.leading_spaces += usize::from(text == " " && self.line.is_empty());
        self.push(text);
    }

    /// Without a mark, ten to the sixth would read as 106.
    fn starts_exponent(&self, text: &str) -> bool {
        self.line.last().is_some_and(|last| last.ends_with(char::is_numeric))
            && text.starts_with(|c: char| c.is_ascii_digit() || "-−".contains(c))
    }

    fn accent(&self) -> Option<char> {
        let last = self.line.last()?;
        ACCENTS.iter().find(|(accent, _)| accent == last).map(|(_, mark)| *mark)
    }

    fn push(&mut self, text: String) {
        if text != " " || self.line.last().is_some_and(|last| last != " " && last != "\t") {
            self.line.push(text);
        }
    }

    /// Arabic and Hebrew that were drawn from left to right are put in the order of reading.
    fn end_line(&mut self) {
        let mut line = std::mem::take(&mut self.line);
        let is_rtl = |glyph: &String| glyph.chars().any(is_right_to_left);
        let is_ltr = |glyph: &String| !is_rtl(glyph) && glyph.chars().any(char::is_alphanumeric);
        let count = |is: &dyn Fn(&String) -> bool| line.iter().filter(|glyph| is(glyph)).count();
        let (rtl, ltr) = (count(&is_rtl), count(&is_ltr));
        if std::mem::take(&mut self.progress) > 0 && rtl > 0 {
            if rtl > ltr {
                line.reverse();
                reverse_runs(&mut line, is_ltr, is_rtl);
            } else {
                reverse_runs(&mut line, is_rtl, is_ltr);
            }
        }
        let (line, cells) = (line.concat(), std::mem::take(&mut self.cells));
        let (line, spaces) = (line.trim(), std::mem::take(&mut self.leading_spaces));
        let start = self.text.len();
        if spaces > 1 && !line.is_empty() {
            self.text.push_str(&" ".repeat(spaces));
        }
        self.lines.push(Line::new(line, &cells, start..self.text.len()));
        self.text.push_str(line);
    }

    fn text_of(&mut self, glyph: &Glyph) -> String {
        if let Some(replacement) = self.replacements.iter_mut().flatten().next() {
            return plain(&std::mem::take(replacement));
        }
        match (glyph.as_unicode(), glyph, char::from_u32(glyph.char_code())) {
            (Some(BfString::Char(character)), ..) => plain(&character.to_string()),
            (Some(BfString::String(text)), ..) => plain(&text),
            // TeX's bitmap fonts name no characters, but have most of them where ASCII does.
            (None, Glyph::Type3(_), Some(code @ '!'..='~')) => code.into(),
            (None, Glyph::Type3(_), Some(code @ '\x0b'..='\x0f')) => {
                ["ff", "fi", "fl", "ffi", "ffl"][code as usize - 0x0b].into()
            }
            _ => {
                self.unknown_glyphs += 1;
                char::REPLACEMENT_CHARACTER.into()
            }
        }
    }
}

/// Ligatures and Arabic letter forms become their letters, so that words can be searched for.
fn plain(text: &str) -> String {
    let is_form = |c| matches!(c, '\u{fb00}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}');
    let text: String = if text.contains(is_form) { text.nfkc().collect() } else { text.into() };
    // Word and LibreOffice take these bullets from a symbol font's private range.
    let text = text.replace(['\u{f0b7}', '\u{f0a7}'], "•");
    text.replace(char::is_whitespace, " ").replace(char::is_control, "")
}

fn is_right_to_left(character: char) -> bool {
    matches!(character, '\u{590}'..='\u{8ff}') && !character.is_numeric()
}

/// Reverses each stretch from one `inside` glyph to the last before an `outside` one.
fn reverse_runs(
    line: &mut [String],
    inside: impl Fn(&String) -> bool,
    outside: impl Fn(&String) -> bool,
) {
    for run in line.split_mut(|glyph| outside(glyph)) {
        if let (Some(first), Some(last)) =
            (run.iter().position(&inside), run.iter().rposition(&inside))
        {
            run[first..=last].reverse();
        }
    }
}

impl Place {
    /// `transform` leads from the glyph's coordinates to the page's.
    fn new(glyph: &Glyph, transform: Affine, mode: WritingMode) -> Self {
        let width = match glyph {
            Glyph::Outline(glyph) => glyph.advance_width(),
            Glyph::Type3(glyph) => glyph.advance_width(),
        };
        let width = width.map_or(EM / 2.0, f64::from);
        let start = transform * Point::ZERO;
        let step = |x, y| transform * Point::new(x, y) - start;
        let (direction, advance) = match mode {
            WritingMode::Horizontal => (step(EM, 0.0), step(width, 0.0)),
            WritingMode::Vertical => (step(0.0, -EM), step(0.0, -EM)),
        };
        // A bitmap font can have any scale, and then only its widths tell its size.
        let size = match step(0.0, EM).hypot() {
            size if advance.hypot() > 3.0 * size => 2.0 * advance.hypot(),
            size => size,
        };
        Self { start, end: start + advance, direction: direction.normalize(), size }
    }

    /// A ligature in a fixed-width font is as wide as its `letters`.
    fn cell(self, letters: usize) -> Cell {
        let width = (self.end - self.start).hypot() / letters as f64;
        Cell { start: self.start.to_vec2().dot(self.direction), width, size: self.size }
    }

    /// The page's second axis points down.
    fn is_raised_from(self, last: Self) -> bool {
        self.size < 0.9 * last.size
            && (self.start - last.end).cross(last.direction) > 0.15 * last.size
    }
}

impl<'a> Device<'a> for PageText {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, mode: &DrawMode) {
        let place = |glyph: &Glyph, transform| {
            Place::new(glyph, props.transform * transform, run.writing_mode())
        };
        // Text that is filled and stroked comes twice.
        let end = run.glyphs().last().map(|glyph| place(glyph, glyph.transform()).end);
        if matches!(mode, DrawMode::Stroke(_)) && end == self.last.map(|last| last.end) {
            return;
        }
        for glyph in run.glyphs() {
            let text = self.text_of(glyph);
            self.add(text, place(glyph, glyph.transform()));
        }
    }

    fn draw_image(&mut self, image: Image<'a, '_>, props: ImageDrawProps<'a>) {
        let pixels = f64::from(image.width()) * f64::from(image.height());
        self.image_area += pixels * props.transform.determinant().abs();
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.shapes += 1;
    }

    fn begin_marked_content(&mut self, _: &[u8], properties: Option<&Dict<'_>>) {
        let actual = properties.and_then(|all| all.get::<PdfString>(b"ActualText"));
        // Such a string is UTF-16 or UTF-8 with a BOM, or else close to Windows-1252.
        let decode = |text: PdfString| encoding_rs::WINDOWS_1252.decode(text.as_bytes()).0.into();
        self.replacements.push(actual.map(decode));
    }

    fn end_marked_content(&mut self) {
        self.replacements.pop();
    }

    fn push_transparency_group(
        &mut self,
        _: f32,
        _: Option<SoftMask<'a>>,
        _: BlendMode,
        _: bool,
        _: bool,
    ) {
    }

    fn pop_transparency_group(&mut self) {}

    fn push_clip_path(&mut self, _: &ClipPath) {}

    fn pop_clip(&mut self) {}
}
