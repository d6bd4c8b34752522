use ratatui::style::Modifier;

use super::{Screen, assert_shown};

/// Text that has no markup in it, however much it may look so.
pub const LITERALS: &[&str] = &[
    "3*4*5 = 60",
    "2**3 + 4**2 = 24",
    "a*b*c",
    "x**y**z",
    "(a+b)*(c+d)*e",
    "(a+b)**2 + (c+d)**2",
    "a * b * c",
    "2 *3 + 4* 5",
    "3 *x + 2* y",
    "[n](n/2)",
    "长*宽*高",
    "π*r*r",
    "last = items[^1];",
    "__init__.py",
    "__init__ and __del__",
    "obj.__class__.__name__",
    "_private_name_",
    "a_b_c",
    "for _ in xs",
    "f(*args, **kwargs)",
    "*args, **kwargs",
    "**kwargs and x**(1/2)",
    "int *p, char* s",
    "(*f)(void*)",
    "SELECT COUNT(*), t.* FROM t",
    "'*' or \"*\" or \"*\"",
    "*.py and *.rs",
    "src/**/*.rs",
    "**/target/**",
    "test_*.py or *_test.go",
    "*.tar.*",
    "int *a, *b; T* p;",
    "*p = 5; y = x* 2",
    "*~, data*",
    "the _id and class_ fields",
    "$3.50/$4, US$ 5",
    "*_test* or \"*log*\"",
    "find -name *log*",
    "* * * * *",
    "* 5 * * * run",
    "_ _ _ _",
    "$ 5 (or $ 6)",
    "(a)$|^(b)$",
    "/* a */",
    "*/5 * * * *",
    "f***ing",
    "LIKE '_a_'",
    "cc $< $^",
    "[=](std::string)",
    "~5 ~10",
    "~/a and ~/b",
    "5~10~15",
    "$5 and $10",
    "$5-$10",
    "$1,200.50 or US$3",
    "5$ to 10$",
    "5 $ + 10 $",
    "$$ or $$$",
    "$HOME/$USER",
    "$PATH:$HOME/bin",
    "${a}${b}",
    "$(CC) $(CFLAGS)",
    "\"$1\" \"$@\"",
    "$A$1:$B$2",
    "$foo = $bar;",
    r"C:\Users\me\_drafts\*.txt",
    r"\\server\c$\[old]\#1",
    r"C:\Program Files\(x86)\",
    r"^\d+\.\d*$",
    r"\(\d{3}\)",
    r"s/\(a*\)b/\1/",
    r"\[INFO\]",
    r"\[.*\]",
    "[^0-9]+[a-z]*[A-Z]*",
    "(.*)-(.*)",
    r"expr 5 \* 3",
    r"a\nb\\c",
    "Vec<Option<T>>",
    "<div class=\"a\">x</div>",
    "<!-- note -->",
    "<https://example.com>",
    "the <br> tag",
    "&amp; &lt; &#65; &copy;",
    "[x]: y",
    "[1]: https://example.com \"Title\"",
    "[text][1]",
    "table[i](x)",
    "[f, g](x)",
    "https://example.com/__a__/_b_?c=$d$",
    "#include #1",
    ">= 5",
    ">>> x",
    "a | b || c",
    "`foo' and `bar'",
];

#[test]
fn code_paths_and_prices_show_as_written() {
    let sentences = LITERALS.iter().map(|text| format!("Take {text} now."));
    let texts: Vec<_> = sentences.chain(LITERALS.iter().map(|&text| text.into())).collect();
    assert_shown(&texts.iter().map(|text| (&**text, &**text)).collect::<Vec<_>>());
}

