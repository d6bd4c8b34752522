//! Reads one file of any kind.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::Url;

use super::attached::{ATTACHED_LIMIT, Attached, listed};
use super::convert::{Converter, Format, MOST_RENDERED_PAGES, Page, PageKind};
use super::excerpt::Excerpt;
use super::kind::Kind;
use super::source::Source;
use crate::chat::{Image, language_of};
use crate::config::{check_size, read_text};

/// Most of a large PDF or docx file is its pictures.
pub const DOCUMENT_LIMIT: u64 = 256 << 20;
const IMAGE_LIMIT: u64 = 32 << 20;

#[derive(Clone, Copy)]
pub struct FileReader<'a> {
    converter: Converter<'a>,
    renders_scans: bool,
    /// Where the bytes were fetched from.
    address: Option<&'a Url>,
}

impl<'a> FileReader<'a> {
    pub fn new(converter: Converter<'a>, renders_scans: bool) -> Self {
        Self { converter, renders_scans, address: None }
    }

    pub fn fetched_from(self, address: &'a Url) -> Self {
        Self { address: Some(address), ..self }
    }

    pub fn without_scans(self) -> Self {
        Self { renders_scans: false, ..self }
    }

    pub fn read(self, name: &str, path: &Path, excerpt: Option<Excerpt>) -> Result<Attached> {
        check_regular(path)?;
        let kind = match Kind::of_file(path).with_context(|| format!("cannot read {name}"))? {
            // Line numbers are those that an editor shows.
            Kind::Document(Format::Html) if excerpt.is_some() => Kind::Text,
            kind => kind,
        };
        let attached = self.take(name, kind, load(name, path, kind)?, excerpt);
        if kind != Kind::Document(Format::Html) {
            return attached;
        }
        let source = format!("{name}:1- attaches its source");
        let mut attached = attached.map_err(|error| anyhow!("{error:#}. {source}"))?;
        attached.notes.push(format!("Attached the text of {name}; {source}"));
        Ok(attached)
    }

    pub fn take(
        self,
        name: &str,
        kind: Kind,
        bytes: Vec<u8>,
        excerpt: Option<Excerpt>,
    ) -> Result<Attached> {
        let mut attached = Attached::empty(name);
        let text = match kind {
            Kind::Binary => return Err(unreadable(name)),
            Kind::Image => {
                ensure!(excerpt.is_none(), "{name} is an image, which has no lines; name it alone");
                return image(name, bytes).map(Attached::image);
            }
            Kind::Document(Format::Pdf) => {
                let excerpt = excerpt.unwrap_or(Excerpt::ALL);
                let pages = self.converter.pages(name, bytes, excerpt, self.renders_scans)?;
                return self.take_pages(name, pages);
            }
            Kind::Document(format) => {
                let address = self.address.map(Url::as_str);
                let Page { text, has_pictures, .. } =
                    self.converter.whole(name, format, bytes, address)?;
                attached.notes.extend(has_pictures.then(|| pictures_note(name)));
                ensure!(!text.trim().is_empty(), "{name} has no text; attach a screenshot of it");
                text
            }
            Kind::Text => read_text(&bytes[..], name, ATTACHED_LIMIT)?,
        };
        let text = lines(&text, excerpt).map_err(|reason| anyhow!("{name} {reason}"))?;
        ensure!(!text.trim().is_empty(), "{name} is empty; check that it was saved");
        let language = match (kind, self.address) {
            (Kind::Document(_), _) => "markdown".into(),
            (_, Some(address)) => language_of(address.path()),
            (_, None) => language_of(name),
        };
        attached.content.push_file_in(&language, name, text);
        Ok(attached)
    }

