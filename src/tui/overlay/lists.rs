//! What the pickers list.

use indicatif::DecimalBytes;

use super::Item;
use crate::app::LOCAL;
use crate::models::{Capacity, CatalogueEntry, Fit, Found, Listed, Offer, Resolved, Source};
use crate::tui::commands::{Action, Call, Command, Keymap};
use crate::tui::text::{counted, grouped};

pub fn commands(keymap: &Keymap) -> Vec<Item> {
    let item = |command: &Command| {
        let key = keymap.while_writing(command.action).unwrap_or_default();
        Item::new(command.usage(), command.help, command.action.into()).tagged(key)
    };
    Command::slashed().map(item).collect()
}

/// `call` is given the index of a block.
pub fn code_blocks(blocks: &[(String, String)], call: impl Fn(usize) -> Call) -> Vec<Item> {
    let item = |(number, (language, source)): (usize, &(String, String))| {
        Item::new(
            format!("{number} {language}"),
            source.trim().lines().next().unwrap_or_default(),
            call(number - 1),
        )
        .tagged(counted(source.lines().count(), "line"))
    };
    (1..).zip(blocks).map(item).collect()
}

/// Runs this model here, even in a session that is on a server.
pub fn local(spec: &str) -> Call {
    Call::new(Action::LoadModel, format!("{LOCAL}{spec}"))
}

/// The models on this machine, then those that can be downloaded, of which the first is recommended.
pub fn models(
    listed: &[Listed],
    loaded: Option<&Listed>,
    catalogue: &[CatalogueEntry],
    capacity: Capacity,
) -> Vec<Item> {
    let found = listed.iter().map(|model| {
        let context =
            model.context_length.map(|length| format!("{} context", grouped(length as usize)));
        let in_use = (loaded == Some(model)).then(|| "in use".to_owned());
        let facts = [in_use, model.quant.clone(), context, Some(model.source.label().to_owned())];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        let file_name = model.path.file_name().filter(|_| model.source == Source::File);
        let label = file_name.map_or(model.name.as_str().into(), |name| name.to_string_lossy());
        Item::new(label, facts.join(" · "), local(&model.name))
            .tagged(sized(model.size, (!model.ollama_only).then(|| capacity.fit_of(model))))
    });
    let missing = |entry: &CatalogueEntry| listed.iter().all(|model| model.name != entry.spec);
    let offered =
        catalogue.iter().enumerate().filter(|(_, entry)| missing(entry)).map(|(rank, entry)| {
            let mark = if rank == 0 { "Recommended here. " } else { "" };
            Item::new(&entry.name, format!("{mark}{}", entry.blurb), local(&entry.spec))
                .tagged(format!("↓ {}", sized(entry.size, Some(capacity.fit(entry.size)))))
        });
    found.chain(offered).collect()
}

/// The hub's quantisations. A row starts with its own, since a long name is cut at the end.
pub fn offers(found: &[Found], capacity: Capacity) -> Vec<Item> {
    let of_repo = |found: &Found| {
        let item = |offer: &Offer| {
            let quant = offer.spec.split_once(':').map_or("", |(_, quant)| quant);
            let marks = [(offer.is_default, " · default"), (offer.sees, " · images")];
            let marks: String = marks.iter().filter(|(is, _)| *is).map(|(_, it)| *it).collect();
            Item::new(format!("{quant:<10}  {}{marks}", found.repo), "", local(&offer.spec))
                .tagged(format!("↓ {}", sized(offer.size, Some(capacity.fit(offer.size)))))
        };
        match &found.offers {
            Ok(offers) => offers.iter().map(item).collect(),
            Err(why) => vec![Item::new(why, "", local(&found.repo))],
        }
    };
    found.iter().flat_map(of_repo).collect()
}

pub fn servers(all: &[Resolved], current: Option<&Resolved>) -> Vec<Item> {
    let item = |model: &Resolved| {
        let (server, name) = Resolved::split_served(&model.spec)?;
        let facts = [if current == Some(model) { "in use" } else { "" }, name];
        let facts: Vec<_> = facts.into_iter().filter(|fact| !fact.is_empty()).collect();
        let call = Call::new(Action::LoadModel, &model.spec);
        Some(Item::new(server, facts.join(" · "), call).tagged("server"))
    };
    all.iter().filter_map(item).collect()
}

fn sized(size: u64, fit: Option<Fit>) -> String {
    let fit = match fit {
        None => "ollama only".into(),
        Some(Fit::TooBig) => "too big".into(),
        Some(Fit::Unknown) => String::new(),
        Some(fit) => format!("fits {}", Fit::label(fit)),
    };
    format!("{}  {fit:<8}", DecimalBytes(size))
}

#[cfg(test)]
mod tests {
    use ratatui::buffer::Buffer;
    use ratatui::layout::Rect;

    use super::*;
    use crate::tui::look::Look;
    use crate::tui::overlay::{Overlay, Picker};
    use crate::tui::testing::buffer_text;

    #[test]
    fn the_model_list_after_a_failed_download() {
        let local = Listed {
            name: "mine:7b".into(),
            path: "mine.gguf".into(),
            source: Source::Ollama,
            size: 4_100_000_000,
            quant: Some("Q4_K_M".into()),
            context_length: Some(32_768),
            ..Listed::default()
        };
        let offered = CatalogueEntry {
            name: "Small".into(),
            spec: "owner/small".into(),
            size: 386_000_000,
            active: None,
            blurb: "Quick on any machine".into(),
            sampling: Default::default(),
        };
        let items = models(
            &[local],
            None,
            &[offered],
            Capacity { gpu: 0, ram: Some(1 << 32), window: None },
        );
        let mut picker = Picker::new("Choose a model", items)
            .with_problem(Some("the hub did not answer".into()));
        let look = Look::default();
        let mut draw = |width, height| {
            let mut buffer = Buffer::empty(Rect::new(0, 0, width, height));
            picker.layout(buffer.area, &look);
            picker.draw(&mut buffer, &look);
            buffer_text(&buffer)
        };
        insta::assert_snapshot!(draw(70, 10));
        for size in 0..144 {
            draw(size / 12, size % 12);
        }
    }
}
