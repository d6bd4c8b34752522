//! Damaged files and requests. `NKEEP_FUZZ` multiplies their number.

use std::path::Path;

use image::ImageFormat;
use nkeep::chat::Image;
use nkeep::config::Config;
use nkeep::picture;
use nkeep::tools::parse_servers;
use rand::RngExt;
use serde_json::json;

use crate::attach::samples::{docx, pdf, picture, typeset};
use crate::attach::{read, read_saved};
use crate::server::client::{CHAT, Served, TEXT};
use crate::support::binary::Home;
use crate::support::{Encoder, Kind, adapter_fixture, fixture, fuzz, projector_fixture};

#[test]
fn an_image_decodes_to_the_size_in_its_header_or_is_refused() {
    let formats = [ImageFormat::Png, ImageFormat::Jpeg, ImageFormat::WebP, ImageFormat::Gif];
    let (files, mut rng, mut decoded) = (formats.map(picture), fuzz::rng(), 0);
    for round in fuzz::rounds(400) {
        let bytes = fuzz::damaged(&mut rng, &files[round % 4]);
        let Ok(pixels) = picture::decode(&bytes) else { continue };
        assert_eq!(picture::dimensions(&bytes).unwrap(), pixels.dimensions());
        decoded += 1;
    }
    assert!(decoded > 20);
}

#[test]
fn a_document_is_read_or_refused_by_its_name_on_one_line() {
    let page =
        typeset("One") + " BT /M 9 Tf 1 0 0 1 90 600 Tm [(if) -900 (x)] TJ 9 -9 Td (y) Tj ET";
    let files = [("a.pdf", pdf(&[&page])), ("a.docx", docx("# One\n\n| a |\n|---|\n| b |\n"))];
    let mut rng = fuzz::rng();
    for round in fuzz::rounds(30) {
        let (name, whole) = &files[round % 2];
        let refusal = read_saved(name, fuzz::damaged(&mut rng, whole), false).err();
        assert!(refusal.is_none_or(|why| why.contains(name) && why.lines().count() == 1));
    }
}

#[test]
fn tag_soup_keeps_its_words() {
    let tags = "<p> </p> <b> </b> <pre> </pre> <code> <table> <tr> <td> <th> </table> <ul> <ol> <li> \
        </ul> <h1> <a> <sup> <del> <br> <blockquote> <dl> <dd> <caption> <thead> <tfoot> & &#0; \\ ` * _ | é word word word";
    let (pieces, mut rng) = (Vec::from_iter(tags.split(' ')), fuzz::rng());
    for _ in fuzz::rounds(30) {
        let page = format!("word {}", fuzz::text(&mut rng, &pieces, 40));
        let text = read_saved("a.html", &page, false).expect(&page).content;
        assert_eq!(text.text().matches("word").count(), page.matches("word").count(), "{page}");
    }
}

#[test]
fn a_damaged_notebook_never_ends_its_reader() {
    let outputs = json!([
        {"text": ["a\r", "\u{1b}[é"]},
        {"data": {"image/png": "AA", "text/plain": ["b"]}},
        {"ename": "E", "evalue": "v", "traceback": ["\u{1b}[0m"]},
    ]);
    let cell = json!({"cell_type": "code", "source": ["x;base64,é"], "outputs": outputs});
    let whole =
        json!({"metadata": {"kernelspec": {"language": "r"}}, "cells": [cell, {"source": "b"}]});
    let mut rng = fuzz::rng();
    for _ in fuzz::rounds(30) {
        let notebook = fuzz::damaged_json(&mut rng, &whole).to_string();
        let refusal = read_saved("a.ipynb", &notebook, false).err();
        assert!(refusal.is_none_or(|why| !why.contains("too complex")), "{notebook}");
    }
}

#[test]
fn ranges_and_globs_give_only_lines_of_the_files() {
    let (home, lines) = (Home::new(), "one\ntwo é\n\nfour");
    std::fs::create_dir(home.path().join("[d]")).unwrap();
    ["a", "é", "[d]/a"].iter().for_each(|name| home.write(name, lines));
    let pieces = "a a a é [d]/ : : :2 - 0 1 3 + 18446744073709551615 * ** ? [ ] ! { } , \\";
    let (pieces, mut rng, mut found) = (Vec::from_iter(pieces.split(' ')), fuzz::rng(), 0);
    for _ in fuzz::rounds(1000) {
        let name = format!("{}/{}", home.path().display(), fuzz::text(&mut rng, &pieces, 4));
        match read(&name, false) {
            Ok(attached) => {
                assert!(attached.content.files().all(|file| lines.contains(file.body)), "{name}");
                found += 1;
            }
            Err(why) => assert_eq!(why.lines().count(), 1, "{name}"),
        }
    }
    assert!(found > 100);
}

