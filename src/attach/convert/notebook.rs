//! A Jupyter notebook as Markdown: its cells in order, each with the text of its outputs.

use serde_json::Value;

use crate::surrogates::without_lone_surrogates;

pub fn to_markdown(bytes: &[u8]) -> Result<String, String> {
    let damaged = || "is damaged, or no notebook; save it again from Jupyter".to_owned();
    let (json, ..) = encoding_rs::UTF_8.decode(bytes);
    let notebook: Value =
        serde_json::from_str(&without_lone_surrogates(&json)).map_err(|_| damaged())?;
    // Format 3 keeps its cells in a worksheet.
    let cells = [&notebook["cells"], &notebook["worksheets"][0]["cells"]];
    let cells = cells.into_iter().find_map(Value::as_array).ok_or_else(damaged)?;
    let metadata = &notebook["metadata"];
    let language = [&metadata["language_info"]["name"], &metadata["kernelspec"]["language"]];
    let language = language.into_iter().find_map(Value::as_str).unwrap_or_default();
    let mut blocks = Vec::new();
    for cell in cells {
        let source = joined(&cell["source"]) + &joined(&cell["input"]);
        let is_code = cell["cell_type"] == "code";
        blocks.push(if is_code { fenced(language, &source) } else { without_data(source.trim()) });
        let outputs = cell["outputs"].as_array().into_iter().flatten();
        blocks.push(fenced("output", &outputs.map(output).collect::<Vec<_>>().join("\n")));
    }
    blocks.retain(|block| !block.is_empty());
    Ok(blocks.join("\n\n"))
}

fn output(output: &Value) -> String {
    if let Some(name) = output["ename"].as_str() {
        let lines = output["traceback"].as_array().into_iter().flatten().map(joined);
        let traceback = without_colours(&lines.collect::<Vec<_>>().join("\n"));
        let summary = format!("{name}: {}", joined(&output["evalue"]));
        let parts = [traceback.as_str(), if traceback.contains(&summary) { "" } else { &summary }];
        return parts.join("\n").trim().into();
    }
    let data = &output["data"];
    let texts = [&output["text"], &data["text/markdown"], &data["text/plain"]];
    let text = texts.into_iter().map(joined).find(|text| !text.is_empty());
    let mut kinds = data.as_object().into_iter().flat_map(|data| data.keys());
    match (kinds.any(|kind| kind.starts_with("image/")), text) {
        (true, text) => format!("[Image] {}", text.unwrap_or_default()).trim_end().into(),
        (false, Some(text)) => as_shown(&text).trim_end().into(),
        (false, None) => "[Output that is not text]".into(),
    }
}

/// A text is a string, or a list of its lines.
fn joined(text: &Value) -> String {
    match text {
        Value::Array(lines) => lines.iter().filter_map(Value::as_str).collect(),
        text => text.as_str().unwrap_or_default().into(),
    }
}

/// Colab pastes an image into the text, in base64.
fn without_data(markdown: &str) -> String {
    let mut pieces = markdown.split(";base64,");
    let first = pieces.next().unwrap_or_default();
    let is_base64 = |c: char| c.is_ascii_alphanumeric() || "+/=".contains(c);
    let rest = pieces.map(|piece| piece.trim_start_matches(is_base64));
    [first].into_iter().chain(rest).collect::<Vec<_>>().join(";base64,…")
}

/// A progress bar writes its line again after each carriage return.
fn as_shown(output: &str) -> String {
    let output = without_colours(output);
    let lines = output.lines().map(|line| line.rsplit('\r').find(|state| !state.is_empty()));
    lines.map(Option::unwrap_or_default).collect::<Vec<_>>().join("\n")
}

fn without_colours(text: &str) -> String {
    let mut pieces = text.split("\x1b[");
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.filter_map(|piece| piece.split_once(|c: char| c.is_ascii_alphabetic()));
    [first].into_iter().chain(rest.map(|(_, text)| text)).collect()
}

fn fenced(language: &str, text: &str) -> String {
    let fence = if text.contains("```") { "~~~~" } else { "```" };
    match text.trim_end() {
        "" => String::new(),
        text => format!("{fence}{language}\n{text}\n{fence}"),
    }
}
