//! Images in the window, on generated projectors.

use std::fs;
use std::io::Cursor;
use std::path::Path;

use image::{ImageFormat, Rgb, RgbImage};
use nkeep::chat::{Content, Conversation, Image, Role};
use nkeep::engine::{Command, EngineOptions, SwapMode, Turn, snapshots};

use super::rig::{Rig, options, stored_in, turn, turn_in};
use crate::support::binary::Home;
use crate::support::{Draw, Encoder, Kind, fixture, projector_fixture, tolerance};

const PAIRS: [(Kind, Encoder); 5] = [
    (Kind::Plain, Encoder::Grid),
    (Kind::MRope, Encoder::Grid),
    (Kind::Hybrid, Encoder::Grid),
    (Kind::Plain, Encoder::NonCausal),
    (Kind::Sliding, Encoder::NonCausal),
];

fn picture(seed: u32, (width, height): (u32, u32)) -> Image {
    let shade = |x: u32, y: u32| Rgb([3, 7, 13].map(|step| ((x * seed + y) * step) as u8));
    let mut bytes = Cursor::new(Vec::new());
    RgbImage::from_fn(width, height, shade).write_to(&mut bytes, ImageFormat::Png).unwrap();
    Image::new("picture.png", "image/png", bytes.into_inner())
}

/// 60 cells of the grid, which is more than a batch.
fn small(seed: u32) -> Image {
    picture(seed, (80, 48))
}

fn about(image: &Image) -> Content {
    let mut content = Content::default();
    content.push_image(image.clone());
    content.push_text("What is this?");
    content
}

fn showing(image: &Image) -> Conversation {
    let mut conversation = Conversation::default();
    conversation.push(Role::User, about(image));
    conversation
}

fn seeing(encoder: Encoder) -> EngineOptions {
    EngineOptions { projector: Some(projector_fixture(encoder)), ..options(512) }
}

fn cells(rig: &Rig, draw: &Draw) -> usize {
    draw.window.iter().filter(|&&token| token as usize >= rig.info.vocabulary.size()).count()
}

#[track_caller]
fn check(rig: &Rig, draw: &Draw, encoder: Encoder, images: &[Image]) {
    let distance = rig.oracle.distance_with(draw, &projector_fixture(encoder), images);
    assert!(distance < tolerance(), "{} {encoder:?}: off by {distance}", rig.info.name);
}

fn image_files(dir: &Path) -> usize {
    let paths = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "image")).count()
}

#[test]
fn images_stay_exact_and_are_encoded_once_through_swaps_and_regeneration() {
    for (kind, encoder) in PAIRS {
        let rig = Rig::new(&fixture(kind), seeing(encoder));
        let (mut chat, mut images, mut swapped_with_image) = (Conversation::default(), vec![], 0);
        for (seed, length) in (1..).zip([30, 150, 40, 60, 90]) {
            images.push(small(seed));
            chat.push(Role::User, about(&images[images.len() - 1]));
            rig.reply(&mut chat.clone(), Turn { seed: 1, ..turn_in("a", 10) });
            let draws = rig.reply(&mut chat, turn_in("a", length)).draws;
            let swaps =
                draws.windows(2).filter(|pair| pair[1].window.len() <= pair[0].window.len());
            let swapped = Vec::from_iter(swaps.map(|pair| &pair[1]));
            swapped_with_image += swapped.iter().filter(|draw| cells(&rig, draw) > 0).count();
            assert!(cells(&rig, &draws[0]) > 0);
            for draw in swapped.into_iter().chain(draws.first()).chain(draws.last()) {
                check(&rig, draw, encoder, &images);
            }
        }
        assert!(swapped_with_image > 0, "{kind:?} {encoder:?}");
        assert_eq!(rig.encodings(), images.len(), "{kind:?} {encoder:?}");
    }
}

