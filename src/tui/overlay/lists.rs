//! What the pickers list.

use indicatif::DecimalBytes;

use super::Item;
use crate::app::LOCAL;
use crate::config::{Profile, Profiles};
use crate::models::{Capacity, CatalogueEntry, Fit, Found, Listed, Offer, Source};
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

/// The models on this machine, then those that can be downloaded, of which the first is recommended.
pub fn models(
    local: &[Listed],
    loaded: Option<&Listed>,
    catalogue: &[CatalogueEntry],
    capacity: Capacity,
) -> Vec<Item> {
    let found = local.iter().map(|model| {
        let context =
            model.context_length.map(|length| format!("{} context", grouped(length as usize)));
        let in_use = (loaded == Some(model)).then(|| "in use".to_owned());
        let facts = [in_use, model.quant.clone(), context, Some(model.source.label().to_owned())];
        let facts: Vec<_> = facts.into_iter().flatten().collect();
        let file_name = model.path.file_name().filter(|_| model.source == Source::File);
        let label = file_name.map_or(model.name.as_str().into(), |name| name.to_string_lossy());
        Item::new(
            label,
            facts.join(" · "),
            Call::new(Action::Model, format!("{LOCAL}{}", model.name)),
        )
        .tagged(sized(model.size, (!model.ollama_only).then(|| capacity.fit_of(model))))
    });
    let missing = |entry: &CatalogueEntry| local.iter().all(|model| model.name != entry.spec);
    let offered =
        catalogue.iter().enumerate().filter(|(_, entry)| missing(entry)).map(|(rank, entry)| {
            let mark = if rank == 0 { "Recommended here. " } else { "" };
            let call = Call::new(Action::Model, format!("{LOCAL}{}", entry.spec));
            Item::new(&entry.name, format!("{mark}{}", entry.blurb), call)
                .tagged(format!("↓ {}", sized(entry.size, Some(capacity.fit(entry.size)))))
        });
    found.chain(offered).collect()
}

/// The hub's quantisations, under their repositories' names.
pub fn offers(found: &[Found], capacity: Capacity) -> Vec<Item> {
    let of_repo = |found: &Found| {
        let load = |spec: &str| Call::new(Action::LoadModel, format!("{LOCAL}{spec}"));
        let item = |offer: &Offer| {
            let facts = [offer.is_default.then_some("default"), offer.sees.then_some("images")];
            let facts: Vec<_> = facts.into_iter().flatten().collect();
            Item::new(&offer.spec, facts.join(" · "), load(&offer.spec))
                .tagged(format!("↓ {}", sized(offer.size, Some(capacity.fit(offer.size)))))
        };
        match &found.offers {
            Ok(offers) => offers.iter().map(item).collect(),
            Err(why) => vec![Item::new(&found.repo, why, load(&found.repo))],
        }
    };
    found.iter().flat_map(of_repo).collect()
}

/// The servers that profiles name.
pub fn servers(profiles: &Profiles) -> Vec<Item> {
    let item = |profile: &Profile| {
        let call = Call::new(Action::Model, &profile.name);
        Item::new(&profile.name, profile.model.clone().unwrap_or_default(), call).tagged("server")
    };
    profiles.iter().filter(|profile| profile.has_server()).map(item).collect()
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
