use std::io::Cursor;

use nkeep::chat::{Content, Part};
use office_oxide::DocumentFormat;
use office_oxide::ir::{DocumentIR, Element};
use serde_json::json;

use super::samples::{SCANNED, docx, docx_with, pdf, pdf_with, typeset};
use super::{assert_refused, body, read_saved};

#[test]
fn a_pdf_keeps_its_page_numbers() {
    let file = pdf(&[&typeset("One"), "", &typeset("Three")]);
    let all = "[Page 1]\nOne\n\x0c[Page 2]\n\x0c[Page 3]\nThree";
    assert_eq!(body(read_saved("download", &file, false)), all);
    assert_eq!(body(read_saved("a.PDF:3-9", &file, false)), "[Page 3]\nThree");
    assert_refused(read_saved("a.pdf:4", &file, false), "past the last page, which is 3");
}

#[test]
fn words_and_lines_come_from_where_the_glyphs_are() {
    let kerned = "[(W) 80 (ord) -300 (gap)] TJ 0 -14 Td (o\\256ce) Tj";
    let accent = "0 -14 Td [(caf\\302) 440 (e)] TJ";
    let outlined = "0 -40 Td 2 Tr (Bold) Tj 0 Tr";
    let replaced = "0 -14 Td /Span<</ActualText<FEFF05D105D0>>>BDC (xy) Tj EMC";
    let row = "0 -14 Td [(Dose ) -3000 (10)] TJ /F 8 Tf 4 Ts (6) Tj";
    let page = format!("BT /F 12 Tf 72 700 Td {kerned} {accent} {outlined} {replaced} {row} ET");
    let text = body(read_saved("a.pdf", pdf(&[&page]), false));
    assert_eq!(text, "[Page 1]\nWord gap\nofice\ncafé\n\nBold\n\u{5d1}\u{5d0}\nDose\t10^6");
}

#[test]
fn a_bullet_from_a_symbol_font_is_a_bullet() {
    let page = "BT /F 12 Tf 72 700 Td /Span<</ActualText<FEFFF0B7>>>BDC (x) Tj EMC ( One) Tj ET";
    assert_eq!(body(read_saved("a.pdf", pdf(&[page]), false)), "[Page 1]\n• One");
}

#[test]
fn code_keeps_its_indentation_also_on_the_next_page() {
    let first = "BT /F 10 Tf 200 700 Td (A title) Tj /M 10 Tf -110 -12 Td (def f:) Tj \
        24 -12 Td (if a:) Tj -24 -12 Td (        b) Tj ET";
    let second = "BT /M 10 Tf 138 700 Td (c) Tj -24 -12 Td (d) Tj \
        /F 10 Tf -42 -12 Td (Prose) Tj 0 -12 Td (   typed in) Tj ET";
    let numbered = "BT /F 6 Tf 72 700 Td (9) Tj /M 9 Tf 9 0 Td (if a:) Tj \
        /F 6 Tf -12 -12 Td (10) Tj /M 9 Tf 33.6 0 Td (b) Tj ET";
    assert_eq!(
        body(read_saved("a.pdf", pdf(&[first, second, numbered]), false)),
        "[Page 1]\nA title\ndef f:\n    if a:\n        b\n\
         \x0c[Page 2]\n        c\n    d\nProse\n   typed in\n\
         \x0c[Page 3]\n9 if a:\n10     b"
    );
}

/// The text of a page in `font`, each of whose lines starts so many points from the margin.
fn placed(font: &str, lines: &[(u32, &str)]) -> String {
    let draw = |(row, (x, text)): (usize, &(u32, &str))| {
        format!("BT /{font} 10 Tf {} {} Td [({text})] TJ ET ", 72 + x, 700 - 12 * row)
    };
    let page: String = lines.iter().enumerate().map(draw).collect();
    body(read_saved("a.pdf", pdf(&[&page]), false)).replace("[Page 1]\n", "")
}

#[test]
fn code_keeps_its_indentation_after_line_numbers_in_its_own_font() {
    let lines = [(0, "Plain"), (6, "9 if a:"), (0, "10     b = 1"), (0, "11"), (0, "12 c = 2")];
    assert_eq!(placed("M", &lines), "Plain\n9 if a:\n10     b = 1\n11\n12 c = 2");
}

