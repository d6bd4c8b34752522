//! A small copy of an image, as rows of half blocks and in the terminal's own protocol.

use std::rc::Rc;

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use ratatui::buffer::Buffer;
use ratatui::layout::{Rect, Size};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};
use ratatui_image::picker::ProtocolType;
use ratatui_image::protocol::Protocol;
use ratatui_image::protocol::iterm2::Iterm2;
use ratatui_image::protocol::kitty::Kitty;
use ratatui_image::protocol::sixel::Sixel;

use crate::picture;
use crate::tui::graphics::Graphics;
use crate::tui::text::Row;

pub const LARGEST: Size = Size::new(48, 12);
const HALF_BLOCK: &str = "▀";
const SIXEL_BAND: u32 = 6;

/// What the slow work leaves, in a form that can be sent between threads.
pub struct Scaled {
    lines: Vec<Line<'static>>,
    graphic: Option<Protocol>,
}

impl Scaled {
    /// An image that cannot be decoded gets no rows, and keeps its label.
    pub fn new(file: &[u8], graphics: Graphics) -> Self {
        let Ok(image) = picture::decode(file) else {
            return Self { lines: Vec::new(), graphic: None };
        };
        let (cell_width, cell_height) = (u32::from(graphics.cell.0), u32::from(graphics.cell.1));
        let (width, height) = (f64::from(image.width()), f64::from(image.height()));
        let (columns, rows) = (width / f64::from(cell_width), height / f64::from(cell_height));
        let scale = (f64::from(LARGEST.width) / columns).min(f64::from(LARGEST.height) / rows);
        let cells = |count: f64| (count * scale.min(1.0)).round() as u16;
        // After a graphic of one column, ratatui would take the cursor to be in the next.
        let size = Size::new(cells(columns).max(2), cells(rows).max(1));
        let mut height = u32::from(size.height) * cell_height;
        if graphics.protocol == ProtocolType::Sixel {
            height = (height - height % SIXEL_BAND).max(1);
        }
        let image = imageops::thumbnail(&image, u32::from(size.width) * cell_width, height);
        let lines = half_blocks(&image, size, graphics.true_colour);
        Self { lines, graphic: encode(image, size, graphics.protocol) }
    }
}

fn half_blocks(image: &RgbImage, size: Size, true_colour: bool) -> Vec<Line<'static>> {
    let (columns, rows) = (u32::from(size.width), u32::from(size.height));
    let pixels = imageops::resize(image, columns, 2 * rows, FilterType::Triangle);
    let colour = |x, y| {
        let Rgb([red, green, blue]) = pixels[(x, y)];
        if true_colour { Color::Rgb(red, green, blue) } else { indexed([red, green, blue]) }
    };
    let cell = |x, y| Span::styled(HALF_BLOCK, Style::new().fg(colour(x, y)).bg(colour(x, y + 1)));
    (0..rows).map(|row| (0..columns).map(|x| cell(x, 2 * row)).collect()).collect()
}

/// The nearest in xterm's colour cube, whose levels are 0 and then 95 to 255, or on its grey ramp.
fn indexed(rgb: [u8; 3]) -> Color {
    let [red, green, blue] =
        rgb.map(|value| if value < 48 { 0 } else { (value.max(75) - 35) / 40 });
    let is_grey = rgb.iter().all(|value| value.abs_diff(rgb[1]) < 16);
    Color::Indexed(match rgb[1] {
        grey @ 4..=242 if is_grey => 232 + (grey - 3) / 10,
        _ => 16 + 36 * red + 6 * green + blue,
    })
}

fn encode(image: RgbImage, size: Size, protocol: ProtocolType) -> Option<Protocol> {
    let in_pixels = format!("width={}px;height={}px", image.width(), image.height());
    let encoded = match protocol {
        ProtocolType::Halfblocks => return None,
        ProtocolType::Sixel => Sixel::new(image.into(), size, false).map(Protocol::Sixel),
        ProtocolType::Kitty => {
            let id = rand::random_range(1..=u32::MAX);
            Kitty::new(image.into(), size, id, false, false, false).map(Protocol::Kitty)
        }
        // Sized in cells, it keeps to its rows even if the size of a cell was a guess.
        ProtocolType::Iterm2 => Iterm2::new(image.into(), size, false).map(|mut graphic| {
            let in_cells = format!("width={};height={}", size.width, size.height);
            graphic.data = graphic.data.replacen(&in_pixels, &in_cells, 1);
            Protocol::ITerm2(graphic)
        }),
    };
    encoded.inspect_err(|error| tracing::warn!(%error, "a thumbnail stays in half blocks")).ok()
}

pub struct Thumbnail {
    pub rows: Rc<Vec<Rc<Row>>>,
    graphic: Option<Protocol>,
}

impl From<Scaled> for Thumbnail {
    fn from(Scaled { lines, graphic }: Scaled) -> Self {
        let rows = lines.into_iter().map(|line| Rc::new(Row { line, source: 0 }));
        Self { rows: Rc::new(rows.collect()), graphic }
    }
}

impl Thumbnail {
    /// Puts the graphic in place of the half blocks that start at `(x, y)`, if all of them show.
    /// A terminal cannot cut a graphic, so one that is scrolled or covered stays in half blocks.
    pub fn sharpen(&self, buffer: &mut Buffer, x: u16, y: u16) {
        let Some(graphic) = &self.graphic else { return };
        let area = Rect::new(x, y, graphic.size().width, graphic.size().height);
        let shows = |at| buffer.cell(at).is_some_and(|cell| cell.symbol() == HALF_BLOCK);
        if area.positions().all(shows) {
            Clear.render(area, buffer);
            ratatui_image::Image::new(graphic).render(area, buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colours_go_to_the_nearest_of_xterms() {
        let colours = [[0, 0, 0], [255, 255, 255], [255, 0, 0], [95, 135, 175], [128, 128, 128]];
        assert_eq!(colours.map(indexed), [16, 231, 196, 67, 244].map(Color::Indexed));
    }
}
