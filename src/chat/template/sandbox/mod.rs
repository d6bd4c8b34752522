//! Runs a template within limits, since it comes with a downloaded model.
//!
//! minijinja's fuel counts steps and bytes, but not what a value refers to: `[a, a]` costs two slots
//! however large `a` is. So a check follows each instruction that makes a value. No operation then
//! meets an operand over the limit, and `growth` covers those that multiply their operands.

mod budget;
mod growth;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use minijinja::machinery::{self, Instruction, Instructions};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, Template, Value};

pub use budget::Size;
use budget::{Budget, Check, too_large};
pub use growth::{ensure_room, ensure_room_to_indent};

/// Raw text shorter than this costs no more than the step that prints it.
const SHORT_TEXT: usize = 16;

/// Jinja's filters, tests and functions, and Python's methods.
pub fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    // Jinja2 has none of these, and what they make escapes the checks.
    environment.remove_filter("chain");
    environment.remove_filter("zip");
    environment.remove_global("debug");
    growth::guard(&mut environment);
    environment
}

pub fn run(
    library: &Environment<'static>,
    template: &Template,
    variables: Value,
    size: Size,
) -> Result<String, Error> {
    let compiled = machinery::get_compiled_template(template);
    let instructions = with_checks(&compiled.instructions);
    let blocks: BTreeMap<_, _> =
        compiled.blocks.iter().map(|(&name, block)| (name, with_checks(block))).collect();
    let mut environment = library.clone();
    Budget::install(&mut environment, size);

    let mut text = String::new();
    let mut output = machinery::make_string_output(&mut text);
    machinery::eval(
        &environment,
        &instructions,
        variables,
        &blocks,
        &mut output,
        AutoEscape::None,
    )?;
    drop(output);
    if text.len() > size.largest_value() { Err(too_large()) } else { Ok(text) }
}

/// What to tell the user, if the template ran into a limit.
pub fn exceeded_limit(error: &Error) -> Option<&'static str> {
    match error.kind() {
        ErrorKind::OutOfFuel => {
            Some("it took far more steps or memory than the conversation needs")
        }
        ErrorKind::WriteFailure => Some("it made far more text than the conversation holds"),
        _ => None,
    }
}

fn with_checks<'a>(original: &Instructions<'a>) -> Instructions<'a> {
    use Instruction::*;
    let check = |check: Check| ApplyFilter(check.name(), Some(1), !0);
    let mut checked = Instructions::new(original.name(), original.source());
    // Where each instruction went, and lastly where they end.
    let mut moved = vec![0];
    let mut after_constant = false;
    for (at, instruction) in (0..).map_while(|at| Some((at, original.get(at)?))) {
        let line = original.get_line(at).unwrap_or(0) as u16;
        let mut add = |steps: &[Instruction<'a>]| {
            let last = steps.iter().map(|step| checked.add_with_line(step.clone(), line)).last();
            moved.push(last.map_or(0, |last| last + 1));
        };
        let own = instruction.clone();
        match instruction {
            Add | StringConcat | BuildList(_) | BuildTuple(_) | BuildMap(_) | EndCapture
            | ApplyFilter(..) | CallFunction(..) | CallMethod(..) | CallObject(_) => {
                add(&[own, check(Check::Whole)]);
            }
            Slice => add(&[own, check(Check::Surface)]),
            Mul => {
                let factor = || check(Check::Factor);
                add(&[factor(), Swap, factor(), Swap, own, check(Check::Whole)]);
            }
            SetAttr(_) => add(&[check(Check::Namespace), Swap, check(Check::Member), Swap, own]),
            Emit => add(&[check(Check::Printed), own]),
            EmitRaw(text) if text.len() > SHORT_TEXT => {
                add(&[LoadConst(text.len().into()), check(Check::RawLength), DiscardTop, own]);
            }
            PushLoop(_) | UnpackList(_) => add(&[check(Check::Time), own]),
            // These take time in proportion to their operands, and little or no fuel.
            In | CompareAndPreserve(_) | PerformTest(_, None | Some(2..), _) => {
                add(&[own, check(Check::Time)]);
            }
            Eq | Ne | Lt | Lte | Gt | Gte if !after_constant => {
                add(&[own, check(Check::Time)]);
            }
            _ => add(&[own]),
        }
        after_constant = matches!(instruction, LoadConst(_));
    }
    for at in 0..moved.last().copied().unwrap_or(0) {
        if let Some(
            Iterate(target)
            | Jump(target)
            | JumpIfFalse(target)
            | JumpIfFalseOrPop(target)
            | JumpIfTrueOrPop(target)
            | BuildMacro(_, target, _),
        ) = checked.get_mut(at)
        {
            *target = moved.get(*target as usize).copied().unwrap_or(u32::MAX);
        }
    }
    checked
}