#[test]
fn code_in_a_proportional_font_is_indented_and_prose_is_not() {
    let code = [(0, "def f(x):"), (9, "if x:"), (18, "return 1"), (9, "pass"), (0, "f(1)")];
    assert_eq!(placed("F", &code), "def f(x):\n    if x:\n        return 1\n    pass\nf(1)");
    let steps = [(0, "1: while x do"), (0, "2:) -1500 (x = x - 1"), (0, "3: end while")];
    assert_eq!(placed("F", &steps), "1: while x do\n2:     x = x - 1\n3: end while");
    let prose = [(90, "A title"), (15, "It starts,"), (0, "as follows:"), (15, "First")];
    assert_eq!(placed("F", &prose), "A title\nIt starts,\nas follows:\nFirst");
}

#[test]
fn a_scan_becomes_images_or_is_refused_as_a_scan() {
    let scan = pdf(&[&format!("{} {SCANNED}", typeset("Scanned by a phone"))]);
    assert_refused(read_saved("a.pdf", &scan, false), "is a scan");
    let content = read_saved("a.pdf", &scan, true).unwrap().content;
    let [Part::Image(page)] = content.parts().collect::<Vec<_>>()[..] else { panic!() };
    let pixels = nkeep::picture::decode(page.bytes()).unwrap();
    assert_eq!((pixels.height(), pixels.get_pixel(600, 800).0), (1600, [0; 3]));
    assert_refused(read_saved("a.pdf", pdf(&[SCANNED; 21]), true), "up to 20 pages at a time");
}

#[test]
fn scanned_pages_among_others_are_shown_or_named() {
    let recognised = format!("3 Tr {} {SCANNED}", typeset(&"recognised ".repeat(5)));
    let mixed = pdf(&[&recognised, SCANNED]);
    let blind = read_saved("a.pdf", &mixed, false).unwrap();
    assert!(blind.listing(500)[0].contains("a.pdf (2); name it to a model that can see"));
    assert!(
        body(Ok(blind)).ends_with("recognised\n\x0c[Page 2]\n[Scanned, and not readable here]")
    );
    let seen = read_saved("a.pdf", &mixed, true).unwrap();
    assert!(seen.listing(500).is_empty());
    assert_eq!(
        seen.taken().map(|name| name.ends_with(" page 2")).collect::<Vec<_>>(),
        [false, true]
    );
}

#[test]
fn the_user_is_told_of_pictures_that_the_model_does_not_see() {
    let figure = SCANNED.replace("612 0 0 792", "300 0 0 200");
    let file = pdf(&[&typeset("One"), &format!("{} {figure}", typeset("Two"))]);
    let notebook = r#"{"cells": [{"source": "a", "outputs": [{"data": {"image/png": "AA"}}]}]}"#;
    for (name, bytes, place) in
        [("a.pdf", file, "a.pdf (2);"), ("a.ipynb", notebook.into(), "a.ipynb;")]
    {
        let note = read_saved(name, bytes, true).unwrap().listing(500).concat();
        assert!(note.starts_with("Pictures are left out") && note.contains(place), "{note}");
    }
}

#[test]
fn a_docx_file_keeps_its_headings_and_tables() {
    let file = docx("# Fruit\n\nQuinces are ripe.\n\n| Kind | Price |\n|---|---|\n| Pear | 3 |\n");
    let text = body(read_saved("a.DOCX", file, false));
    assert!(
        ["# Fruit", "Quinces are ripe.", "| Pear | 3 |"].iter().all(|s| text.contains(s)),
        "{text}"
    );
}

#[test]
fn a_merged_cell_of_a_docx_file_leaves_the_others_in_their_columns() {
    let (format, mut file) = (DocumentFormat::Docx, Cursor::new(Vec::new()));
    let markdown = "| Kind | Count | Price |\n|---|---|---|\n| Total | | 9 |";
    let mut document = DocumentIR::from_markdown(markdown, format);
    let Element::Table(table) = &mut document.sections[0].elements[0] else { panic!() };
    table.rows[1].cells.remove(1);
    table.rows[1].cells[0].col_span = 2;
    office_oxide::create::create_from_ir_to_writer(&document, format, &mut file).unwrap();
    let text = body(read_saved("a.docx", file.into_inner(), false));
    assert!(text.ends_with("| Total |  | 9 |"), "{text}");
}

fn paragraph(properties: &str, text: &str) -> String {
    format!("<w:p><w:pPr>{properties}</w:pPr><w:r><w:t>{text}</w:t></w:r></w:p>")
}

