use image::ImageFormat::{Gif, Jpeg, Png, WebP};
use nkeep::chat::Part;

use super::samples::picture;
use super::{assert_refused, body, read, read_saved};
use crate::support::binary::Home;
use crate::support::{Encoder, Kind, fixture, projector_fixture};

#[test]
fn a_range_picks_lines_as_an_editor_counts_them() {
    let lines =
        |range: &str| read_saved(&format!("a.txt:{range}"), "\u{feff}a\r\nb\r\n\r\nd", true);
    assert_eq!(
        ["1-2", "2", "2-", "4-99"].map(|range| body(lines(range))),
        ["a\nb", "b", "b\n\nd", "d"]
    );
    assert!(lines("1-2").unwrap().name.ends_with("a.txt:1-2"));
    assert_refused(lines("5-9"), "past the last line, which is 4");
    assert_refused(lines("0-2"), "count from 1");
    assert_refused(lines("3-2"), "no range of lines");
}

#[test]
#[cfg(unix)]
fn a_file_that_is_named_like_a_range_or_a_glob_is_that_file() {
    let home = Home::new();
    home.write("log", "other");
    for name in ["log:1", "[l]og"] {
        home.write(name, "this\none");
        assert_eq!(body(read(home.path().join(name), true)), "this\none");
    }
}

#[test]
fn a_glob_may_start_in_a_folder_with_brackets() {
    let home = Home::new();
    std::fs::create_dir(home.path().join("[id]")).unwrap();
    home.write("[id]/page.tsx", "code");
    assert_eq!(body(read(home.path().join("[id]/*.tsx"), true)), "code");
}

#[test]
fn an_image_is_known_by_its_content_and_kept_as_it_is() {
    for format in [Png, Jpeg, WebP, Gif] {
        let bytes = picture(format);
        let content = read_saved("photo.txt", &bytes, true).unwrap().content;
        let [Part::Image(image)] = content.parts().collect::<Vec<_>>()[..] else { panic!() };
        assert_eq!((&*image.media_type, &**image.bytes()), (format.to_mime_type(), &bytes[..]));
    }
    assert_eq!(body(read_saved("notes.png", "GIF89a is a format", true)), "GIF89a is a format");
    assert_refused(read_saved("half.png", &picture(Png)[..60], true), "damaged");
    assert_refused(read_saved("a.png:1-2", picture(Png), true), "has no lines");
}

#[test]
fn the_printed_prompt_has_an_image_only_for_a_model_that_can_see() {
    let (home, model) = (Home::new(), fixture(Kind::Plain));
    home.write("a.png", picture(Png));
    let print = |flags: &[&str]| {
        home.run(&[&["ask", "-m", model.to_str().unwrap(), "--print-prompt"], flags].concat())
    };
    let projector = projector_fixture(Encoder::Grid);
    let seen = print(&["--mmproj", projector.to_str().unwrap(), "--image", "a.png", "Why?"]);
    assert!(seen.ok().stdout.contains("<__media__>Why?"));

    let blind = print(&["--image", "a.png", "Why?"]);
    assert!(blind.stdout.is_empty() && blind.stderr.contains("cannot see images"), "{blind:?}");
}

#[test]
fn a_book_is_taken_whole() {
    let book = "It was a long book.\n".repeat(1 << 20);
    assert!(body(read_saved("book.txt", &book, true)) == book.trim_end());
}
