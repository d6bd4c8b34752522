//! `nkeep man`: the manual page, made from the same definitions as `--help`.

use std::io::{self, Write};

use clap::Command;
use clap_mangen::Man;

/// The generated one would list every flag.
const SYNOPSIS: &str = r".SH SYNOPSIS
\fBnkeep\fR [\fIOPTIONS\fR]
.br
\fBnkeep\fR \fICOMMAND\fR [\fIOPTIONS\fR]
";

const CLOSING: &str = r#".SH ENVIRONMENT
.TP
.B NKEEP_HOME
One folder for the config file, the sessions and the cache. \fBnkeep doctor\fR prints the paths in use.
.TP
.B NKEEP_API_KEY
The key for \fB\-\-server\fR.
.TP
.B NKEEP_LOG
error, warn, info, debug or trace: writes a log, which holds no conversation text, to the cache folder.
.TP
.B HF_TOKEN, HF_HUB_CACHE, HF_HUB_OFFLINE, HF_ENDPOINT
As in Hugging Face's own tools.
.SH "EXIT STATUS"
0 done, 1 failed, 2 bad usage, 130 interrupted.
"#;

/// One page, with a section for each command.
pub fn write(top: Command, out: &mut dyn Write) -> io::Result<()> {
    let mut top = top.disable_help_subcommand(true);
    top.build();
    let page = Man::new(top.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    out.write_all(SYNOPSIS.as_bytes())?;
    page.render_description_section(out)?;
    page.render_options_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    top.get_subcommands().try_for_each(|command| write_command(command, &top, out))?;
    out.write_all(CLOSING.as_bytes())
}

/// Its name, its purpose, and the arguments that `top` does not have too.
fn write_command(command: &Command, top: &Command, out: &mut dyn Write) -> io::Result<()> {
    if command.has_subcommands() {
        return command.get_subcommands().try_for_each(|inner| write_command(inner, top, out));
    }
    let is_shared = |arg: &clap::Arg| top.get_arguments().any(|own| own.get_id() == arg.get_id());
    let name = command.get_bin_name().unwrap_or_default();
    let about = command.get_about().unwrap_or_default();
    writeln!(out, ".SS \"{name}\"\n{about}.")?;
    if command.get_arguments().any(|arg| arg.get_id() == "model") {
        writeln!(out, "It takes the options above too.")?;
    }
    let own = command.clone().mut_args(|arg| if is_shared(&arg) { arg.hide(true) } else { arg });
    let mut options = Vec::new();
    Man::new(own).render_options_section(&mut options)?;
    let options = String::from_utf8_lossy(&options);
    let mut lines = options.lines().filter(|line| !line.starts_with(".SH"));
    lines.try_for_each(|line| writeln!(out, "{line}"))
}
