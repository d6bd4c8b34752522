//! `nkeep bench`, `doctor`, `completions` and `man`.

use nkeep::config::{Config, save_engine_keys};

use crate::support::binary::Home;
use crate::support::{Kind, fixture};

#[test]
fn bench_reports_rates_and_leaves_a_config_that_loads() {
    let home = Home::new();
    let model = fixture(Kind::Hybrid);
    let ran = home
        .run(&["bench", "-m", model.to_str().unwrap(), "--depth", "200", "-t", "1", "--save"])
        .ok();
    let rates: Vec<f64> = ran
        .stdout
        .lines()
        .filter_map(|line| line.strip_suffix(" tok/s")?.rsplit(' ').next()?.parse().ok())
        .collect();
    assert!(rates.len() == 3 && rates.iter().all(|&rate| rate > 0.0), "{ran:?}");
    assert!(ran.stderr.contains("flash-attn = on"), "{ran:?}");
    assert!(!home.run(&["doctor"]).ok().stdout.contains("config.toml, line"));
    home.run(&["bench", "-m", "missing.gguf"]).assert_fails(1, "missing.gguf");
    home.run(&["bench", "--server", "server.invalid"]).assert_fails(2, "--server");
}

#[test]
fn measured_settings_are_saved_beside_the_users_comments() {
    let home = Home::new();
    let path = home.path().join("config.toml");
    home.write("config.toml", "# mine\n[engine]\nthreads = 9 # why\n\n[sampling]\ntop-k = 5\n");
    save_engine_keys(&path, &[("threads", "3".into()), ("flash-attn", "on".into())]).unwrap();
    let expected =
        "# mine\n[engine]\nthreads = 3 # why\nflash-attn = \"on\"\n\n[sampling]\ntop-k = 5\n";
    assert_eq!(std::fs::read_to_string(&path).unwrap(), expected);
    assert_eq!(Config::load(&path).unwrap().engine.flash_attn, Some(true));
}

#[test]
fn completions_and_the_manual_page_cover_commands_and_flags() {
    let home = Home::new();
    for shell in ["bash", "zsh", "fish"] {
        let script = home.run(&["completions", shell]).ok().stdout;
        assert!(["sessions", "top-k", "cpu-moe"].iter().all(|word| script.contains(word)));
    }
    home.run(&["completions", "csh"]).assert_fails(2, "bash");

    let page = home.run(&["man"]).ok().stdout.replace("\\-", "-");
    for once in [".TH nkeep 1", "--top-k", "--print-prompt", "nkeep sessions export", "--force"] {
        assert_eq!(page.matches(once).count(), 1, "{once}");
    }
    assert!(home.files().is_empty());
}

#[test]
fn doctor_names_each_problem_and_changes_nothing() {
    let home = Home::new();
    assert!(home.run(&["doctor"]).ok().stdout.contains("CPU features"));
    assert!(home.files().is_empty());

    home.write("config.toml", "[engine]\nthreds = 2\n");
    let output = home.command(&["doctor"]).env("GGML_BACKEND_PATH", "missing.so").output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(report.contains("line 2") && report.contains("missing.so"), "{report}");

    home.write("config.toml", "[ui]\ntheme = \"tartan\"\n");
    assert!(home.run(&["doctor"]).ok().stdout.contains("tartan"));
}
