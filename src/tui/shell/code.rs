//! Copying a code block, and saving one to a file. Only the user ever names that file.

use std::fs;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};

use crate::chat::{Message, MessageId};
use crate::config::expand_home;
use crate::private::write_atomically;
use crate::tui::commands::{Action, Block, Call};
use crate::tui::overlay::{Confirm, Field, Picker, lists};
use crate::tui::paths::unquoted;
use crate::tui::shared::{Effect, Shared};
use crate::tui::text::counted;
use crate::tui::transcript::code_blocks;

/// Does `next` with the block of this number. With several blocks and no number, a list asks.
pub fn choose(
    message: &Message,
    number: &str,
    next: impl Fn(Block) -> Call,
    shared: &mut Shared,
) -> Result<Option<Call>> {
    let blocks = code_blocks(message);
    let next = |index| next(Block { message: message.id, index });
    let number = match (number, blocks.len()) {
        (_, 0) => bail!("there is no code block here; /copy takes the whole message"),
        ("", 1) => Some(1),
        ("", _) => {
            shared.open(Picker::new("Which block?", lists::code_blocks(&blocks, next)));
            return Ok(None);
        }
        (number, count) => number.parse().ok().filter(|number| (1..=count).contains(number)),
    };
    let number = number.with_context(|| format!("choose a block from 1 to {}", blocks.len()))?;
    Ok(Some(next(number - 1)))
}

/// A number, a file, both or neither.
pub fn number_and_file(argument: &str) -> (&str, &str) {
    let (first, rest) = argument.split_once(char::is_whitespace).unwrap_or((argument, ""));
    if first.parse::<usize>().is_ok() { (first, rest.trim()) } else { ("", argument) }
}

fn source(message: MessageId, index: usize, shared: &Shared) -> Result<String> {
    let blocks = shared.app.session().tree.get(message).map(|message| code_blocks(message));
    let block = blocks.into_iter().flatten().nth(index);
    Ok(block.context("that code block is gone")?.1)
}

pub fn copy_block(Block { message, index }: Block, shared: &mut Shared) -> Result<()> {
    copy(&source(message, index, shared)?, shared);
    Ok(())
}

pub fn copy(text: &str, shared: &mut Shared) {
    shared.inform(format!("Copied {}", counted(text.lines().count(), "line")));
    shared.effects.push(Effect::Copy(text.into()));
}

/// Asks for the file if there is none, and unless it may `replace`, before overwriting it.
pub fn save(block: Block, file: &str, replace: bool, shared: &mut Shared) -> Result<()> {
    if file.is_empty() {
        shared.open(Field::line("Save the code as", "", Action::SaveBlock(block)));
        return Ok(());
    }
    let code = source(block.message, block.index, shared)?;
    let path = std::path::absolute(expand_home(unquoted(file)))?;
    let shown = path.display();
    let written = match fs::metadata(&path) {
        Ok(found) if !found.is_file() => bail!("{shown} is not a plain file; choose another name"),
        Ok(found) if found.permissions().readonly() => {
            bail!("{shown} is read-only; choose another name")
        }
        Ok(_) if replace => write_atomically(&path, &code),
        Ok(_) => {
            let question = format!("{shown} already exists. What it holds would be lost.");
            let (answers, call) =
                (["Keep it", "Overwrite it"], Call::new(Action::OverwriteWithBlock(block), file));
            shared.open(Confirm::new("Overwrite this file?", question, answers, call));
            return Ok(());
        }
        Err(_) => {
            let folder = path.parent().unwrap_or(&path);
            let name = folder.display();
            ensure!(folder.is_dir(), "there is no folder {name}; make it, or choose another");
            fs::File::create_new(&path).and_then(|mut file| file.write_all(code.as_bytes()))
        }
    };
    written.with_context(|| format!("cannot write {shown}"))?;
    shared.inform(format!("Saved {} to {shown}", counted(code.lines().count(), "line")));
    Ok(())
}
