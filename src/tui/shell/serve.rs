//! `/serve`: sharing the loaded model with other programs.

use anyhow::Result;

use crate::server::{Options, Serving};
use crate::tui::shared::Shared;

/// `argument` is on, off, a port or an address. Without one, it goes the other way from how it is.
pub fn switch(argument: &str, shared: &mut Shared) -> Result<()> {
    let is_off = argument.eq_ignore_ascii_case("off");
    if is_off || (argument.is_empty() && shared.serving.is_some()) {
        shared.serving = None;
        shared.inform("No longer serving");
        return Ok(());
    }
    let is_on = argument.eq_ignore_ascii_case("on");
    if !is_on || shared.serving.is_none() {
        let options = Options::new(&shared.app.config().serve);
        let options = options.with_address(if is_on { "" } else { argument })?;
        // Otherwise the old one goes on until the new one works.
        let port = options.address()?.port();
        shared.serving.take_if(|old| old.address().port() == port);
        shared.serving = Some(Serving::start(shared.app.guests(), &options)?);
    }
    if let Some(serving) = &shared.serving {
        let key = if serving.needs_key() { ", to clients with NKEEP_API_KEY" } else { "" };
        let what = match shared.app.server() {
            Some(_) => "A server's model is not shared. Once a local one is loaded, it is served",
            None => "Serving this model",
        };
        shared.inform(format!("{what} at {}{key}; /serve off stops", serving.url()));
    }
    Ok(())
}
