//! What Unicode has for scripts, accents, fonts and tall brackets.

use pulldown_latex::event::Font;

/// The combining stroke of `\not` and `\cancel`.
pub const SLASH: char = '\u{338}';

const SUPERSCRIPTS: (&str, &str) = (
    "0123456789+-=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUVWβγδθφχ⊤∘°′†*",
    "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂᵝᵞᵟᶿᵠᵡᵀ°°′†*",
);
const SUBSCRIPTS: (&str, &str) =
    ("0123456789+-=()aehijklmnoprstuvxβγρφχ,", "₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓᵦᵧᵨᵩᵪ,");

fn translate(c: char, (from, to): (&str, &str)) -> Option<char> {
    from.chars().zip(to.chars()).find(|&(from, _)| from == c).map(|(_, to)| to)
}

/// `None` unless every character has a raised form. A `*` has one only when it stands alone.
pub fn raised(text: &str) -> Option<String> {
    let product = text.chars().count() > 1 && text.contains(['*', '∘']);
    text.chars().map(|c| translate(c, SUPERSCRIPTS).filter(|_| !product)).collect()
}

pub fn lowered(text: &str) -> Option<String> {
    text.chars().map(|c| translate(c, SUBSCRIPTS)).collect()
}

/// The form of an operator that can be typed, or that keeps to one cell of a terminal.
pub fn plain(operator: char) -> char {
    translate(operator, ("−∗⋅⟹⟸⟺⟶⟵⟷", "-*·⇒⇐⇔→←↔")).unwrap_or(operator)
}

/// The name and combining character of the accent that the parser gives as `sign`.
pub fn accent(sign: &str, above: bool) -> Option<(&'static str, char)> {
    Some(match (sign, above) {
        ("^", true) => ("hat", '\u{302}'),
        ("~", true) => ("tilde", '\u{303}'),
        ("‾", true) => ("bar", '\u{305}'),
        ("˙", true) => ("dot", '\u{307}'),
        ("¨", true) => ("ddot", '\u{308}'),
        ("ˇ", true) => ("check", '\u{30C}'),
        ("→", true) => ("vec", '\u{20D7}'),
        ("_", false) => ("underline", '\u{332}'),
        _ => return None,
    })
}

/// Only the fonts that make a letter another symbol. Few terminals have the bold and italic ones.
pub fn in_font(c: char, font: Option<Font>) -> char {
    // Unicode had some of these letters earlier, and left holes for them in the alphabets.
    let (capital_a, earlier) = match font {
        Some(Font::DoubleStruck) => (0x1D538, ("CHNPQRZ1", "ℂℍℕℙℚℝℤ𝟙")),
        Some(Font::Script) => (0x1D49C, ("BEFHILMRego", "ℬℰℱℋℐℒℳℛℯℊℴ")),
        Some(Font::Fraktur) => (0x1D504, ("CHIRZ", "ℭℌℑℜℨ")),
        _ => return c,
    };
    let index = ('A'..='Z').chain('a'..='z').position(|letter| letter == c);
    translate(c, earlier).or_else(|| char::from_u32(capital_a + index? as u32)).unwrap_or(c)
}

/// The piece of a bracket that is `height` rows tall, in `row`.
pub fn bracket_piece(bracket: char, row: usize, height: usize) -> char {
    let [top, side, middle, bottom] = match bracket {
        '(' => ['⎛', '⎜', '⎜', '⎝'],
        ')' => ['⎞', '⎟', '⎟', '⎠'],
        '[' => ['⎡', '⎢', '⎢', '⎣'],
        ']' => ['⎤', '⎥', '⎥', '⎦'],
        '{' => ['⎧', '⎪', '⎨', '⎩'],
        '}' => ['⎫', '⎪', '⎬', '⎭'],
        '|' => ['│'; 4],
        other => [other; 4],
    };
    match row {
        _ if height == 1 => bracket,
        0 => top,
        _ if row + 1 == height => bottom,
        _ if row == height / 2 => middle,
        _ => side,
    }
}
