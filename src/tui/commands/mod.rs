//! One table of everything that the user can do. Keys, the palette, slash completion, help, hints
//! and the manual all come from it.

mod keymap;
mod table;

use crate::sampling;

pub use keymap::{Key, Keymap};
pub use table::{Action, Block, COMMANDS, SessionAction, Verdict};

use crate::app::split_slash;

/// What people type out of habit from other chat programs.
const ALIASES: [(&str, &str); 4] =
    [("exit", "quit"), ("bye", "quit"), ("clear", "new"), ("retry", "regenerate")];

/// Where a command's keys work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Anywhere,
    /// On the selected message. Keys with Ctrl or Alt also work while writing, on the latest one.
    Messages,
    /// While a tool call waits for approval. These keys come first, whichever pane has the focus.
    Approval,
    /// The sidebar, and the lists of sessions.
    Sessions,
    /// Keys with Alt also work while writing.
    Panel,
    /// The inspector and the comparison.
    Lab,
    Writing,
    /// Pickers, help, the panel and message selection.
    Lists,
}

impl Scope {
    pub const ALL: [Self; 8] = [
        Self::Anywhere,
        Self::Messages,
        Self::Approval,
        Self::Sessions,
        Self::Panel,
        Self::Lab,
        Self::Writing,
        Self::Lists,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Anywhere => "Anywhere",
            Self::Messages => "On the selected message, or else the latest",
            Self::Approval => "When a tool call needs approval",
            Self::Sessions => "On the selected session, or else this one",
            Self::Panel => "In the sampling panel",
            Self::Lab => "In the inspector and in a comparison",
            Self::Writing => "While writing",
            Self::Lists => "In lists",
        }
    }

    pub fn commands(self) -> impl Iterator<Item = &'static Command> {
        COMMANDS.iter().filter(move |command| command.scope == self)
    }
}

#[derive(Debug)]
pub struct Command {
    pub action: Action,
    pub scope: Scope,
    /// Its name in the config file, and after a slash.
    pub name: &'static str,
    /// `None` if it has no slash form. In brackets if it can be left out.
    pub argument: Option<&'static str>,
    /// The default keys, with spaces between.
    pub keys: &'static str,
    pub help: &'static str,
}

impl Command {
    /// Those that can be typed after a slash or picked from the palette.
    pub fn slashed() -> impl Iterator<Item = &'static Self> {
        COMMANDS.iter().filter(|command| command.argument.is_some())
    }

    pub fn of(action: Action) -> Option<&'static Self> {
        COMMANDS.iter().find(|command| command.action == action)
    }

    /// Such as `/set NAME VALUE`; empty if it has no slash form.
    pub fn usage(&self) -> String {
        let usage = |argument| format!("/{} {argument}", self.name).trim_end().to_owned();
        self.argument.map(usage).unwrap_or_default()
    }

    pub fn needs_argument(&self) -> bool {
        self.argument.is_some_and(|argument| argument.starts_with(char::is_alphabetic))
    }
}

/// An action with its argument, which is empty when it comes from a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub action: Action,
    pub argument: String,
}

impl From<Action> for Call {
    fn from(action: Action) -> Self {
        Self::new(action, "")
    }
}

impl Call {
    pub fn new(action: Action, argument: impl Into<String>) -> Self {
        Self { action, argument: argument.into() }
    }

    /// How it is typed, with room for more.
    pub fn as_draft(&self) -> String {
        let name = Command::of(self.action).map_or("", |command| command.name);
        format!("/{name} {}", self.argument).trim_end().to_owned() + " "
    }

    /// `None` if the draft is a message.
    pub fn parse(draft: &str) -> Option<Result<Self, String>> {
        let (name, argument) = split_slash(draft)?;
        let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
        let command = Command::slashed().find(|command| command.name.eq_ignore_ascii_case(name));
        Some(match command {
            Some(command) if command.argument == Some("") && !argument.trim().is_empty() => {
                Err(format!("/{name} takes no argument; start with a space to send this as text"))
            }
            Some(command) => Ok(Self::new(command.action, argument.trim())),
            None if sampling::Key::from_name(name).is_ok() => {
                Err(format!("{name} is a setting; change it with /set {name} VALUE"))
            }
            None => {
                let nearest = crate::names::nearest(name, Command::slashed().map(|c| c.name));
                Err(format!(
                    "There is no /{name}; did you mean /{}? Start with a space to send this as text",
                    nearest.unwrap_or("help")
                ))
            }
        })
    }
}

/// The manual's tables of keys and commands, in Markdown.
pub fn reference() -> String {
    let keymap = Keymap::default();
    let code = |text: String| {
        if text.is_empty() { text } else { format!("`{}`", text.replace('|', "\\|")) }
    };
    let section = |scope: Scope| {
        let rows = scope.commands().map(|command| {
            let name = Some(command.usage()).filter(|usage| !usage.is_empty());
            let name = code(name.unwrap_or(command.name.into()));
            format!("| {name} | {} | {} |\n", keymap.all(command.action), command.help)
        });
        format!(
            "### {}\n\n| Command | Keys | Does |\n|---|---|---|\n{}",
            scope.title(),
            rows.collect::<String>()
        )
    };
    Scope::ALL.map(section).join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_actions_are_unique() {
        for (index, a) in COMMANDS.iter().enumerate() {
            assert!(
                COMMANDS[..index].iter().all(|b| a.name != b.name && a.action != b.action),
                "{a:?}"
            );
        }
    }

    #[test]
    fn a_slash_starts_a_command_only_before_a_name() {
        assert_eq!(Call::parse("/Set temp 1 "), Some(Ok(Call::new(Action::Set, "temp 1"))));
        assert!(Call::parse("/sett temp").unwrap().unwrap_err().contains("did you mean /set?"));
        assert!(Call::parse("/temp 1").unwrap().unwrap_err().contains("/set temp VALUE"));
        for message in ["hello", "/usr/bin is full", "// a comment", " /set"] {
            assert_eq!(Call::parse(message), None);
        }
    }
}
