//! Which key does what: the table's defaults under the config file's `[keys]`.

use std::collections::BTreeMap;
use std::fmt;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Action, COMMANDS, Command, Scope};

const MODIFIERS: [(&str, KeyModifiers); 3] =
    [("Ctrl", KeyModifiers::CONTROL), ("Alt", KeyModifiers::ALT), ("Shift", KeyModifiers::SHIFT)];

const NAMED: [(&str, KeyCode); 15] = [
    ("Enter", KeyCode::Enter),
    ("Esc", KeyCode::Esc),
    ("Tab", KeyCode::Tab),
    ("Space", KeyCode::Char(' ')),
    ("Backspace", KeyCode::Backspace),
    ("Delete", KeyCode::Delete),
    ("Insert", KeyCode::Insert),
    ("Home", KeyCode::Home),
    ("End", KeyCode::End),
    ("PageUp", KeyCode::PageUp),
    ("PageDown", KeyCode::PageDown),
    ("Up", KeyCode::Up),
    ("Down", KeyCode::Down),
    ("Left", KeyCode::Left),
    ("Right", KeyCode::Right),
];

/// A Mac laptop lacks these keys, and sends them for Fn and another.
const WITH_FN: [(KeyCode, KeyCode); 5] = [
    (KeyCode::PageUp, KeyCode::Up),
    (KeyCode::PageDown, KeyCode::Down),
    (KeyCode::Home, KeyCode::Left),
    (KeyCode::End, KeyCode::Right),
    (KeyCode::Delete, KeyCode::Delete),
];

/// With Ctrl, these are the very bytes of other keys.
const SAME_BYTE: [(char, &str); 3] = [('m', "Enter"), ('i', "Tab"), ('[', "Esc")];

/// A key in the one form that every terminal's report of it comes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub code: KeyCode,
    pub modifiers: KeyModifiers,
}

impl From<KeyEvent> for Key {
    fn from(KeyEvent { code, modifiers, .. }: KeyEvent) -> Self {
        let shift = KeyModifiers::SHIFT;
        let (code, modifiers) = match code {
            KeyCode::BackTab => (KeyCode::Tab, modifiers | shift),
            // Ctrl+_ and Ctrl+/ send the byte that crossterm reports as Ctrl+7.
            KeyCode::Char('7') if modifiers == KeyModifiers::CONTROL => {
                (KeyCode::Char('_'), modifiers)
            }
            KeyCode::Char(c) if cfg!(windows) && is_alt_gr(c, modifiers) => {
                (code, KeyModifiers::NONE)
            }
            // With Caps Lock, Shift types a small letter.
            KeyCode::Char(_) if modifiers == shift => (code, KeyModifiers::NONE),
            KeyCode::Char(c) if modifiers.contains(shift) => {
                (KeyCode::Char(c.to_ascii_uppercase()), modifiers - shift)
            }
            _ => (code, modifiers),
        };
        Self { code, modifiers }
    }
}

/// Windows reports AltGr as Ctrl and Alt, along with the character that it typed, such as `@`.
fn is_alt_gr(typed: char, modifiers: KeyModifiers) -> bool {
    modifiers.contains(KeyModifiers::CONTROL | KeyModifiers::ALT) && !typed.is_ascii_alphanumeric()
}

impl Key {
    /// Reads `ctrl+x`, `Shift+Enter` or `f5`.
    pub fn parse(text: &str) -> Option<Self> {
        let (mut rest, mut modifiers) = (text.trim(), KeyModifiers::NONE);
        while let Some((name, after)) =
            rest.split_once(['+', '-']).filter(|(name, _)| !name.is_empty())
        {
            modifiers |= MODIFIERS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?.1;
            rest = after;
        }
        let named = NAMED.iter().find(|(name, _)| name.eq_ignore_ascii_case(rest));
        let code = match (named, rest.parse::<char>()) {
            (Some(&(_, code)), _) => code,
            (_, Ok(c)) if modifiers == KeyModifiers::SHIFT => KeyCode::Char(c.to_ascii_uppercase()),
            // `Ctrl+X` is how people write Ctrl and the x key.
            (_, Ok(c)) if text.starts_with(char::is_uppercase) && !modifiers.is_empty() => {
                KeyCode::Char(c.to_ascii_lowercase())
            }
            (_, Ok(c)) => KeyCode::Char(c),
            _ => KeyCode::F(
                rest.strip_prefix(['f', 'F'])?.parse().ok().filter(|n| (1..=24).contains(n))?,
            ),
        };
        Some(KeyEvent::new(code, modifiers).into())
    }

