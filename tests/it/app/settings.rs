use nkeep::app::{Launch, Start};
use nkeep::config::Config;
use nkeep::engine::{Command, Event, Steer, TurnEvent};
use nkeep::sampling::{Key, Overrides, Param};

use super::{ready, store};
use crate::support::binary::Home;
use crate::support::scripted::{Scripted, launch, model_info};

fn values<const N: usize>(scripted: &Scripted, params: [Param; N]) -> [f64; N] {
    params.map(|param| scripted.app.settings().sampling.get(param))
}

fn all_at(value: f64, params: &[Param]) -> Overrides {
    let mut layer = Overrides::default();
    for &param in params {
        layer.set_value(param, value).expect("a valid value");
    }
    layer
}

#[test]
fn each_layer_beats_those_below_and_only_the_users_changes_are_stored() {
    let params =
        [Param::Temperature, Param::TopP, Param::MinP, Param::Typical, Param::XtcProbability];
    let home = Home::new();
    let mut first = Scripted::ready(launch(home.path()));
    for param in &params[2..] {
        first.app.tune().set_param(*param, 0.3).unwrap();
    }
    first.exchange("Hi", "Hello");
    first.quit([]).unwrap();

    let mut second = Launch { start: Start::Latest, ..launch(home.path()) };
    second.config.layer.sampling = all_at(0.2, &params[1..]);
    second.flags.sampling = all_at(0.4, &params[3..]);
    let mut s = Scripted::start(second);
    s.emit(Event::Loaded(model_info(all_at(0.1, &params))));
    s.app.tune().set("xtc_probability", "0.5").unwrap();
    assert_eq!(values(&s, params), [0.1, 0.2, 0.3, 0.4, 0.5]);

    let id = s.app.session().id;
    s.app.sessions().open_new(None).unwrap();
    assert_eq!(values(&s, params), [0.1, 0.2, 0.2, 0.4, 0.4]);
    s.app.sessions().open_id(id).unwrap();
    assert_eq!(values(&s, params), [0.1, 0.2, 0.3, 0.4, 0.5]);
    let kept = store(&home).load(id).unwrap().settings.sampling;
    assert_eq!(params.map(|param| kept.get(param)), [None, None, Some(0.3), Some(0.4), Some(0.5)]);
}

#[test]
fn a_session_that_is_opened_later_does_not_take_the_flags() {
    let (home, mut first) = ready();
    first.app.tune().set("system", "Be kind").unwrap();
    first.exchange("Hi", "Hello");
    let (id, before) = (first.app.session().id, first.app.session().settings.clone());
    first.quit([]).unwrap();

    let mut second = launch(home.path());
    second.flags.system = Some("Be a pirate".into());
    second.flags.sampling = all_at(0.0, &[Param::Temperature]);
    let mut s = Scripted::ready(second);
    s.app.sessions().open_id(id).unwrap();
    assert_eq!(s.app.settings().system.as_deref(), Some("Be kind"));
    assert_eq!(s.exchange("Again", "Yes").settings.get(Param::Temperature), 0.8);
    s.quit([]).unwrap();
    assert_eq!(store(&home).load(id).unwrap().settings, before);
}

#[test]
fn a_conversation_keeps_its_system_prompt_and_date_when_the_config_changes() {
    for original in [Some("Be kind".to_owned()), None] {
        let home = Home::new();
        let turns = [original.clone(), Some("Be rude".into())].map(|system| {
            let mut launch = Launch { start: Start::Latest, ..launch(home.path()) };
            launch.config.layer.system = system;
            Scripted::ready(launch).exchange("Hi", "Hello").prompt.conversation
        });
        assert_eq!((&turns[0].system, &turns[1].system), (&original, &original));
        assert_eq!(turns[0].date, turns[1].date);
    }
}

#[test]
fn a_change_mid_reply_is_sent_and_recorded_where_it_took_effect() {
    let (_home, mut s) = ready();
    s.app.replies().send("Hi").unwrap();
    s.begin("One ");
    let warmer = Param::Temperature.step(s.app.settings().sampling.get(Param::Temperature), 2);
    s.app.tune().set_param(Param::Temperature, warmer).unwrap();
    let [Command::Steer(_, Steer::Tune(settings))] = &s.commands()[..] else {
        panic!("expected one Tune")
    };
    s.play([TurnEvent::Tuned { offset: 4, settings: settings.clone() }]);
    let reply = s.app.session().tree.branch()[1].reply.as_ref().unwrap();
    assert_eq!(reply.settings.get(Param::Temperature), 0.8);
    assert_eq!(
        (reply.changes[0].offset, reply.changes[0].settings.get(Param::Temperature)),
        (4, 0.9)
    );
}

#[test]
fn a_bad_setting_changes_nothing() {
    let (_home, mut s) = ready();
    let before = s.app.settings().clone();
    for (name, text, cause) in [
        ("temp", "nan", "from 0 to"),
        ("repeat-penalty", "0", "1 turns it off"),
        ("ctx-sise", "512", "did you mean ctx-size?"),
        ("ctx-size", "3", "from 64"),
        ("preset", "wild", "choose from precise"),
        ("logit-bias", "999+1", "from 0 to 255"),
    ] {
        let error = s.app.tune().set(name, text).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(s.app.settings(), &before);
}

#[test]
fn presets_are_chosen_marked_reset_and_saved() {
    let (home, mut s) = ready();
    let temperature = Key::Param(Param::Temperature);
    s.app.tune().set("temp", "1.9").unwrap();
    s.app.tune().set("preset", "precise").unwrap();
    let precise = s.app.settings().sampling.clone();
    assert!(!s.app.settings().any_differs_from_preset());
    s.app.tune().set("temp", "1.9").unwrap();
    assert!(s.app.settings().differs_from_preset(temperature));
    s.app.tune().reset(temperature);
    assert_eq!(s.app.settings().sampling, precise);

    s.app.tune().set("repeat-penalty", "1.2").unwrap();
    let mine = s.app.settings().sampling.clone();
    s.app.tune().save_preset("mine").unwrap();
    assert_eq!(s.app.settings().baseline, mine);
    let mut later = launch(home.path());
    later.config = Config::load(&later.paths.config_file).unwrap();
    later.flags.preset = Some("mine".into());
    assert_eq!(Scripted::ready(later).app.settings().sampling, mine);
}
