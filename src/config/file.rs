//! Parses the config file, and says on which line a mistake is.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;

use serde::Deserialize;
use serde::de::IntoDeserializer;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::values::whole;
use super::{
    Config, ENGINE_KEYS, Profile, expand_home, parse_ctx_size, parse_keep, parse_switch,
    parse_switch_or_auto, parse_tool_rounds,
};
use crate::names::{nearest, normal_key};
use crate::sampling::{Key, Overrides};
use crate::tools::ServerConfig;

type Value<'a> = Spanned<DeValue<'a>>;
type Setter = fn(&mut Config, &str) -> Result<(), String>;

/// Keys with one value, besides the engine's table, by dotted path.
const SCALARS: &[(&str, Setter)] = &[
    ("model", |c, text| put(&mut c.layer.model, filled(text))),
    ("system", |c, text| put(&mut c.layer.system, filled(text))),
    ("preset", |c, text| put(&mut c.layer.preset, filled(text))),
    ("keep", |c, text| put(&mut c.layer.keep, Some(parse_keep(text)?))),
    ("thinking", |c, text| put(&mut c.layer.thinking, parse_switch_or_auto(text)?)),
    ("type-ahead", |c, text| put(&mut c.type_ahead, parse_switch(text)?)),
    ("recall", |c, text| put(&mut c.recall, parse_switch(text)?)),
    ("summary", |c, text| put(&mut c.summary, parse_switch_or_auto(text)?)),
    ("titles", |c, text| put(&mut c.titles, parse_switch(text)?)),
    ("tool-rounds", |c, text| put(&mut c.tool_rounds, parse_tool_rounds(text)?)),
    ("serve.host", |c, text| put(&mut c.serve.host, filled(text))),
    ("serve.port", |c, text| put(&mut c.serve.port, Some(whole(text, 0..=65535)? as u16))),
    ("engine.ctx-size", |c, text| put(&mut c.layer.ctx_size, Some(parse_ctx_size(text)?))),
    ("engine.model-draft", |c, text| put(&mut c.draft_model, text.parse().ok())),
    ("snapshots.ram-mib", |c, text| put(&mut c.snapshot_ram, mebibytes(text)?)),
    ("snapshots.disk-mib", |c, text| put(&mut c.snapshot_disk, mebibytes(text)?)),
    ("ui.theme", |c, text| put(&mut c.ui.theme, filled(text))),
    ("ui.mouse", |c, text| put(&mut c.ui.mouse, parse_switch(text)?)),
];

/// Keys that hold a list, or a table whose keys the user names.
const COLLECTIONS: &[&str] = &[
    "model-folders",
    "system-prompts",
    "presets",
    "keys",
    "mcp",
    "profiles",
    "serve.allow-hosts",
    "serve.allow-origins",
];

/// Every valid key, as a dotted path.
pub fn key_paths() -> Vec<String> {
    let plain =
        SCALARS.iter().map(|&(path, _)| path).chain(COLLECTIONS.iter().copied()).map(String::from);
    let engine = ENGINE_KEYS.iter().map(|key| format!("engine.{}", key.name));
    plain.chain(engine).chain(Key::all().map(|key| format!("sampling.{}", key.name()))).collect()
}

pub struct Mistake {
    offset: usize,
    pub message: String,
}

impl Mistake {
    fn at(value: &Value, message: impl Display) -> Self {
        Self { offset: value.span().start, message: message.to_string() }
    }

    pub fn line(&self, text: &str) -> usize {
        1 + text.bytes().take(self.offset).filter(|&byte| byte == b'\n').count()
    }
}

impl From<toml::de::Error> for Mistake {
    fn from(error: toml::de::Error) -> Self {
        let offset = error.span().map_or(0, |span| span.start);
        Self { offset, message: error.message().replace('\n', "; ") }
    }
}

