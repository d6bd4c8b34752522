//! A page's links in Markdown, each with the address that a browser would go to.

use std::collections::HashSet;
use std::sync::Mutex;

use htmd::Element;
use htmd::element_handler::{ElementHandler, HandlerResult, Handlers};
use htmd::node::Node;
use reqwest::Url;

/// These hold code or data, and lead nowhere.
const NO_PLACES: [&str; 4] = ["javascript", "data", "blob", "about"];

pub struct Links {
    /// Where the page was fetched from.
    page: Option<Url>,
    /// Without one, a relative address stays as it was written.
    base: Option<Url>,
    /// Each text with its address, so that a link in every row or menu is spelled out once.
    written: Mutex<HashSet<(String, String)>>,
}

impl Links {
    pub fn new(document: &Node, page: Option<Url>) -> Self {
        let is_base = |node: &Node| node.tag_name() == Some("base") && node.attr("href").is_some();
        let declared = document.find(is_base).and_then(|base| {
            Url::options().base_url(page.as_ref()).parse(&base.attr("href")?).ok()
        });
        Self { base: declared.or(page.clone()), page, written: Mutex::default() }
    }

    /// `None` for a place on this same page.
    fn address(&self, href: &str) -> Option<String> {
        let href = href.trim();
        if href.is_empty() || href.starts_with('#') {
            return None;
        }
        let Ok(url) = Url::options().base_url(self.base.as_ref()).parse(href) else {
            return Some(href.replace(char::is_control, "").replace(' ', "%20"));
        };
        let is_here = self.page.as_ref().is_some_and(|page| document(page) == document(&url));
        (!is_here && !NO_PLACES.contains(&url.scheme())).then(|| url.into())
    }

    fn markdown(&self, link: &Node, text: &str) -> Option<String> {
        let address = self.address(&link.attr("href")?)?;
        // An icon has no text.
        let label = || link.attr("aria-label").or(link.attr("title"));
        let text = match text {
            "" => label().map(|label| label.trim().to_owned()).unwrap_or_default(),
            text => text.to_owned(),
        };
        let is_new = self.written.lock().ok()?.insert((text.clone(), address.clone()));
        is_new.then(|| match &*text {
            text if text.is_empty()
                || text.trim_end_matches('/') == address.trim_end_matches('/') =>
            {
                format!("<{address}>")
            }
            // Brackets cannot hold a heading or several paragraphs.
            text if text.contains('\n') || text.starts_with("# ") || text.starts_with("##") => {
                format!("{text}\n<{address}>")
            }
            text => format!("[{text}]({address})"),
        })
    }
}

impl ElementHandler for Links {
    fn handle(&self, handlers: &dyn Handlers, link: &Element) -> Option<HandlerResult> {
        let inside = handlers.walk_children(link.node, link.context);
        // An address would change the code that it stands in.
        if link.context.literal {
            return Some(inside);
        }
        let text = inside.content.trim();
        let Some(markdown) = self.markdown(link.node, text) else { return Some(inside) };
        let (before, after) = inside.content.split_once(text).unwrap_or_default();
        Some(format!("{before}{markdown}{after}").into())
    }
}

/// The address without its fragment.
fn document(url: &Url) -> &str {
    url.as_str().split('#').next().unwrap_or_default()
}
