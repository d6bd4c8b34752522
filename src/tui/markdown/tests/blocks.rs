use super::{Screen, assert_shown, shown};
use crate::tui::markdown::{Markup, code_blocks};

#[test]
fn lines_keep_their_numbers_signs_and_indentation() {
    let texts = [
        "1. a\n1. b\n7) c\n007. d",
        "1984. A good year",
        "Title\n=====\nOther\n---",
        "12\n- 7\n= 5",
        "- old\n+ new",
        "@@ -1,2 +1 @@\n- old\n kept",
        "Code:\n\n    # *a*\n    - `b`\n\nDone",
        "if a:\n    # b\n    c",
        "# of items: 5",
        "> 90% is an A",
        "<div>\nx\n</div>",
    ];
    assert_shown(&texts.map(|text| (text, text)));
}

#[test]
fn headings_lists_quotes_and_alerts() {
    assert_shown(&[
        ("## Learn C#\n### a ###\n#### **b**", "Learn C#\na\nb"),
        ("* a\n    - b\n\n      c *d*", "• a\n    • b\n\n      c d"),
        ("> a\n>\n> > b\n> - c", "▎ a\n▎\n▎ ▎ b\n▎ • c"),
        ("> [!WARNING]\n> Hot\n\n> [!other]", "▎ Warning\n▎ Hot\n\n▎ [!other]"),
        ("a\r\n- b\r\n\r\n# c\r\n", "a\n• b\n\nc"),
    ]);
    assert_eq!(Screen::new(12).text("10. one two three"), "10. one two\n    three");
}

#[test]
fn a_pipe_in_a_cell_loses_nothing() {
    let rows = |body| shown(&format!("| A | B |\n|---|---|\n{body}"));
    let cells = |body| {
        let row = rows(body).lines().skip(2).collect::<String>();
        row.split("  ").map(str::trim).filter(|cell| !cell.is_empty()).collect::<Vec<_>>().join(";")
    };
    assert_eq!(cells("| `ls | wc -l` | counts |"), "ls | wc -l;counts");
    assert_eq!(cells("| $P(A|B)$ | a chance |"), "P(A|B);a chance");
    assert_eq!(cells(r"| a \| b | `c\|d` |"), "a | b;c|d");
    assert_eq!(cells("| P(A|B) | c |"), "P(A|B);c");
    assert_eq!(cells("| a | b | c | d |"), "a;b | c | d");
    assert_eq!(cells("|$5|$10|"), "$5;$10");
    assert_eq!(cells("|` a|b`c|"), "` a;b`c");
    assert_eq!(cells("| <br> | a tag |"), "<br>;a tag");
    assert!(
        rows("| Dough | flour<br>water<br/>salt |")
            .ends_with("Dough  flour\n       water\n       salt")
    );
    assert!(rows("| a | b |\nUse c | d").ends_with("\nUse c | d"));
    assert_eq!(shown("a | b | c\n-|-\n1 | 2 | 3"), "a  b  c\n─  ─  ─\n1  2  3");
}

#[test]
fn a_table_that_is_too_wide_becomes_records() {
    let table = "| Name | Habitat | Diet |\n|-|-|-|\n| Hippopotamus | Riverbanks | Grass at night |\n\
        | Chimpanzee | Rainforest | Fruit |";
    let records = "Name     Hippopotamus\nHabitat  Riverbanks\nDiet     Grass at night\n────────\n\
        Name     Chimpanzee\nHabitat  Rainforest\nDiet     Fruit";
    assert_eq!(Screen::new(30).text(table), records);
    assert!(Screen::new(36).text(table).contains("Hippopotamus  Riverbanks  Grass at\n"));
    assert!(Screen::new(14).text(table).starts_with("Name:\nHippopotamus\nHabitat:\nRiverbanks\n"));
}

#[test]
fn code_is_shown_and_copied_alike() {
    for (text, code, after) in [
        (
            "```markdown\n# Tool\n\n```sh\nmake all\n```\n\nAll.\n```\n\nAny **more**?",
            "# Tool\n\n```sh\nmake all\n```\n\nAll.\n",
            "Any more?",
        ),
        ("```md\nRun:\n```\nmake\n```\n\n```\n\n*Done*", "Run:\n```\nmake\n```\n\n", "Done"),
        (
            "```python\np = '''\n```json\n{}\n```'''\n```\n*Done*",
            "p = '''\n```json\n{}\n```'''\n",
            "Done",
        ),
        ("````\n```\na\n````\n*Done*", "```\na\n", "Done"),
        ("```c\na\n```c\nb\n```\n*Done*", "a\n```c\nb\n", "Done"),
        ("1. ```sh\n   a\n     b\n   ```\n2. *Done*", "a\n  b\n", "2. Done"),
        ("> ```\n> > a\n> ```\n> *Done*", "> a\n", "▎ Done"),
        ("> ```\n> a\n*Done*", "a\n", "Done"),
    ] {
        let [(_, copied)] = &code_blocks(text, Markup::Markdown)[..] else { panic!("{text}") };
        assert_eq!(copied, code);
        let shown = shown(text);
        let lines = shown.lines().filter_map(|line| line.split_once('│'));
        let lines: String =
            lines.map(|(_, line)| format!("{}\n", line.get(1..).unwrap_or(""))).collect();
        assert_eq!((&*lines, shown.lines().last()), (code, Some(after)), "{shown}");
    }
}

#[test]
fn wrapped_code_is_marked_and_the_fence_s_text_is_kept() {
    let text = "```sh title=go.sh\nrm -rf /tmp/build /tmp/cache\nls\n```";
    assert_eq!(
        Screen::new(20).text(text),
        "╭─ sh title=go.sh\n│ rm -rf /tmp/build\n↪ /tmp/cache\n│ ls\n╰─"
    );
}

#[test]
fn a_line_that_is_cut_starts_no_markup() {
    for mark in ["# ", "- ", "> ", "``` "] {
        let text = format!("{} {mark}{}", "a".repeat(3500), "b".repeat(3500));
        assert!(shown(&text).contains(&format!("\n{}\n", mark.trim())), "{mark}");
    }
}

#[test]
fn the_space_before_a_replys_first_word_is_no_indentation() {
    assert_shown(&[(" It is red.\nOr not.", "It is red.\nOr not.")]);
}
