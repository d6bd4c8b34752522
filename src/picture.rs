//! Image files as pixels: the one decoder for attaching, thumbnails and the model.

use std::io::Cursor;

use image::codecs::jpeg::JpegEncoder;
use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage, Rgba};

/// Enough for a 50-megapixel camera. Decoding takes up to eight bytes for each.
pub const MOST_PIXELS: u64 = 64_000_000;
/// Servers scale an image down to about this themselves, and some refuse a larger file.
const PORTABLE_PIXELS: u64 = 2048 * 2048;
const PORTABLE_BYTES: usize = 3 << 20;
const JPEG_QUALITY: u8 = 90;

#[derive(Debug, thiserror::Error)]
pub enum PictureError {
    #[error("it is not a PNG, JPEG, WebP or GIF image; convert it to one of those")]
    Unsupported,
    #[error(
        "the image has {width} × {height} pixels, over the limit of {} million; scale it down",
        MOST_PIXELS / 1_000_000
    )]
    TooLarge { width: u32, height: u32 },
    #[error("the image is damaged ({0}); save it again")]
    Damaged(String),
}

impl From<image::ImageError> for PictureError {
    fn from(error: image::ImageError) -> Self {
        Self::Damaged(error.to_string().lines().next().unwrap_or_default().to_owned())
    }
}

/// Such as `image/png`, by the first bytes of the file. `None` for what cannot be decoded here.
pub fn media_type(bytes: &[u8]) -> Option<&'static str> {
    format(bytes).map(|format| format.to_mime_type())
}

/// The width and height as the image is shown, from its header alone.
pub fn dimensions(bytes: &[u8]) -> Result<(u32, u32), PictureError> {
    use Orientation::{Rotate90, Rotate90FlipH, Rotate270, Rotate270FlipH};
    let (decoder, orientation) = open(bytes)?;
    let (width, height) = decoder.dimensions();
    let is_sideways = matches!(orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH);
    Ok(if is_sideways { (height, width) } else { (width, height) })
}

/// The image, or an animation's first frame, upright and with nothing transparent.
pub fn decode(bytes: &[u8]) -> Result<RgbImage, PictureError> {
    let (decoder, orientation) = open(bytes)?;
    if format(bytes) == Some(ImageFormat::Jpeg) && !has_jpeg_end(bytes) {
        return Err(PictureError::Damaged("it is cut short".into()));
    }
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(if image.has_alpha() { flatten(image) } else { image.into_rgb8() })
}

/// A file that every server reads as [`decode`] does, and that does not tell where a photo was
/// taken. Servers differ on WebP, rotation and transparency. `None` leaves the image as it is.
pub fn portable(bytes: &[u8]) -> Option<Vec<u8>> {
    let (format, (mut decoder, _)) = (format(bytes)?, open(bytes).ok()?);
    let (width, height) = decoder.dimensions();
    let scale = (PORTABLE_PIXELS as f64 / (f64::from(width) * f64::from(height))).sqrt();
    let metadata = [decoder.exif_metadata(), decoder.xmp_metadata(), decoder.iptc_metadata()];
    let is_plain = matches!(format, ImageFormat::Png | ImageFormat::Jpeg)
        && !decoder.color_type().has_alpha()
        && metadata.iter().all(|block| matches!(block, Ok(None)));
    if is_plain && scale >= 1.0 && bytes.len() <= PORTABLE_BYTES {
        return None;
    }
    let image = decode(bytes).ok()?;
    let size = scaled(image.dimensions(), scale.min(1.0));
    let (image, mut png) = (resize(image, size), Cursor::new(Vec::new()));
    if format != ImageFormat::Jpeg
        && image.write_to(&mut png, ImageFormat::Png).is_ok()
        && png.get_ref().len() <= PORTABLE_BYTES
    {
        return Some(png.into_inner());
    }
    jpeg(&image)
}

/// At a quality that keeps small print legible.
pub fn jpeg(image: &RgbImage) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY)).ok()?;
    Some(bytes)
}

pub fn scaled((width, height): (u32, u32), scale: f64) -> (u32, u32) {
    let scaled = |side| ((f64::from(side) * scale) as u32).max(1);
    (scaled(width), scaled(height))
}

pub fn resize(image: RgbImage, size: (u32, u32)) -> RgbImage {
    match image.dimensions() == size {
        true => image,
        false => imageops::resize(&image, size.0, size.1, FilterType::CatmullRom),
    }
}

/// The decoder would paint the missing part of half a download grey.
fn has_jpeg_end(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    // The segments before the pixels are stepped over, since a preview in one has its own end.
    let mut at = 2;
    while let Some(&[0xff, marker, high, low]) = bytes.get(at..at + 4)
        && marker != START_OF_SCAN
    {
        at += if marker == 0xff { 1 } else { 2 + usize::from(u16::from_be_bytes([high, low])) };
    }
    bytes.get(at..).is_some_and(|rest| rest.windows(2).rev().any(|pair| pair == [0xff, 0xd9]))
}

fn format(bytes: &[u8]) -> Option<ImageFormat> {
    use ImageFormat::{Gif, Jpeg, Png, WebP};
    image::guess_format(bytes).ok().filter(|format| matches!(format, Png | Jpeg | WebP | Gif))
}

