//! A user's machine in a temporary folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use nkeep::models::gguf::{Header, TensorType, Value};
use nkeep::models::{Cancel, Environment, Library, ModelSpec, Progress, Resolved};
use tempfile::TempDir;

use super::hub::Hub;
use crate::support::{Kind, fixture};

pub fn gguf(kind: Kind) -> Vec<u8> {
    fs::read(fixture(kind)).unwrap()
}

/// A header with a trained length of 32,768, these keys under its architecture, and tiny tensors.
pub fn header(architecture: &str, shape: Vec<(&str, Value)>, tensors: &[&str]) -> Vec<u8> {
    let mut header = Header::default();
    header.set("general.architecture", architecture);
    for (key, value) in [("context_length", Value::U32(32_768))].into_iter().chain(shape) {
        header.set(&format!("{architecture}.{key}"), value);
    }
    header.set("tokenizer.ggml.model", "llama");
    tensors.iter().for_each(|name| header.add_tensor(name, &[8], TensorType::F32));
    let mut bytes = Vec::new();
    drop(header.write_to(&mut bytes).unwrap());
    bytes.resize(bytes.len() + 64 * (tensors.len() + 1), 0);
    bytes
}

pub fn spec(text: &str) -> ModelSpec {
    text.parse().unwrap()
}

pub struct Machine {
    pub environment: Environment,
    home: TempDir,
}

impl Machine {
    pub fn offline() -> Self {
        Self::with(&[("HF_HUB_OFFLINE", "1")])
    }

    pub fn using(hub: &Hub) -> Self {
        Self::with(&[("HF_ENDPOINT", &hub.url)])
    }

    pub fn with(variables: &[(&str, &str)]) -> Self {
        let home = tempfile::tempdir().unwrap();
        let mut environment = Environment::from_variables(|name| match name {
            "HOME" => Some(home.path().canonicalize().unwrap().into()),
            _ => variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()),
        });
        environment.retry_pause = Duration::from_millis(1);
        Self { environment, home }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.home.path().canonicalize().unwrap().join(relative)
    }

    pub fn write(&self, relative: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        path
    }

    /// `~/models` is its configured folder.
    pub fn library(&self) -> Library {
        Library::with_environment(
            self.path("nkeep"),
            vec![self.path("models")],
            self.environment.clone(),
        )
    }

    pub fn watch(
        &self,
        text: &str,
        report: &dyn Fn(Progress),
        cancel: &Cancel,
    ) -> anyhow::Result<Resolved> {
        self.library().resolve(&spec(text), report, cancel)
    }

    pub fn resolve(&self, text: &str) -> Resolved {
        self.watch(text, &|_| {}, &Cancel::new()).unwrap()
    }

    pub fn bytes(&self, text: &str) -> Vec<u8> {
        fs::read(self.resolve(text).path).unwrap()
    }

    /// Checks that resolving fails with one line that contains `expected`.
    #[track_caller]
    pub fn refuses(&self, text: &str, expected: &str) {
        let message = format!("{:#}", self.watch(text, &|_| {}, &Cancel::new()).unwrap_err());
        assert!(message.contains(expected) && !message.contains('\n'), "{message}");
    }

    pub fn names(&self) -> Vec<String> {
        self.library().list().into_iter().map(|model| model.name).collect()
    }

    /// The bytes in all its files.
    pub fn disk_use(&self) -> u64 {
        fn size(path: &Path) -> u64 {
            match fs::read_dir(path) {
                Ok(entries) => entries.map(|entry| size(&entry.unwrap().path())).sum(),
                Err(_) => path.symlink_metadata().unwrap().len(),
            }
        }
        size(self.home.path())
    }
}
