//! Endless generation through the TUI. Each run prints its speed and memory for every tenth:
//!
//! `cargo test --release --test it stress::soak -- --ignored --nocapture --test-threads 1`
//!
//! `NKEEP_SOAK_TOKENS`, `NKEEP_SOAK_MODEL` and `NKEEP_SOAK_BINARY` replace the length, the real
//! model and the build.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nkeep::chat::TokenRecord;
use nkeep::store::DATABASE_FILE;
use rusqlite::{Connection, OpenFlags};

use super::{NKEEP, resident_bytes};
use crate::support::binary::Home;
use crate::support::pty::{self, Pty};
use crate::support::{Kind, fixture, number_from_env, real_model};
use crate::tui::terminal::{start, stored};

/// The engine and the screen each hold the reply's records and text.
const BYTES_PER_TOKEN: u64 = 2 * (size_of::<TokenRecord>() as u64 + 8);
/// For caches that fill up to a bound, and for what the allocator keeps of outgrown buffers.
const SLACK: u64 = 64 << 20;

/// Waits until at least `wanted` tokens are stored, and returns how many are.
fn wait_for_tokens(nkeep: &mut Pty, home: &Path, wanted: u64) -> u64 {
    let path = home.join("data").join(DATABASE_FILE);
    let database = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
    let sql = "SELECT start FROM records ORDER BY message DESC, start DESC LIMIT 1";
    let mut count = 0;
    while count < wanted {
        let (earlier, mut looked) = (count, Instant::now());
        nkeep.wait_until("more tokens", |_| {
            if looked.elapsed() > Duration::from_millis(50) {
                looked = Instant::now();
                count =
                    database.query_row(sql, [], |row| row.get::<_, u32>(0)).map_or(0, u64::from);
            }
            count > earlier
        });
    }
    count
}

fn soak(model: PathBuf, tokens: u64, flags: &[&str]) {
    let binary = std::env::var_os("NKEEP_SOAK_BINARY").unwrap_or(NKEEP.into());
    let (home, tokens) = (Home::new(), number_from_env("NKEEP_SOAK_TOKENS", tokens));
    let mut command = pty::command(binary, home.path(), flags);
    command.args(["-t", "1", "-c", "512", "-s", "1", "-m"]);
    command.arg(model);
    let mut nkeep = start(command);
    nkeep.send("/endless on\rTell me a long story.\r");
    nkeep.wait_for("first token");

    println!("\n   tokens     tok/s   memory");
    let mut samples = vec![(0, Instant::now(), 0)];
    for tenth in 1..=10 {
        let (earlier, since, _) = samples[samples.len() - 1];
        let count =
            wait_for_tokens(&mut nkeep, home.path(), (tokens * tenth / 10).max(earlier + 1));
        let rate = (count - earlier) as f64 / since.elapsed().as_secs_f64();
        let memory = resident_bytes(nkeep.pid());
        println!("{count:9} {rate:9.1} {:5.1} MB", memory as f64 / 1e6);
        samples.push((count, Instant::now(), memory));
    }
    nkeep.send("/quit\r");
    assert!(nkeep.wait_for_exit().success());

    let ((first, _, small), (last, _, large)) = (samples[1], samples[10]);
    assert!(large <= small + (last - first) * BYTES_PER_TOKEN + SLACK);
    assert!(stored(home.path())[1].tokens().len() as u64 >= last);
}

#[test]
#[ignore = "takes minutes"]
fn a_chat_on_a_fixture() {
    soak(fixture(Kind::Plain), 1_000_000, &[]);
}

#[test]
#[ignore = "takes minutes"]
fn raw_text_on_a_fixture() {
    soak(fixture(Kind::Plain), 1_000_000, &["--raw"]);
}

#[test]
#[ignore = "takes minutes"]
fn a_chat_on_the_real_model() {
    let named = std::env::var_os("NKEEP_SOAK_MODEL").map(PathBuf::from);
    soak(named.unwrap_or_else(real_model), 20_000, &[]);
}
