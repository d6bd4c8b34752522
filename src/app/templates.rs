//! The built-in chat template that the user chose for a model. The choice belongs to the model, so
//! it holds in every session, and never carries over to another model.

use std::collections::BTreeMap;

use anyhow::{Context, Error, Result, ensure};

use super::App;
use crate::chat::NamedTemplate;
use crate::config::{TEXT_LIMIT, read_text_file};
use crate::private::write_atomically;

/// The name that takes a choice back.
pub const OWN_TEMPLATE: &str = "own";

impl App {
    /// The loaded model cannot chat until a template is chosen for it.
    pub fn lacks_template(&self) -> bool {
        self.model_info().is_some_and(|info| !info.has_template)
    }

    /// The name that was chosen for the model.
    pub fn chat_template(&self) -> Option<&'static str> {
        Some(self.template_for(&self.model_file()?.spec)?.name)
    }

    /// What replaces this model's own template, if anything does.
    pub fn template_source(&self, spec: &str) -> Option<&str> {
        let chosen = self.template_for(spec).map(|named| named.source);
        let taken_back = self.model.templates.contains_key(spec);
        chosen.or(self.config.engine.chat_template.as_deref().filter(|_| !taken_back))
    }

    /// Also leaves raw mode.
    pub fn choose_template(&mut self, name: &str) -> Result<()> {
        ensure!(self.server().is_none(), "the server applies its own template; change it there");
        let named = (!name.eq_ignore_ascii_case(OWN_TEMPLATE)).then(|| NamedTemplate::find(name));
        let named = named.transpose().map_err(Error::msg)?;
        let spec = self.model_file().context("choose a model first, with /model")?.spec.clone();
        self.model.templates.insert(spec.clone(), named);
        if self.effective.raw {
            self.set("raw", "off")?;
        }
        self.resize_window();
        if self.saver.is_no_save() {
            return Ok(());
        }
        let mut remembered = self.remembered_templates();
        match named {
            Some(named) => remembered.insert(spec, named.name.into()),
            None => remembered.remove(&spec),
        };
        write_atomically(&self.paths.chat_templates(), &toml::to_string(&remembered)?)
            .context("the template is in use, but cannot be remembered")
    }

    /// A flag or the config file beats a choice from an earlier run, but not one from this run.
    fn template_for(&self, spec: &str) -> Option<&'static NamedTemplate> {
        match self.model.templates.get(spec) {
            Some(&chosen) => chosen,
            None if self.config.engine.chat_template.is_some() => None,
            None => NamedTemplate::find(self.remembered_templates().get(spec)?).ok(),
        }
    }

    fn remembered_templates(&self) -> BTreeMap<String, String> {
        let text = read_text_file(&self.paths.chat_templates(), TEXT_LIMIT).unwrap_or_default();
        toml::from_str(&text).unwrap_or_default()
    }
}
