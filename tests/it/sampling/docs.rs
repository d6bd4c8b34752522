//! The tables in `docs/sampling.md` come from the code.

use nkeep::sampling::{Key, Param, Presets, Settings};

use crate::support::docs::{assert_generated, table};

#[test]
fn the_parameter_table_is_current() {
    let rows = Key::all().map(|key| {
        let names = [key.name()].into_iter().chain(key.aliases().iter().copied());
        let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
        let (range, off) = match key {
            Key::Param(param) => {
                let range = param.valid_values();
                (range.rsplit("from ").next().map(String::from), param.spec().off)
            }
            _ => (None, None),
        };
        [
            names.join(", "),
            format!("`{}`", Settings::default().format(key)),
            range.unwrap_or_default(),
            off.map(|off| off.to_string()).unwrap_or_default(),
            key.help().to_owned(),
        ]
    });
    let text = table(["Name", "Default", "Range", "Off", "Meaning"], rows);
    assert_generated("docs/sampling.md", "parameters", &text);
}

#[test]
fn the_preset_table_is_current() {
    let presets = Presets::built_in();
    let rows = presets.names().map(|name| {
        let layer = presets.get(name).unwrap();
        let value = |param: Param| Some(format!("{param} {}", param.format(layer.get(param)?)));
        let values: Vec<_> = Param::ALL.into_iter().filter_map(value).collect();
        [format!("`{name}`"), values.join(", ")]
    });
    assert_generated("docs/sampling.md", "presets", &table(["Preset", "Sets"], rows));
}
