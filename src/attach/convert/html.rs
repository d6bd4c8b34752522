//! A web page as Markdown, without its scripts and styles.

use encoding_rs::{Encoding, UTF_8};
use htmd::element_handler::{HandlerResult, Handlers};
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use htmd::{Element, HtmlToMarkdown};
use reqwest::Url;

use super::html_links::Links;

/// Browsers stop nesting here too.
const DEEPEST: usize = 512;
const CONTAINERS: [&str; 7] = ["div", "span", "section", "blockquote", "table", "ul", "ol"];
/// A page declares its encoding within this many bytes. Word's pages need more than the standard's.
const DECLARATION_BYTES: usize = 4096;

/// `address` is where it was fetched from.
pub fn to_markdown(bytes: &[u8], address: Option<Url>) -> Result<String, String> {
    let (html, ..) = declared_encoding(bytes).unwrap_or(UTF_8).decode(bytes);
    let too_deep = || format!("nests its tags over {DEEPEST} deep; save it as text");
    // Parsing takes time by the square of the depth, so the plain cases are refused before it.
    if rough_depth(&html) > 20 * DEEPEST {
        return Err(too_deep());
    }
    let options = Options {
        nesting_depth_limit: NestingDepthLimit::Error(DEEPEST),
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        bare_pre_as_code_block: true,
        ..Options::default()
    };
    let builder = || HtmlToMarkdown::builder().scripting_enabled(false);
    let tree = builder().build().html_to_tree(&html).map_err(|_| too_deep())?;
    let converter = builder()
        .options(options)
        .skip_tags(vec!["script", "style", "svg", "template", "iframe"])
        .add_handler(vec!["a"], Links::new(&tree.root(), address))
        .add_handler(vec!["img"], image_text)
        .add_handler(vec!["table"], super::html_table::to_markdown)
        .add_handler(vec!["sup"], raised_text)
        .add_handler(vec!["del", "s", "strike"], struck_text)
        .build();
    converter.convert(&tree).map_err(|_| too_deep())
}

/// Counts only the common tags that must be closed.
fn rough_depth(html: &str) -> usize {
    let is_container = |tag: &str| CONTAINERS.iter().any(|name| tag.starts_with(name));
    let depths = html.split('<').scan(0usize, |depth, tag| {
        *depth = match tag.strip_prefix('/') {
            Some(closed) => depth.saturating_sub(is_container(closed).into()),
            None => *depth + usize::from(is_container(tag)),
        };
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

/// The encoding after `charset=`, in a Content-Type header or at the start of a page.
pub fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let start = String::from_utf8_lossy(&bytes[..bytes.len().min(DECLARATION_BYTES)]);
    let start = start.to_ascii_lowercase();
    let label = start.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
    let label = label.split(['"', '\'', ';', '>', '/', ' ']).next()?;
    // A declaration that could be read as ASCII is not in UTF-16, whatever it says.
    Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding)
}

/// Without a mark, ten to the sixth would read as 106.
fn raised_text(handlers: &dyn Handlers, raised: &Element) -> Option<HandlerResult> {
    let text = handlers.walk_children(raised.node, raised.context).content;
    let is_number = text.starts_with(|c: char| c.is_ascii_digit() || "-−".contains(c));
    Some(if is_number { format!("^{text}") } else { text }.into())
}

/// Such as an old price, beside the new one.
fn struck_text(handlers: &dyn Handlers, struck: &Element) -> Option<HandlerResult> {
    Some(format!("~~{}~~", handlers.walk_children(struck.node, struck.context).content).into())
}

fn image_text(_: &dyn Handlers, image: &Element) -> Option<HandlerResult> {
    let alt = image.node.attr("alt").filter(|alt| !alt.trim().is_empty())?;
    Some(format!("[Image: {}]", alt.trim()).into())
}
