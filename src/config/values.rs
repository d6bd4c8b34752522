//! Reads the values of flags and of config keys. An error says what was expected.

use std::ops::RangeInclusive;

use crate::engine::{MAX_WINDOW, MIN_WINDOW, TensorOverride};

const MAX_THREADS: usize = 512;
/// mtmd counts their pixels in 32 bits.
const MAX_IMAGE_TOKENS: usize = 1 << 16;

/// 0 lets the engine choose.
pub fn parse_ctx_size(text: &str) -> Result<usize, String> {
    if text == "0" || is_auto(text) {
        return Ok(0);
    }
    whole(text, MIN_WINDOW..=MAX_WINDOW).map_err(|why| format!("{why}, or auto"))
}

pub fn parse_tool_rounds(text: &str) -> Result<usize, String> {
    whole(text, 1..=1000)
}

pub fn parse_switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "true" | "yes" | "enabled" | "1" => Ok(true),
        "off" | "false" | "no" | "disabled" | "0" => Ok(false),
        _ => Err("expected on or off".into()),
    }
}

pub fn parse_switch_or_auto(text: &str) -> Result<Option<bool>, String> {
    if text == "-1" || is_auto(text) {
        return Ok(None);
    }
    parse_switch(text).map(Some).map_err(|_| "expected on, off or auto".into())
}

pub fn is_auto(text: &str) -> bool {
    text.eq_ignore_ascii_case("auto")
}

pub fn whole(text: &str, range: RangeInclusive<usize>) -> Result<usize, String> {
    let number = text.parse().ok().filter(|n| range.contains(n));
    number
        .ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

pub fn image_tokens(text: &str) -> Result<Option<usize>, String> {
    match text {
        "-1" => Ok(None),
        _ => or_auto(text, |text| whole(text, 1..=MAX_IMAGE_TOKENS)),
    }
}

pub fn threads(text: &str) -> Result<Option<usize>, String> {
    match text {
        "-1" | "0" => Ok(None),
        _ => or_auto(text, |text| whole(text, 1..=MAX_THREADS)),
    }
}

pub fn gpu_layers(text: &str) -> Result<Option<u32>, String> {
    const ALL: usize = i32::MAX as usize;
    match text.to_ascii_lowercase().as_str() {
        "auto" | "-1" => Ok(None),
        "all" | "-2" => Ok(Some(ALL as u32)),
        _ => whole(text, 0..=ALL)
            .map(|n| Some(n as u32))
            .map_err(|_| "expected a number of layers, all or auto".into()),
    }
}

pub fn shares(text: &str) -> Result<Vec<f32>, String> {
    let share = |part: &str| part.trim().parse().ok().filter(|n: &f32| n.is_finite() && *n >= 0.0);
    let shares: Option<Vec<f32>> = text.split([',', '/']).map(share).collect();
    shares.ok_or_else(|| "expected one share for each GPU, such as 3,1".into())
}

pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    found.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("expected one of {}", names.join(", "))
    })
}

pub fn or_auto<T>(
    text: &str,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>, String> {
    if is_auto(text) { Ok(None) } else { parse(text).map(Some) }
}

/// As in llama.cpp, a negative number keeps the model's own value.
pub fn non_negative(text: &str) -> Result<Option<f32>, String> {
    let number = |text: &str| {
        let usable = |n: &f32| *n == 0.0 || n.is_normal();
        text.parse().ok().filter(usable).ok_or_else(|| "expected a number, or auto".to_owned())
    };
    Ok(or_auto(text, number)?.filter(|&n| n >= 0.0))
}

/// As in llama.cpp, 0 keeps the model's own value.
pub fn positive(text: &str) -> Result<Option<f32>, String> {
    match non_negative(text) {
        Ok(Some(number)) => Ok((number > 0.0).then_some(number)),
        _ if is_auto(text) => Ok(None),
        _ => Err("expected a number above 0, or auto".into()),
    }
}

pub fn devices(text: &str) -> Result<Option<Vec<String>>, String> {
    or_auto(text, |text| {
        let names: Vec<_> = text.split(',').map(|name| name.trim().to_owned()).collect();
        match &names[..] {
            [only] if only.eq_ignore_ascii_case("none") => Ok(Vec::new()),
            _ if names.contains(&String::new()) => {
                Err("expected names such as CUDA0, or none".into())
            }
            _ => Ok(names),
        }
    })
}

pub fn tensor_overrides(text: &str) -> Result<Vec<TensorOverride>, String> {
    let rule = |rule: &str| {
        let (pattern, buffer) = rule.rsplit_once('=')?;
        Some(TensorOverride { pattern: pattern.into(), buffer: buffer.trim().into() })
    };
    let rules: Option<_> = text.split(',').filter(|rule| !rule.is_empty()).map(rule).collect();
    rules.ok_or_else(|| {
        "expected REGEX=DEVICE, such as exps=CPU, with commas only between rules".into()
    })
}

/// MiB, as in llama.cpp's flags, unless it ends in G, GB or GiB.
pub fn bytes(text: &str) -> Result<u64, String> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = match unit.to_ascii_lowercase().as_str() {
        "" | "m" | "mb" | "mib" => Some(1 << 20),
        "g" | "gb" | "gib" => Some(1 << 30),
        _ => None,
    };
    let number = number.trim().parse().ok().filter(|number: &f64| *number >= 0.0);
    let bytes = number.zip(unit).map(|(number, unit)| (number * f64::from(unit)) as u64);
    bytes.ok_or_else(|| "expected a size such as 512M or 4G, or auto".into())
}
