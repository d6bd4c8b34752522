//! Small files of each format.

use std::io::Cursor;

use image::{ImageFormat, Rgb, RgbImage};
use office_oxide::core::opc::{OpcWriter, PartName};
use office_oxide::core::relationships::rel_types::OFFICE_DOCUMENT;

/// A page that is one black picture.
pub const SCANNED: &str = "612 0 0 792 0 0 cm BI /W 1 /H 1 /BPC 8 /CS /G /F /AHx ID 00> EI";

pub fn picture(format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    let pixels = RgbImage::from_fn(32, 24, |x, y| Rgb([x as u8 * 8, y as u8 * 8, 90]));
    pixels.write_to(&mut bytes, format).expect("an image");
    bytes.into_inner()
}

/// A page with this line on it.
pub fn typeset(text: &str) -> String {
    format!("BT /F 12 Tf 72 700 Td ({text}) Tj ET")
}

/// A PDF with these drawing instructions for its pages.
pub fn pdf(pages: &[&str]) -> Vec<u8> {
    pdf_with(&pages.iter().map(|page| ("", page.as_bytes())).collect::<Vec<_>>(), "")
}

/// Each page has entries for its stream's dictionary, and `trailer` has more for the file's.
pub fn pdf_with(pages: &[(&str, &[u8])], trailer: &str) -> Vec<u8> {
    let kids: String = (0..pages.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let font = "/Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>/M<</Type/Font/Subtype/Type1/BaseFont/Courier>>>>";
    let tree = format!("/Kids[{kids}]/Count {}/MediaBox[0 0 612 792]", pages.len());
    let mut objects = vec![
        b"<</Type/Catalog/Pages 2 0 R>>".to_vec(),
        format!("<</Type/Pages{tree}/Resources<<{font}>>>>").into_bytes(),
    ];
    for (entries, stream) in pages {
        let page = format!("<</Type/Page/Parent 2 0 R/Contents {} 0 R>>", objects.len() + 2);
        let head = format!("<<{entries}/Length {}>>\nstream\n", stream.len());
        objects.extend([page.into_bytes(), [head.as_bytes(), stream, b"\nendstream"].concat()]);
    }
    let (mut file, count) = (b"%PDF-1.4\n".to_vec(), objects.len() + 1);
    let mut table = format!("xref\n0 {count}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
    }
    let end = format!("trailer\n<</Size {count}/Root 1 0 R{trailer}>>\nstartxref\n{}", file.len());
    [file, format!("{table}{end}\n%%EOF\n").into_bytes()].concat()
}

pub fn docx(markdown: &str) -> Vec<u8> {
    let (mut bytes, format) = (Cursor::new(Vec::new()), office_oxide::DocumentFormat::Docx);
    office_oxide::create::create_from_markdown_to_writer(markdown, format, &mut bytes)
        .expect("a document");
    bytes.into_inner()
}

/// A docx file with this XML as its body, and with other parts such as "numbering".
pub fn docx_with(body: &str, parts: &[(&str, &str)]) -> Vec<u8> {
    let schemas = "http://schemas.openxmlformats.org";
    let path = |part: &str| PartName::new(&format!("/word/{part}.xml")).expect("a name");
    let mut file = OpcWriter::new(Cursor::new(Vec::new())).expect("a package");
    let mut add = |part: &str, kind: &str, xml: &str| {
        let kind =
            format!("application/vnd.openxmlformats-officedocument.wordprocessingml.{kind}+xml");
        let xml =
            format!("<w:{part} xmlns:w='{schemas}/wordprocessingml/2006/main'>{xml}</w:{part}>");
        file.add_part(&path(part), &kind, xml.as_bytes()).expect("a part");
    };
    add("document", "document.main", &format!("<w:body>{body}</w:body>"));
    parts.iter().for_each(|(part, xml)| add(part, part, xml));
    file.add_package_rel(OFFICE_DOCUMENT, "word/document.xml");
    for (part, _) in parts {
        let relation = format!("{schemas}/officeDocument/2006/relationships/{part}");
        file.add_part_rel(&path("document"), &relation, &format!("{part}.xml"));
    }
    file.finish().expect("a document").into_inner()
}