fn open(bytes: &[u8]) -> Result<(impl ImageDecoder, Orientation), PictureError> {
    let format = format(bytes).ok_or(PictureError::Unsupported)?;
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    let mut limits = Limits::default();
    limits.max_alloc = Some(8 * MOST_PIXELS);
    reader.limits(limits);
    let mut decoder = reader.into_decoder()?;
    let (width, height) = decoder.dimensions();
    match u64::from(width) * u64::from(height) {
        0 => return Err(PictureError::Damaged("it has no pixels".into())),
        1..=MOST_PIXELS => {}
        _ => return Err(PictureError::TooLarge { width, height }),
    }
    let orientation = decoder.orientation().unwrap_or(Orientation::NoTransforms);
    Ok((decoder, orientation))
}

/// Onto white, or onto black if all that shows is so light that it would vanish.
fn flatten(image: DynamicImage) -> RgbImage {
    const LIGHT: u8 = 200;
    let image = image.into_rgba8();
    let mut shown = image.pixels().filter(|pixel| pixel[3] > u8::MAX / 2).peekable();
    let is_light = shown.peek().is_some()
        && shown.all(|pixel| pixel.0[..3].iter().all(|&value| value >= LIGHT));
    let background = if is_light { 0 } else { 255 };
    RgbImage::from_fn(image.width(), image.height(), |x, y| {
        let Rgba([red, green, blue, alpha]) = *image.get_pixel(x, y);
        let alpha = u32::from(alpha);
        let blend = |value| (u32::from(value) * alpha + background * (255 - alpha) + 127) / 255;
        Rgb([red, green, blue].map(|value| blend(value) as u8))
    })
}

#[cfg(test)]
mod tests {
    use image::codecs::png::PngEncoder;
    use image::{ExtendedColorType, ImageEncoder, RgbaImage};

    use super::*;

    fn file(pixels: [[u8; 4]; 2], format: ImageFormat) -> Vec<u8> {
        let image = DynamicImage::from(RgbaImage::from_fn(2, 1, |x, _| Rgba(pixels[x as usize])));
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, format).unwrap();
        bytes.into_inner()
    }

    #[test]
    fn each_format_is_told_by_its_bytes() {
        for format in [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Gif] {
            let bytes = file([[9, 9, 9, 255]; 2], format);
            assert_eq!(media_type(&bytes), Some(format.to_mime_type()));
            assert_eq!(decode(&bytes).unwrap().dimensions(), (2, 1));
            assert!(decode(&bytes[..16]).is_err());
        }
        assert!(matches!(decode(b"BM is how a bitmap starts"), Err(PictureError::Unsupported)));
    }

    #[test]
    fn what_is_drawn_on_transparency_stays_visible() {
        let flat = |ink| decode(&file([ink, [0; 4]], ImageFormat::Png)).unwrap().into_raw();
        assert_eq!(flat([0, 0, 0, 255]), [0, 0, 0, 255, 255, 255]);
        assert_eq!(flat([255; 4]), [255, 255, 255, 0, 0, 0]);
    }

    #[test]
    fn a_photo_taken_sideways_is_turned_upright() {
        let turn_right = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
        let mut bytes = Vec::new();
        let mut encoder = PngEncoder::new(&mut bytes);
        encoder.set_exif_metadata(turn_right.into()).unwrap();
        encoder.write_image(&[10, 20], 2, 1, ExtendedColorType::L8).unwrap();
        let image = decode(&bytes).unwrap();
        assert_eq!((dimensions(&bytes).unwrap(), image.dimensions()), ((1, 2), (1, 2)));
        assert_eq!(image.as_raw(), &[10, 10, 10, 20, 20, 20]);

        let sent = portable(&bytes).unwrap();
        assert_eq!(open(&sent).unwrap().0.exif_metadata().unwrap(), None);
        assert_eq!(decode(&sent).unwrap(), image);
    }

    #[test]
    fn a_server_gets_png_or_jpeg_with_nothing_transparent() {
        let with_alpha = |format| file([[9, 9, 9, 255], [0; 4]], format);
        for bytes in [ImageFormat::Png, ImageFormat::WebP, ImageFormat::Gif].map(with_alpha) {
            let sent = portable(&bytes).unwrap();
            assert_eq!((media_type(&sent), portable(&sent)), (Some("image/png"), None));
            assert_eq!(decode(&sent).unwrap().into_raw(), [9, 9, 9, 255, 255, 255]);
        }
        assert_eq!(portable(&with_alpha(ImageFormat::Jpeg)), None);
    }

    #[test]
    fn half_a_jpeg_is_refused_and_more_after_its_end_is_not() {
        let noise = RgbImage::from_fn(64, 64, |x, y| Rgb([(x * y) as u8, x as u8, y as u8]));
        let whole = jpeg(&noise).unwrap();
        assert!(matches!(decode(&whole[..whole.len() / 2]), Err(PictureError::Damaged(_))));
        assert!(decode(&[&whole[..], b"a motion photo's video"].concat()).is_ok());
    }

    #[test]
    fn too_many_pixels_are_refused_by_the_header() {
        let mut bytes = file([[0; 4]; 2], ImageFormat::Gif);
        bytes[6..10].fill(0xff);
        assert!(matches!(decode(&bytes), Err(PictureError::TooLarge { width: 65535, .. })));
    }
}
