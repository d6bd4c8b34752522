//! Reads the desktop's clipboard, whose images a terminal cannot paste.

use anyhow::{Context, Result, ensure};
use arboard::{Clipboard, ImageData};
use image::codecs::png::PngEncoder;
use image::{ExtendedColorType, ImageEncoder};

use crate::attach::{self, Attached};
use crate::picture::MOST_PIXELS;

pub enum Pasted {
    Attachment(Attached),
    Text(String),
}

/// Copied files come as the text of a drop. It may wait for the program that owns the clipboard.
pub fn read() -> Result<Pasted> {
    let mut clipboard = Clipboard::new()
        .ok()
        .context("there is no clipboard here, as over SSH; save the image, and attach it with @")?;
    // Files come first, because a file manager also offers their icon as an image.
    let files = clipboard.get().file_list().unwrap_or_default();
    let urls = files.iter().filter_map(|file| reqwest::Url::from_file_path(file).ok());
    let urls: Vec<_> = urls.map(String::from).collect();
    if !urls.is_empty() {
        return Ok(Pasted::Text(urls.join("\n")));
    }
    if let Ok(pixels) = clipboard.get_image() {
        let image = attach::image("clipboard.png", png(&pixels)?)?;
        return Ok(Pasted::Attachment(Attached::image(image)));
    }
    let text = clipboard.get_text().ok().filter(|text| !text.is_empty());
    text.map(Pasted::Text).context("the clipboard has no image, file or text; copy one first")
}

fn png(ImageData { width, height, bytes }: &ImageData) -> Result<Vec<u8>> {
    let fits = (width * height) as u64 <= MOST_PIXELS;
    ensure!(fits, "the clipboard's image has {width} × {height} pixels; scale it down");
    let (mut png, width, height) = (Vec::new(), *width as u32, *height as u32);
    PngEncoder::new(&mut png).write_image(bytes, width, height, ExtendedColorType::Rgba8)?;
    Ok(png)
}
