//! Built-in chat templates, for models whose file has none.

#[derive(Debug, PartialEq, Eq)]
pub struct NamedTemplate {
    pub name: &'static str,
    pub used_by: &'static str,
    pub source: &'static str,
}

macro_rules! named {
    ($name:literal, $used_by:literal) => {
        NamedTemplate {
            name: $name,
            used_by: $used_by,
            source: include_str!(concat!("../../../assets/templates/", $name, ".jinja")),
        }
    };
}

pub static NAMED_TEMPLATES: [NamedTemplate; 5] = [
    named!("chatml", "Qwen, SmolLM, Hermes and many fine-tunes"),
    named!("llama3", "Llama 3 and its fine-tunes"),
    named!("gemma", "Gemma 1 to 3"),
    named!("mistral", "Mistral 7B Instruct and Mixtral"),
    named!("phi3", "Phi-3 and Phi-3.5"),
];

impl NamedTemplate {
    pub fn find(name: &str) -> Result<&'static Self, String> {
        let found =
            NAMED_TEMPLATES.iter().find(|known| known.name.eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            let names: Vec<_> = NAMED_TEMPLATES.iter().map(|known| known.name).collect();
            format!("no built-in template has that name; choose one of {}", names.join(", "))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::chat::template::{RenderOptions, TemplateMessage};
    use crate::chat::{Role, Template};

    #[test]
    fn each_renders_its_family_s_format() {
        let roles = [Role::System, Role::User, Role::Assistant, Role::User];
        let messages =
            roles.into_iter().zip(["S", "Q", "A", "R"]).map(|(r, t)| TemplateMessage::new(r, t));
        let messages: Vec<_> = messages.collect();
        let rendered = NAMED_TEMPLATES.each_ref().map(|named| {
            let options = RenderOptions { generation_prompt: true, ..RenderOptions::default() };
            Template::new(named.source, "<s>", "</s>").unwrap().render(&messages, options).unwrap()
        });
        let header = |role| format!("<|start_header_id|>{role}<|end_header_id|>\n\n");
        let [system, user, assistant] = ["system", "user", "assistant"].map(header);
        assert_eq!(
            rendered,
            [
                "<|im_start|>system\nS<|im_end|>\n<|im_start|>user\nQ<|im_end|>\n\
                 <|im_start|>assistant\nA<|im_end|>\n<|im_start|>user\nR<|im_end|>\n\
                 <|im_start|>assistant\n",
                &format!(
                    "<s>{system}S<|eot_id|>{user}Q<|eot_id|>{assistant}A<|eot_id|>\
                     {user}R<|eot_id|>{assistant}"
                ),
                "<s><start_of_turn>user\nS\n\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n\
                 <start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n",
                "<s>[INST] S\n\nQ [/INST] A</s>[INST] R [/INST]",
                "<|system|>\nS<|end|>\n<|user|>\nQ<|end|>\n<|assistant|>\nA<|end|>\n\
                 <|user|>\nR<|end|>\n<|assistant|>\n",
            ]
        );
    }
}
