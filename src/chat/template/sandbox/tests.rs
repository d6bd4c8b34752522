use crate::chat::Role;
use crate::chat::template::tests::render;

#[test]
fn the_checks_change_no_result() {
    for (source, expected) in [
        (
            "{{ 2 * 3 }} {{ 'ab' * 2 }} {{ 2 * [1] }} {{ 7 // 2 * 2 }} {{ 2 * 3 ** 2 }}",
            "6 abab [1, 1] 6 18",
        ),
        (
            "{{ range(*[1, 3]) | join(',') }} {{ '-'.join('ab') }} {{ '{:>3}'.format(1) }}",
            "1,2 a-b   1",
        ),
        (
            "{{ 'a\nb' | indent(width=2) }} {{ ' a' | trim }} {{ 'aa' | replace('a', 'b') }}",
            "a\n  b a bb",
        ),
        (
            "{% for x in [1, 2, 3, 4] if x != 2 %}{% if x > 3 %}{% break %}{% endif %}{{ x }}{% endfor %}",
            "13",
        ),
        ("{% for x in [] %}a{% else %}b{% endfor %}{{ 1 < 2 < 3 and 'c' or 'd' }}", "bc"),
        (
            "{% for x in [[1, [2]], 3] recursive %}{{ loop(x) if x is sequence else x }}{% endfor %}",
            "123",
        ),
        (
            "{% macro m(n, by=1) %}{% set n.x = n.x + by %}{{ caller() }}{% endmacro %}\
             {% set ns = namespace(x=1) %}{% call m(n=ns) %}!{% endcall %}{{ ns.x }}",
            "!2",
        ),
        ("{% set x %}a{% endset %}{% block b %}{{ 'abc'[::-1] }}{% endblock %}{{ x }}", "cbaa"),
        ("{% for k, v in {'a': 1}.items() %}{{ k }}{{ v }}{% endfor %}", "a1"),
    ] {
        assert_eq!(render(source, &[(Role::User, "")]).unwrap(), expected, "{source}");
    }
}

#[test]
fn a_long_conversation_and_a_large_file_are_within_the_limits() {
    let looks_back = "{% set ns = namespace(all='') %}{% for m in messages %}\
        {% for j in range(loop.index0 - 1, -1, -1) %}{% if messages[j].role == 'tool' %}!{% endif %}{% endfor %}\
        {% set ns.all = ns.all + m.content | trim | replace('\r', '') %}{% endfor %}{{ ns.all.split('\n') | join }}";
    let turns = [(Role::User, "a"), (Role::Assistant, "b")].repeat(200);
    assert_eq!(render(looks_back, &turns).unwrap(), "ab".repeat(200));
    let essay = "a".repeat(40_000);
    assert_eq!(render(looks_back, &[(Role::User, &*essay); 150]).unwrap().len(), 6_000_000);
    let file = "line\n".repeat(200_000);
    assert_eq!(render(looks_back, &[(Role::User, &file)]).unwrap().len(), 800_000);
}