/// Relative paths in `text` start at `folder`.
pub fn parse(text: &str, folder: &Path) -> Result<Config, Mistake> {
    let root = DeTable::parse(text)?;
    let mut reader = Reader { config: Config::default(), folder, seen: HashSet::new() };
    reader.section("", root.get_ref())?;
    let config = reader.config;

    // Checked last, because the file may define the preset further down.
    let profiles = child(root.get_ref(), "profiles").map(table).transpose()?;
    let profiles = profiles.into_iter().flatten().filter_map(|(_, keys)| table(keys).ok());
    for value in profiles.chain([root.get_ref()]).filter_map(|keys| child(keys, "preset")) {
        for name in list(value)?.iter().filter_map(|name| filled(name)) {
            config.presets.get(&name).map_err(|error| Mistake::at(value, error))?;
        }
    }
    Ok(config)
}

fn child<'a, 'text>(table: &'a DeTable<'text>, name: &str) -> Option<&'a Value<'text>> {
    table.iter().find(|(key, _)| normal_key(key.get_ref()) == name).map(|(_, value)| value)
}

struct Reader<'a> {
    config: Config,
    folder: &'a Path,
    seen: HashSet<String>,
}

impl Reader<'_> {
    fn section(&mut self, prefix: &str, table: &DeTable) -> Result<(), Mistake> {
        for (key, value) in table {
            let path = format!("{prefix}{}", normal_key(key.get_ref()));
            if !self.seen.insert(path.clone()) {
                return Err(Mistake::at(value, format!("{path} is set twice; remove one")));
            }
            self.entry(&path, value)?;
        }
        Ok(())
    }

    fn entry(&mut self, path: &str, value: &Value) -> Result<(), Mistake> {
        let config = &mut self.config;
        match path {
            "engine" | "serve" | "snapshots" | "ui" => {
                self.section(&format!("{path}."), table(value)?)?
            }
            "sampling" => config.layer.sampling = overrides(value)?,
            "model-folders" => {
                let folders = list(value)?.into_iter();
                config.model_folders = folders.map(|f| self.folder.join(expand_home(&f))).collect();
            }
            "system-prompts" => {
                for (name, text) in table(value)? {
                    config.system_prompts.insert(name.get_ref().to_string(), scalar(text)?);
                }
            }
            "presets" => {
                for (name, values) in table(value)? {
                    config.presets.insert(name.get_ref().to_string(), overrides(values)?);
                }
            }
            "profiles" => {
                for (name, keys) in table(value)? {
                    let profile = profile(name.get_ref(), keys)?.anchored(self.folder);
                    if !self.seen.insert(format!("profiles.{}", profile.name.to_lowercase())) {
                        return Err(Mistake::at(keys, "this profile is set twice; remove one"));
                    }
                    config.profiles.0.push(profile);
                }
            }
            "keys" => {
                for (command, keys) in table(value)? {
                    config.ui.keys.insert(normal_key(command.get_ref()), list(keys)?);
                }
            }
            "mcp" => {
                for (name, keys) in table(value)? {
                    config.mcp.push(mcp_server(name.get_ref(), keys, self.folder)?);
                }
            }
            "serve.allow-hosts" => config.serve.allow_hosts = list(value)?,
            "serve.allow-origins" => config.serve.allow_origins = list(value)?,
            _ => self.single_value(path, value)?,
        }
        Ok(())
    }

    fn single_value(&mut self, path: &str, value: &Value) -> Result<(), Mistake> {
        let engine_key =
            ENGINE_KEYS.iter().find(|key| path.strip_prefix("engine.") == Some(key.name));
        let outcome = if let Some((_, set)) = SCALARS.iter().find(|(known, _)| *known == path) {
            let text = self.text_of(path, value)?;
            set(&mut self.config, &text)
        } else if let Some(key) = engine_key {
            let text =
                if key.is_list() { list(value)?.join(",") } else { self.text_of(path, value)? };
            (key.set)(&mut self.config.engine, &text)
        } else {
            return Err(Mistake::at(value, unknown_key(path)));
        };
        outcome.map_err(|why| Mistake::at(value, format!("{path}: {why}")))
    }

    /// The value as it would be typed after the flag of the same name.
    fn text_of(&self, path: &str, value: &Value) -> Result<String, Mistake> {
        let text = scalar(value)?;
        let beside_config = self.folder.join(expand_home(&text));
        let is_file = path == "engine.chat-template-file"
            || (matches!(path, "model" | "engine.model-draft")
                && !text.is_empty()
                && beside_config.exists());
        Ok(if is_file { beside_config.display().to_string() } else { text })
    }
}

