//! The numbers of a Word document's lists and headings, by which its text and its reader refer to
//! them. office_oxide leaves out a heading's, writes "(b)" and "1.2" as "2", and never starts a
//! sub-list again.

use std::collections::{HashMap, HashSet};

use office_oxide::docx::{DocxDocument, NumberFormat, NumberingDefinitions, Paragraph, StyleSheet};

/// Word's lists have no more.
const LEVELS: usize = 9;

pub struct Numbers {
    definitions: NumberingDefinitions,
    styles: Option<StyleSheet>,
    /// The latest number at each level. Lists with one definition count on from each other.
    counts: HashMap<u32, [Option<u32>; LEVELS]>,
    /// Each list and level that has had an item.
    started: HashSet<(u32, u8)>,
}

impl Numbers {
    /// Leaves office_oxide only the bullets and the indentation to write.
    pub fn take_from(document: &mut DocxDocument) -> Self {
        let theirs = document.numbering.get_or_insert_default();
        let definitions = theirs.clone();
        let shared = theirs.abstract_nums.values_mut().flat_map(|it| it.levels.values_mut());
        let own = theirs.instances.values_mut().flat_map(|it| it.overrides.values_mut());
        for level in shared.chain(own).filter(|level| level.format != NumberFormat::Bullet) {
            level.format = NumberFormat::None;
        }
        let (counts, started) = Default::default();
        Self { definitions, styles: document.styles.clone(), counts, started }
    }

    /// Call it for each paragraph, in order.
    pub fn label(&mut self, paragraph: &Paragraph) -> Option<String> {
        let own = paragraph.properties.as_ref()?;
        let item = match &self.styles {
            Some(styles) => styles.effective_paragraph_properties(Some(own)).numbering_ref,
            None => own.numbering_ref.clone(),
        }?;
        let (id, depth) = (item.num_id, usize::from(item.ilvl));
        let list = self.definitions.instances.get(&id).filter(|_| depth < LEVELS)?;
        let level = self.definitions.resolve_level(id, item.ilvl)?;
        let start = |depth: usize| self.definitions.resolve_start(id, depth as u8).unwrap_or(1);

        let counts = self.counts.entry(list.abstract_num_id).or_default();
        if self.started.insert((id, item.ilvl)) && list.start_overrides.contains_key(&item.ilvl) {
            counts[depth] = None;
        }
        counts[depth] = Some(counts[depth].map_or(start(depth), |last| last.saturating_add(1)));
        counts[depth + 1..].fill(None);

        let mut label = level.level_text.clone();
        for (above, count) in counts[..=depth].iter_mut().enumerate() {
            let format = &self.definitions.resolve_level(id, above as u8).unwrap_or(level).format;
            let number = spell(*count.get_or_insert(start(above)), format);
            label = label.replace(&format!("%{}", above + 1), &number);
        }
        (level.format != NumberFormat::Bullet && !label.is_empty()).then_some(label)
    }
}

fn spell(number: u32, format: &NumberFormat) -> String {
    match (format, number) {
        (NumberFormat::None | NumberFormat::Bullet, _) => String::new(),
        (NumberFormat::UpperLetter, 1..=780) => letters(number),
        (NumberFormat::LowerLetter, 1..=780) => letters(number).to_lowercase(),
        (NumberFormat::UpperRoman, 1..=3999) => roman(number),
        (NumberFormat::LowerRoman, 1..=3999) => roman(number).to_lowercase(),
        (NumberFormat::Other(name), _) if name == "decimalZero" => format!("{number:02}"),
        _ => number.to_string(),
    }
}

/// After Z, Word goes on with AA and BB.
fn letters(number: u32) -> String {
    let letter = char::from(b'A' + ((number - 1) % 26) as u8);
    letter.to_string().repeat(number.div_ceil(26) as usize)
}

fn roman(mut number: u32) -> String {
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    let mut text = String::new();
    for (value, sign) in values.into_iter().zip("M CM D CD C XC L XL X IX V IV I".split(' ')) {
        text += &sign.repeat((number / value) as usize);
        number %= value;
    }
    text
}
