use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use super::*;

const SAMPLE: &str = "# Plan\n\nSome **bold**, `code` and a [link](https://example.com).\nNext line.\n\n\
1. First step, which is long enough to wrap around\n   - nested\n\n   ```rust\n   fn main() {\n   \tlet s = \"é\";\n   }\n   ```\n\n   \
After the code.\n2. Second\n\n> Quoted\n> text\n\n---\n\n| Name | Size |\n|---|--:|\n| 你好 | 1 |\n\
| a cell that has to wrap to fit the width | 200 |\n\n- [x] done\n- [ ] <b>open</b>\n";

/// The rows after `text` has arrived in pieces that end at `ends`.
fn stream(text: &str, ends: impl Iterator<Item = usize>, syntaxes: &Syntaxes) -> Vec<Row> {
    let canvas = Canvas { columns: 36, theme: &Theme::default(), syntaxes };
    let (mut outline, mut cache, mut rows) = (Outline::new(false), Vec::new(), Vec::new());
    for end in ends.chain([text.len()]) {
        let text = &text[..text.floor_char_boundary(end)];
        outline.update(text);
        cache.resize_with(outline.blocks().len(), Rendered::default);
        let blocks = outline.blocks().iter().zip(&mut cache);
        rows = blocks.map(|(block, rendered)| rendered.rows(text, block, canvas)).collect();
    }
    rows.iter().flat_map(|rows| rows.iter().map(|row| Row::clone(row))).collect()
}

#[test]
fn every_kind_of_block() {
    let rows = stream(SAMPLE, std::iter::empty(), &Syntaxes::default());
    let lines: Vec<_> = rows.iter().map(|row| row.line.to_string().trim_end().to_owned()).collect();
    insta::assert_snapshot!(lines.join("\n"));
    let keyword = rows.iter().flat_map(|row| &row.line.spans).find(|span| span.content == "fn");
    assert_eq!(keyword.unwrap().style, Theme::default().keyword);
}

#[test]
fn any_chunking_renders_like_the_whole() {
    let syntaxes = Syntaxes::default();
    let whole = |text: &str| stream(text, std::iter::empty(), &syntaxes);
    assert_eq!(stream(SAMPLE, 0..SAMPLE.len(), &syntaxes), whole(SAMPLE));

    let pieces = [
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "```",
        "```json\n",
        "`",
        "~~~",
        "- ",
        "1. ",
        "  ",
        "> ",
        "# ",
        "|a|b|\n",
        "|-|-|\n",
        "**",
        "word ",
        "你",
        "\t",
        "[a](b)",
        "\"",
        "<p>",
        "\x1b[2J",
    ];
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    for _ in crate::fuzz::rounds(200) {
        let text: String = (0..30).map(|_| *pieces.choose(&mut rng).unwrap()).collect();
        let ends = (0..text.len()).filter(|_| rng.random_bool(0.4));
        assert_eq!(stream(&text, ends, &syntaxes), whole(&text), "{text:?}");
    }
}

#[test]
fn blocks_stay_small_however_long_the_text() {
    let code = format!("```\n{}", "    line\n".repeat(20_000));
    for text in ["One sentence. ".repeat(9000), "字".repeat(40_000), "- a\n".repeat(30_000), code]
    {
        let (mut whole, mut streamed) = (Outline::new(false), Outline::new(false));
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
    assert_eq!(code_blocks(SAMPLE), [("rust".into(), source.into())]);
    let long = "line\n".repeat(5000);
    assert_eq!(code_blocks(&format!("```\n{long}```")), [(String::new(), long)]);
}
