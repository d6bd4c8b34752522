//! `--samplers`: its spellings, and draws in another order.

use nkeep::sampling::{Order, Overrides, Settings};

use super::{layer, only, sampler, survivors};

#[test]
fn names_and_letters_are_llama_cpps() {
    assert_eq!(Order::from_letters("edskypmxt"), Ok(Order::default()));
    for names in
        ["top_k;typ_p;top_p;temperature", "Top-K; typ, nucleus;temp;", "topk;typp;topp;temp"]
    {
        assert_eq!(Order::from_names(names), Order::from_letters("kypt"), "{names}");
    }
    let refusal = |names| Order::from_names(names).unwrap_err().to_string();
    assert!(refusal("top_k;infill").contains("\"infill\" is unsupported"));
    assert!(refusal("temp;dry;temperature").contains("twice"));
    assert!(Order::from_letters("kft").is_err());
}

#[test]
fn an_order_is_stored_and_comes_from_the_model() {
    let ordered = layer("samplers=temp;min_p");
    let listed: Overrides = toml::from_str("samplers = ['temperature', 'min_p']").unwrap();
    let own = Overrides::from_model(|key| {
        (key == "general.sampling.sequence").then(|| "temperature;min_p".into())
    });
    assert_eq!([&listed, &own], [&ordered; 2]);
    for settings in [Settings::layered([&ordered]), only("samplers=none"), Settings::default()] {
        let stored = serde_json::to_string(&settings).unwrap();
        assert_eq!(serde_json::from_str::<Settings>(&stored).unwrap(), settings);
    }
}

#[test]
fn draws_follow_the_chances_shown_when_steps_come_after_xtc() {
    const DRAWS: usize = 4000;
    let logits = [3.0, 2.8, 2.5, 1.0, 0.5, -4.0];
    let settings = only("samplers=xtc;temp;top_k xtc-probability=0.5 temp=2 top-k=2");
    let mut sampler = sampler(logits.len(), settings, 3);
    let shown = survivors(&mut sampler, &logits);
    // Top-k leaves the first two, or the next two once XTC has removed those.
    assert_eq!(Vec::from_iter(shown.keys().copied()), [0, 1, 2, 3]);
    let draws: Vec<_> = (0..DRAWS).map(|_| sampler.sample(&logits, None).unwrap()).collect();
    for (id, chance) in shown {
        let share = draws.iter().filter(|&&drawn| drawn == id).count() as f32 / DRAWS as f32;
        assert!((share - chance).abs() < 0.03, "{id}: {share} for {chance}");
    }
}

#[test]
fn temperature_0_is_greedy_where_it_stands_and_off_if_left_out() {
    let left = |pairs: &str| {
        let mut sampler = sampler(2, only(&format!("temp=0 presence-penalty=5 {pairs}")), 0);
        sampler.set_history(&[0]);
        Vec::from_iter(survivors(&mut sampler, &[2.0, 1.0]).into_keys())
    };
    assert_eq!(left("samplers=penalties;temp"), [1]);
    assert_eq!(left("samplers=temp;penalties"), [0]);
    assert_eq!(left("samplers=penalties"), [0, 1]);
}
