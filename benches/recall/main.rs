//! Measures recall: `cargo bench --bench recall -- MODEL [QUESTIONS.json] [PART...]`.
//!
//! The parts are `evidence`, `speed`, `facts` and `story`; all run by default. `evidence` needs the
//! file: a list of `{"messages": [...], "questions": [{"question": ..., "evidence": INDEX}]}`.

mod answers;
mod model;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use model::Model;
use nkeep::chat::{Content, Conversation, Recall, Role};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde::Deserialize;

#[derive(Deserialize)]
struct Labelled {
    messages: Vec<Said>,
    questions: Vec<Question>,
}

#[derive(Deserialize)]
struct Said {
    role: Role,
    content: String,
}

#[derive(Deserialize)]
struct Question {
    question: String,
    /// The index of the message that answers it.
    evidence: usize,
}

fn main() -> Result<()> {
    let mut words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let mut take = |ending| Some(words.remove(words.iter().position(|it| it.ends_with(ending))?));
    let model = take(".gguf").context("name a model, as in: MODEL.gguf [QUESTIONS.json]")?;
    let file = take(".json");
    let runs = |part| words.is_empty() || words.iter().any(|word| word == part);

    if let Some(file) = file.filter(|_| runs("evidence")) {
        evidence(
            &Model::load(&model, 4096)?,
            &serde_json::from_slice::<Vec<_>>(&std::fs::read(file)?)?,
        )?;
    }
    if runs("speed") {
        speed(&Model::load(&model, 4096)?)?;
    }
    if runs("facts") {
        answers::facts(&Model::load(&model, 1024)?)?;
    }
    if runs("story") {
        answers::story(&Model::load(&model, 1024)?)?;
    }
    Ok(())
}

fn recalling() -> Conversation {
    Conversation { recall: Some(Recall::default()), ..Conversation::default() }
}

fn asking(conversation: &Conversation, question: impl Into<Content>) -> Conversation {
    let mut asking = conversation.clone();
    asking.push(Role::User, question);
    asking
}

/// How often all of the answering message is in the window.
fn evidence(model: &Model, chats: &[Labelled]) -> Result<()> {
    let (mut found, mut asked, mut passages) = ([0; 2], 0, 0);
    for Labelled { messages, questions } in chats {
        for Question { question, evidence } in questions {
            // A new index, so that one question's passages cannot serve the next.
            let mut chat = recalling();
            messages.iter().for_each(|said| chat.push(said.role, &said.content));
            for (recall, found) in [chat.recall.clone(), None].into_iter().zip(&mut found) {
                let window = model.window(Conversation { recall, ..asking(&chat, question) })?;
                *found += usize::from(window.text.contains(messages[*evidence].content.trim()));
                passages += window.usage.recalled.len();
            }
            asked += 1;
        }
    }
    let [with, without] = found.map(|count| 100.0 * count as f64 / asked as f64);
    println!("The evidence for {asked} questions is in the window:");
    println!(
        "  with recall {with:.1}% ({} passages a question), without {without:.1}%",
        passages / asked
    );
    Ok(())
}

/// Sentences of made-up words, whose frequencies follow Zipf's law.
fn prose(rng: &mut Xoshiro256PlusPlus, bytes: usize) -> String {
    let mut text = String::new();
    while text.len() < bytes {
        let mut rank = 50_000f64.powf(rng.random()) as usize;
        while rank > 0 {
            text.extend([b"tnsrlcdmpbgk"[rank % 12], b"aeiou"[rank / 12 % 5]].map(char::from));
            rank /= 60;
        }
        text += if rng.random_ratio(1, 14) { ". " } else { " " };
    }
    text
}

/// Each time is that of planning a whole window, of which the search is a part.
fn speed(model: &Model) -> Result<()> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(1);
    let time = |conversation| -> Result<Duration> {
        let start = Instant::now();
        model.window(conversation)?;
        Ok(start.elapsed())
    };
    let mut book = Content::default();
    book.push_file("book.txt", &prose(&mut rng, 10 << 20));
    book.push_text(&prose(&mut rng, 60));
    println!("Indexing a file of 10 MB: {:.2?}", time(asking(&recalling(), book))?);

    let mut repository = Content::default();
    for number in 0..1000 {
        repository.push_file(&format!("{number}.txt"), &prose(&mut rng, 4000));
    }
    let (mut files, mut book) = (recalling(), recalling());
    files.push(Role::User, repository);
    book.push(Role::User, prose(&mut rng, 4_000_000).replace(". ", ".\n"));
    let mut chat = recalling();
    for _ in 0..5000 {
        chat.push(Role::User, prose(&mut rng, 100));
        chat.push(Role::Assistant, prose(&mut rng, 700));
    }
    chat.push(Role::User, "Hello.");
    println!("A question in a branch of 4 MB:");
    for (label, mut chat) in [("10,000 messages", chat), ("1,000 files", files), ("one text", book)]
    {
        // Its reply stores a cut, as the last of any long chat does.
        model.accept(&mut chat)?;
        let times = (0..41).map(|_| time(asking(&chat, prose(&mut rng, 80))));
        let mut times = times.collect::<Result<Vec<_>>>()?;
        times.sort();
        println!("  {label}: median {:.1?}, slowest {:.1?}", times[20], times[40]);
    }
    Ok(())
}