#[test]
fn the_clauses_of_a_docx_file_have_the_numbers_that_word_shows() {
    let levels = [("upperRoman", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)")];
    let level = |(depth, (format, text))| {
        format!(
            "<w:lvl w:ilvl='{depth}'><w:start w:val='1'/><w:numFmt w:val='{format}'/>\
             <w:lvlText w:val='{text}'/></w:lvl>"
        )
    };
    let levels: String = levels.into_iter().enumerate().map(level).collect();
    let numbering = format!(
        "<w:abstractNum w:abstractNumId='0'>{levels}</w:abstractNum>\
         <w:num w:numId='1'><w:abstractNumId w:val='0'/></w:num>\
         <w:num w:numId='2'><w:abstractNumId w:val='0'/>\
         <w:lvlOverride w:ilvl='0'><w:startOverride w:val='9'/></w:lvlOverride></w:num>"
    );
    let item = |(list, depth)| {
        let heading = if depth == 0 { "<w:outlineLvl w:val='0'/>" } else { "" };
        let number = format!("<w:ilvl w:val='{depth}'/><w:numId w:val='{list}'/>");
        paragraph(&format!("<w:numPr>{number}</w:numPr>{heading}"), "x")
    };
    let items = [(1, 0), (1, 1), (1, 2), (1, 2), (1, 1), (1, 2), (1, 0), (1, 1), (2, 0), (2, 0)];
    let file = docx_with(&items.map(item).concat(), &[("numbering", &numbering)]);
    assert_eq!(
        body(read_saved("a.docx", file, false)),
        "# I. x\n\n  I.1 x\n    (a) x\n    (b) x\n  I.2 x\n    (a) x\n\n\
         # II. x\n\n  II.1 x\n\n# IX. x\n\n# X. x"
    );
}

#[test]
fn a_note_of_a_docx_file_is_tied_to_its_place() {
    let mark = |kind, id| format!("<w:r><w:t>x</w:t><w:{kind}Reference w:id='{id}'/></w:r>");
    let marks = [mark("footnote", 7), mark("endnote", 3), mark("footnote", 3)].concat();
    let note = |kind, id, text| format!("<w:{kind} w:id='{id}'>{}</w:{kind}>", paragraph("", text));
    let (foot, end) =
        (note("footnote", 7, "a") + &note("footnote", 3, "b"), note("endnote", 3, "c"));
    let file =
        docx_with(&format!("<w:p>{marks}</w:p>"), &[("footnotes", &foot), ("endnotes", &end)]);
    let text = body(read_saved("a.docx", file, false));
    assert_eq!(
        Vec::from_iter(text.lines().filter(|line| !line.is_empty())),
        [
            "x (footnote 1)x (endnote 1)x (footnote 2)",
            "(footnote 1) a",
            "(footnote 2) b",
            "(endnote 1) c"
        ]
    );
}

#[test]
fn a_page_is_its_text_unless_its_lines_are_named() {
    let page = b"<meta charset=windows-1252><style>p{}</style><script>run()</script>\n\
        <h1>Caf\xe9</h1><p>See <a href=/x>this</a> &amp; <img src='data:,1' alt='a map'>";
    assert_eq!(
        body(read_saved("a.html", page, false)),
        "# Café\n\nSee [this](/x) & [Image: a map]"
    );
    let marks = "<p>_a_ * [b] \\* <code>c\\_d</code>";
    assert_eq!(body(read_saved("a.htm", marks, false)), "_a_ * [b] \\* `c\\_d`");
    let styled = "10<sup>6</sup>, 1<sup>st</sup>, <del>9</del> 5";
    assert_eq!(body(read_saved("a.htm", styled, false)), "10^6, 1st, ~~9~~ 5");
    let listing = read_saved("a.htm", marks, false).unwrap().listing(500);
    assert!(listing[0].ends_with("a.htm:1- attaches its source"), "{listing:?}");
    assert_eq!(body(read_saved("a.html:1-", "<b>bold</b>", false)), "<b>bold</b>");
}

#[test]
fn a_link_keeps_its_address_once_unless_it_leads_nowhere() {
    for (page, text) in [
        ("<a href='a b.zip'>Get </a>it", "[Get](a%20b.zip) it"),
        ("<base href=http://a.test/b/><a href=../c_d>Get</a>", "[Get](http://a.test/c_d)"),
        ("<a href=a>x</a> <a href=a>x</a> <a href=a>y</a>", "[x](a) x [y](a)"),
        ("<a href=#top>x</a> <a href=' JavaScript:go()'>y</a> <a href=data:,1>z</a>", "x y z"),
        ("<a href=http://a.test>http://a.test</a>", "<http://a.test/>"),
        ("<a href=a aria-label=Download><svg></svg></a>", "[Download](a)"),
        ("<a href=http://a.test/b><h2>x</h2><p>y</p></a>", "## x\n\ny\n<http://a.test/b>"),
        ("<pre>let <a href=a>x</a></pre><code><a href=b>y</a></code>", "```\nlet x\n```\n\n`y`"),
    ] {
        assert_eq!(body(read_saved("a.html", page, false)), text);
    }
}

#[test]
fn a_fence_names_the_language_of_what_is_in_it() {
    for (name, bytes, language) in [
        ("a.html", b"<p>One".to_vec(), "markdown"),
        ("a.html:1-", b"<p>One".to_vec(), "html"),
        ("a.docx", docx("One"), "markdown"),
        ("a.py", pdf(&[&typeset("One")]), "text"),
    ] {
        let content = read_saved(name, bytes, false).unwrap().content;
        assert!(content.text().contains(&format!(":\n```{language}\n")), "{content:?}");
        assert_eq!(Content::from_iter(content.parts()), content);
    }
}

#[test]
fn a_table_keeps_every_cell_in_its_column() {
    let table = "<table><caption>Fruit<thead><tr><th rowspan=2>Kind<th colspan=2>Price\
        <tr><th>May<th>June<tbody><tr><th>Pear<td>3|4<td><p>5<p>each</table>";
    assert_eq!(
        body(read_saved("a.html", table, false)),
        "Fruit\n\n| Kind | Price |  |\n| - | - | - |\n|  | May | June |\n| Pear | 3\\|4 | 5 each |"
    );
    let layout = "<table><tr><th>Code<td><pre>if a:\n  b</pre></table>";
    assert_eq!(body(read_saved("a.html", layout, false)), "Code\n\n```\nif a:\n  b\n```");
}

#[test]
fn a_notebook_is_its_cells_and_their_outputs() {
    let outputs = json!([
        {"output_type": "stream", "text": ["0%\r", "2\n"]},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"ename": "KeyError", "evalue": "k", "traceback": ["\u{1b}[0;31mKeyError\u{1b}[0m: k"]},
    ]);
    let notebook = json!({"metadata": {"language_info": {"name": "python"}}, "cells": [
        {"cell_type": "markdown", "source": "# Sums ![](data:image/png;base64,AA+/)"},
        {"cell_type": "code", "source": ["x = 2\n", "print(x)"], "outputs": outputs},
    ]});
    assert_eq!(
        body(read_saved("a.ipynb", format!("\u{feff}{notebook}"), false)),
        "# Sums ![](data:image/png;base64,…)\n\n```python\nx = 2\nprint(x)\n```\n\n\
         ```output\n2\n[Image] <Figure>\nKeyError: k\n```"
    );
}

