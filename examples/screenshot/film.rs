//! Screens in a row, as one SVG picture that plays them in a loop.

use std::collections::{BTreeMap, BTreeSet};

use vt100::Screen;

use crate::svg;

const TICK_SECONDS: f32 = 0.085;

#[derive(Default)]
pub struct Film {
    /// The elements on screen, each with the tick at which it appeared.
    shown: BTreeMap<String, u32>,
    /// Those that have gone, by their first tick and by how many ticks they lasted. So what stays
    /// on screen is written only once.
    gone: BTreeMap<(u32, u32), String>,
    now: u32,
}

impl Film {
    pub fn add(&mut self, screen: &Screen, caption: &str, ticks: u32) {
        let elements = svg::elements(screen) + &svg::caption(screen, caption);
        self.show(elements.lines().collect());
        self.now += ticks;
    }

    fn show(&mut self, elements: BTreeSet<&str>) {
        for (element, start) in self.shown.extract_if(.., |old, _| !elements.contains(&**old)) {
            *self.gone.entry((start, self.now - start)).or_default() += &element;
        }
        for element in elements {
            self.shown.entry(element.into()).or_insert(self.now);
        }
    }

    /// A viewer that plays no animation shows the last screen.
    pub fn finish(mut self, screen: &Screen) -> String {
        self.show(BTreeSet::new());
        let seconds = |ticks: u32| ticks as f32 * TICK_SECONDS;
        let mut body = format!(
            "<style>\ng{{visibility:hidden;animation:{:.3}s step-end infinite}}\n\
             .last{{visibility:visible}}\n\
             @media(prefers-reduced-motion){{g{{animation:none!important}}}}\n",
            seconds(self.now)
        );
        for length in self.gone.keys().map(|&(_, length)| length).collect::<BTreeSet<_>>() {
            let end = 100.0 * length as f32 / self.now as f32;
            body += &format!(
                "@keyframes t{length}{{0%{{visibility:visible}}{end:.3}%,to{{visibility:hidden}}}}\n"
            );
        }
        body += "</style>\n";
        for ((start, length), elements) in &self.gone {
            let class = if start + length == self.now { r#" class="last""# } else { "" };
            // A delay below zero starts the animation part of the way through.
            let delay = seconds(self.now - start);
            body += &format!(
                "<g{class} style=\"animation-name:t{length};animation-delay:-{delay:.3}s\">{elements}</g>\n"
            );
        }
        svg::picture(screen, svg::CAPTION_ROWS, &body)
    }
}
