//! A stage whose model has words for tokens, for the panel, the inspector and the comparison.

use std::sync::Arc;
use std::time::Duration;

use crossterm::event::{Event as Input, KeyModifiers, MouseEvent, MouseEventKind};
use nkeep::chat::{Token, TokenKind, Vocabulary};
use nkeep::config::Config;
use nkeep::engine::{Event, ModelInfo, Turn, TurnEvent};
use nkeep::sampling::{Odds, TokenId};

use super::stage::Stage;
use crate::support::scripted::model_info;

const END: &str = "</s>";
const WORDS: [&str; 12] = [
    "Start", " in", " Alfama", " Baixa", " Belém", " the", ",", " old", " town", "\n", "\x1b[2J",
    END,
];

pub fn id(word: &str) -> TokenId {
    WORDS.iter().position(|known| *known == word).expect("a known word") as TokenId
}

pub fn stage() -> Stage {
    let kind = |word| if word == END { TokenKind::End } else { TokenKind::Text };
    let vocabulary = Arc::new(Vocabulary::new(WORDS.map(|word| (word, kind(word)))));
    let info = ModelInfo { vocabulary, ..ModelInfo::clone(&model_info(Default::default())) };
    let mut stage = Stage::loading(Config::default().ui);
    stage.event(Event::Loaded(Arc::new(info)));
    stage
}

impl Stage {
    /// Writes these words with these probabilities. The alternatives are always the same.
    pub fn write(&mut self, words: &[(&str, f32)]) -> &mut Self {
        let others =
            [(" Baixa", 0.4), (" Alfama", 0.3), (" Belém", 0.15), ("\x1b[2J", 0.05), (END, 0.004)];
        let alternatives = others.map(|(word, p)| Odds { id: id(word), p });
        for &(word, p) in words {
            let token = Token { odds: Odds { id: id(word), p }, alternatives, whole: true };
            let (text, at) = (word.into(), Duration::from_millis(50));
            self.turn_event(TurnEvent::Token { token, text, used: 1234, at });
        }
        self
    }

    pub fn mouse(&mut self, kind: MouseEventKind, (column, row): (u16, u16)) -> &mut Self {
        let modifiers = KeyModifiers::NONE;
        self.ui.input(Input::Mouse(MouseEvent { kind, column, row, modifiers }));
        self
    }

    /// The cell at which `text` starts, on a screen of this size.
    pub fn find(&mut self, text: &str, columns: u16, rows: u16) -> (u16, u16) {
        let screen = self.draw(columns, rows).to_string();
        // Each row is in quotes.
        let place = |(row, line): (u16, &str)| {
            Some((line[..line.find(text)?].chars().count() as u16 - 1, row))
        };
        (0..).zip(screen.lines()).find_map(place).unwrap_or_else(|| panic!("no {text}:\n{screen}"))
    }

    #[track_caller]
    pub fn shows(&mut self, text: &str) -> &mut Self {
        let screen = self.screen();
        assert!(screen.contains(text), "no {text}:\n{screen}");
        self
    }

    pub fn last_turn(&self) -> Turn {
        self.turns().pop().expect("a turn was asked for")
    }
}