#[test]
fn intended_markup_is_not_shown() {
    assert_shown(&[
        ("*a* _b_ **c** __d e__ ***f*** ~~g~~ `h`", "a b c d e f g h"),
        ("**a *b* c** and **d *e*** and ***f** g*", "a b c and d e and f g"),
        ("**Note:**text, (**a**), **b**/**c**, **d**-e", "Note:text, (a), b/c, d-e"),
        ("**H**yper**T**ext and **API**s", "HyperText and APIs"),
        ("**3*4*5** and **__init__.py** and **$5**", "3*4*5 and __init__.py and $5"),
        ("**--force**, **.env**, **src/** and **C:\\x**", "--force, .env, src/ and C:\\x"),
        ("*one\ntwo*", "one\ntwo"),
        ("长**2 + 宽**2, 共**3**个, f(a[^2]);", "长**2 + 宽**2, 共3个, f(a[^2]);"),
        ("***-**-1234, j***@g***.com, sk-***abc***", "***-**-1234, j***@g***.com, sk-***abc***"),
        ("a lone ` mark, it`s", "a lone ` mark, it`s"),
        ("use *p\nand q* here, it`s that`s", "use *p\nand q* here, it`s that`s"),
        (
            "end.**A**, x=**5**kg, **Q.**What, **C**(lang), _**b**_",
            "end.A, x=5kg, Q.What, C(lang), b",
        ),
        ("[a](http://a.b)[b](http://c.d)", "a (http://a.b)b (http://c.d)"),
        ("`` a`b `` and `**c**` and `C:\\`", "a`b and **c** and C:\\"),
        (r"\*stars\* cost \$5", "*stars* cost $5"),
        (
            "[a **b**](https://c.d/e_(f)) ![g](h.png \"I\")",
            "a b (https://c.d/e_(f)) g (h.png \"I\")",
        ),
        ("[https://a.b](https://a.b) **https://c.d**.", "https://a.b https://c.d."),
        ("a<br>b<BR/>c <br /> d<br>\ne", "a\nb\nc\nd\ne"),
        (
            "True[^1] so[^why].\n\n[^1]: One.\n[^why]: Two.",
            "True[1] so[^why].\n\n[1] One.\n[^why]: Two.",
        ),
    ]);
}

#[test]
fn bold_works_beside_chinese_japanese_and_korean() {
    for (text, bold) in [
        ("**提醒：**先关火。", "提醒："),
        ("**「出汁」**を使う。", "「出汁」"),
        ("**50%(절반)**은 남긴다.", "50%(절반)"),
        ("先**关火**再说。", "关火"),
        ("这是**“重点”**。", "“重点”"),
        ("用Python**很好**，**注意：**abc", "很好注意："),
    ] {
        let line = Screen::new(80).rows(text).remove(0).line;
        assert_eq!(line.to_string(), text.replace("**", ""));
        let spans =
            line.spans.iter().filter(|span| span.style.add_modifier.contains(Modifier::BOLD));
        assert_eq!(spans.map(|span| &*span.content).collect::<String>(), bold);
    }
}

#[test]
fn maths_is_found_in_every_delimiter() {
    assert_shown(&[
        (r"Let \( S = \{2, 5\} \) and $\int f\,dt$.", "Let S = {2, 5} and ∫ f dt."),
        (r"So $$a_1 * b_2$$ and \[x^2\] hold", "So a₁ * b₂ and x² hold"),
        (r"$x$, $ y = 2 $, \(n\), $5$, $f(x)$, $[0, 1)$", "x, y = 2, n, 5, f(x), [0, 1)"),
        (r"H$_2$O, the $n$th, 5$\times$10, 当$x>0$时", "H₂O, the nth, 5×10, 当x > 0时"),
        (r"$ 6 for *all* of C:\Users or $ 5", r"$ 6 for all of C:\Users or $ 5"),
        (r"**$x^*$** costs $5, or $\$6$", "x* costs $5, or $6"),
        (r"$ABCD$ has $a = 5.$", "ABCD has a = 5."),
        ("- Price: $$\n- Stars: 4\n\n- Price: $$", "• Price: $$\n• Stars: 4\n\n• Price: $$"),
        (r"Is \(10-9\) $<$ \(x\)? $5 m/s$", "Is 10 - 9 < x? 5 m/s"),
        (r"\[42\]", "  42"),
        (r"The answer is \boxed{\frac{1}{2}}.", "The answer is ⟦1/2⟧."),
        ("\\[\n\\begin{pmatrix} 1 & 0 \\\\ 0 & 1 \\end{pmatrix}\n\\]", "  ⎛ 1  0 ⎞\n  ⎝ 0  1 ⎠"),
        ("$$\n\\hat{y}_i + z_{j}\n=\nw^* + v^*\n- 7\n$$", "  y\u{302}ᵢ + zⱼ = w* + v* - 7"),
        ("1. So:\n   $$\n   a\n\n   + b\n   $$\n   Done", "1. So:\n     a + b\n   Done"),
        ("> Then: $$\n> x^2\n> $$", "▎ Then:\n▎   x²"),
        ("\\begin{align*}\nx &= 1 \\\\\n10y &= 2\n\\end{align*}", "    x = 1\n  10y = 2"),
    ]);
}

#[test]
fn maths_that_cannot_be_rendered_keeps_its_source() {
    let sources = [
        r"So $\unknown{a} *b* \\ _c_$ it is",
        "$$\n\\unknown\n=\n- 7 * a *b*\n# c\n$$",
        "\\[\n\\frac{a}{\n  - b",
    ];
    assert_shown(&sources.map(|source| (source, source)));
}