#[test]
fn damaged_and_locked_documents_are_refused() {
    let (whole, word) = (pdf(&[&typeset("One")]), docx("Text"));
    let key = "ab".repeat(32);
    let lock = format!("/ID[<01><01>]/Encrypt<</Filter/Standard/V 1/R 2/P -4/O<{key}>/U<{key}>>>");
    for (name, bytes, reason) in [
        ("a.pdf", whole[..whole.len() - 40].to_vec(), "is damaged"),
        ("a.pdf", b"%PDF-1.7\n%%EOF".to_vec(), "is damaged"),
        ("a.pdf", pdf_with(&[("", b"")], &lock), "is encrypted"),
        ("a.pdf", pdf(&[""]), "only blank pages"),
        ("a.docx", word[..word.len() / 2].to_vec(), "is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0\0".to_vec(), "is encrypted"),
        ("a.html", "<div>".repeat(2000).into_bytes(), "over 512 deep"),
        ("a.html", "<div>".repeat(200_000).into_bytes(), "over 512 deep"),
        ("a.html", b"<script>draw()</script>".to_vec(), "has no text"),
        ("a.ipynb", "[".repeat(100_000).into_bytes(), "is damaged"),
    ] {
        assert_refused(read_saved(name, bytes, true), reason);
    }
}

#[test]
fn a_page_that_unpacks_without_end_is_refused() {
    // Each layer makes 128 of these bytes out of two.
    let layers = format!("/Filter[{}]", "/RunLengthDecode".repeat(8));
    assert_refused(
        read_saved("a.pdf", pdf_with(&[(&layers, b"\x81\x81")], ""), true),
        "is damaged",
    );
}
