//! A PDF's pages as text, and its scanned pages as images.

use hayro::hayro_interpret::{
    Context, InterpreterCache, InterpreterSettings, TransformExt, interpret_page,
};
use hayro::hayro_syntax::{LoadPdfError, Pdf, page::Page as PdfPage};
use hayro::kurbo::Rect;
use hayro::vello_cpu::color::palette::css::WHITE;
use hayro::{PixmapSettings, RenderCache, RenderSettings};
use image::RgbImage;

use super::indentation::Margin;
use super::message::{Job, Page, PageKind};
use super::page_text::PageText;
use crate::picture;

/// No window holds more images, and a book's few picture pages would crowd out its text.
pub const MOST_RENDERED_PAGES: usize = 20;
/// About 140 dots to the inch on A4, at which small print is still legible.
const LONG_SIDE_PIXELS: f32 = 1600.0;
const DAMAGED: &str = "is damaged, or no PDF; save or download it again";

pub fn read(bytes: Vec<u8>, job: &Job, mut send: impl FnMut(Page)) -> Result<(), String> {
    if is_cut_short(&bytes) {
        return Err(DAMAGED.into());
    }
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(_) => "is encrypted; save a copy without a password",
        LoadPdfError::Invalid => DAMAGED,
    })?;
    if pdf.pages().is_empty() {
        return Err(DAMAGED.into());
    }
    let numbers = job.pages.within(pdf.pages().len(), "page")?;
    let renders = job.renders_scans && numbers.clone().count() <= MOST_RENDERED_PAGES;
    let (cache, mut margin) = (InterpreterCache::new(), Margin::default());
    for number in numbers {
        let page = &pdf.pages()[number - 1];
        let (kind, text, has_pictures) = text_of(page, &cache, &mut margin);
        let jpeg = (renders && kind == PageKind::Scan).then(|| render(page)).flatten();
        send(Page { number, kind, text, has_pictures, jpeg });
    }
    Ok(())
}

/// The parser would mend half a download, and give half its pages with no word of the rest.
fn is_cut_short(bytes: &[u8]) -> bool {
    let end = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
    !bytes[end.saturating_sub(4096)..end].windows(5).any(|word| word == b"%%EOF")
}

/// Its kind, its text, and whether it has a figure beside that.
fn text_of<'a>(
    page: &PdfPage<'a>,
    cache: &InterpreterCache<'a>,
    margin: &mut Margin,
) -> (PageKind, String, bool) {
    let has_contents = page.raw().contains_key(b"Contents");
    if has_contents && page.page_stream().is_none() {
        return (PageKind::Damaged, String::new(), false);
    }
    let (width, height) = page.render_dimensions();
    let area = Rect::new(0.0, 0.0, width.into(), height.into());
    let (upright, settings) = (page.initial_transform(true), InterpreterSettings::default());
    let mut context = Context::new(upright.to_kurbo(), area, cache, page.xref(), settings);
    let mut text = PageText::default();
    interpret_page(page, &mut context, &mut text);
    let has_figure = text.has_figure(area.area());
    let (kind, text) = text.finish(area.area(), margin);
    (kind, text, has_figure && kind == PageKind::Text)
}

fn render(page: &PdfPage) -> Option<Vec<u8>> {
    let (width, height) = page.render_dimensions();
    // The size in pixels is rounded down.
    let scale = (LONG_SIDE_PIXELS + 0.5) / width.max(height);
    let size = PixmapSettings { x_scale: scale, y_scale: scale, bg_color: WHITE };
    let (interpreter, renderer) = (InterpreterSettings::default(), RenderSettings::default());
    let pixmap = hayro::render(page, &RenderCache::new(), &interpreter, &renderer, &size);
    let rgb: Vec<u8> = pixmap.data().iter().flat_map(|dot| [dot.r, dot.g, dot.b]).collect();
    picture::jpeg(&RgbImage::from_raw(pixmap.width().into(), pixmap.height().into(), rgb)?)
}
