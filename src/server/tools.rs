//! The tools that a request offers the model. The client runs them.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use super::fields::Fields;
use crate::chat::{ToolChoice, ToolSpec};
use crate::engine::ModelInfo;

const CHOICE: &str = "tool_choice";

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Tool {
    Function { function: Function },
}

#[derive(Deserialize)]
struct Function {
    name: String,
    description: Option<String>,
    parameters: Option<Value>,
}

pub fn read(fields: &mut Fields, model: &ModelInfo) -> Result<(Vec<ToolSpec>, ToolChoice)> {
    let spec = |Tool::Function { function }| ToolSpec {
        name: function.name,
        description: function.description.unwrap_or_default(),
        parameters: function.parameters.unwrap_or(json!({"type": "object", "properties": {}})),
    };
    let tools: Vec<Tool> = fields.take("tools")?.unwrap_or_default();
    let tools: Vec<_> = tools.into_iter().map(spec).collect();
    let mut names = HashSet::new();
    if !tools.iter().all(|tool| !tool.name.is_empty() && names.insert(&*tool.name)) {
        return Err(ApiError::invalid("tools", "give each tool a name of its own"));
    }
    let choice = fields.take_json(CHOICE).unwrap_or("auto".into());
    let choice = match (choice.as_str(), choice["function"]["name"].as_str()) {
        (Some("auto"), _) => ToolChoice::Auto,
        (Some("none"), _) => ToolChoice::None,
        (Some("required"), _) if !names.is_empty() => ToolChoice::Required,
        (_, Some(name)) if names.contains(name) => ToolChoice::Named(name.into()),
        _ => {
            let why =
                r#"give "auto" or "none", or with tools "required" or one of their functions"#;
            return Err(ApiError::invalid(CHOICE, why));
        }
    };
    if model.calls_tools || tools.is_empty() {
        Ok((tools, choice))
    } else if choice == ToolChoice::None {
        Ok((Vec::new(), choice))
    } else {
        let why = "this model's template has no format for tool calls; leave them out, or serve \
                   another model";
        Err(ApiError::invalid("tools", why))
    }
}