#[test]
fn the_oracle_tells_one_image_from_another_and_so_does_the_cache() {
    for (kind, encoder) in PAIRS {
        let rig = Rig::new(&fixture(kind), seeing(encoder));
        rig.reply(&mut showing(&small(1)), turn_in("a", 1));
        let draws = rig.reply(&mut showing(&small(2)), turn_in("a", 1)).draws;
        check(&rig, &draws[0], encoder, &[small(2)]);
        let wrong = rig.oracle.distance_with(&draws[0], &projector_fixture(encoder), &[small(1)]);
        assert!(wrong > tolerance(), "{kind:?} {encoder:?}: {wrong}");
    }
}

#[test]
fn an_image_is_read_while_its_message_is_typed_and_reaches_the_disk_only_once_sent() {
    for (kind, encoder) in PAIRS {
        let dir = tempfile::tempdir().unwrap();
        let start = || Rig::load(&fixture(kind), seeing(encoder), stored_in(dir.path())).unwrap();
        let (rig, images) = (start(), [small(1)]);
        rig.type_ahead(&turn_in("a", 0), &Conversation::default(), about(&small(2)));
        rig.type_ahead(&turn_in("a", 0), &Conversation::default(), about(&images[0]));
        let mut chat = showing(&images[0]);
        let sent = rig.reply(&mut chat, turn_in("a", 20));
        assert!(sent.stats.evaluated_tokens < 30 && rig.encodings() == 2, "{kind:?} {sent:?}");
        drop(rig);
        assert_eq!(image_files(dir.path()), 1);

        // The snapshot serves the first, and the stored embeddings the second.
        let rig = start();
        chat.push(Role::User, "More");
        let resumed = rig.reply(&mut chat, turn_in("a", 5));
        assert!(resumed.stats.reused_tokens > 100);
        check(&rig, &resumed.draws[4], encoder, &images);
        chat.system = Some("Be brief.".into());
        check(&rig, &rig.reply(&mut chat, turn_in("a", 5)).draws[0], encoder, &images);
        assert_eq!(rig.encodings(), 0);
        drop(rig);

        let (rig, mut fork) = (start(), turn_in("b", 1));
        fork.prompt.cache.as_mut().unwrap().persistent = false;
        rig.reply(&mut showing(&images[0]), fork);
        assert_eq!(rig.encodings(), 0);
        drop(rig);
        snapshots::remove(dir.path(), "a").unwrap();
        assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
    }
}

#[test]
fn only_a_stored_session_has_embeddings_on_disk_and_forgetting_erases_them() {
    let dir = tempfile::tempdir().unwrap();
    let rig =
        Rig::load(&fixture(Kind::Plain), seeing(Encoder::Grid), stored_in(dir.path())).unwrap();
    let mut unsaved = turn_in("b", 1);
    unsaved.prompt.cache.as_mut().unwrap().persistent = false;
    for (seed, turn) in (1..).zip([turn(1), unsaved, turn_in("a", 1)]) {
        rig.reply(&mut showing(&small(seed)), turn);
    }
    rig.send(Command::Forget("a".into()));
    let mut elsewhere = Conversation { system: Some("Other".into()), ..showing(&small(3)) };
    rig.reply(&mut elsewhere, turn(1));
    assert_eq!(rig.encodings(), 4);
    drop(rig);
    assert_eq!(image_files(dir.path()), 0);
}

#[test]
fn a_context_shift_moves_whole_images() {
    let options = EngineOptions { swap: SwapMode::Shift, ..seeing(Encoder::NonCausal) };
    let (rig, mut chat) = (Rig::new(&fixture(Kind::Plain), options), showing(&small(1)));
    rig.reply(&mut chat, turn_in("a", 150));
    chat.push(Role::User, about(&small(2)));
    let outcome = rig.reply(&mut chat, turn_in("a", 140));
    assert!(outcome.swaps[0].shifted > 49, "{:?}", outcome.swaps);
    assert_eq!(cells(&rig, outcome.draws.last().unwrap()), 49);
}

#[test]
fn a_large_image_is_scaled_to_leave_room_in_the_window() {
    let rig = Rig::new(&fixture(Kind::MRope), seeing(Encoder::Grid));
    let draws = rig.reply(&mut showing(&picture(1, (400, 300))), turn_in("a", 1)).draws;
    assert!((90..=512 / 3).contains(&cells(&rig, &draws[0])));
}

