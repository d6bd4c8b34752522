//! A small template for each way in which models write their calls.

/// `CALL` is each call, `c`; `FIRST` and `LAST` are the ends of them all.
const SKELETON: &str = "{% macro v(x) %}{% if x is string %}<|q|>{{ x }}<|q|>{% elif x is mapping %}{ \
    {%- for k in x %}{{ k }}:{{ v(x[k]) }}{{ ',' if not loop.last }}{% endfor %}}\
    {%- elif x is iterable %}[{% for i in x %}{{ v(i) }}{{ ',' if not loop.last }}{% endfor %}]\
    {%- else %}{{ x | tojson }}{% endif %}{% endmacro %}{{ tools | tojson if tools }}\
    {% for m in messages %}<|start|>{{ m.role }}{{ m.content }}{% for t in m.tool_calls %}\
    {% set c = t.function %}{{ 'FIRST' if loop.first }}CALL{{ 'LAST' if loop.last }}{% endfor %}<|stop|>\
    {% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}";
const EACH: &str = "{% for k, x in c.arguments | items %}";
const RAW: &str = "{{ x if x is string else x | tojson }}";

pub fn families() -> Vec<(String, String)> {
    let comma = "{{ ', ' if not loop.last }}";
    let single = "{{ raise_exception('one') if not loop.first }}";
    let object = r#"{"name": "{{ c.name }}", "arguments": $J"#;
    let calls = [
        ("hermes", "", format!("<call>$N{object}}}$N</call>{{{{ '\\n' if not loop.last }}}}"), ""),
        ("llama", "", format!("{single}{object}}}"), ""),
        (
            "nemo",
            "[CALLS][",
            format!(r#"{object}, "id": "{{{{ t.id if t.id | length == 9 else raise_exception('id') }}}}"}}{comma}"#),
            "]",
        ),
        ("mistral", "", "[CALLS]{{ c.name }}[ID]{{ t.id }}[ARGS]$J".into(), ""),
        ("deepseek", "<all>", "<one>function<sep>{{ c.name }}$N```json$N$J$N```</one>".into(), "</all>"),
        ("text", "<all>", "<one>{{ c.name }}<sep>{{ '' + c.arguments }}</one>".into(), "</all>"),
        ("kimi", "<all>", "<one>{{ t.id }}<sep>$J</one>".into(), "</all>"),
        (
            "harmony",
            "",
            "{% if loop.first %} to=functions.{{ c.name }}<|channel|>commentary json<|message|>$J<|call|>{% endif %}".into(),
            "",
        ),
        (
            "xml",
            "",
            format!("<call>$N<f={{{{ c.name }}}}>$N{EACH}<p={{{{ k }}}}>$N{{{{ x }}}}$N</p>$N{{% endfor %}}</f>$N</call>"),
            "",
        ),
        (
            "glm",
            "",
            format!("<call>{{{{ c.name }}}}{EACH}<k>{{{{ k }}}}</k><v>{RAW}</v>{{% endfor %}}</call>"),
            "",
        ),
        (
            "dsml",
            "<all>",
            format!(r#"<f n="{{{{ c.name }}}}">{EACH}<p n="{{{{ k }}}}" s="{{{{ x is string }}}}">{RAW}</p>{{% endfor %}}</f>"#),
            "</all>",
        ),
        (
            "cdata",
            "",
            format!("<call>{{{{ c.name }}}}{EACH}<p={{{{ k }}}}>{{{{ '<![CDATA[' + x + ']]>' if x is string and '<' in x else x }}}}</p>{{% endfor %}}</call>"),
            "",
        ),
        ("gemma", "", "<|call>call:{{ c.name }}{{ v(c.arguments) }}<call|>".into(), ""),
        (
            "python",
            "<all>[",
            format!(r#"{{{{ c.name }}}}({EACH}{{{{ k }}}}={{{{ "'" + x + "'" if x is string else x }}}}{comma}{{% endfor %}}){comma}"#),
            "]</all>",
        ),
    ];
    let rendered = calls.map(|(name, first, call, last)| {
        let call = call.replace("$J", "{{ c.arguments | tojson }}").replace("$N", "{{ '\\n' }}");
        (
            name.into(),
            SKELETON.replace("FIRST", first).replace("LAST", last).replace("CALL{", &(call + "{")),
        )
    });
    let described = ["<tool_call>", "<|tool_call|>", "List of tools: "]
        .map(|sign| (sign.into(), format!("{{{{ '{sign}' if tools }}}}{}", silent())));
    rendered.into_iter().chain(described).collect()
}

/// A template that lists tools, and leaves calls out.
pub fn silent() -> String {
    SKELETON.replace("m.tool_calls", "[]")
}

pub fn family(name: &str) -> String {
    families().into_iter().find(|(own, _)| own == name).unwrap().1
}
