//! The picture that the model is asked about.

use image::{Rgb, RgbImage};

/// A house on a lawn, with a tree and the sun.
pub fn draw() -> RgbImage {
    RgbImage::from_fn(512, 288, |x, y| {
        let in_box =
            |left, top, right, bottom| (left..right).contains(&x) && (top..bottom).contains(&y);
        let in_disc = |cx: u32, cy: u32, radius: u32| {
            x.abs_diff(cx).pow(2) + y.abs_diff(cy).pow(2) < radius.pow(2)
        };
        Rgb(match () {
            () if in_box(144, 180, 176, 240) || in_box(330, 170, 352, 240) => [110, 70, 40],
            () if in_box(96, 156, 128, 192) || in_box(192, 156, 224, 192) => [70, 130, 200],
            () if in_box(75, 132, 245, 240) => [250, 240, 220],
            () if (48..132).contains(&y) && x.abs_diff(160) < (y - 48) * 4 / 3 => [200, 50, 40],
            () if in_disc(341, 135, 52) => [30, 120, 50],
            () if in_disc(448, 56, 36) => [255, 215, 40],
            () if y >= 228 => [90, 175, 70],
            () => [140, 200, 245],
        })
    })
}
