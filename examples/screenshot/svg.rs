//! A terminal screen as an SVG picture.

use vt100::{Cell, Color, Screen};

const CELL_WIDTH: f32 = 9.0;
const CELL_HEIGHT: f32 = 19.0;
const BASELINE: f32 = 14.5;
const MARGIN: f32 = 14.0;
const CRISP: &str = r#" shape-rendering="crispEdges"/>"#;
const FONT: &str = r#"font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace" font-size="15""#;

const BACKGROUND: &str = "#16181d";
const FOREGROUND: &str = "#d7dae0";
/// Black, red, green, yellow, blue, magenta, cyan and white.
const COLOURS: [&str; 8] =
    ["#3f4451", "#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", FOREGROUND];
pub const CAPTION_ROWS: u16 = 2;

pub fn draw(screen: &Screen) -> String {
    picture(screen, 0, &elements(screen))
}

fn size(screen: &Screen, more_rows: u16) -> (f32, f32) {
    let (rows, columns) = screen.size();
    let width = f32::from(columns.get()) * CELL_WIDTH + 2.0 * MARGIN;
    (width, f32::from(rows.get() + more_rows) * CELL_HEIGHT + 2.0 * MARGIN)
}

/// `body` on a background of the screen's size, with `more_rows` under it.
pub fn picture(screen: &Screen, more_rows: u16, body: &str) -> String {
    let (width, height) = size(screen, more_rows);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" width=\"{width}\" {FONT} fill=\"{FOREGROUND}\">\n\
         <rect width=\"{width}\" height=\"{height}\" rx=\"10\" fill=\"{BACKGROUND}\"/>\n{body}</svg>\n"
    )
}

pub fn caption(screen: &Screen, text: &str) -> String {
    let (width, height) = size(screen, CAPTION_ROWS);
    let (x, y, fill) = (width / 2.0, height - MARGIN - 2.0, COLOURS[3]);
    format!(
        "<text x=\"{x}\" y=\"{y}\" text-anchor=\"middle\" font-family=\"sans-serif\" font-size=\"18\" fill=\"{fill}\">{text}</text>\n"
    )
}

/// One on each line.
pub fn elements(screen: &Screen) -> String {
    let ((rows, columns), mut svg) = (screen.size(), String::new());
    for row in 0..rows.get() {
        let cells: Vec<_> =
            (0..columns.get()).filter_map(|column| screen.cell(row, column)).collect();
        let (mut x, y) = (MARGIN, MARGIN + f32::from(row) * CELL_HEIGHT);
        for run in cells.chunk_by(|a, b| joins(a, b)) {
            let width = run.len() as f32 * CELL_WIDTH;
            let inverse = run[0].inverse().then(|| colour(run[0]));
            if let Some(fill) = inverse.or(true_colour(run[0].bgcolor())) {
                svg += &format!(
                    "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{CELL_HEIGHT}\" fill=\"{fill}\" shape-rendering=\"crispEdges\"/>\n"
                );
            }
            svg += &draw_run(run, (x, y, width));
            x += width;
        }
    }
    svg
}

/// A word, or a horizontal rule, is drawn as one element.
fn joins(a: &Cell, b: &Cell) -> bool {
    let letter =
        |cell: &Cell| matches!(cell.contents().as_bytes(), [byte] if byte.is_ascii_graphic());
    let rule = a.contents() == b.contents() && matches!(a.contents(), "─" | "━" | "█" | "▀");
    (rule || letter(a) && letter(b)) && a.bgcolor() == b.bgcolor() && attributes(a) == attributes(b)
}

fn colour(cell: &Cell) -> String {
    match cell.fgcolor() {
        Color::Idx(index @ ..16) => COLOURS[usize::from(index % 8)].into(),
        other => true_colour(other).unwrap_or(FOREGROUND.into()),
    }
}

fn true_colour(colour: Color) -> Option<String> {
    let Color::Rgb(red, green, blue) = colour else { return None };
    Some(format!("#{red:02x}{green:02x}{blue:02x}"))
}

fn attributes(cell: &Cell) -> String {
    let colour = if cell.inverse() { BACKGROUND.into() } else { colour(cell) };
    let styles = styles(cell);
    if colour == FOREGROUND { styles } else { format!(r#" fill="{colour}"{styles}"#) }
}

fn styles(cell: &Cell) -> String {
    let styles = [
        (cell.dim(), r#" opacity=".55""#),
        (cell.bold(), r#" font-weight="bold""#),
        (cell.italic(), r#" font-style="italic""#),
        (cell.underline(), r#" text-decoration="underline""#),
    ];
    styles.iter().filter(|(on, _)| *on).map(|(_, style)| *style).collect()
}

/// Lines and blocks are shapes, as in most terminals, since fonts leave gaps between them.
fn draw_run(run: &[&Cell], (x, y, width): (f32, f32, f32)) -> String {
    let style = attributes(run[0]);
    let text: String = run.iter().map(|cell| cell.contents()).collect();
    let rect = |left: f32, top: f32, width: f32, height: f32| {
        format!(
            "<rect x=\"{}\" y=\"{}\" width=\"{width}\" height=\"{height}\"{style}/>\n",
            x + left,
            y + top
        )
    };
    // A quarter ring from the middle of the side at `dx` to the middle of the edge at `dy`.
    let corner = |dx: f32, dy: f32| {
        let (cx, cy) = (x + CELL_WIDTH / 2.0, y + CELL_HEIGHT / 2.0);
        let stroke = format!(r#"fill="none" stroke="{}"{}"#, colour(run[0]), styles(run[0]));
        let (side, bend, edge) =
            (cx + dx * CELL_WIDTH / 2.0, cy + dy * 5.0, cy + dy * CELL_HEIGHT / 2.0);
        format!("<path d=\"M{side} {cy}Q{cx} {cy} {cx} {bend}V{edge}\" {stroke}/>\n")
    };
    match text.chars().next() {
        None | Some(' ') => String::new(),
        Some('─') => rect(0.0, 9.0, width, 1.0),
        Some('━') => rect(0.0, 8.0, width, 3.0),
        Some('╾') => rect(0.0, 8.0, width / 2.0, 3.0) + &rect(0.0, 9.0, width, 1.0),
        Some('╸') => rect(0.0, 8.0, width / 2.0, 3.0),
        Some('▀') => rect(0.0, 0.0, width, CELL_HEIGHT / 2.0).replace("/>", CRISP),
        Some('│') => rect(4.0, 0.0, 1.0, CELL_HEIGHT),
        Some('╭') => corner(1.0, 1.0),
        Some('╮') => corner(-1.0, 1.0),
        Some('╰') => corner(1.0, -1.0),
        Some('╯') => corner(-1.0, -1.0),
        Some(block @ '▁'..='█') => {
            let height = CELL_HEIGHT * (block as u32 - '▀' as u32) as f32 / 8.0;
            rect(0.0, CELL_HEIGHT - height, width, height)
        }
        Some(block @ '▉'..='▏') => {
            rect(0.0, 0.0, width * ('▐' as u32 - block as u32) as f32 / 8.0, CELL_HEIGHT)
        }
        Some(_) => {
            let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            let fit =
                if run.len() > 1 { format!(" textLength=\"{width}\"") } else { String::new() };
            format!("<text x=\"{x}\" y=\"{}\"{fit}{style}>{text}</text>\n", y + BASELINE)
        }
    }
}
