//! The built-in chat template that the user chose for a model. The choice belongs to the model, so
//! it holds in every session, and never carries over to another model.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::{Context, Error, Result};

use crate::app::launch::Launch;
use crate::chat::NamedTemplate;
use crate::config::{TEXT_LIMIT, read_text_file};
use crate::private::write_atomically;

/// The name that takes a choice back.
pub const OWN_TEMPLATE: &str = "own";

pub(in crate::app) struct Templates {
    file: PathBuf,
    no_save: bool,
    /// From a flag or the config file. It beats a choice from an earlier run, but not from this one.
    configured: Option<String>,
    /// By spec; `None` is the model's own.
    chosen: HashMap<String, Option<&'static NamedTemplate>>,
}

impl Templates {
    pub(super) fn new(launch: &Launch) -> Self {
        let mut templates = Self {
            file: launch.paths.chat_templates(),
            no_save: launch.no_save,
            configured: launch.config.engine.chat_template.clone(),
            chosen: HashMap::new(),
        };
        if templates.configured.is_none() {
            let known =
                |(spec, name): (_, String)| Some((spec, Some(NamedTemplate::find(&name).ok()?)));
            templates.chosen = templates.remembered().into_iter().filter_map(known).collect();
        }
        templates
    }

    pub fn name_for(&self, spec: &str) -> Option<&'static str> {
        self.chosen.get(spec)?.map(|named| named.name)
    }

    /// What replaces this model's own template, if anything does.
    pub fn source_for(&self, spec: &str) -> Option<&str> {
        match self.chosen.get(spec) {
            Some(chosen) => chosen.map(|named| named.source),
            None => self.configured.as_deref(),
        }
    }

    pub fn choose(&mut self, spec: &str, name: &str) -> Result<()> {
        let named = (!name.eq_ignore_ascii_case(OWN_TEMPLATE)).then(|| NamedTemplate::find(name));
        self.chosen.insert(spec.into(), named.transpose().map_err(Error::msg)?);
        Ok(())
    }

    pub fn remember(&self, spec: &str) -> Result<()> {
        if self.no_save {
            return Ok(());
        }
        let mut remembered = self.remembered();
        match self.name_for(spec) {
            Some(name) => remembered.insert(spec.into(), name.into()),
            None => remembered.remove(spec),
        };
        write_atomically(&self.file, &toml::to_string(&remembered)?)
            .context("the template is in use, but cannot be remembered")
    }

    fn remembered(&self) -> BTreeMap<String, String> {
        let text = read_text_file(&self.file, TEXT_LIMIT).unwrap_or_default();
        toml::from_str(&text).unwrap_or_default()
    }
}
