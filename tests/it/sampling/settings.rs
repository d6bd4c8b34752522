//! The parameter table, layers, presets, and their stored form.

use nkeep::sampling::{Key, Overrides, Param, Presets, Settings};

use super::layer;

fn refusal(name: &str, text: &str) -> String {
    let mut layer = Overrides::default();
    let error = layer.set(name, text).expect_err("a refusal").to_string();
    assert!(layer == Overrides::default() && !error.contains(char::is_control), "{error}");
    error
}

#[test]
fn the_table_is_consistent() {
    for key in Key::all() {
        for name in key.aliases().iter().chain([&key.name()]) {
            assert_eq!(Key::from_name(name), Ok(key));
            assert_eq!(Key::from_name(&name.to_uppercase().replace('-', "_")), Ok(key));
        }
    }
    for param in Param::ALL {
        let spec = param.spec();
        for value in [spec.default, spec.range.0, spec.range.1].into_iter().chain(spec.off) {
            assert_eq!(param.parse(&param.format(value)), Ok(value), "{param}");
        }
        assert_eq!(param.at_slider_position(param.slider_position(spec.default)), spec.default);
        let mut value = spec.slider.0;
        while value < spec.slider.1 {
            let next = param.step(value, 1);
            assert_eq!((param.validate(next), param.step(next, -1)), (Ok(next), value), "{param}");
            assert!(param.format(next).len() <= 5, "{param} steps to {next}");
            value = next;
        }
        assert_eq!(param.step(value, 1), spec.slider.1);
    }
    assert!(Param::ALL.is_sorted_by_key(|param| param.spec().group));
}

#[test]
fn a_typed_value_past_the_slider_steps_back_but_no_further_out() {
    assert_eq!(Param::Temperature.step(5.0, -1), 4.95);
    assert_eq!(Param::Temperature.step(5.0, 1), 5.0);
    assert_eq!(Param::TopP.format(0.125), "0.125");
}

#[test]
fn bad_numbers_are_refused_with_the_valid_range() {
    for param in Param::ALL {
        let too_high = (param.spec().range.1 + 1.0).to_string();
        for text in ["nan", "inf", "-inf", "-2", "", "warm", "0,5", "1\x1b[2J", &too_high] {
            let error = refusal(param.name(), text);
            assert!(
                error.contains(param.name()) && error.contains(&param.valid_values()),
                "{error}"
            );
        }
        assert!(Overrides::default().set_value(param, f64::NAN).is_err());
    }
    assert!(refusal("repeat-penalty", "0").contains("1 turns it off"));
    assert!(refusal("top-k", "2.5").contains("whole number"));
    assert!(refusal("mirostat", "1").contains("0 or 2"));
    assert!(refusal("seed", "-2").contains("-1 draws a new one"));
    for text in ["12", "12+", "+1", "-1+1", "12+nan", "12+inf", "12+-1", "x+1", "4294967296+1"] {
        assert!(refusal("logit-bias", text).contains("15043+1.5"));
    }
}

#[test]
fn an_unknown_name_suggests_the_nearest() {
    assert!(refusal("temprature", "1").contains("did you mean temperature?"));
    assert!(refusal("repetition_penalty", "1").contains("did you mean repeat-penalty?"));
    assert!(refusal("zzz", "1").contains("choose from temperature, top-k"));
}

#[test]
fn off_has_a_word_and_llama_cpps_spelling() {
    assert_eq!(layer("top-p=off top-n-sigma=-1"), layer("top-p=1 top-nsigma=0"));
    assert_eq!(
        layer("top-k=-1 repeat-last-n=-1 dry-penalty-last-n=-1"),
        layer("top-k=0 repeat-last-n=32768 dry-penalty-last-n=32768")
    );
}

