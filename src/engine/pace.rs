//! Pausing and stepping a turn, for both engines.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Running,
    /// With the number of tokens that may still be written.
    Paused {
        steps: usize,
    },
}

impl Pace {
    pub fn new(paused: bool) -> Self {
        if paused { Self::Paused { steps: 0 } } else { Self::Running }
    }

    pub fn pause(&mut self) {
        *self = Self::Paused { steps: 0 };
    }

    /// Allows one more token, pausing first if need be.
    pub fn step(&mut self) {
        let allowed = match *self {
            Self::Running => 0,
            Self::Paused { steps } => steps,
        };
        *self = Self::Paused { steps: allowed + 1 };
    }

    pub fn resume(&mut self) {
        *self = Self::Running;
    }

    /// Whether the next token must wait.
    pub fn is_paused(self) -> bool {
        self == Self::Paused { steps: 0 }
    }

    pub fn count_token(&mut self) {
        if let Self::Paused { steps } = self {
            *steps = steps.saturating_sub(1);
        }
    }
}