#[test]
fn a_limit_on_image_tokens_scales_an_image() {
    let mut options = seeing(Encoder::Grid);
    options.image_tokens.max = Some(20);
    let rig = Rig::new(&fixture(Kind::MRope), options);
    let draws = rig.reply(&mut showing(&small(1)), turn_in("a", 1)).draws;
    assert!((10..=20).contains(&cells(&rig, &draws[0])));
}

#[test]
fn stopped_encoding_waits_for_the_turn() {
    let rig = Rig::new(&fixture(Kind::Plain), seeing(Encoder::Grid));
    rig.send(Command::StopEncoding);
    rig.type_ahead(&turn_in("a", 0), &Conversation::default(), about(&small(1)));
    assert_eq!(rig.encodings(), 0);
    let draws = rig.reply(&mut showing(&small(1)), turn_in("a", 1)).draws;
    check(&rig, &draws[0], Encoder::Grid, &[small(1)]);
}

#[test]
fn what_cannot_be_seen_is_refused_with_the_cause() {
    let model = fixture(Kind::Plain);
    let cut_short = Image::new("cut.png", "image/png", &small(1).bytes()[..200]);
    for (projector, image, cause) in [
        (None, small(1), "cannot see images"),
        (Some(model.clone()), small(1), "no encoder of images"),
        (Some(projector_fixture(Encoder::Grid)), cut_short, "cut.png: the image is damaged"),
    ] {
        let rig = Rig::new(&model, EngineOptions { projector, ..options(512) });
        let reason = rig.steer(&mut showing(&image), turn_in("a", 1), |_| {}).unwrap_err();
        assert!(reason.contains(cause), "{reason}");
        assert_eq!(rig.info.sees, cause.contains("damaged"));
    }
}

#[test]
fn a_projector_with_a_corrupt_header_is_an_error_and_no_crash() {
    let (home, model) = (Home::new(), fixture(Kind::Plain));
    let whole = fs::read(projector_fixture(Encoder::NonCausal)).unwrap();
    home.write("a.png", small(1).bytes());
    // A key is followed by its type, and then by its value.
    let (integer, float) = (4, 6);
    for (key, words) in [
        ("embedding_length", [float, 64]),
        ("embedding_length", [integer, 7]),
        ("head_count", [integer, 0]),
        ("patch_size", [integer, 3]),
        ("layer_norm_epsilon", [float, (-1.0_f32).to_bits()]),
        // After its one dimension of 64: the rest of that, and then the type I32.
        ("ffn_down.bias\x01\0\0\0\x40\0\0\0", [0, 26]),
    ] {
        let at = whole.windows(key.len()).position(|bytes| bytes == key.as_bytes()).unwrap();
        let mut corrupt = whole.clone();
        corrupt[at + key.len()..][..8].copy_from_slice(words.map(u32::to_le_bytes).as_flattened());
        home.write("mmproj", corrupt);
        let ask = ["ask", "-t", "1", "-n", "1", "-m", model.to_str().unwrap(), "Hi"];
        let ran = home.run(&[&ask[..], &["--mmproj", "mmproj", "--image", "a.png"]].concat());
        ran.assert_fails(1, "mmproj: it is damaged");
    }
}

/// The child process that tries a projector has only the model's vocabulary.
#[test]
fn a_sound_projector_passes_its_trial_with_every_kind_of_model() {
    let home = Home::new();
    home.write("a.png", small(1).bytes());
    for (kind, encoder) in PAIRS {
        let paths = [fixture(kind), projector_fixture(encoder)];
        let [model, projector] = paths.each_ref().map(|path| path.to_str().unwrap());
        let ask = ["ask", "-t", "1", "-n", "1", "-m", model, "--mmproj", projector];
        home.run(&[&ask[..], &["--image", "a.png", "Hi"]].concat()).ok();
    }
}
