mod blocks;
mod inline;
mod properties;

use super::*;

const SAMPLE: &str = "# Plan\n\nSome **bold**, `code` and a [link](https://example.com).\nNext line.\n\n\
1. First step, which is long enough to wrap around\n   - nested\n\n   ```rust\n   fn main() {\n   \tlet s = \"é\";\n   }\n   ```\n\n   \
After the code.\n2. Second\n\n> Quoted\n> text\n\n---\n\n| Name | Size |\n|---|--:|\n| 你好 | 1 |\n\
| a cell that has to wrap to fit the width | 200 |\n\n- [x] done\n- [ ] <b>open</b>\n";

/// A reply on a screen of some width.
struct Screen {
    columns: usize,
    outline: Outline,
    cache: Vec<Rendered>,
}

thread_local! {
    static SYNTAXES: Syntaxes = Syntaxes::default();
    static THEME: Theme = Theme::default();
}

impl Screen {
    fn new(columns: usize) -> Self {
        Self { columns, outline: Outline::new(Markup::Markdown), cache: Vec::new() }
    }

    /// The rows of each block, now that the reply has grown to `text`.
    fn blocks(&mut self, text: &str) -> Vec<Rc<Vec<Rc<Row>>>> {
        self.outline.update(text);
        self.cache.resize_with(self.outline.blocks().len(), Rendered::default);
        let blocks = self.outline.blocks().iter().zip(&mut self.cache);
        SYNTAXES.with(|syntaxes| {
            THEME.with(|theme| {
                let canvas = Canvas { columns: self.columns, theme, syntaxes };
                blocks.map(|(block, rendered)| rendered.rows(text, block, canvas)).collect()
            })
        })
    }

    fn rows(&mut self, text: &str) -> Vec<Row> {
        self.blocks(text).iter().flat_map(|rows| rows.iter().map(|row| Row::clone(row))).collect()
    }

    fn text(&mut self, text: &str) -> String {
        let line = |row: &Row| row.line.to_string().trim_end().to_owned();
        self.rows(text).iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

fn shown(text: &str) -> String {
    Screen::new(200).text(text)
}

/// Reports every example that fails, not only the first.
#[track_caller]
fn assert_shown(examples: &[(&str, &str)]) {
    let results = examples.iter().map(|&(text, expected)| (text, expected, shown(text)));
    let wrong = results.filter(|(_, expected, shown)| shown != expected);
    let report = wrong.map(|(text, expected, shown)| {
        format!("{text}\n-- should be\n{expected}\n-- but is\n{shown}\n\n")
    });
    let report: String = report.collect();
    assert!(report.is_empty(), "\n{report}");
}

#[test]
fn every_kind_of_block() {
    let rows = Screen::new(36).rows(SAMPLE);
    insta::assert_snapshot!(Screen::new(36).text(SAMPLE));
    let keyword = rows.iter().flat_map(|row| &row.line.spans).find(|span| span.content == "fn");
    assert_eq!(keyword.unwrap().style, Theme::default().keyword);
}

#[test]
fn finished_blocks_render_once() {
    let mut screen = Screen::new(36);
    let before = screen.blocks(SAMPLE);
    let after = screen.blocks(&format!("{SAMPLE}- [ ] more\n\n$$\nx\n\n$$\n\nThe end"));
    let kept = before.iter().zip(&after).filter(|(before, after)| Rc::ptr_eq(before, after));
    assert_eq!(kept.count(), before.len() - 1);
}

#[test]
fn blocks_stay_small_however_long_the_text() {
    let code = format!("```\n{}", "    line\n".repeat(20_000));
    for text in ["One sentence. ".repeat(9000), "字".repeat(40_000), "- a\n".repeat(30_000), code]
    {
        let (mut whole, mut streamed) =
            (Outline::new(Markup::Markdown), Outline::new(Markup::Markdown));
        whole.update(&text);
        for end in (0..text.len()).step_by(997).chain([text.len()]) {
            streamed.update(&text[..text.floor_char_boundary(end)]);
        }
        assert_eq!(whole.blocks(), streamed.blocks());
        assert!(whole.blocks().iter().all(|block| block.bytes.len() < 17_000));
        assert!(
            whole.blocks().iter().map(|block| block.bytes.len()).sum::<usize>() >= text.len() - 4
        );
    }
}

#[test]
fn code_is_copied_as_its_source() {
    let source = "fn main() {\n\tlet s = \"é\";\n}\n";
    assert_eq!(code_blocks(SAMPLE, Markup::Markdown), [("rust".into(), source.into())]);
    let long = "line\n".repeat(5000);
    assert_eq!(code_blocks(&format!("```\n{long}```"), Markup::Markdown), [(String::new(), long)]);
}