    fn is_chord(self) -> bool {
        self.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT)
            || matches!(self.code, KeyCode::F(_))
    }

    /// What to press for it on a Mac laptop.
    fn mac_name(self) -> String {
        let pressed = match self.code {
            KeyCode::F(_) => Some(self.code),
            code => WITH_FN.iter().find(|(sent, _)| *sent == code).map(|(_, pressed)| *pressed),
        };
        pressed.map_or_else(|| self.to_string(), |code| format!("Fn+{}", Self { code, ..self }))
    }

    /// The character that it types.
    pub fn character(self) -> Option<char> {
        self.code.as_char().filter(|_| self.modifiers.is_empty())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (name, _) in MODIFIERS.iter().filter(|(_, flag)| self.modifiers.contains(*flag)) {
            write!(f, "{name}+")?;
        }
        match (NAMED.iter().find(|(_, code)| *code == self.code), self.code) {
            (Some((name, _)), _) => f.write_str(name),
            (_, KeyCode::Char(c)) if c.is_uppercase() => write!(f, "Shift+{c}"),
            (_, KeyCode::Char(c)) if self.is_chord() => write!(f, "{}", c.to_ascii_uppercase()),
            (_, code) => write!(f, "{code}"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Keymap {
    bindings: Vec<(Key, &'static Command)>,
    /// Keys are named as a Mac laptop has them.
    pub is_mac: bool,
}

impl Default for Keymap {
    fn default() -> Self {
        let bindings = |command: &'static Command| {
            command.keys.split_whitespace().filter_map(Key::parse).map(move |key| (key, command))
        };
        Self { bindings: COMMANDS.iter().flat_map(bindings).collect(), is_mac: false }
    }
}

impl Keymap {
    /// `rebound` replaces the keys of the commands that it names, and takes those keys from the
    /// commands that would get in their way. A key that could never reach its command is refused.
    pub fn new(rebound: &BTreeMap<String, Vec<String>>) -> Result<Self, String> {
        let mut bindings = Self::default().bindings;
        bindings.retain(|(_, command)| !rebound.contains_key(command.name));
        let mut chosen = Vec::new();
        for (name, keys) in rebound {
            let command =
                COMMANDS.iter().find(|command| command.name == name).ok_or_else(|| {
                    let nearest = crate::names::nearest(name, COMMANDS.iter().map(|c| c.name));
                    format!(
                        "[keys] has no command {name:?}; did you mean {}?",
                        nearest.unwrap_or_default()
                    )
                })?;
            for text in keys {
                let key = Key::parse(text).ok_or_else(|| {
                    format!("[keys] {name}: {text:?} is not a key; write it like ctrl+x, alt+enter or f5")
                })?;
                let stays = |(bound, other): &(Key, &Command)| {
                    *bound != key || (other.scope != command.scope && !key.is_chord())
                };
                bindings.retain(stays);
                bindings.push((key, command));
                chosen.push((text, key, command));
            }
        }
        let keymap = Self { bindings, is_mac: false };
        for (text, key, command) in chosen {
            if let Some(why) = keymap.why_useless(key, command) {
                let name = command.name;
                return Err(format!(
                    "[keys] {name}: {text:?} would never work, as {why}; choose another, such as f5"
                ));
            }
        }
        for needed in [Action::Send, Action::Choose].into_iter().filter_map(Command::of) {
            if keymap.first(needed.action).is_none() {
                let name = needed.name;
                return Err(format!(
                    "[keys] leaves {name} without a key, and nothing else does its job; give it one"
                ));
            }
        }
        Ok(keymap)
    }

    fn why_useless(&self, key: Key, command: &Command) -> Option<String> {
        let while_writing =
            matches!(command.scope, Scope::Anywhere | Scope::Writing | Scope::Approval);
        let scope = if command.scope == Scope::Anywhere { Scope::Writing } else { command.scope };
        match (key.code.as_char(), key.modifiers) {
            (Some(c), KeyModifiers::CONTROL)
                if let Some((_, name)) = SAME_BYTE.iter().find(|(same, _)| *same == c) =>
            {
                Some(format!("terminals send it as {name}"))
            }
            (Some('/'), KeyModifiers::NONE) => Some("it starts a command".into()),
            (Some(_), KeyModifiers::NONE) if while_writing => Some("it types a character".into()),
            (Some('0'..='9' | '.' | '-'), KeyModifiers::NONE) if scope == Scope::Panel => {
                Some("it types a value in the panel".into())
            }
            _ => {
                let taken = self.action(key, &[scope]).filter(|&action| action != command.action);
                Some(format!("{} has it", Command::of(taken?)?.name))
            }
        }
    }

    /// What `key` does in the first of `scopes` that binds it, or else anywhere.
    pub fn action(&self, key: Key, scopes: &[Scope]) -> Option<Action> {
        let chords = [Scope::Messages, Scope::Panel].into_iter().filter(|_| key.is_chord());
        let everywhere = [Scope::Anywhere].into_iter().chain(chords);
        let mut scopes = scopes.iter().copied().chain(everywhere);
        let bound = |scope| {
            self.bindings.iter().find(|(bound, command)| *bound == key && command.scope == scope)
        };
        scopes.find_map(bound).map(|(_, command)| command.action)
    }

    fn keys(&self, action: Action) -> impl Iterator<Item = Key> {
        self.bindings
            .iter()
            .filter(move |(_, command)| command.action == action)
            .map(|(key, _)| *key)
    }

    fn name(&self, key: Key) -> String {
        if self.is_mac { key.mac_name() } else { key.to_string() }
    }

    pub fn first(&self, action: Action) -> Option<String> {
        self.keys(action).next().map(|key| self.name(key))
    }

    /// The first key that works while writing.
    pub fn while_writing(&self, action: Action) -> Option<String> {
        let works = |key: &Key| self.action(*key, &[Scope::Writing]) == Some(action);
        self.keys(action).find(works).map(|key| self.name(key))
    }

    /// To follow `key` in a hint: the slash command, if the key needs Alt, which Option on a Mac
    /// does not send by default.
    pub fn other_way(key: &str, action: Action) -> String {
        let command =
            Command::of(action).filter(|it| key.contains("Alt+") && it.argument.is_some());
        command.map(|command| format!(" (/{})", command.name)).unwrap_or_default()
    }

    pub fn all(&self, action: Action) -> String {
        self.keys(action).map(|key| self.name(key)).collect::<Vec<_>>().join(", ")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rebound(name: &str, key: &str) -> Result<Keymap, String> {
        Keymap::new(&[(name.into(), vec![key.into()])].into())
    }

    #[test]
    fn every_default_key_reaches_its_command_and_reads_back() {
        let keymap = Keymap::default();
        for command in COMMANDS {
            for text in command.keys.split_whitespace() {
                let key = Key::parse(text).unwrap();
                assert_eq!(keymap.action(key, &[command.scope]), Some(command.action), "{text}");
                assert_eq!(Key::parse(&key.to_string()), Some(key), "{text}");
            }
        }
    }

    #[test]
    fn nothing_needs_alt() {
        for command in COMMANDS.iter().filter(|command| command.argument.is_none()) {
            assert!(!command.keys.starts_with("alt+"), "{}", command.name);
        }
    }

    #[test]
    fn a_mac_is_told_which_keys_need_fn() {
        let keymap = Keymap { is_mac: true, ..Keymap::default() };
        let names = [Action::PageDown, Action::Top, Action::Delete, Action::Help, Action::Palette];
        let names = names.map(|action| keymap.all(action));
        assert_eq!(names, ["Fn+Down", "Fn+Ctrl+Left", "Fn+Delete", "Fn+F1", "Ctrl+P"]);
    }

    #[test]
    fn alt_gr_types_symbols_and_leaves_chords_alone() {
        let both = KeyModifiers::CONTROL | KeyModifiers::ALT;
        assert!("@{[\\~€ą".chars().all(|typed| is_alt_gr(typed, both)));
        assert!(is_alt_gr('Ą', both | KeyModifiers::SHIFT));
        assert!(!is_alt_gr('k', both) && !is_alt_gr('/', KeyModifiers::ALT));
    }

    #[test]
    fn a_rebound_key_wins_and_frees_the_old_one() {
        let keymap = rebound("palette", "Ctrl+K").unwrap();
        let does = |key| keymap.action(Key::parse(key).unwrap(), &[Scope::Writing]);
        assert_eq!((does("ctrl+k"), does("ctrl+p")), (Some(Action::Palette), None));
    }

    #[test]
    fn mistakes_are_named() {
        assert!(rebound("pallete", "f2").unwrap_err().contains("did you mean palette?"));
        assert!(rebound("palette", "hyper+x").unwrap_err().contains("is not a key"));
    }

    #[test]
    fn a_key_that_could_never_work_is_refused_with_the_reason() {
        for (name, key, reason) in [
            ("palette", "p", "types a character"),
            ("undo", "shift+u", "types a character"),
            ("help", "space", "types a character"),
            ("pin", "/", "starts a command"),
            ("raise", "5", "types a value"),
            ("help", "ctrl+m", "send it as Enter"),
            ("help", "Ctrl+I", "send it as Tab"),
            ("palette", "enter", "send has it"),
            ("new-line", "enter", "leaves send without a key"),
        ] {
            let refusal = rebound(name, key).unwrap_err();
            assert!(refusal.contains(reason), "{refusal}");
        }
        let twice = ["help", "quit"].map(|name| (name.to_owned(), vec!["f5".to_owned()]));
        assert!(Keymap::new(&twice.into()).unwrap_err().contains("quit has it"));
        let swapped = [("new-line", "enter"), ("send", "ctrl+j"), ("pin", "x")];
        Keymap::new(&swapped.map(|(name, key)| (name.into(), vec![key.into()])).into()).unwrap();
    }
}
