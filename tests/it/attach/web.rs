use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use nkeep::attach::Source;
use nkeep::models::Cancel;

use super::samples::{pdf, typeset};
use super::{assert_refused, body, read, reader};
use crate::support::binary::{Home, Ran, wait_until};
use crate::support::{Kind, fixture};

/// Reached only with a `Site` as the proxy, so it is never looked up.
const PUBLIC: &str = "http://public.test";

/// A web site on this machine. `/slow` never answers.
pub struct Site {
    pub url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Site {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a port");
        let url = format!("http://{}", listener.local_addr().expect("an address"));
        let site = Self { url: url.clone(), requests: Arc::default() };
        let (requests, mut waiting) = (site.requests.clone(), Vec::new());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: String = lines.take_while(|line| !line.is_empty()).collect();
                let path = head.split(' ').nth(1).unwrap_or_default();
                requests.lock().expect("the log").push(path.into());
                // A proxy is asked for the whole address.
                match answer(path.trim_start_matches(PUBLIC), &url) {
                    Some(answer) => drop(stream.write_all(&answer)),
                    None => waiting.push(stream),
                }
            }
        });
        site
    }

    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().expect("the log").clone()
    }
}

fn answer(path: &str, site: &str) -> Option<Vec<u8>> {
    let inward = format!("302 Found\r\nLocation: {site}/notes");
    let (head, body) = match path {
        "/slow" => return None,
        "/page" => (
            "200 OK\r\nContent-Type: text/HTML; charset=ISO-8859-1",
            b"<h1>Caf\xe9</h1><img src=/pixel><script src=/code></script>".to_vec(),
        ),
        "/notes" => ("200 OK\r\nContent-Type: text/plain", b"quinces".to_vec()),
        "/paper" => ("200 OK", pdf(&[&typeset("Findings")])),
        "/moved" => ("302 Found\r\nLocation: /page", Vec::new()),
        "/latest" => ("302 Found\r\nLocation: /v2/", Vec::new()),
        "/v2/" => (
            "200 OK\r\nContent-Type: text/html",
            b"<a href=app.zip>Download</a> <a href=/v2/#news>News</a>".to_vec(),
        ),
        "/inward" => (inward.as_str(), Vec::new()),
        "/circle" => ("302 Found\r\nLocation: /circle", Vec::new()),
        "/huge" => ("200 OK", vec![b'x'; 33 << 20]),
        _ => ("404 Not Found", b"Sorry".to_vec()),
    };
    Some([format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n").into_bytes(), body].concat())
}

#[test]
fn a_page_is_fetched_without_what_it_refers_to() {
    let site = Site::start();
    let get = |path: &str| read(format!("{}{path}", site.url), false);
    assert_eq!(body(get("/moved")), "# Café");
    assert_eq!(site.requests(), ["/moved", "/page"]);
    assert_eq!(body(get("/paper")), "[Page 1]\nFindings");
    assert_refused(get("/gone"), "answered 404");
    assert_refused(get("/circle"), "redirects too often");
    assert_refused(get("/huge"), "over the limit of 32 MiB");
}

#[test]
fn a_password_in_the_address_is_not_attached() {
    let site = Site::start();
    let attached = read(format!("{}/notes", site.url.replace("//", "//me:hunter2@")), false);
    assert!(!format!("{attached:?}").contains("hunter2"));
    assert_eq!(body(attached), "quinces");
}

#[test]
fn links_start_from_where_the_page_was_found_without_the_password() {
    let site = Site::start();
    let attached = read(format!("{}/latest", site.url.replace("//", "//me:hunter2@")), false);
    assert_eq!(body(attached), format!("[Download]({}/v2/app.zip) News", site.url));
}

#[test]
fn a_public_site_may_not_redirect_to_this_machine_though_the_proxy_is_on_it() {
    let (site, home, model) = (Site::start(), Home::new(), fixture(Kind::Plain));
    let ask = |path: &str| -> Ran {
        let (model, page) = (model.to_str().unwrap(), format!("{PUBLIC}{path}"));
        let mut ask = home.command(&["ask", "-m", model, "--print-prompt", "--file", &page]);
        ask.env("HTTP_PROXY", site.url.replace("127.0.0.1", "localhost"));
        ask.output().unwrap().into()
    };
    ask("/inward").assert_fails(1, "redirects to a private address");
    assert_eq!(site.requests().len(), 1);
    assert!(ask("/moved").ok().stdout.contains("# Café"));
}

#[test]
fn a_fetch_can_be_stopped() {
    let (site, cancel) = (Site::start(), Cancel::new());
    let (reader, slow) = (reader(false).cancelled_by(cancel.clone()), format!("{}/slow", site.url));
    let fetch = std::thread::spawn(move || reader.read(&Source::named(slow)));
    wait_until(|| !site.requests().is_empty());
    cancel.cancel();
    assert_eq!(fetch.join().unwrap().unwrap_err().to_string(), "stopped");
}