#[test]
fn higher_layers_win_and_replace_whole_lists() {
    let low = layer("temp=0.1 top-k=5 seed=7 stop=a stop=b stop=a logit-bias=3+1");
    let high = layer("temp=1.5 seed=random logit-bias=4-inf");
    let settings = Settings::layered([&low, &high]);
    let changes = settings.changes_from(&Settings::default());
    assert_eq!(
        changes.iter().map(ToString::to_string).collect::<Vec<_>>(),
        [
            "temperature 0.80 → 1.50",
            "top-k 40 → 5",
            r#"stop none → "a" "b""#,
            "logit-bias none → 4-inf"
        ]
    );
    let mut merged = low.clone();
    merged.merge(&high);
    assert_eq!(Settings::layered([&merged]), settings);
    assert_eq!(
        settings.overrides_from(&Settings::layered([&low])),
        layer("temp=1.5 seed=-1 logit-bias=4-inf")
    );
    assert!(settings.with(&layer("stop=")).stop.is_empty());
    Key::all().for_each(|key| merged.unset_key(key));
    assert_eq!(merged, Overrides::default());
}

#[test]
fn layers_and_settings_survive_toml_and_json() {
    for pairs in [
        "",
        "seed=-1 stop= logit-bias=none dry-sequence-breaker=none",
        "temp=0.123456789 top-k=7 seed=18446744073709551615 stop=none stop=\n\" \
         logit-bias=5-inf logit-bias=6+0.1 dry-sequence-breaker=##",
    ] {
        let layer = layer(pairs);
        assert_eq!(toml::from_str::<Overrides>(&toml::to_string(&layer).unwrap()).unwrap(), layer);
        let json = serde_json::to_string(&layer).unwrap();
        assert_eq!(serde_json::from_str::<Overrides>(&json).unwrap(), layer);
        let settings = Settings::layered([&layer]);
        let json = serde_json::to_string(&settings).unwrap();
        assert_eq!(serde_json::from_str::<Settings>(&json).unwrap(), settings);
    }
}

#[test]
fn settings_stored_by_another_version_still_open() {
    let stored = r#"{"temperature":0.5,"seed":7,"stop":["END"],"from-the-future":{"a":[1]}}"#;
    let settings: Settings = serde_json::from_str(stored).unwrap();
    assert_eq!(settings, Settings::layered([&layer("temp=0.5 seed=7 stop=END")]));
}

#[test]
fn a_bad_file_is_refused_at_its_line() {
    for (line, cause) in [
        ("top-p = nan", "from 0 to 1"),
        ("top_q = 1", "did you mean"),
        ("temperature = 1", "set twice"),
        ("top-k = [\"1\"]", "one value"),
        ("top-k = true", "expected a number"),
    ] {
        let error =
            toml::from_str::<Overrides>(&format!("temp = 1\n{line}")).unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains(cause), "{error}");
    }
}

#[test]
fn the_models_own_values_count_where_they_are_valid() {
    let metadata = [
        ("general.sampling.temp", "0.600000"),
        ("general.sampling.top_k", "-1"),
        ("general.sampling.top_p", "7"),
        ("general.sampling.min_p", "nan"),
        ("general.sampling.penalty_repeat", "1.050000"),
        ("general.sampling.mirostat", "1"),
    ];
    let lookup = |key: &str| Some(metadata.iter().find(|entry| entry.0 == key)?.1.to_owned());
    assert_eq!(Overrides::from_model(lookup), layer("temp=0.6 top-k=0 repeat-penalty=1.05"));
}

#[test]
fn presets_are_built_in_and_extended() {
    let mut presets = Presets::built_in();
    assert_eq!(Settings::layered([presets.get("Balanced").unwrap()]), Settings::default());
    presets.insert("mine", layer("temp=2"));
    presets.insert("precise", layer("temp=0"));
    assert_eq!(presets.get("precise"), Ok(&layer("temp=0")));
    let error = presets.get("wild").unwrap_err().to_string();
    assert!(error.ends_with("precise, balanced, creative, mine"), "{error}");
}
