//! The config file: the example, mistakes, and saving presets.

use std::fs;
use std::path::PathBuf;

use nkeep::config::{Config, ENGINE_KEYS, key_paths, save_preset};
use nkeep::sampling::{Overrides, Param, Settings};
use tempfile::TempDir;

use crate::support::docs::{assert_generated, table};

const EXAMPLE: &str = include_str!("../../config.example.toml");

fn saved(contents: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = TempDir::new().expect("a temporary folder");
    let path = folder.path().join("config.toml");
    fs::write(&path, contents).expect("a writable folder");
    (folder, path)
}

fn load(contents: impl AsRef<[u8]>) -> Result<Config, String> {
    Config::load(&saved(contents).1).map_err(|error| error.to_string())
}

/// In the example, a key has no space after its `#`.
fn uncommented_example() -> String {
    let is_key = |rest: &&str| !rest.is_empty() && !rest.starts_with(' ');
    let lines = EXAMPLE.lines().map(|line| line.strip_prefix('#').filter(is_key).unwrap_or(line));
    lines.collect::<Vec<_>>().join("\n")
}

#[test]
fn the_manual_lists_every_engine_option() {
    let rows = ENGINE_KEYS.iter().map(|key| {
        let short = key.short.map(|short| format!("`-{short}`, ")).unwrap_or_default();
        let value = key.value.map(|value| format!(" {value}")).unwrap_or_default();
        [format!("{short}`--{}{value}`", key.name), key.help.into()]
    });
    assert_generated("docs/configuration.md", "engine", &table(["Flag", "Does"], rows));
}

#[test]
fn a_copy_of_the_example_overrides_nothing() {
    assert_eq!(load(EXAMPLE), Ok(Config::default()));
}

#[test]
fn the_example_has_every_key_and_loads_uncommented() {
    let text = uncommented_example();
    let table: toml::Value = toml::from_str(&text).unwrap();
    for path in key_paths() {
        let found = path.split('.').try_fold(&table, |table, key| table.get(key));
        assert!(found.is_some(), "config.example.toml lacks {path}");
    }

    let (folder, path) = saved(text);
    fs::write(folder.path().join("template.jinja"), "{{ messages }}").unwrap();
    let (config, built_in) = (Config::load(&path).unwrap(), Config::default());
    assert_eq!(Settings::layered([&config.layer.sampling]), Settings::default());
    assert_eq!(config.snapshot_ram, built_in.snapshot_ram);
    assert_eq!(config.snapshot_disk, built_in.snapshot_disk);
    assert_eq!(config.engine.chat_template.as_deref(), Some("{{ messages }}"));
    assert_eq!(config.engine.weights.tensor_split, [3.0, 1.0]);
    assert_eq!(config.system_prompt("Terse"), "Answer in as few words as will do.");
    assert_eq!(config.presets.get("story").unwrap().get(Param::Temperature), Some(1.1));
    assert_eq!(config.ui.keys["palette"], ["ctrl+p", "ctrl+k"]);
}

#[test]
fn mistakes_name_their_line_and_the_fix() {
    for (text, expected) in [
        ("\nmodle = 'a'", "line 2: unknown key \"modle\"; did you mean model?"),
        (
            "[engine]\n\nthraeds = 2",
            "line 3: unknown key \"engine.thraeds\"; did you mean threads?",
        ),
        ("temperature = 1", "did you mean temperature, under [sampling]?"),
        ("[ui]\nmodel = 'a'", "did you mean model, above the first [section]?"),
        ("#\n[samplng]\ntop-k = 1", "line 2: unknown key \"samplng\"; did you mean sampling?"),
        ("[sampling]\ntop-k = 1\ntop-pp = 1", "line 3: unknown sampling setting \"top-pp\""),
        ("[presets.a]\n\ntemp = nan", "line 3: temperature must be a number from 0"),
        ("[engine]\nctx-size = 8", "line 2: engine.ctx-size: expected a whole number from 64"),
        ("[engine]\nswap = ['shift']", "line 2: expected a single value"),
        ("\n\npreset = 'wild'", "line 3: unknown preset \"wild\"; choose from precise"),
        ("keep = 1\nKeep = 2", "keep is set twice"),
        ("\nsystem = Be brief", "line 2: "),
    ] {
        let error = load(text).unwrap_err();
        assert!(error.contains(expected) && !error.contains('\n'), "{text:?} gave {error}");
    }
}

#[test]
fn a_file_from_windows_reads_like_a_clean_one() {
    let clean = "system = '''\né\nb'''\n[engine]\nctx-size = 512\n[sampling]\ntop-k = 3\n";
    let typed = "\u{feff}System = '''\r\né\r\nb'''\r\n[Engine]\r\nctx_size = '512'\r\n\
                 [sampling]\r\nTop_K = 3\r\n";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(load(clean).unwrap().layer.system.as_deref(), Some("é\nb"));
    assert_eq!(load(typed), load(clean));
    assert_eq!(load(utf16), load(clean));
}

fn preset(values: &[(&str, &str)]) -> Overrides {
    let mut preset = Overrides::default();
    for (name, text) in values {
        preset.set(name, text).expect("a valid setting");
    }
    preset
}

#[test]
fn saving_a_preset_leaves_the_rest_of_the_file_alone() {
    let (_folder, path) = saved(EXAMPLE);
    save_preset(&path, "mine", &preset(&[("temp", "0.3"), ("top-k", "5")])).unwrap();
    let added = "\n[presets.mine]\ntemperature = 0.3\ntop-k = 5\n";
    assert_eq!(fs::read_to_string(&path).unwrap(), format!("{EXAMPLE}{added}"));

    fs::write(&path, "[presets.mine] # best\n# cool\ntemperature = 0.3 # why\ntop-k = 5\n# end\n")
        .unwrap();
    save_preset(&path, "mine", &preset(&[("temp", "0.5")])).unwrap();
    let expected = "[presets.mine] # best\n# cool\ntemperature = 0.5 # why\n# end\n";
    assert_eq!(fs::read_to_string(&path).unwrap(), expected);
}

#[test]
fn a_saved_preset_loads_however_the_others_are_written() {
    let values = preset(&[("temp", "0.5"), ("stop", "\"\n"), ("logit-bias", "7-inf")]);
    for before in [
        "",
        "keep = 9 # no final newline",
        "presets = { old = { top-k = 1 } }\n",
        "presets.old.top-k = 1\n[ui]\n",
        "[Presets.Mine]\ntemp = 2\n",
        "[presets]\nmine = { temp = 2 }\n",
    ] {
        let (_folder, path) = saved(before);
        save_preset(&path, "mine", &values).unwrap();
        let presets = Config::load(&path).unwrap().presets;
        assert_eq!(presets.get("mine"), Ok(&values), "after {before:?}");
        assert_eq!(presets.get("old").is_ok(), before.contains("old"));
    }
}

#[test]
fn a_broken_file_is_not_overwritten() {
    let (_folder, path) = saved("[oops");
    assert!(save_preset(&path, "mine", &preset(&[("temp", "1")])).is_err());
    assert_eq!(fs::read_to_string(&path).unwrap(), "[oops");
}
