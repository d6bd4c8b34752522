//! Image files as pixels: the one decoder for attaching, thumbnails and the model.

use std::io::Cursor;

use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Limits, Rgb, RgbImage, Rgba};

/// Enough for a 50-megapixel camera. Decoding takes up to eight bytes for each.
pub const MOST_PIXELS: u64 = 64_000_000;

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
    let mut image = DynamicImage::from_decoder(decoder)?;
    image.apply_orientation(orientation);
    Ok(if image.has_alpha() { flatten(image) } else { image.into_rgb8() })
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
        assert_eq!(image.into_raw(), [10, 10, 10, 20, 20, 20]);
    }

    #[test]
    fn too_many_pixels_are_refused_by_the_header() {
        let mut bytes = file([[0; 4]; 2], ImageFormat::Gif);
        bytes[6..10].fill(0xff);
        assert!(matches!(decode(&bytes), Err(PictureError::TooLarge { width: 65535, .. })));
    }
}