    /// Each page starts with its number, and a form feed parts it from the next.
    fn take_pages(self, name: &str, pages: Vec<Page>) -> Result<Attached> {
        let file = Excerpt::split(name).map_or(name, |(file, _)| file);
        let scans = match self.renders_scans {
            true => format!("attach up to {MOST_RENDERED_PAGES} pages at a time, as in {file}:1-4"),
            false => "name it to a model that can see, or run OCR on it".into(),
        };
        let unseen = |kind: PageKind| {
            let pages = pages.iter().filter(|page| page.kind == kind && page.jpeg.is_none());
            pages.map(|page| page.number.to_string()).collect::<Vec<_>>()
        };
        let (scanned, damaged) = (unseen(PageKind::Scan), unseen(PageKind::Damaged));
        let has_text = pages.iter().any(|page| page.kind == PageKind::Text);
        if !has_text && pages.iter().all(|page| page.jpeg.is_none()) {
            ensure!(scanned.is_empty(), "{name} is a scan, with no text to read; {scans}");
            ensure!(damaged.is_empty(), "{name} is damaged; save or download it again");
            bail!("{name} has only blank pages, or is damaged; save or download it again");
        }

        let mut attached = Attached::empty(name);
        let scan_note = format!("Scanned pages are left out of {name}");
        let damage_note = format!("Damaged pages are left out of {name}");
        for (numbers, note, advice) in
            [(scanned, scan_note, scans.as_str()), (damaged, damage_note, "download it again")]
        {
            let list = listed(&numbers, ", ", 40);
            attached.notes.extend((!list.is_empty()).then(|| format!("{note} ({list}); {advice}")));
        }
        let figures = pages.iter().filter(|page| page.has_pictures);
        let list = listed(&Vec::from_iter(figures.map(|page| page.number.to_string())), ", ", 40);
        attached
            .notes
            .extend((!list.is_empty()).then(|| pictures_note(&format!("{name} ({list})"))));
        let numbered = |page: &Page| {
            let stand_in = match page.kind {
                PageKind::Scan if page.jpeg.is_some() => "[Scanned, and attached as an image]\n",
                PageKind::Scan => "[Scanned, and not readable here]\n",
                PageKind::Damaged => "[Damaged]\n",
                PageKind::Text | PageKind::Blank => "",
            };
            format!("[Page {}]\n{stand_in}{}", page.number, page.text).trim_end().to_owned()
        };
        if has_text {
            let body = pages.iter().map(numbered).collect::<Vec<_>>().join("\n\x0c");
            attached.content.push_file_in("text", name, &body);
        }
        for Page { number, jpeg, .. } in pages {
            let Some(jpeg) = jpeg else { continue };
            let name = format!("{name} page {number}");
            attached.content.push_image(Image::new(&name, "image/jpeg", jpeg));
        }
        Ok(attached)
    }
}

/// The bytes of a regular file, unless they are more than its kind may have.
pub fn load(name: &str, path: &Path, kind: Kind) -> Result<Vec<u8>> {
    let limit = match kind {
        Kind::Image => IMAGE_LIMIT,
        Kind::Text | Kind::Binary | Kind::Document(Format::Html) => ATTACHED_LIMIT,
        Kind::Document(_) => DOCUMENT_LIMIT,
    };
    let failed = || format!("cannot read {name}");
    let (file, mut bytes) = (File::open(path).with_context(failed)?, Vec::new());
    check_size(file.metadata().with_context(failed)?.len() as usize, name, limit)?;
    ensure!(kind != Kind::Binary, unreadable(name));
    file.take(limit + 1).read_to_end(&mut bytes).with_context(failed)?;
    check_size(bytes.len(), name, limit)?;
    Ok(bytes)
}

/// Refuses an image that is too large, or that does not decode.
pub fn image(name: &str, bytes: Vec<u8>) -> Result<Image> {
    check_size(bytes.len(), name, IMAGE_LIMIT)?;
    Image::checked(name, bytes).with_context(|| format!("cannot attach {name}"))
}

/// What attaching `name` would give now, if it is a plain text file. Nothing is fetched.
pub fn present_text(name: &str) -> Option<String> {
    let Source::File { path, excerpt, .. } = Source::named(name) else { return None };
    check_regular(&path).ok()?;
    Kind::of_file(&path).ok().filter(|&kind| kind == Kind::Text)?;
    let text = read_text(File::open(path).ok()?, name, ATTACHED_LIMIT).ok()?;
    Some(lines(&text, excerpt).unwrap_or_default().trim_end().into())
}

/// Even opening a pipe or a device can wait for ever.
pub fn check_regular(path: &Path) -> Result<()> {
    let name = path.display();
    let kind = path.metadata().with_context(|| format!("cannot read {name}"))?;
    ensure!(!kind.is_dir(), "{name} is a folder; name a file in it");
    ensure!(kind.is_file(), "{name} is a pipe, socket or device; save its text to a file first");
    Ok(())
}

fn lines(text: &str, excerpt: Option<Excerpt>) -> Result<&str, String> {
    let Some(excerpt) = excerpt else { return Ok(text) };
    let picked = excerpt.within(text.lines().count(), "line")?;
    let bytes = |lines| text.split_inclusive('\n').take(lines).map(str::len).sum::<usize>();
    Ok(&text[bytes(picked.start() - 1)..bytes(*picked.end())])
}

fn pictures_note(place: &str) -> String {
    format!("Pictures are left out of {place}; attach a screenshot of any that matters")
}

fn unreadable(name: &str) -> anyhow::Error {
    anyhow!("{name} is binary; convert it to text, PDF, docx, PNG, JPEG, WebP or GIF")
}
