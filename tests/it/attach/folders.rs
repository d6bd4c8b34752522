use image::ImageFormat::Png;

use super::samples::{SCANNED, pdf, picture, typeset};
use super::{assert_refused, body, read};
use crate::support::binary::Home;

fn project() -> Home {
    let home = Home::new();
    for folder in ["src/deep", "target", ".github"] {
        std::fs::create_dir_all(home.path().join(folder)).expect("a folder");
    }
    home.write(".gitignore", "target/\n*.log\n!.env\n");
    for name in ["src/a.rs", "src/deep/b.rs", "src/run.log", "target/c.rs", ".env", ".github/ci"] {
        home.write(name, name);
    }
    home.write("index.html", "<b>source</b>");
    home.write("logo.png", picture(Png));
    home.write("paper.pdf", pdf(&[&typeset("Findings")]));
    home.write("scan.pdf", pdf(&[SCANNED]));
    home.write("tool", b"\x7fELF\0");
    home
}

/// What was taken and what was left out, without the folder's own path.
fn listing(home: &Home, named: &str) -> Vec<String> {
    let (root, attached) = (format!("{}/", home.path().display()), home.path().join(named));
    let lines = read(attached, true).expect("files").listing(10_000);
    lines.iter().map(|line| line.replace(&root, "")).collect()
}

#[test]
fn a_folder_gives_its_text_and_lists_the_rest() {
    let home = project();
    assert_eq!(
        listing(&home, ""),
        [
            "Attached 4 files from : index.html, paper.pdf, src/a.rs, src/deep/b.rs",
            "Left out: logo.png (an image), scan.pdf (a scan, with no text to read), \
             tool (binary), .env (hidden), .github (hidden), .gitignore (hidden), \
             src/run.log (ignored), target (ignored)"
        ]
    );
    assert!(body(read(home.path(), true)).starts_with("<b>source</b>[Page 1]\nFindings"));
    assert_eq!(listing(&home, "src")[1], "Left out: src/run.log (ignored)");
    assert!(read(home.path(), true).unwrap().listing(1)[0].ends_with("index.html and 3 more"));
}

#[test]
fn what_is_named_is_taken() {
    let home = project();
    for (named, taken) in [
        ("src/*.rs", "src/a.rs"),
        ("**/*.rs", "src/a.rs, src/deep/b.rs"),
        ("*.{PNG,gif}", "logo.png"),
        ("s*.pdf", "scan.pdf page 1"),
        (".e*", ".env"),
        (".github", ".github/ci"),
        ("target/", "target/c.rs"),
    ] {
        let lines = listing(&home, named);
        assert!(lines[0].ends_with(&format!(": {taken}")), "{lines:?}");
    }
    assert_eq!(body(read(home.path().join("src/run.log"), true)), "src/run.log");
    assert_refused(read(home.path().join("*.py"), true), "no file matches");
    assert_refused(read(home.path().join("src/*.log"), true), "run.log (ignored)");
}

#[test]
fn a_gitignore_above_a_repository_does_not_reach_into_it() {
    let home = project();
    std::fs::create_dir(home.path().join("src/.git")).unwrap();
    assert!(listing(&home, "src")[0].ends_with("src/run.log"));
}

#[test]
#[cfg(unix)]
fn links_and_pipes_in_a_folder_are_not_opened() {
    let (home, link) = (project(), std::os::unix::fs::symlink);
    let deep = home.path().join("src/deep");
    link(home.path().join(".env"), deep.join("key")).unwrap();
    link(deep.clone(), deep.join("loop")).unwrap();
    assert!(
        std::process::Command::new("mkfifo").arg(deep.join("pipe")).status().unwrap().success()
    );
    assert_eq!(body(read(deep.join("loop"), true)), "src/deep/b.rs");
    let left_out = listing(&home, "src/deep")[1].replace("src/deep/", "");
    assert_eq!(left_out, "Left out: key (a link), loop (a link), pipe (a pipe, socket or device)");
}

#[test]
fn a_folder_past_the_limit_is_refused_rather_than_cut() {
    let (home, third) = (Home::new(), "x".repeat(11 << 20));
    ["a", "b", "c"].iter().for_each(|name| home.write(name, &third));
    assert_refused(read(home.path(), true), "over the limit of 32 MiB");
}