#[test]
fn an_mcp_file_gives_servers_that_can_start_or_an_error() {
    let whole = json!({"mcpServers": {
        "a": {"command": "bin/a", "args": ["//", "\\\"", ",]"], "env": {"A": "${B}"}, "cwd": "é", "timeout": 1500},
        "b": {"serverUrl": "x", "headers": {"A": "/*"}, "disabled": false, "timeout_ms": 9},
    }});
    let parse = |text: &str| parse_servers(text, Path::new("/"));
    let (mut rng, plain) = (fuzz::rng(), parse(&whole.to_string()).unwrap());
    for _ in fuzz::rounds(500) {
        let mut comment = || fuzz::text(&mut rng, &["// \"é,\n", "/* ]\\ */", "/**/", "\r\n"], 2);
        let pretty = format!("{whole:#}");
        let commented = String::from_iter(pretty.lines().map(|line| line.to_owned() + &comment()));
        assert_eq!(parse(&commented).unwrap(), plain, "{commented}");
        let bytes = fuzz::damaged(&mut rng, commented.as_bytes());
        let values = fuzz::damaged_json(&mut rng, &whole).to_string();
        for servers in [parse(&String::from_utf8_lossy(&bytes)), parse(&values)] {
            assert!(servers.unwrap_or_default().iter().all(|server| server.check().is_ok()));
        }
    }
}

#[test]
fn a_config_with_profiles_loads_or_names_the_line() {
    let whole = json!({
        "tool-rounds": 3, "summary": "auto", "serve": {"port": 1, "allow-hosts": ["a"]},
        "engine": {"rope-scale": 2, "override-tensor": ["a=CPU"], "tensor-split": "1,2"},
        "mcp": {"a": {"command": "a", "args": ["b"], "env": {"A": "b"}, "timeout": 2}},
        "presets": {"p": {"temp": 0.5, "samplers": "top_k"}},
        "profiles": {"b": {"model": "m", "system": "s", "preset": "p", "tools": ["a/b"]}},
    });
    let (home, mut rng, mut loaded) = (Home::new(), fuzz::rng(), 0);
    for _ in fuzz::rounds(500) {
        let Ok(text) = toml::to_string(&fuzz::damaged_json(&mut rng, &whole)) else { continue };
        home.write("config", &text);
        match Config::load(&home.path().join("config")) {
            Ok(_) => loaded += 1,
            Err(why) => assert!(why.to_string().contains(", line "), "{text}: {why}"),
        }
    }
    assert!(loaded > 50, "{loaded}");
}

#[test]
fn a_damaged_request_is_answered_or_refused_as_the_clients_fault() {
    let home = Home::new();
    home.write("template", crate::formats::calls::TEMPLATE);
    let template = home.path().join("template").display().to_string();
    let projector = projector_fixture(Encoder::Grid).display().to_string();
    let served =
        Served::start(&["--mmproj", &projector, "--chat-template-file", &template, "-n", "2"]);
    let url = Image::new("", "image/png", picture(ImageFormat::Png)).data_url();
    let call = json!({"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}});
    let chat = json!({
        "messages": [
            {"role": "system", "content": "a"},
            {"role": "user", "content": [{"type": "text", "text": "b"}, {"type": "image_url", "image_url": {"url": url}}]},
            {"role": "assistant", "content": null, "reasoning_content": "c", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "d"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
        "tool_choice": "required", "logprobs": true, "top_logprobs": 2, "chat_template_kwargs": {"a": 1},
    });
    let text = json!({
        "prompt": ["a"], "max_tokens": 3, "stop": ["b"], "seed": 1, "logit_bias": [[5, 1]], "logprobs": 1,
        "temperature": 1, "top_k": 5, "repeat_last_n": 9, "dry_multiplier": 1, "dry_penalty_last_n": 9,
        "samplers": ["dry", "top_k"], "stream": true, "stream_options": {"include_usage": true},
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"maxLength": 2}}},
    });
    let (requests, mut rng) = ([(CHAT, chat), (TEXT, text)], fuzz::rng());
    for (endpoint, whole) in &requests {
        assert_eq!(served.client.send(endpoint, whole).status, 200);
        for _ in fuzz::rounds(60) {
            let body = fuzz::damaged_json(&mut rng, whole);
            let response = served.client.send(endpoint, &body);
            assert!(matches!(response.status, 200 | 400), "{body}: {response:?}");
        }
    }
}

#[test]
fn a_damaged_adapter_or_projector_never_crashes() {
    let (home, model, mut rng) = (Home::new(), fixture(Kind::Plain), fuzz::rng());
    let [adapter, projector] = [adapter_fixture(4), projector_fixture(Encoder::Grid)]
        .map(|path| std::fs::read(path).unwrap());
    home.write("a.png", picture(ImageFormat::Png));
    let ask = ["ask", "-t", "1", "-c", "256", "-n", "1", "-m", model.to_str().unwrap(), "Hi"];
    for _ in fuzz::rounds(6) {
        let (header, weights) = adapter.split_at(600);
        home.write("adapter", [&fuzz::damaged(&mut rng, header), weights].concat());
        let ran = home.run(&[&ask[..], &["--lora", "adapter"]].concat());
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
        let (header, weights) = projector.split_at(600);
        home.write("mmproj", [&fuzz::damaged(&mut rng, header), weights].concat());
        let ran = home.run(&[&ask[..], &["--mmproj", "mmproj", "--image", "a.png"]].concat());
        assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
        home.write("half", &projector[..rng.random_range(0..projector.len())]);
        let ran = home.run(&[&ask[..], &["--mmproj", "half", "--image", "a.png"]].concat());
        assert_eq!(ran.status, Some(1), "{ran:?}");
    }
}
