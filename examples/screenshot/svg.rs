//! A terminal screen as an SVG picture.

use vt100::{Cell, Color, Screen};

const CELL_WIDTH: f32 = 9.0;
const CELL_HEIGHT: f32 = 19.0;
const BASELINE: f32 = 14.5;
const MARGIN: f32 = 14.0;
const CRISP: &str = r#" shape-rendering="crispEdges"/>"#;
const FONT: &str = r#"font-family="'DejaVu Sans Mono',Menlo,Consolas,monospace" font-size="15""#;

pub struct Palette {
    background: &'static str,
    foreground: &'static str,
    /// Black, red, green, yellow, blue, magenta, cyan and white.
    colours: [&'static str; 8],
}

pub const DARK: Palette = Palette {
    background: "#16181d",
    foreground: "#d7dae0",
    colours: [
        "#3f4451", "#e06c75", "#98c379", "#e5c07b", "#61afef", "#c678dd", "#56b6c2", "#d7dae0",
    ],
};

pub const LIGHT: Palette = Palette {
    background: "#fafafa",
    foreground: "#2a2c33",
    colours: [
        "#2a2c33", "#ca1243", "#3f953a", "#a06d00", "#2f5af3", "#950095", "#0184bc", "#bbbbbb",
    ],
};

pub fn draw(screen: &Screen, palette: &Palette) -> String {
    let (rows, columns) = screen.size();
    let width = f32::from(columns.get()) * CELL_WIDTH + 2.0 * MARGIN;
    let height = f32::from(rows.get()) * CELL_HEIGHT + 2.0 * MARGIN;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 {width} {height}\" width=\"{width}\" {FONT}>\n\
         <rect width=\"{width}\" height=\"{height}\" rx=\"10\" fill=\"{}\"/>\n",
        palette.background
    );
    for row in 0..rows.get() {
        let cells: Vec<_> =
            (0..columns.get()).filter_map(|column| screen.cell(row, column)).collect();
        let (mut x, y) = (MARGIN, MARGIN + f32::from(row) * CELL_HEIGHT);
        for run in cells.chunk_by(|a, b| joins(a, b, palette)) {
            let width = run.len() as f32 * CELL_WIDTH;
            let inverse = run[0].inverse().then(|| colour(run[0], palette));
            if let Some(fill) = inverse.or(true_colour(run[0].bgcolor())) {
                svg += &format!(
                    "<rect x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{CELL_HEIGHT}\" fill=\"{fill}\" shape-rendering=\"crispEdges\"/>\n"
                );
            }
            svg += &draw_run(run, (x, y, width), palette);
            x += width;
        }
    }
    svg + "</svg>\n"
}

/// A word, or a horizontal rule, is drawn as one element.
fn joins(a: &Cell, b: &Cell, palette: &Palette) -> bool {
    let letter =
        |cell: &Cell| matches!(cell.contents().as_bytes(), [byte] if byte.is_ascii_graphic());
    let rule = a.contents() == b.contents() && matches!(a.contents(), "─" | "━" | "█" | "▀");
    (rule || letter(a) && letter(b))
        && a.bgcolor() == b.bgcolor()
        && attributes(a, palette) == attributes(b, palette)
}

fn colour(cell: &Cell, palette: &Palette) -> String {
    match cell.fgcolor() {
        Color::Idx(index @ ..16) => palette.colours[usize::from(index % 8)].into(),
        other => true_colour(other).unwrap_or(palette.foreground.into()),
    }
}

fn true_colour(colour: Color) -> Option<String> {
    let Color::Rgb(red, green, blue) = colour else { return None };
    Some(format!("#{red:02x}{green:02x}{blue:02x}"))
}

fn attributes(cell: &Cell, palette: &Palette) -> String {
    let colour = if cell.inverse() { palette.background.into() } else { colour(cell, palette) };
    let styles = [
        (cell.dim(), r#" opacity=".55""#),
        (cell.bold(), r#" font-weight="bold""#),
        (cell.italic(), r#" font-style="italic""#),
        (cell.underline(), r#" text-decoration="underline""#),
    ];
    let styles: String = styles.iter().filter(|(on, _)| *on).map(|(_, style)| *style).collect();
    format!(r#"fill="{colour}"{styles}"#)
}

/// Lines and blocks are shapes, as in most terminals, since fonts leave gaps between them.
fn draw_run(run: &[&Cell], (x, y, width): (f32, f32, f32), palette: &Palette) -> String {
    let style = attributes(run[0], palette);
    let text: String = run.iter().map(|cell| cell.contents()).collect();
    let rect = |left: f32, top: f32, width: f32, height: f32| {
        format!(
            "<rect x=\"{}\" y=\"{}\" width=\"{width}\" height=\"{height}\" {style}/>\n",
            x + left,
            y + top
        )
    };
    // A quarter ring from the middle of the side at `dx` to the middle of the edge at `dy`.
    let corner = |dx: f32, dy: f32| {
        let (cx, cy) = (x + CELL_WIDTH / 2.0, y + CELL_HEIGHT / 2.0);
        let stroke = style.replacen("fill", "fill=\"none\" stroke", 1);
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
            format!("<text x=\"{x}\" y=\"{}\"{fit} {style}>{text}</text>\n", y + BASELINE)
        }
    }
}
