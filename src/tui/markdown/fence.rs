//! Where fenced code starts and ends.
//!
//! Models nest fences of one length, as when they write a README, which CommonMark cannot read.

use super::margin;

/// Characters that may follow the fence of nested code, as in ```` ```c++ ````.
const IN_LANGUAGE: &str = "+#-_.:/";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fence {
    /// What follows the opening fence, which starts with the language.
    pub info: String,
    /// The quotes that the code is in, and how far it is indented inside them.
    pub quotes: usize,
    pub indent: usize,
    mark: char,
    length: usize,
}

impl Fence {
    /// `text` is a line without its margin.
    pub fn opened_by(text: &str, quotes: usize, indent: usize) -> Option<Self> {
        let mark = text.chars().next().filter(|c| matches!(c, '`' | '~'))?;
        let info = text.trim_start_matches(mark);
        let length = text.len() - info.len();
        (length >= 3 && !info.contains(['`', mark])).then(|| Self {
            info: info.trim().into(),
            quotes,
            indent,
            mark,
            length,
        })
    }

    pub fn language(&self) -> &str {
        self.info.split([' ', ',', '{', ':']).next().unwrap_or_default()
    }

    fn is_markdown(&self) -> bool {
        ["markdown", "md", "mdx"].iter().any(|name| name.eq_ignore_ascii_case(self.language()))
    }

    /// A line of the code, without what the quotes and lists around it add.
    pub fn code<'a>(&self, line: &'a str) -> &'a str {
        let line = margin::unquoted(line, self.quotes).unwrap_or(line);
        &line[line.bytes().take(self.indent).take_while(|&byte| byte == b' ').count()..]
    }

    /// Whether `line` is a start of the closing fence, which would flash up as code.
    pub fn is_half_closed_by(&self, line: &str) -> bool {
        let text = self.code(line).trim();
        text.len() < self.length && text.chars().all(|c| c == self.mark)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Code,
    Closes,
    /// It closes the code if a blank line follows, and otherwise opens nested code.
    MayClose,
    /// The line is past the end of the code.
    Outside,
}

/// Follows the lines after an opening fence.
#[derive(Clone, Debug, Default)]
pub struct Nesting {
    depth: usize,
    /// The line above is one that code may follow: blank, a heading, or ending with a colon.
    introduced: bool,
    undecided: bool,
}

impl Nesting {
    pub fn is_undecided(&self) -> bool {
        self.undecided
    }

    pub fn step(&mut self, fence: &Fence, line: &str) -> Step {
        let code = fence.code(line);
        let text = code.trim();
        let undecided = std::mem::take(&mut self.undecided);
        if margin::unquoted(line, fence.quotes).is_none() || undecided && text.is_empty() {
            return Step::Outside;
        }
        self.depth += usize::from(undecided);
        let introduces = text.is_empty() || text.starts_with('#') || text.ends_with([':', '：']);
        let introduced = std::mem::replace(&mut self.introduced, introduces);

        let info = text.trim_start_matches(fence.mark);
        let is_fence = text.len() - info.len() >= fence.length && !code.starts_with("    ");
        let is_language = info.starts_with(|c: char| c.is_ascii_alphabetic())
            && info.chars().all(|c| c.is_ascii_alphanumeric() || IN_LANGUAGE.contains(c));
        match (is_fence, self.depth) {
            // The same language again is a model that forgot to close the first block.
            (true, _) if is_language => {
                self.depth += usize::from(fence.is_markdown() || info != fence.language())
            }
            (true, 0) if info.is_empty() && introduced && fence.is_markdown() => {
                self.undecided = true;
                return Step::MayClose;
            }
            (true, 0) if info.is_empty() => return Step::Closes,
            // Nested code in a string may end with a fence and a quote.
            (true, 1..) => self.depth -= 1,
            _ => {}
        }
        Step::Code
    }
}
