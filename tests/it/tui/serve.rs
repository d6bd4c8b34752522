//! `/serve`.

use std::net::{TcpListener, TcpStream};

use nkeep::engine::Server;

use super::stage::Stage;

#[test]
fn the_status_line_shows_the_port_for_as_long_as_it_is_open() {
    let mut stage = Stage::new();
    let screen = stage.enter("/serve 0").screen();
    let (_, rest) = screen.split_once("· serving :").expect(&screen);
    let port: u16 = rest.split('"').next().unwrap().trim().parse().unwrap();
    assert!(screen.contains(&format!("http://127.0.0.1:{port}/v1")), "{screen}");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let screen = stage.enter(&format!("/serve {}", taken.local_addr().unwrap())).screen();
    assert!(screen.contains("cannot listen"), "{screen}");
    stage.press("ctrl+u");
    TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert!(!stage.enter("/serve").screen().contains("· serving"));
}

#[test]
fn on_a_servers_model_it_says_that_nothing_is_shared_yet() {
    let mut stage =
        Stage::launched(|launch, _| launch.server = Server::new("127.0.0.1:1", None).ok());
    stage.enter("/serve 0").shows("A server's model is not shared");
}