fn mcp_server(name: &str, keys: &Value, folder: &Path) -> Result<ServerConfig, Mistake> {
    let mut server = ServerConfig::new(name);
    for (key, value) in table(keys)? {
        let key = normal_key(key.get_ref());
        let plain = serde_json::Value::deserialize(value.clone().into_deserializer())?;
        let outcome = server.set(&key, &plain, folder);
        outcome.map_err(|why| Mistake::at(value, format!("mcp.{name}.{key}: {why}")))?;
    }
    server.check().map_err(|why| Mistake::at(keys, format!("mcp.{name}: {why}")))?;
    Ok(server)
}

fn profile(name: &str, keys: &Value) -> Result<Profile, Mistake> {
    let mut profile = Profile::named(name).map_err(|why| Mistake::at(keys, why))?;
    for (key, value) in table(keys)? {
        let set = profile.set(&normal_key(key.get_ref()), list(value)?);
        set.map_err(|why| Mistake::at(value, format!("profiles.{name}: {why}")))?;
    }
    Ok(profile)
}

fn unknown_key(path: &str) -> String {
    let paths = key_paths();
    let split = |path| str::rsplit_once(path, '.').unwrap_or(("", path));
    let sections = ["engine", "sampling", "serve", "snapshots", "ui"].map(|section| ("", section));
    let known: Vec<_> = paths.iter().map(|path| split(path)).chain(sections).collect();
    let (typed_section, typed) = split(path);
    let name = nearest(typed, known.iter().map(|&(_, name)| name)).unwrap_or_default();
    let place = match known.iter().find(|&&(_, known)| known == name) {
        Some(("", _)) if !typed_section.is_empty() => ", above the first [section]".to_owned(),
        Some((section, _)) if *section != typed_section => format!(", under [{section}]"),
        _ => String::new(),
    };
    format!("unknown key {path:?}; did you mean {name}{place}?")
}

fn table<'a, 'text>(value: &'a Value<'text>) -> Result<&'a DeTable<'text>, Mistake> {
    let table = value.get_ref().as_table();
    table.ok_or_else(|| Mistake::at(value, "expected a [section] with keys under it"))
}

fn scalar(value: &Value) -> Result<String, Mistake> {
    Ok(match toml::Value::deserialize(value.clone().into_deserializer())? {
        toml::Value::String(text) => text,
        toml::Value::Integer(number) => number.to_string(),
        toml::Value::Float(number) => number.to_string(),
        toml::Value::Boolean(on) => on.to_string(),
        other => {
            let found = other.type_str();
            return Err(Mistake::at(value, format!("expected a single value, but found: {found}")));
        }
    })
}

/// A lone value counts as a list of one.
fn list(value: &Value) -> Result<Vec<String>, Mistake> {
    match value.get_ref().as_array() {
        Some(items) => items.iter().map(scalar).collect(),
        None => Ok(vec![scalar(value)?]),
    }
}

fn overrides(value: &Value) -> Result<Overrides, Mistake> {
    Ok(Overrides::deserialize(value.clone().into_deserializer())?)
}

fn put<T>(place: &mut T, value: T) -> Result<(), String> {
    *place = value;
    Ok(())
}

fn filled(text: &str) -> Option<String> {
    (!text.trim().is_empty()).then(|| text.to_owned())
}

fn mebibytes(text: &str) -> Result<u64, String> {
    whole(text, 0..=1 << 30).map(|size| (size as u64) << 20)
}
