//! Templates that try to use up the memory, the stack or the time.

use std::process::Command;

use crate::support::binary::Home;
use crate::support::{Kind, fixture};

/// Runs `body` 100,000 times on `ns.v`, which starts as `start`, and prints the result.
fn repeating(start: &str, body: &str) -> String {
    format!(
        "{{% set ns = namespace(v={start}) %}}{{% for _ in range(100000) %}}{{% set ns.v = {body} %}}\
         {{% endfor %}}{{{{ ns.v }}}}"
    )
}

/// Passes `step` down a recursive macro, from `start`.
fn recursing(start: &str, step: &str) -> String {
    format!(
        "{{% macro f(v, n) %}}{{{{ f({step}, n - 1) if n else v }}}}{{% endmacro %}}{{{{ f({start}, 60) }}}}"
    )
}

fn assert_refused(templates: impl IntoIterator<Item = String>) {
    let (home, model) = (Home::new(), fixture(Kind::Plain));
    for template in templates {
        home.write("chat.jinja", &template);
        let output = Command::new("sh")
            .args(["-c", r#"ulimit -v 1000000 && exec "$@""#, "sh", env!("CARGO_BIN_EXE_nkeep")])
            .args(["ask", "--print-prompt", "--chat-template-file", "chat.jinja", "Hi", "-m"])
            .arg(&model)
            .current_dir(home.path())
            .envs([("HOME", home.path()), ("NKEEP_HOME", home.path())])
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        let is_refused = output.status.code() == Some(1) && said.contains("chat template failed");
        assert!(is_refused, "{template:.200}: {} {said}", output.status);
    }
}

#[test]
fn a_value_cannot_keep_growing() {
    let steps = [
        ("'ab'", "v ~ v"),
        ("'ab'", "v + v"),
        ("'ab'", "v * 2"),
        ("'ab'", "[v, v] | join"),
        ("'ab'", "v | replace('a', v ~ 'a')"),
        ("'ab'", "'{0}{0}'.format(v)"),
        ("'\"'", "v | tojson"),
        ("[1]", "v + v"),
        ("[1]", "[v, v]"),
        ("[1]", "[v]"),
        ("(1,)", "v * 2"),
        ("[1]", "{'a': v, 'b': v}"),
        ("[1]", "dict(a=v, b=v)"),
        ("[1]", "namespace(a=v, b=v)"),
        ("[1]", "[v] | batch(2, v) | list"),
    ];
    assert_refused(steps.iter().flat_map(|(start, step)| {
        let in_namespace = step.replace('v', "ns.v");
        [recursing(start, step), repeating(start, &in_namespace)]
    }));
}

#[test]
fn one_expression_cannot_make_a_huge_value() {
    let expressions = [
        "'x' * 99999999999",
        &["'x' * 99999999"; 40].join(" ~ "),
        "[1] * 99999999 ~ ''",
        "(1, 2) * 49999999",
        "[big] * 9999",
        "big | replace('', big)",
        "big.replace('x', big)",
        "big | join(big)",
        "big.join(big)",
        "'a\nb' | indent(99999999999)",
        "['a\nb'] | map('indent', 99999999999) | list",
        "'a\nb' | indent(width=99999999999)",
        "('\n' * 99999) | indent(99999, true, true)",
        "'%99999999999s' | format('a')",
        "'{:^99999999999}'.format('a')",
        "('{0}' * 99999).format(big)",
        "'a' | center(99999999999)",
        "[[1]] | tojson(indent=99999999999)",
        "[1] | batch(99999999999, 0)",
        "[1] | slice(99999999999)",
        "range(99999999999) | list",
        "big.strip('y' * 499999 ~ 'x')",
        "range(99999) | map('string') | map('replace', '1', big) | list",
        "strftime_now('%255Y' * 200000)",
    ];
    assert_refused(
        expressions.map(|made| format!("{{% set big = 'x' * 500000 %}}{{{{ {made} }}}}")),
    );
}

#[test]
fn nothing_else_goes_on_for_ever() {
    let for_ever = |body: &str| {
        format!(
            "{{% for a in range(99999) %}}{{% for b in range(99999) %}}{body}{{% endfor %}}{{% endfor %}}"
        )
    };
    let for_each_name = |tag: &str| {
        let tags: String = (0..5000).map(|n| tag.replace("NAME", &format!("v{n}"))).collect();
        format!("{{% set big = 'x' * 999999 %}}{{% set ns = namespace() %}}{tags}")
    };
    assert_refused([
        for_ever(""),
        for_ever("{% macro m() %}{{ b }}{% endmacro %}"),
        format!("{{% set all %}}{}{{% endset %}}", for_ever(&"x".repeat(9999))),
        format!("{{% set big = 'ab' * 400000 %}}{}", for_ever("{{ 1 if 'abb' in big }}")),
        for_each_name("{% set NAME = big ~ 1 %}"),
        for_each_name("{% set ns.NAME = big %}") + "{{ ns ~ '' }}",
        format!("{{% if messages[0].content == 'Hi' %}}{}{{% endif %}}", recursing("'a'", "v ~ v")),
        "{% macro f(n) %}{{ f(n - 1) ~ f(n - 1) if n }}{% endmacro %}{{ f(60) }}".into(),
        "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}".into(),
        "{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}".into(),
        "{% set ns = namespace() %}{% set ns.me = ns %}{{ ns }}".into(),
        "{% include 'chat' %}".into(),
        repeating("[[1]]", "ns.v | map('reverse') | list + [[1]]"),
        format!("{{{{ 1{} }}}}", "+1".repeat(100_000)),
        format!("{{{{ a{} }}}}", "|e".repeat(100_000)),
        format!("{{% if a %}}{}{{% endif %}}", "{%elif a%}".repeat(25_000)),
    ]);
}
